"""Small seeded forms of the three laws. `benchmarks/laws.py` has them on real data."""

from datetime import date, timedelta
from functools import cache

import numpy as np
import pytest

import nearfit
from nearfit.cli import main

TOPICS, QUEUES, WIDTH = 24, 6, 48
CENTRES = np.random.default_rng(0).normal(size=(TOPICS, WIDTH))
TASKS = ["class", "multilabel"]


def draw(topics, seed, noise=1.0):
    return CENTRES[topics] + noise * np.random.default_rng(seed).normal(size=(len(topics), WIDTH))


def some(count):
    return np.arange(count) % TOPICS


def targets(numbers, task="class"):
    if task == "score":
        return [float(number) for number in numbers]
    return [f"q{n}" if task == "class" else (f"q{n}",) for n in numbers]


def right(model, vectors, wanted, **options):
    answers = model.predict(vectors, evidence=0, **options)
    return np.array([answer.target == x for answer, x in zip(answers, wanted, strict=True)])


def too_sure(model, vectors, wanted):
    """Held-out examples are judged with fewer in the memory, so a score may be somewhat low."""
    answers = model.predict(vectors, evidence=0)
    return np.mean([a.score - (a.target == x) for a, x in zip(answers, wanted, strict=True)])


def queues(topics, moved=False):
    """Topic 0 moves from queue 0 to queue 3."""
    return np.where(moved & (np.asarray(topics) == 0), 3, np.asarray(topics) % QUEUES)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    @cache
    def fitted(count, task):
        path = tmp_path_factory.mktemp("queues")
        nearfit.fit(draw(some(count), 1), targets(queues(some(count)), task), task=task).save(path)
        return path

    return fitted


@pytest.fixture
def model_of(saved, copy_of):
    """Give a model of so many examples in their queues, which is fitted once for all tests."""
    return lambda count, task="class": nearfit.load(copy_of(saved(count, task)))


@pytest.mark.parametrize("task", [*TASKS, "score"])
def test_a_correction_outlasts_renewals_and_a_refit(model_of, task):
    model = model_of(480, task)
    odd, wanted = draw(some(12), 2), targets((queues(some(12)) + 2) % QUEUES, task)
    copies = odd + np.random.default_rng(3).normal(0, 0.2, odd.shape)
    assert not right(model, copies, wanted).any()
    model.add(odd, wanted)
    assert right(model, copies, wanted).all()
    model.add(draw(some(480), 4), targets(queues(some(480)), task))
    assert right(model, copies, wanted).all()
    model.refit()
    assert right(model, copies, wanted).all()


def test_a_correction_of_a_correction_has_the_last_word(model_of):
    model, (odd,) = model_of(240), draw([0], 2)
    for number, label in enumerate(["q2", "q4", "q0"], 1):
        (added,) = model.add([odd + 0.02 * number], [label])
        (answer,) = model.predict([odd + 0.03])
        assert answer.label == label
        assert max(answer.evidence, key=lambda item: item.weight).id == added


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("at_once", [1, 5])
def test_a_few_corrections_move_a_topic_and_no_other(model_of, task, at_once):
    model = model_of(600, task)
    topics = some(720)
    before = right(model, draw(topics, 3), targets(queues(topics), task))
    for batch in draw([0] * 5, 2).reshape(-1, at_once, WIDTH):
        model.add(batch, targets([3] * at_once, task))
    after = right(model, draw(topics, 3), targets(queues(topics, moved=True), task))
    assert after[topics == 0].mean() > 0.9
    assert after[topics != 0].mean() > before[topics != 0].mean() - 0.01


def test_a_new_topic_beside_an_old_one_takes_none_of_its_inputs(model_of):
    model, random = model_of(600), np.random.default_rng(5)
    centre = CENTRES[0] + 0.9 * random.normal(size=WIDTH)
    model.add(centre + 0.6 * random.normal(size=(12, WIDTH)), ["q3"] * 12)
    assert right(model, draw([0] * 100, 3), ["q0"] * 100).mean() > 0.9
    assert right(model, centre + 0.6 * random.normal(size=(30, WIDTH)), ["q3"] * 30).mean() > 0.9


