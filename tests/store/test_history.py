"""The log, and taking changes back."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import nearfit
from nearfit import InputError
from tests import samples

ASKED = ["a wet drizzle falls on the town", "the sun is bright and hot", "hail"]


def keyed(*rows):
    return [dict(zip(("key", "text", "label"), row, strict=True)) for row in rows]


def seen(model):
    """Give all that a user can see of a model, but for its log."""
    answers = [(a.scores, [e.id for e in a.evidence]) for a in model.predict(ASKED)]
    rounded = [({k: round(v, 5) for k, v in own.items()}, ids) for own, ids in answers]
    return list(model.examples()), model.info() | {"change": 0, "can_roll_back": 0}, rounded


@pytest.fixture
def model(path):
    model = nearfit.load(path)
    model.add(keyed(("a", "hail", "ice"), ("b", "drizzle", "rain"), ("c", "hot", "sun")), id="key")
    model.refit()
    return model


CHANGES = {
    "add": lambda m: m.add(["wet and bright"], ["fog"]),
    "update": lambda m: m.add(keyed(("b", "drizzle", "sun"), ("c", "cold", "ice")), id="key"),
    "meta": lambda m: m.add([{"key": "b", "text": "drizzle", "label": "rain", "meta": {"a": 1}}]),
    "add label": lambda m: m.add_label("fog", "thick mist"),
    "describe": lambda m: m.add_label("ice", "frozen water"),
    "rename": lambda m: m.rename_label("rain", "wet"),
    "merge": lambda m: m.merge_label("rain", "ice"),
    "remove label": lambda m: m.remove_label("sun"),
    "refit": lambda m: m.refit(encoder=None, frozen=False, epochs=1),
    "roll back": lambda m: m.roll_back(),
    "tune": lambda m: m.tune(([f"wet {n}" for n in range(20)], ["sun", "rain"] * 10)),
}


@pytest.mark.parametrize("name", CHANGES)
def test_undo_restores_all_that_can_be_seen_and_can_be_undone(model, path, name):
    before = seen(model)
    CHANGES[name](model)
    after = seen(model)
    assert after != before
    for wanted in (before, after, before):
        model.undo(model.info()["change"])
        assert seen(model) == wanted
    for cache in path.glob("data-*/cache"):
        shutil.rmtree(cache)
    assert seen(nearfit.load(path)) == before


def test_the_log_has_the_time_the_author_and_what_was_replaced(model):
    ids = model.add(keyed(("b", "drizzle", "sun"), ("d", "mist", "fog")), id="key", by="Ana")
    newest = model.log()[0]
    assert (ids, ids.change, ids.added, ids.updated) == ([62, 64], 3, 1, 1)
    assert (newest["change"], newest["by"], newest["at"][-6:]) == (3, "Ana", "+00:00")
    old = {"id": 62, "text": "drizzle", "label": "rain", "key": "b"}
    assert newest["examples"][0] == {"id": 62, "before": old, "after": old | {"label": "sun"}}
    assert [(c["change"], c["examples"][0]["after"]["label"]) for c in model.log(key="b")] == [
        (3, "sun"), (1, "rain"),
    ]  # fmt: skip
    assert [change["kind"] for change in model.log(before=3)] == ["refit", "add"]


def test_a_change_of_nothing_is_not_logged(model):
    assert model.add(keyed(("a", "hail", "ice")), id="key").change is None
    model.rename_label("ice", "ice")
    assert len(model.log()) == 2


def test_an_earlier_change_is_undone_unless_a_later_one_touched_all_its_examples(model):
    first = model.add(keyed(("a", "hail", "sun"), ("b", "drizzle", "sun")), id="key").change
    other = model.add(["mist"], ["rain"])
    later = model.add(
        keyed(("a", "hail", "fog"), ("b", "drizzle", "ice")), id="key", by="Ben"
    ).change
    model.rename_label("rain", "wet")
    with pytest.raises(InputError, match=rf"change {later} \(add by Ben.* example 61"):
        model.undo(first)
    model.undo(later)
    model.undo(first)
    found = {e["id"]: e["label"] for e in model.examples()}
    assert [found[number] for number in (61, 62, *other)] == ["ice", "wet", "wet"]
    with pytest.raises(InputError, match="was undone by"):
        model.undo(first)


@pytest.mark.parametrize(
    ("first", "then"),
    [
        (lambda m: m.rename_label("ice", "snow"), lambda m: m.add(["cold"], ["ice"])),
        (lambda m: m.remove_label("ice"), lambda m: m.add(keyed(("a", "x", "sun")), id="key")),
        (lambda m: m.add(keyed(("a", "x", "sun")), id="key"), lambda m: m.remove_label("ice")),
        (lambda m: (m.remove_label("ice"), m.undo()), lambda m: m.add(["cold"], ["ice"])),
        (lambda m: m.refit(), lambda m: m.refit()),
    ],
)
def test_a_name_a_key_or_a_base_that_was_taken_since_blocks_an_undo(model, first, then):
    first(model)
    change = model.info()["change"]
    then(model)
    before = seen(model)
    with pytest.raises(InputError, match=f"change {change + 1} "):
        model.undo(change)
    assert seen(model) == before


def test_remove_erases_from_the_log_too(model, path):
    for text in ("secret one", "secret two"):
        model.add([{"key": "secret", "text": text, "label": "sun", "meta": {"a": "secret"}}])
    undone = model.add(["secret three", "public"], ["sun", "sun"])
    model.undo()
    model.remove(undone[0], keys="secret")
    assert not [f for f in path.rglob("*.sqlite") if b"secret" in f.read_bytes()]
    for change in (3, 4, 7):
        with pytest.raises(InputError, match="change 7"):
            model.undo(change)
    model.undo(6)
    assert [example["text"] for example in model.examples()][-2:] == ["hot", "public"]


def test_remove_reaches_the_copies_that_were_taken_back(model, path):
    for row in keyed(("k", "secret one", "sun"), ("l", "secret two", "sun")):
        model.add([row])
        model.undo()
    model.remove(model.add(keyed(("k", "other", "sun"), ("m", "secret two", "sun"))))
    assert not [f for f in path.rglob("*.sqlite") if b"secret" in f.read_bytes()]


def test_the_advice_of_a_refusal_leads_back_to_any_change(model):
    numbers = [model.add(keyed(("k", "mist", name))).change for name in "wxyz"]
    for later in numbers[:1:-1]:
        with pytest.raises(InputError, match=f"since change {later} "):
            model.undo(numbers[1])
        model.undo(later)
    model.undo(numbers[1])
    assert model.predict("mist")[0].label == "w"


def test_a_label_that_fell_out_of_use_is_still_itself(model):
    model.add(keyed(("k", "mist", "x"), ("j", "fog", "x")))
    first = model.add(keyed(("k", "mist", "sun"))).change
    model.rename_label("x", "z")
    second = model.add(keyed(("j", "fog", "sun"))).change
    model.remove(1)
    model.undo(first)
    model.undo(second)
    assert [answer.label for answer in model.predict(["mist", "fog"])] == ["z", "z"]

    third = model.add(keyed(("k", "mist", "sun"), ("j", "fog", "sun"))).change
    model.rename_label("rain", "z")
    with pytest.raises(InputError, match="rename label"):
        model.undo(third)


def test_a_restored_label_is_not_taken_for_a_brand_new_one(model):
    rows = keyed(*((n, f"thick mist {n}", "fog") for n in range(3)))
    model.add(rows)
    model.add([f"sunny {n}" for n in range(25)], ["sun"] * 25)
    before = seen(model)
    model.add([row | {"label": "rain"} for row in rows])
    model.undo()
    assert seen(model) == before


def test_a_later_tune_stays_and_is_told_of(model):
    change = model.add(["mist", "fog"], ["rain", "rain"]).change
    CHANGES["tune"](model)
    assert "Tune it again" in model.undo(change)["warnings"][0]
    model.undo(change + 1)


def test_a_key_that_is_added_again_wins_and_keeps_its_meta(model):
    row = {"key": "k", "text": "sleet", "label": "rain"}
    model.add([row | {"meta": {"from": "desk"}}])
    model.add(["sleet"], ["sun"])
    model.add([row])
    (answer,) = model.predict("sleet")
    assert (answer.label, answer.evidence[0].example.meta) == ("rain", {"from": "desk"})
    model.undo()
    assert model.predict("sleet")[0].label == "sun"


def test_a_wrong_import_is_taken_out_of_the_global_fit_too():
    vectors, labels = samples.products(700, 0)
    rows = [
        {"key": n, "vector": v, "label": x}
        for n, (v, x) in enumerate(zip(vectors, labels, strict=True))
    ]
    model, asked = nearfit.fit(rows[:200]), samples.products(50, 1)[0]
    model.add(rows[200:])

    def scores():
        return [list(answer.scores.values()) for answer in model.predict(asked)]

    before = scores()
    model.add([row | {"label": labels[0]} for row in rows[100:]])
    assert not np.allclose(scores(), before, atol=0.1)
    model.undo()
    np.testing.assert_allclose(scores(), before, atol=1e-5)


def test_a_model_of_format_1_has_an_empty_log_that_begins_with_its_next_change(tmp_path):
    model = nearfit.load(shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "old"))
    before = list(model.examples())
    assert (model.log(), model.log(3), model.info()["format"]) == ([], [], 1)
    with pytest.raises(InputError, match="nothing to undo"):
        model.undo()
    assert (model.log(), model.info()["format"]) == ([], 1)
    assert model.add(keyed(("T-1", "flakes", "rain")), id="key").change == 1
    model.undo()
    assert (list(model.examples()), model.info()["format"]) == (before, 4)
