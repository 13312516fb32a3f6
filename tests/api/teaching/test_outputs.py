"""A teacher for records with several outputs."""

import pytest

import nearfit
from tests.model.test_fields import embed, tickets

NAMES = ["topic=rain", "topic=sun", "tier=low", "tier=high"]


def truth(record):
    wet = {*record["body"].split()} & {"rain", "wet", "storm", "cloud", "umbrella"}
    return {
        "topic": "rain" if wet else "sun",
        "tier": "high" if record["plan"] == "paid" else "low",
    }


@pytest.mark.parametrize("at_a_url", [False, True])
def test_one_call_teaches_every_output_and_a_person_outranks_it(endpoint, at_a_url):
    fields = {"body": "text", "plan": "category"}
    model = nearfit.fit(names=NAMES, fields=fields, targets=["topic", "tier"], encoder=embed)
    records = [{name: record[name] for name in fields} for record, _ in tickets(8, 0)]
    model.add([records[0] | {"topic": "fog"}])
    endpoint.rule = lambda record: {"targets": truth(record)}
    how = {"teacher": lambda batch: [*map(truth, batch)]}
    how = {"teacher": endpoint.url, "teacher_model": "small"} if at_a_url else how

    first, *others = model.predict(records, max_error=0.02, **how)

    assert dict(first.target) == truth(records[0]) | {"topic": "fog"}
    assert [part.answered_by for part in first.targets.values()] == ["memory", "teacher"]
    assert [dict(answer.target) for answer in others] == [*map(truth, records[1:])]
    assert [a.answered_by for a in model.predict(records, max_error=0.02, **how)] == ["memory"] * 8
    assert model.predict(records[:1])[0].targets["topic"].label == "fog"
    (figures,) = model.info()["teachers"].values()
    assert [*figures["targets"]] == ["topic", "tier"]


def test_an_export_that_comes_back_is_a_persons_only_where_it_was_corrected(tmp_path):
    fields = {"body": "text", "plan": "category"}
    model = nearfit.fit(names=NAMES, fields=fields, targets=["topic", "tier"], encoder=embed)
    record = {"body": "wet storm", "plan": "paid"}
    for answer in ({"topic": "rain"}, truth(record)):  # two examples, of one output each
        model.predict([record], teacher=lambda _, a=answer: [a], teacher_model="t", max_error=0.01)
    model.export(path := tmp_path / "all.jsonl")

    def by_people():
        rows = model.examples()
        return [row["targets"] for row in rows if "model_labelled" not in row.get("meta", ())]

    assert len([*model.examples()]) == 2
    model.add(path)
    assert by_people() == []
    path.write_text(path.read_text().replace('"tier": "high"', '"tier": "low"'))
    model.add(path)
    assert by_people() == [{"tier": "low"}]
