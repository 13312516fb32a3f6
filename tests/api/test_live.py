"""The model is tested on what people store. Its classes a, b and c are never confused."""

import json
import sqlite3
from contextlib import closing

import pytest

import nearfit
from nearfit.api import changes, trials
from nearfit.core.metrics import wilson
from nearfit.core.records import Example
from tests import samples

INPUTS, LABELS = samples.clusters(300, seed=1)[0], [*"abc"] * 100


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    path = tmp_path_factory.mktemp("live") / "model"
    nearfit.fit(samples.clusters(600)[0], [*"abc"] * 200).save(path)
    return path


@pytest.fixture
def clusters(fitted, copy_of):
    return nearfit.load(copy_of(fitted))


def tally(model, sample="random_sample"):
    """Give the right answers, and all."""
    figures = model.info().get("live", {}).get(sample) or {"answers": 0, "accuracy": 0}
    return round(figures["accuracy"] * figures["answers"]), figures["answers"]


def test_every_task_is_judged_by_what_it_would_have_answered(saved, model):
    assert "live" not in model.info()
    model.add(saved.queries, [saved.wrong, saved.expected[1]], random=True)
    assert (tally(model), tally(model, "biased_sample")) == ((1, 2), (0, 0))
    json.dumps(model.info(), allow_nan=False)


def test_corrections_stay_out_of_the_estimate(clusters):
    clusters.add(INPUTS[:33], ["b", *LABELS[1:33]], random=True)
    clusters.add(INPUTS[33:60], LABELS[33:60], random=True)
    clusters.add(INPUTS[60:62], ["c", "c"])
    drawn = clusters.info()["live"]["random_sample"]
    assert (tally(clusters), tally(clusters, "biased_sample")) == ((59, 60), (0, 2))
    assert drawn["interval"] == wilson(59, 60) == pytest.approx([0.9114, 0.9971], abs=1e-4)
    assert [point["accuracy"] for point in drawn["over_time"]] == [32 / 33, 1]
    assert {x: row["accuracy"] for x, row in drawn["labels"].items()} == {
        "a": 1,
        "b": 20 / 21,
        "c": 1,
    }


def test_the_error_is_counted_among_what_max_error_would_have_answered(clusters):
    blurred = INPUTS[:40] * 0.6 + INPUTS[1:41] * 0.5
    given = [answer.label for answer in clusters.predict(blurred, max_error=0.05) if answer.label]
    clusters.add(blurred, ["d"] * 40, random=True)
    rows = clusters.info()["live"]["random_sample"]["max_errors"]
    (row,) = (row for row in rows if row["max_error"] == 0.05)
    assert 0 < len(given) < 40
    assert (row["answered"], row["error"], row["exceeded"]) == (len(given) / 40, 1, True)


def test_a_draw_counts_an_input_that_was_corrected_before_by_its_first_answer(clusters):
    clusters.add(INPUTS[:1], ["b"])
    assert clusters.add(INPUTS[:1], ["b"]).change is None
    clusters.add(INPUTS[:1], ["b"], random=True)
    assert clusters.add(INPUTS[:1], ["b"], random=True).change is None
    assert (tally(clusters), clusters.info()["examples"]) == ((0, 1), 601)
    clusters.undo()
    assert (tally(clusters), tally(clusters, "biased_sample")) == ((0, 0), (0, 1))


def test_a_stored_example_does_not_answer_for_itself(clusters):
    changes.add(clusters._handle, [Example(INPUTS[0], "b")], tests=False)
    clusters.add(INPUTS[:1], ["b"], random=True)
    assert tally(clusters) == (0, 1)


def test_it_follows_corrections_undos_and_changes_of_labels(clusters):
    first = clusters.add(INPUTS[:3], [*"bbc"], random=True).change
    clusters.add(INPUTS[:1], ["a"])  # The reviewer had slipped.
    assert (tally(clusters), tally(clusters, "biased_sample")) == ((3, 3), (0, 0))
    clusters.undo()
    assert tally(clusters) == (2, 3)
    undo = clusters.undo(first)["change"]
    assert "live" not in clusters.info()
    clusters.undo(undo)
    clusters.rename_label("c", "d")
    assert tally(clusters) == (2, 3)
    clusters.merge_label("a", "b")
    assert tally(clusters) == (3, 3)
    clusters.undo()
    clusters.remove_label("a")
    assert tally(clusters) == (2, 3)
    assert [*clusters.info()["live"]["random_sample"]["labels"]] == ["b", "d"]


def test_erasure_leaves_no_trial(clusters, tmp_path):
    kept, erased = clusters.add(INPUTS[:2], LABELS[:2], random=True)
    (taken_back,) = clusters.add(INPUTS[2:3], LABELS[2:3])
    clusters.undo()
    clusters.remove([erased, taken_back])
    with closing(sqlite3.connect(next(tmp_path.glob("model/data-*/examples.sqlite")))) as db:
        assert db.execute("SELECT example FROM trials").fetchall() == [(kept,)]
    clusters.save(tmp_path / "copy")  # It checks the sums.
    assert tally(nearfit.load(tmp_path / "copy")) == (1, 1)


def test_a_teachers_labels_and_a_dry_run_test_nothing(clusters):
    clusters.add(INPUTS[:2], LABELS[:2], dry_run=True, random=True)
    clusters.predict(INPUTS[:2], teacher=lambda inputs: ["c"] * len(inputs), max_error=0.001)
    assert clusters.info()["examples"] > 600
    assert "live" not in clusters.info()


def test_a_large_change_is_tested_on_a_sample_and_encoded_once(monkeypatch):
    encoded = []

    def encoder(texts):
        encoded.extend(texts)
        return [INPUTS[int(text)] if text.isdigit() else INPUTS[0] * 0 + 1 for text in texts]

    monkeypatch.setattr(trials, "MOST_TESTED", 10)
    texts = [str(number) for number in range(60)]
    model = nearfit.fit(texts[:30], LABELS[:30], encoder=encoder)
    model.add(texts[30:], LABELS[30:60], random=True)
    assert tally(model) == (10, 10)
    assert [encoded.count(text) for text in texts[30:]] == [1] * 30


@pytest.mark.parametrize("random", [True, False])
def test_a_label_that_moves_is_reported(clusters, random):
    slips = [*"bcabcabcabca", *LABELS[12:150]]  # now and then, any label for any other
    clusters.add(INPUTS[:150], slips if random else [*"acb"] * 50, random=random)
    assert clusters.info()["live"]["moved"] == []
    said = [answer.label for answer in clusters.predict(INPUTS[150:180:3])]
    clusters.add(INPUTS[150:180:3], ["c"] * 10, random=random)
    (move,) = clusters.info()["live"]["moved"]
    assert (move["from"], move["to"], move["inputs"]) == ("a", "c", said.count("a"))


def test_giving_a_model_customers_starts_the_figures_afresh():
    rows = [
        {"vector": v.tolist(), "label": x, "shop": "x"} for v, x in zip(INPUTS, LABELS, strict=True)
    ]
    model = nearfit.fit(rows[:30], meta="shop")
    model.add(rows[30:33], random=True)
    assert tally(model) == (3, 3)
    model.refit(tenant="shop")
    assert "live" not in model.info()