def test_check_offers_to_relabel_what_is_superseded_as_one_change(saved, copy_of, capsys):
    model = nearfit.load(path := copy_of(saved(600, "class")))
    corrections = model.add(draw([0] * 5, 2), ["q3"] * 5)
    suspects, stale = model.check(), set(range(1, 601, TOPICS))
    listed = {suspect.example.id for suspect in suspects if suspect.reason == "superseded"}
    assert len(listed & stale) >= 0.85 * max(len(listed), len(stale))
    assert not {suspect.example.id for suspect in suspects} & {*corrections}
    assert {item.id for item in suspects[0].suggestion.evidence} <= {*corrections}
    assert main(["check", str(path)]) == 0
    assert "add --relabel" in capsys.readouterr().err
    assert main(["check", str(path), "--relabel"]) == 0
    assert {e["label"] for e in model.examples() if e["id"] in listed} == {"q3"}
    assert not {suspect.example.id for suspect in model.check()} & {*listed, *corrections}
    with pytest.raises(nearfit.InputError, match="changed since it was checked"):
        model.relabel(suspects)
    model.undo()
    assert {e["label"] for e in model.examples() if e["id"] in listed} == {"q0"}


def test_a_history_that_is_loaded_at_once_drifts_by_its_dates():
    topics, days = np.append(some(600), [0] * 5), [*range(600), *range(700, 705)]
    labels = [*targets(queues(topics[:600])), *["q3"] * 5]
    rows = [
        {"vector": vector, "label": label, "day": str(date(2024, 1, 1) + timedelta(day))}
        for vector, label, day in zip(draw(topics, 1).tolist(), labels, days, strict=True)
    ][::-1]
    asked = draw([0] * 30, 2), ["q3"] * 30
    assert right(nearfit.fit(rows), *asked).mean() < 0.2
    assert right(nearfit.fit(rows, time="day"), *asked).mean() > 0.9
    model = nearfit.fit(rows[:300], time="day")
    ids = model.add(rows[300:])  # Older rows come later, and supersede nothing.
    assert right(model, *asked).mean() > 0.9
    stored = {example["id"]: example["meta"]["time"][:10] for example in model.examples()}
    assert [stored[number] for number in ids] == [row["day"] for row in rows[300:]]


def dated(vectors, labels, days):
    rows = zip(vectors.tolist(), labels, days, strict=True)
    return [{"vector": v, "label": x, "time": day, "key": str(v[0])} for v, x, day in rows]


@pytest.fixture
def archive(tmp_path):
    """Its rows are from the 1920s, and one of the oldest has a wrong label."""
    labels, days = targets(queues(some(120))), [f"{1920 + n // 12}-06-01" for n in range(120)]
    rows = dated(draw(some(120), 1), ["q3", *labels[1:]], days)
    nearfit.fit(rows, time="time", id="key").save(tmp_path)
    return nearfit.load(tmp_path), rows[0], np.array([rows[0]["vector"]])


def test_a_corrected_row_is_as_new_as_the_correction_and_no_other_is(archive, tmp_path):
    model, row, vector = archive

    def answer():
        here, anew = (m.predict(vector + 0.05)[0] for m in (model, nearfit.load(tmp_path)))
        assert (here.label, here.score) == (anew.label, pytest.approx(anew.score, abs=1e-4))
        return here

    model.add(dated(vector + 0.11, ["q0"], ["1925-01-01"]))
    assert answer().label == "q0"
    before = answer().score
    model.add([row | {"note": "seen"}], meta="note")
    model.rename_label("q3", "three")
    assert answer().score == pytest.approx(before, abs=1e-4)
    model.add([row | {"label": "q4"}])
    assert answer().label == "q4"
    model.undo()
    assert answer().score == pytest.approx(before, abs=1e-4)


def test_of_rows_with_one_input_the_latest_date_wins(archive):
    model, row, vector = archive
    for label, day, wanted in (("q1", "1901-01-01", "q3"), ("q2", "1950-01-01", "q2")):
        model.add([row | {"label": label, "time": day, "key": day}])
        assert model.predict(vector)[0].label == wanted


def test_a_set_may_be_empty_once_its_label_is_barred_or_removed():
    model = nearfit.fit(
        draw(some(240) % 3, 1), targets(some(240) % 3, "multilabel"), task="multilabel"
    )
    asked = draw([2] * 5, 2)
    assert right(model, asked, [()] * 5, labels="q0").all()
    model.remove_label("q2")
    assert right(model, asked, [()] * 5).all()
    model.remove_label("q0")
    model.remove_label("q1")
    model.add(draw(some(96), 3), [[]] * 96)
    assert model.check() == []
    with pytest.raises(nearfit.InputError, match="no labels"):
        model.next(asked)


def test_relabelling_brings_back_no_label_that_is_gone():
    model = nearfit.fit(draw(some(120), 1), ["q3", *targets(queues(some(120)))[1:]])
    suspects = model.check(1)
    model.rename_label("q0", "zero")
    with pytest.raises(nearfit.InputError, match="changed since it was checked"):
        model.relabel(suspects)


