"""Ordinary use neither loses an example in silence, nor keeps one that was erased."""

from unittest.mock import Mock

import numpy as np
import pytest

import nearfit
from nearfit.cli import main
from tests import samples

HELLO = "hello there, goodbye"


@pytest.fixture(scope="module")
def fitted(encoder, tmp_path_factory):
    path = tmp_path_factory.mktemp("weather") / "model"
    nearfit.fit(*samples.weather(), encoder=encoder, frozen=True).save(path)
    return path


@pytest.fixture
def path(fitted, copy_of):
    return copy_of(fitted)


@pytest.fixture
def model(path):
    return nearfit.load(path)


def texts(model):
    return [example["text"] for example in model.examples()][60:]


def test_an_update_of_a_keys_text_is_told_where_there_is_metadata(model, caplog):
    model.add([{"key": "1", "text": "drizzle", "label": "rain", "meta": {"shop": "a"}}])
    model.add([{"key": "1", "text": "drizzle", "label": "sun"}])
    assert "another input" not in caplog.text
    model.add([{"key": "1", "text": "a heatwave", "label": "sun"}])
    assert "The key '1' had another input" in caplog.text


def test_a_text_is_said_to_be_gone_only_when_it_is(model, path, capsys):
    model.add([HELLO], ["rain"])
    model.add([HELLO], ["sun"])
    model.undo(model.add([{"text": HELLO, "label": "sun", "key": "k"}]).change)
    assert main(["remove", str(path), "62"]) == 0
    said = capsys.readouterr().err
    assert "still in example 61" in said
    assert "for good" not in said
    model.add([HELLO], ["sun"])
    assert main(["remove", str(path), "--text", HELLO]) == 0
    assert "Removed 2 examples for good" in capsys.readouterr().err
    assert not [file for file in path.rglob("*.sqlite") if HELLO.encode() in file.read_bytes()]


def test_a_text_that_only_the_log_has_is_named(model):
    model.add([{"key": "k", "text": HELLO, "label": "rain"}])
    model.add([{"key": "k", "text": "drizzle", "label": "rain"}])
    with pytest.raises(nearfit.InputError, match="log of example 61 has it"):
        model.remove(text=HELLO)
    assert model.remove(model.add([HELLO], ["sun"]))["still_held_by"] == [61]


def test_an_exact_repeat_stores_nothing_and_still_corrects(model):
    first = model.add([HELLO], ["rain"])
    again = model.add([HELLO], ["rain"])
    assert (again, again.change) == (first, None)
    assert model.add([{"text": HELLO, "label": "rain", "meta": {"from": "mail"}}]).added
    model.add([HELLO], ["sun"])
    assert model.add([HELLO], ["rain"]) == first
    assert (model.predict(HELLO)[0].label, len(texts(model))) == ("rain", 3)


def test_among_rows_of_one_change_the_majority_answers(model, encoder, caplog):
    rows = [HELLO] * 4, ["rain", "rain", "rain", "sun"]
    assert model.add(*rows) == [61, 62, 63, 64]
    assert "'rain' (3), 'sun' (1)" in caplog.text
    assert model.add(*rows).change is None
    new = nearfit.fit(*rows, encoder=encoder, frozen=True)
    assert [m.predict(HELLO)[0].label for m in (model, new)] == ["rain", "rain"]
    assert {example["id"]: example["label"] for example in new.examples()}[4] == "sun"
    model.add([HELLO], ["sun"])
    assert model.predict(HELLO)[0].label == "sun"
    model.add([HELLO] * 4, ["rain", "rain", "rain", "ice"])  # Rows that are stored vote too.
    assert model.predict(HELLO)[0].label == "rain"


