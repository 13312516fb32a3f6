"""A backup that is copied over a model, file by file, while the model is in use."""

import shutil
from pathlib import Path

import pytest

import nearfit
from tests.store.parts import one


def restore(backup, path, pattern="*"):
    """Write into the files that are there, as `cp -r backup/. model/` does."""
    for file in backup.rglob(pattern):
        if file.is_file():
            (target := path / file.relative_to(backup)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, target)


def add(model, label, count):
    return model.add([f"{label} number {n}" for n in range(count)], [label] * count)


def assert_true_to_its_examples(model, labels):
    stored = {example["id"]: example for example in model.examples()}
    assert {example["label"] for example in stored.values()} == {"rain", "sun", *labels}
    asked = [example["text"] for example in stored.values()][-10:]
    for text, answer in zip(
        asked, model.predict(asked, method="vote", k=1000, evidence=1000), strict=True
    ):
        assert {e.id: e.label for e in answer.evidence} == {
            n: e["label"] for n, e in stored.items()
        }
        assert stored[answer.evidence[0].id]["text"] == text
        assert answer.evidence[0].similarity == pytest.approx(1, abs=1e-3)
        assert answer.scores.keys() == {"rain", "sun", *labels}


@pytest.mark.parametrize("files", ["*", "examples.sqlite"])
@pytest.mark.parametrize(("who", "count"), [("same", 10), ("other", 20), ("other", 25)])
def test_what_was_added_since_is_gone_and_what_comes_next_is_found(
    path, tmp_path, files, who, count
):
    backup, model = shutil.copytree(path, tmp_path / "backup"), nearfit.load(path)
    add(model, "hail", 20)
    restore(backup, path, files)
    add(model if who == "same" else nearfit.load(path), "fog", count)
    for own in (model, nearfit.load(path)):
        assert_true_to_its_examples(own, {"fog"})


@pytest.mark.parametrize("files", ["*", "examples.sqlite"])
def test_a_copy_that_has_had_as_many_other_changes_is_told_apart(path, tmp_path, files):
    twin, model = shutil.copytree(path, tmp_path / "twin"), nearfit.load(path)
    add(nearfit.load(twin), "fog", 5)
    add(model, "ice", 5)
    assert_true_to_its_examples(model, {"ice"})
    restore(twin, path, files)
    assert_true_to_its_examples(model, {"fog"})


@pytest.mark.parametrize("files", ["*", "examples.sqlite"])
def test_a_removed_example_is_found_again(path, tmp_path, files):
    add(model := nearfit.load(path), "sun", 2)  # The base stays, since it has not seen these.
    backup = shutil.copytree(path, tmp_path / "backup")
    model.remove(62)
    assert_true_to_its_examples(model, ())
    restore(backup, path, files)
    nearfit.load(path).remove(61)
    assert model.info()["examples"] == 61
    assert_true_to_its_examples(model, ())


def test_a_backup_from_before_a_refit_brings_its_base_back(path, tmp_path):
    backup, model = shutil.copytree(path, tmp_path / "backup"), nearfit.load(path)
    add(model, "hail", 5)
    model.refit(backup=False)
    restore(backup, path)
    add(model, "fog", 6)
    assert_true_to_its_examples(model, {"fog"})
    assert one(path, "data-*/base-*").name == one(backup, "data-*/base-*").name


def test_a_backup_of_format_1_can_be_restored_over_its_changed_model(tmp_path):
    backup = Path(__file__).with_name("format-1")
    model = nearfit.load(path := shutil.copytree(backup, tmp_path / "model"))
    add(model, "hail", 5)
    restore(backup, path)
    ids = add(nearfit.load(path), "dust", 6)
    (answer,) = model.predict("dust number 3", method="vote")
    assert answer.evidence[0].id == ids[3]
    assert "hail" not in answer.scores
