"""Models of records: each field gets the weight that it earns."""

import zlib

import numpy as np
import pytest

import nearfit
from nearfit.api import bases, changes
from nearfit.api.handle import ModelHandle
from nearfit.core.errors import InputError
from nearfit.core.plan import Plan
from nearfit.core.records import Example, Field, Record, Schema
from nearfit.store.folder import Folder

TOPICS = {"rain": "rain wet storm cloud umbrella", "sun": "sun hot bright dry beach"}
FILLERS = ["today", "here", "again", "outside", "now", "very", "so", "much", "please", "look"]


def embed(texts):
    """Give each word a direction of its own."""
    words = ([zlib.crc32(word.encode()) for word in text.split()] for text in texts)
    return [sum(np.random.default_rng(n).normal(size=48) for n in text) for text in words]


def tickets(count, seed):
    """Give records and their topics. Only the body tells the topic."""
    random = np.random.default_rng(seed)
    for topic in random.choice([*TOPICS], count).tolist():
        words = [*random.choice(TOPICS[topic].split(), 3), *random.choice(FILLERS, 3)]
        subject = {"subject": " ".join(random.choice(FILLERS, 2))} if random.random() < 0.5 else {}
        others = {
            "body": " ".join(words),
            "plan": str(random.choice(["free", "paid"])),
            "country": f"country {random.integers(8)}",
            "amount": float(random.lognormal(4)),
        }
        yield Record(subject | others), topic


KINDS = {
    "subject": "text",
    "body": "text",
    "plan": "category",
    "country": "category",
    "amount": "number",
}


def fit(rows, task="class", kinds=KINDS, names=(), **how):
    fields = tuple(Field(*pair) for pair in kinds.items())
    how = {"encoder": embed} | how if "text" in kinds.values() else how
    examples = [Example(Record({n: r[n] for n in kinds if n in r}), target) for r, target in rows]
    schema = Schema("record", task, tuple(kinds), fields=fields)
    return bases.fit(schema, examples, dict.fromkeys(names), bases.Training(frozen=True, **how))


def answers(handle, records, method="single"):
    return handle.predict([Record(record) for record in records], Plan(method))


def accuracy(handle, rows, method="single"):
    given = answers(handle, [record for record, _ in rows], method)
    return np.mean([a.target == target for a, (_, target) in zip(given, rows, strict=True)])


def weights(handle):
    return dict(zip(handle.schema.input_columns, handle.snapshot().settings.fields, strict=True))


def priorities(count, seed):
    """Neither the plan nor the topic says anything without the other."""
    rows = tickets(count, seed)
    return [(r, "high" if (r["plan"] == "paid") == (t == "rain") else "low") for r, t in rows]


@pytest.fixture(scope="module")
def by_priority():
    return fit(priorities(200, 0))


def test_useless_fields_get_next_to_no_weight():
    handle = fit(tickets(150, 0))
    assert weights(handle)["body"] > 0.85
    assert sum(weights(handle).values()) == pytest.approx(1)
    assert accuracy(handle, [*tickets(100, 1)]) >= 0.98


@pytest.mark.parametrize("method", ["single", "vote", "fast"])
def test_fields_interact(by_priority, method):
    assert accuracy(by_priority, priorities(100, 1), method) >= 0.93


def test_a_saved_model_answers_alike_and_needs_its_function(by_priority, tmp_path):
    nearfit.Model(by_priority).save(tmp_path / "model")
    records = [record for record, _ in priorities(10, 1)]
    loaded = ModelHandle(Folder(tmp_path / "model"), embed)
    for method in ("single", "base"):
        scores = [[a.score for a in answers(h, records, method)] for h in (by_priority, loaded)]
        np.testing.assert_allclose(*scores, atol=1e-5)
    with pytest.raises(InputError, match="other vectors"):
        answers(ModelHandle(Folder(tmp_path / "model"), lambda t: -np.array(embed(t))), records)


def test_any_text_stands_in_for_a_missing_one():
    handle = fit(tickets(60, 0))
    given = answers(handle, [{"subject": "wet storm"}, {"subject": "hot beach", "plan": "free"}])
    assert [answer.target for answer in given] == ["rain", "sun"]


def test_a_correction_counts_for_a_near_copy_and_not_for_another_plan():
    handle = fit(priorities(120, 0))
    ticket = {"body": "rain wet storm so very much", "plan": "paid", "country": "country 1"}
    copy = ticket | {"body": "rain wet storm so very much now", "country": "country 2"}
    assert answers(handle, [copy])[0].target == "high"
    changes.add(handle, [Example(Record(ticket), "at once")])
    given = answers(handle, [copy, ticket | {"plan": "free"}])
    assert [answer.target for answer in given] == ["at once", "low"]


def test_a_new_category_works_from_its_first_example():
    handle = fit([(record, record["plan"]) for record, _ in tickets(60, 0)])
    (first, _), *others = tickets(10, 1)
    changes.add(handle, [Example(Record({**first, "plan": "gold"}), "gold")])
    assert accuracy(handle, [({**r, "plan": "gold"}, "gold") for r, _ in others]) == 1
    assert accuracy(handle, [(r, r["plan"]) for r, _ in others]) == 1


def test_with_no_text_no_encoder_is_needed_and_a_number_may_leave_its_range():
    kinds = {"country": "category", "amount": "number"}
    rows = [(r, "large" if r["amount"] > 60 else "small") for r, _ in tickets(120, 0)]
    handle = fit(rows, kinds=kinds)
    assert handle.record().runtime == "numpy"
    records = [{"country": "country 1", "amount": x} for x in (-1e300, 30, 90, 1e6, 1e300)]
    assert [a.target for a in answers(handle, records)] == ["small"] * 2 + ["large"] * 3
    changes.add(handle, [Example(Record({"country": "country 1", "amount": 2e6}), "huge")])
    assert [a.target for a in answers(handle, records[2:4])] == ["large", "huge"]


def test_names_start_a_model_and_a_renewal_weighs_the_fields():
    handle = fit([], names=TOPICS)
    given = answers(handle, [{"body": "so much rain", "plan": "free"}, {"subject": "sun today"}])
    assert [answer.target for answer in given] == ["rain", "sun"]
    rows = [(r, "rain" if r["plan"] == "paid" else "sun") for r, _ in tickets(80, 0)]
    changes.add(handle, [Example(*row) for row in rows])
    assert max(weights(handle), key=weights(handle).get) == "plan"


def test_the_default_encoder_reads_records(encoder):
    rows = [({"body": f"the {w} is here", "plan": "free"}, w) for w in ("rain", "sun", "snow")]
    handle = fit(rows, encoder=encoder)
    assert answers(handle, [{"subject": "Help", "body": "so much snow"}])[0].target == "snow"