@pytest.mark.parametrize("name", ["all.jsonl", "all.csv"])
def test_an_export_fits_to_the_same_labels_ids_and_answers(model, encoder, tmp_path, name):
    model.remove([3, 60])
    model.add_label("snow", "white flakes in winter")
    model.add([HELLO] * 2, ["rain"] * 2)
    model.add([HELLO, "a very wet umbrella in the hall"], ["sun", "sun"])
    model.export(tmp_path / name)
    copy = nearfit.fit(tmp_path / name, encoder=encoder, frozen=True)
    assert list(copy.examples()) == list(model.examples())
    for part in ("labels", "descriptions"):
        assert copy.info()[part] == model.info()[part]
    asked = [HELLO, "a very wet umbrella in the hall!", "white flakes in winter", "rain again"]
    for each in (model, copy):
        assert [answer.label for answer in each.predict(asked)] == ["sun", "sun", "snow", "rain"]
    assert copy.add(["drizzle"], ["sun"]) == [65]
    copy.export(tmp_path / "again.jsonl")
    assert '"batch": 3' in (tmp_path / "again.jsonl").read_text().splitlines()[-1]


def test_each_undo_goes_one_further_back_and_naming_one_redoes(model):
    for text in ("one", "two"):
        model.add([text], ["sun"])
    first, second = model.undo(), model.undo()
    assert (first["undoes"], second["undoes"], texts(model)) == (2, 1, [])
    with pytest.raises(nearfit.InputError, match="nothing to undo"):
        model.undo()
    model.undo(second["change"])
    assert texts(model) == ["one"]
    model.undo()
    assert texts(model) == []


def test_undoing_an_import_keeps_the_rows_that_were_corrected_since(model):
    rows = [{"key": key, "text": key, "label": "sun"} for key in ("one", "two", "three")]
    wrong, fixed = model.add(rows), model.add([row | {"label": "rain"} for row in rows[:2]])
    assert model.undo(wrong.change)["kept"] == list(fixed)
    assert [(e["text"], e["label"]) for e in model.examples()][60:] == [
        ("one", "rain"),
        ("two", "rain"),
    ]
    model.undo(fixed.change)
    model.undo(wrong.change)
    assert texts(model) == []


def test_a_frozen_base_forgets_an_erased_example_at_once(model, path):
    secret = "the vault code is quokka"
    model.add([secret, f"{secret}!"], ["vault"] * 2)
    model.refit(backup=False)
    assert model.predict(secret)[0].base.label == "vault"
    before = {folder.name for folder in path.glob("data-*/base-*")}
    done = model.remove([61, 62])
    assert "vault" not in {*model.predict(secret)[0].scores, *model.info()["labels"]}
    assert (done["in_base"], model.info()["removed_but_in_base"]) == (0, 0)
    assert not before & {folder.name for folder in path.glob("data-*/base-*")}


def test_an_erasure_reaches_a_base_that_comes_back():
    vectors, groups = samples.clusters()
    model = nearfit.fit(np.vstack([vectors, vectors[:1] + 20]), [*map(str, groups), "odd"])
    model.refit()
    assert model.remove(61)["in_base"] == 1
    model.undo(1)
    assert "odd" not in model.predict(vectors[:1] + 20)[0].scores


def test_an_erasure_does_not_wait_after_a_renewal_has_failed(monkeypatch):
    vectors, groups = samples.clusters()
    model = nearfit.fit(np.vstack([vectors, vectors[:1] + 20]), [*map(str, groups), "odd"])
    with monkeypatch.context() as patch:
        patch.setattr("nearfit.training.renewal.refitted", Mock(side_effect=MemoryError))
        model.add(vectors + 0.01, [*map(str, groups)])
    model.remove(61)
    assert "odd" not in model.info()["labels"]


def test_rolling_back_says_that_a_fine_tuned_base_brings_erased_examples_back(encoder, caplog):
    model = nearfit.fit(*(part[::5] for part in samples.weather()), encoder=encoder, epochs=1)
    assert model.remove(1)["in_base"] == 1
    model.refit(frozen=True)
    model.roll_back()
    assert "fine-tuned on 1 examples that have since been removed" in caplog.text
