"""A Python function as the teacher."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import nearfit
from nearfit.api.teaching import answering
from tests import samples


class Oracle:
    """It knows the centre that a vector of `samples.clusters` was drawn around."""

    __name__ = "oracle"

    def __init__(self):
        self.asked = 0

    def __call__(self, vectors):
        self.asked += len(vectors)
        return ["abc"[vector[:3].argmax()] for vector in vectors]


@pytest.fixture(autouse=True)
def seeded_checks(monkeypatch):
    random = np.random.default_rng(0)
    monkeypatch.setattr(answering, "default_rng", lambda: random)


@pytest.fixture
def oracle():
    return Oracle()


@pytest.fixture
def model(tmp_path):
    nearfit.fit(samples.clusters(3)[0], [*"abc"]).save(tmp_path / "model")
    return nearfit.load(tmp_path / "model")


def stream(count, seed=1):
    return samples.clusters(count, seed)[0]


def taught(model):
    return [row for row in model.examples() if "model_labelled" in row.get("meta", {})]


def test_it_asks_less_and_less_and_goes_on_after_a_restart(model, oracle, tmp_path):
    vectors = stream(600)
    answers = model.predict(vectors, teacher=oracle, max_error=0.05)
    by_teacher = np.array([answer.answered_by == "teacher" for answer in answers])
    assert {answer.answered_by for answer in answers} == {"teacher", "nearfit"}
    assert by_teacher[:20].all()
    assert by_teacher[-200:].mean() < 0.15
    assert by_teacher.sum() == oracle.asked == len(taught(model))
    assert np.mean(np.equal([a.label for a in answers], Oracle()(vectors))) > 0.95

    again, before = nearfit.load(tmp_path / "model"), oracle.asked
    again.predict(stream(100, 2), teacher=oracle, max_error=0.05)
    assert oracle.asked - before < 20
    figures = model.info()["teachers"]["oracle"]
    assert (figures["asked"], figures["alone"]) == (oracle.asked, 700 - oracle.asked)


def test_an_input_is_paid_for_once(model, oracle):
    vectors = np.repeat(stream(2), 3, 0)
    first = model.predict(vectors, teacher=oracle, max_error=0.05)
    second = model.predict(vectors, teacher=oracle, max_error=0.05)
    assert oracle.asked == len(taught(model)) == 2
    assert [a.label for a in first] == [a.label for a in second] == [*"aaabbb"]
    assert {answer.answered_by for answer in second} == {"memory"}
    assert first.to_pandas()["answered_by"].tolist() == ["teacher"] * 6


def test_where_the_error_cannot_be_met_it_goes_on_asking_and_says_so(model, caplog):
    how = {"teacher": noisy(0.2), "max_error": 0.05}
    answers = [a for batch in np.split(stream(360), 2) for a in model.predict(batch, **how)]
    assert sum(answer.answered_by == "teacher" for answer in answers) > 345
    assert caplog.text.count("goes on asking") == 1
    assert "cannot be met: leave it out" in caplog.text
    assert model.info()["teachers"]["teacher"]["out_of_reach"]


def noisy(share):
    random = np.random.default_rng(0)

    def teacher(vectors):
        places = np.array([vector[:3].argmax() for vector in vectors])
        places += (random.random(len(places)) < share) * random.integers(1, 3, len(places))
        return ["abc"[place % 3] for place in places]

    return teacher


def test_with_no_error_given_it_outdoes_a_noisy_teacher_for_few_calls(model):
    answers = model.predict(vectors := stream(800), teacher=noisy(0.1))
    assert np.mean([answer.answered_by == "teacher" for answer in answers[-400:]]) < 0.25
    assert np.mean(np.equal([answer.label for answer in answers], Oracle()(vectors))) > 0.92
    figures = model.info()["teachers"]["teacher"]
    assert figures["own_accuracy"] > figures["teacher_accuracy"] == pytest.approx(0.9, abs=0.06)
    assert figures["calls"] == model.info()["examples"]  # It is tried on the first three too.
    assert "guess" in answers.to_pandas()


def test_peoples_examples_show_a_mistake_that_the_teacher_always_makes(model, oracle):
    vectors, groups = samples.clusters(28, 5)
    model.add(vectors, np.array([*"abc"])[groups])
    model.predict(stream(400), teacher=lambda inputs: [x.replace("c", "b") for x in oracle(inputs)])
    figures = model.info()["teachers"]["<lambda>"]
    assert figures["teacher_accuracy"] == pytest.approx(2 / 3, abs=0.2)
    assert figures["calls"] == oracle.asked == len(taught(model)) + figures["audited"]
    assert {answer.rung for answer in model.predict(vectors)} == {"memory"}
    assert [answer.label for answer in model.predict(vectors)] == oracle(vectors)


def _raises(_):
    raise RuntimeError("the key is sk-secret")


@pytest.mark.parametrize(
    ("teacher", "cause"),
    [
        (_raises, "raised RuntimeError"),
        (lambda inputs: ["d"] * len(inputs), "a label that the model lacks"),
        (lambda inputs: [" "] * len(inputs), "empty"),
        (lambda inputs: [None] * len(inputs), "empty"),
        (lambda inputs: ["a"], "one answer for each"),
        (lambda inputs: "abc", "one answer for each"),
    ],
)
def test_a_failure_stores_nothing_and_loses_no_input(model, caplog, teacher, cause):
    answers = model.predict(stream(3), teacher=teacher, max_error=0.05)
    assert [(a.label, a.no_answer, a.answered_by) for a in answers] == [
        (label, "unsure", "nearfit") for label in "abc"
    ]
    assert taught(model) == []
    assert caplog.text.count(cause) == 1
    assert "sk-secret" not in caplog.text


def test_calls_stop_at_the_cap(model, oracle, caplog):
    answers = model.predict(stream(40), teacher=oracle, max_error=0.01, max_calls=5)
    assert oracle.asked == len(taught(model)) == 5
    assert [answer.no_answer for answer in answers] == [None] * 5 + ["unsure"] * 35
    assert "--max-calls 5" in caplog.text


def test_a_person_who_answers_while_the_teacher_thinks_is_not_overwritten(model):
    def slow(vectors):
        model.add(vectors[0], "c")
        return ["a"]

    model.predict(stream(1), teacher=slow, max_error=0.05)
    assert model.predict(stream(1))[0].label == "c"
    assert taught(model) == []


def test_its_examples_are_marked_and_are_taken_back_at_once(model, oracle):
    vectors = stream(9)
    model.predict(vectors[:6], teacher=oracle, max_error=0.01)
    model.predict(vectors[6:], teacher=oracle, teacher_model="other", max_error=0.01)
    logged = [(row["by"], row["model_labelled"], row["added"]) for row in model.log(limit=2)]
    assert logged == [("other", True, 3), ("oracle", True, 6)]
    model.add(vectors[:2], ["a", "c"])  # One agrees with the teacher, and one corrects it.

    assert model.undo(model_labelled="other")["removed"] == 3
    assert model.undo(model_labelled=True)["removed"] == 6
    assert model.info()["examples"] == 5
    assert "teachers" not in model.info()
    assert [(a.label, a.rung) for a in model.predict(vectors[:2])] == [
        ("a", "memory"),
        ("c", "memory"),
    ]
    with pytest.raises(nearfit.InputError, match="No example is model-labelled"):
        model.undo(model_labelled=True)

    model.add(vectors[2], "a")
    model.undo(model.log(limit=2)[1]["change"])
    assert len(taught(model)) == 6
    assert [answer.label for answer in model.predict(vectors[:4])] == [*"acaa"]


def test_a_teachers_slip_does_not_speak_for_its_near_copies_as_a_correction_would(model):
    vectors, groups = samples.clusters(30, 5)
    model.add(vectors, np.array([*"abc"])[groups])
    model.predict(slipped := stream(1), teacher=lambda _: ["b"], max_error=0.001)
    assert model.predict(slipped + 0.1)[0].label == "a"
    model.add(slipped + 0.001, ["c"])
    assert model.predict(slipped + 0.1)[0].label == "c"


def test_a_correction_in_an_export_becomes_a_persons(model, oracle, tmp_path):
    model.predict(stream(2), teacher=oracle, max_error=0.01)
    model.export(path := tmp_path / "all.jsonl")
    *_, kept, last = path.read_text().splitlines()
    path.write_text(f"{kept}\n" + last.replace('"label": "b"', '"label": "c"'))
    model.add(path)
    model.undo(model_labelled=True)
    assert [row["label"] for row in model.examples()] == [*"abc", "c"]


def test_an_old_export_does_not_overrule_a_person(model, oracle, tmp_path, caplog):
    model.predict(stream(1), teacher=oracle, max_error=0.01)
    model.export(tmp_path / "old.jsonl")
    model.add(stream(1), ["b"])
    model.add(tmp_path / "old.jsonl")
    assert model.predict(stream(1))[0].label == "b"
    assert "took the answer that a person has stored" in caplog.text


def test_it_starts_afresh_once_its_examples_are_taken_back(model, oracle):
    model.predict(stream(300), teacher=oracle, max_error=0.05)
    model.undo(model_labelled=True)
    answers = model.predict(stream(20, 2), teacher=oracle, max_error=0.05)
    assert {answer.answered_by for answer in answers} == {"teacher"}
    assert model.info()["teachers"]["oracle"]["asked"] == 20


def test_undoing_a_withdrawal_brings_back_its_threshold_and_figures(model, oracle):
    model.predict(stream(300), teacher=oracle, max_error=0.1)
    figures = model.info()["teachers"]
    model.undo(model_labelled=True)
    model.undo()
    assert model.info()["teachers"] == figures
    model.undo(model.log(limit=1)[0]["change"])
    assert "teachers" not in model.info()

    withdrawal = model.log(limit=1)[0]["change"]
    model.predict(stream(2, 3), teacher=oracle, max_error=0.1)
    model.undo(withdrawal)
    answers = model.predict(stream(40, 2), teacher=oracle, max_error=0.1)
    assert sum(answer.answered_by == "teacher" for answer in answers) < 15
    assert model.info()["teachers"]["oracle"]["asked"] == oracle.asked


def test_an_older_record_keeps_its_figures(model, oracle):
    risk = {"weights": [0.0] * 6, "covariance": np.eye(6).tolist(), "traffic": [1.0] * 50}
    counts = {"asked": 400, "alone": 900}
    with model._handle.writing() as store:
        record = {"max_error": 0.05, "balances": {"0.05": 120.0}, "counts": counts, "risk": risk}
        store.teachers.write("oracle", record)
    assert not model.info()["teachers"]["oracle"]["out_of_reach"]
    model.predict(stream(3), teacher=oracle, max_error=0.05)
    assert model.info()["teachers"]["oracle"]["asked"] == 403


def test_a_teacher_that_turns_to_an_unknown_label_is_not_trusted_on(model, oracle):
    model.predict(stream(300), teacher=oracle, max_error=0.05)
    how = {"teacher": lambda inputs: ["d"] * len(inputs), "teacher_model": "oracle"}
    answers = model.predict(stream(1500, 2), max_error=0.05, **how)
    assert {answer.no_answer for answer in answers[-300:]} == {"unsure"}


def test_what_was_paid_for_before_an_exception_is_kept(model):
    def teacher(vectors):
        yield from "ab"
        raise ConnectionError

    answers = model.predict(stream(3), teacher=teacher, max_error=0.05)
    assert [answer.no_answer for answer in answers] == [None, None, "unsure"]
    assert len(taught(model)) == 2


def test_an_async_function_keeps_one_loop_and_may_be_called_from_another(model, oracle):
    loops = set()

    async def teacher(vectors):
        loops.add(asyncio.get_running_loop())
        await asyncio.sleep(0)
        return oracle(vectors)

    async def in_a_notebook():
        return model.predict(stream(3, 2), teacher=teacher, max_error=0.01)

    answers = model.predict(stream(3), teacher=teacher, max_error=0.01)
    answers = [*answers, *asyncio.run(in_a_notebook())]
    assert [(a.label, a.answered_by) for a in answers] == [(x, "teacher") for x in "abcabc"]
    assert len(loops) == 1


def test_an_async_generator_keeps_what_it_gave_before_an_exception(model, caplog):
    async def teacher(vectors):
        yield "a"
        raise ConnectionError

    answers = model.predict(stream(2), teacher=teacher, max_error=0.05)
    assert [answer.no_answer for answer in answers] == [None, "unsure"]
    assert f"ConnectionError in line {teacher.__code__.co_firstlineno + 2}" in caplog.text


@pytest.mark.parametrize(("answer", "calls"), [("d", 32), (None, 100)])
def test_a_function_is_left_alone_if_it_keeps_failing_but_not_if_it_declines(model, answer, calls):
    asked = []

    def teacher(vectors):
        asked.extend(vectors)
        return [answer] * len(vectors)

    model.predict(stream(100), teacher=teacher, max_error=0.01)
    assert len(asked) == calls


def test_threads_that_wait_for_one_input_share_a_call(model, oracle):
    gate = threading.Barrier(2)

    def slow(vectors):
        gate.wait(30)
        return oracle(vectors)

    with ThreadPoolExecutor() as pool:
        first = pool.submit(model.predict, stream(2)[:1], teacher=slow, max_error=0.05)
        while not gate.n_waiting:
            assert not first.done()
        second = model.predict(stream(2), teacher=slow, max_error=0.05)
    assert [answer.answered_by for answer in first.result() + second] == ["teacher"] * 3
    assert oracle.asked == len(taught(model)) == 2


def test_a_label_that_is_renamed_meanwhile_is_not_dropped_in_silence(model, caplog):
    def teacher(vectors):
        model.rename_label("a", "z")
        return [*"ab"]

    answers = model.predict(stream(2), teacher=teacher, max_error=0.05)
    assert [answer.no_answer for answer in answers] == ["unsure", None]
    assert "renamed or removed meanwhile" in caplog.text


def test_labels_may_come_as_a_frames_numbers():
    model = nearfit.fit(stream(3, 0), [0, 1, 2])
    answers = model.predict(stream(3), teacher=lambda _: pd.Series([None, 1, 2]), max_error=0.05)
    assert [(a.label, a.no_answer) for a in answers] == [("0", "unsure"), ("1", None), ("2", None)]


def test_check_puts_the_teachers_mistakes_first(model):
    vectors, groups = samples.clusters(60, 3)
    model.add(vectors, ["c", *np.array([*"abc"])[groups[1:]]])
    between = (vectors[1:2] + 0.8 * vectors[2:3]) / 1.8  # It is in less doubt than the person's.
    model.predict(between, teacher=lambda _: ["a"], teacher_model="t", max_error=0.01)
    suspects = model.check()
    assert [suspect.example.meta for suspect in suspects[:2]] == [{"model_labelled": "t"}, {}]


def test_label_sets_from_names_alone(encoder):
    model = nearfit.fit(names=["rain", "sun", "coast"], task="multilabel", encoder=encoder)
    said = {"wet by the sea": ["Rain", "coast"], "a plain day": [], "so bright": "sun"}
    answers = model.predict(
        [*said, ""], teacher=lambda inputs: map(said.get, inputs), max_error=0.05
    )
    assert [answer.labels for answer in answers] == [("coast", "rain"), (), ("sun",), ()]
    assert [answer.answered_by for answer in answers[:3]] == ["teacher"] * 3
    assert [row["labels"] for row in model.examples()] == [["coast", "rain"], [], ["sun"]]


def test_entities_from_the_names_of_their_types(encoder):
    names = {"PER": "a person", "LOC": "a place"}
    model = nearfit.fit(names=names, task="entities", encoder=encoder)
    texts, spans = samples.trips()
    (guess,) = model.predict(texts[:1])
    assert (guess.entities, guess.score < 0.5) == ((), True)
    said = dict(zip(texts, spans, strict=True))
    answers = model.predict(texts, teacher=lambda inputs: map(said.get, inputs))
    assert {answer.answered_by for answer in answers} == {"teacher"}
    (answer,) = model.predict(["Anna flew to Rome today"])
    assert [(e.text, e.label) for e in answer.entities] == [("Anna", "PER"), ("Rome", "LOC")]


def test_pairs_from_names_alone(encoder):
    model = nearfit.fit(names=["same", "other"], text=["first", "second"], encoder=encoder)
    texts = ["heavy rain", "a late parcel", "my card is lost", "a sunny beach", "reset my password"]
    pairs = pd.DataFrame([(a, b) for a in texts for b in texts], columns=["first", "second"])
    model.predict(pairs, teacher=lambda inputs: ["other" if a != b else "same" for a, b in inputs])
    answers = model.predict([("a cold night", "a cold night"), ("a cold night", "pay the bill")])
    assert [answer.label for answer in answers] == ["same", "other"]


def test_entities_by_their_offsets_or_their_words(encoder):
    texts, spans = samples.trips()
    model = nearfit.fit(texts[:3], spans[:3], encoder=encoder, frozen=True)
    said = {
        "Paris left Paris": [{"text": "Paris", "label": "PER"}, {"text": "Paris", "label": "LOC"}],
        "Banana for Ana": [{"text": "Ana", "label": "PER"}],
        "Ulf sings": [{"start": 0, "end": 3, "text": "Ulf", "label": "PER", "score": 0.9}],
        "Bo is here": [(0, 2, "per")],
        "Eva is here": [{"text": "Adam", "label": "PER"}],
        "Ida is here": [(0, 3, "PER"), (1, 6, "LOC")],
    }
    answers = model.predict([*said], teacher=lambda inputs: map(said.get, inputs), max_error=0.01)
    assert [[(e.start, e.text, e.label) for e in a.entities] for a in answers[:4]] == [
        [(0, "Paris", "PER"), (11, "Paris", "LOC")], [(11, "Ana", "PER")], [(0, "Ulf", "PER")],
        [(0, "Bo", "PER")],
    ]  # fmt: skip
    assert [answer.no_answer for answer in answers[4:]] == ["unsure"] * 2
    assert [row["text"] for row in taught(model)] == [*said][:4]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_calls": 3}, "need --teacher"),
        ({"teacher": len, "max_error": 0.1, "method": "base"}, "takes no --method"),
        ({"teacher": len, "max_error": 0.1, "max_calls": -1}, "max_calls"),
        ({"teacher": "http://127.0.0.1/v1", "max_error": 0.1}, "reads texts"),
    ],
)
def test_refusals(model, options, message):
    with pytest.raises(nearfit.InputError, match=message):
        model.predict(stream(1), **options)