def test_labels_that_are_flipped_at_random_supersede_nothing(model_of):
    model = model_of(240)
    random = np.random.default_rng(2)
    for seed in range(3, 15):
        flips = random.integers(1, QUEUES, 48) * (random.random(48) < 0.1)
        model.add(draw(some(48), seed), targets((queues(some(48)) + flips) % QUEUES))
    assert right(model, draw(some(720), 99), targets(queues(some(720)))).mean() > 0.97


@pytest.mark.parametrize("task", TASKS)
def test_more_examples_are_no_worse_and_scores_stay_true(task):
    asked, wanted = draw(some(2400), 1, 2.5), targets(some(2400), task)
    model, last = nearfit.fit(draw(some(TOPICS), 2, 2.5), targets(some(TOPICS), task)), 0
    for seed, more in enumerate((2, 10, 30), 3):
        model.add(draw(some(more * TOPICS), seed, 2.5), targets(some(more * TOPICS), task))
        assert -0.12 < too_sure(model, asked, wanted) < 0.05
        assert last < (last := right(model, asked, wanted).mean())
    assert last < 0.75  # So the allowed error is not met by answering everything.
    answered = np.array([not a.no_answer for a in model.predict(asked, max_error=0.2)])
    assert answered.mean() > 0.15
    assert right(model, asked, wanted)[answered].mean() > 0.8


def test_scores_stay_true_when_only_wrong_answers_are_corrected(tmp_path):
    nearfit.fit(draw(some(480), 1, 2.3), targets(some(480))).save(tmp_path)
    model = nearfit.load(tmp_path)
    for seed in range(2, 12):
        vectors, wanted = draw(some(96), seed, 2.3), np.array(targets(some(96)))
        wrong = ~right(model, vectors, wanted)
        model.add(vectors[wrong], wanted[wrong])
    assert list(tmp_path.glob("data-*/renewal-*"))
    assert -0.12 < too_sure(model, draw(some(2400), 99, 2.3), targets(some(2400))) < 0.05


def test_five_examples_hold_their_own_among_hundreds_after_a_refit_too():
    old = [0, 1, 2, 3, 4] * 200
    model = nearfit.fit(draw(old, 1, 1.4), targets(old))
    model.add(draw([5] * 5, 2, 1.4), ["q5"] * 5)
    for _ in range(2):
        assert right(model, draw([5] * 100, 3, 1.4), ["q5"] * 100).mean() > 0.8
        assert right(model, draw(old[:200], 4, 1.4), targets(old[:200])).mean() > 0.93
        model.refit()


def test_a_customers_right_examples_do_not_make_their_answers_worse():
    def rows(count, seed, customer):
        pairs = zip(draw(some(count), seed, 2.0).tolist(), targets(some(count)), strict=True)
        return [{"vector": v, "label": x, "meta": {"of": customer}} for v, x in pairs]

    model, asked = nearfit.fit(rows(720, 1, "all")), (draw(some(960), 2, 2.0), targets(some(960)))
    shared = right(model, *asked, where={"of": "nobody"}).mean()
    for count in (5, 20, 100):
        model.add(rows(count, count, count))
        assert right(model, *asked, where={"of": count}).mean() > shared - 0.015


def test_the_allowed_error_is_that_of_whatever_answered():
    model = nearfit.fit(draw(some(60), 1, 2.0), targets(some(60)))
    model.add(draw(some(1200), 2, 2.0), targets(some(1200)))
    asked = draw(some(480), 3, 2.0)
    late = model.predict(asked, max_error=0.1, budget=0)
    assert {answer.rung for answer in late} == {"base"}
    by_base, by_single = (model.predict(asked, max_error=0.1, method=m) for m in ("base", "single"))
    assert [a.label for a in late] == [a.label for a in by_base]
    assert sum(not a.no_answer for a in late) < sum(not a.no_answer for a in by_single) / 2


def test_held_out_errors_raise_the_threshold_where_high_scores_are_often_wrong():
    """Of the dev examples, one in five has another label than its surroundings."""
    flips = np.arange(480) % 5 == 0
    dev = draw(some(480), 2, 0.3), targets((queues(some(480)) + flips) % QUEUES)
    model = nearfit.fit(draw(some(240), 1, 0.3), targets(queues(some(240))), dev=dev)
    answers = model.predict(draw(some(240), 3, 0.3), max_error=0.1, method="base")
    assert np.mean([not answer.no_answer for answer in answers]) < 0.05


def test_an_input_whose_copies_disagree_is_no_sure_answer():
    vectors = draw(some(120), 1)
    model = nearfit.fit(np.tile(vectors, (2, 1)), targets([*some(120), *(some(120) // 2 * 2)]))
    (answer,) = model.predict(vectors[1:2])
    assert (answer.label, answer.rung) == ("q0", "memory")
    assert answer.score == pytest.approx(0.5, abs=0.1)
    assert sum(answer.scores.values()) == pytest.approx(1)
