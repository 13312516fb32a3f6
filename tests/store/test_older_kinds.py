"""Every kind of model that a release stored opens whole, and keeps its base's answers."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

import nearfit
from nearfit.store.cache import Cache
from tests.store import kinds
from tests.store.parts import one

ARCHIVES = {n: Path(__file__).with_name(f"format-{n}-kinds.tar.xz") for n in (1, 3, 4)}


def names_in(file):
    with tarfile.open(file) as archive:
        return sorted(name for name in archive.getnames() if "/" not in name)


NAMES = [f"{number}/{name}" for number, file in ARCHIVES.items() for name in names_in(file)]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds")
    for number, file in ARCHIVES.items():
        shutil.unpack_archive(file, folder / str(number), filter="data")
    return folder


@pytest.fixture
def path(unpacked, name, copy_of):
    return copy_of(unpacked / name, Path(name).name)


def leaves(value, path=""):
    if isinstance(value, dict | list):
        parts = value.items() if isinstance(value, dict) else enumerate(value)
        return {k: v for key, own in parts for k, v in leaves(own, f"{path}/{key}").items()}
    return {path: value}


def assert_as_recorded(path, methods=("base",)):
    recorded, model = json.loads((path / "answers.json").read_bytes()), nearfit.load(path)
    for method in (method for method in methods if method in recorded):
        found = leaves(kinds.answers(model, path.name, method), method)
        wanted = leaves(recorded[method], method)
        assert found.keys() == wanted.keys()
        differ = [key for key in wanted if found[key] != pytest.approx(wanted[key], abs=1e-4)]
        assert {key: (found[key], wanted[key]) for key in differ} == {}


@pytest.mark.parametrize("name", NAMES)
def test_it_is_converted_once_and_its_base_answers_as_it_did(path, name):
    model = nearfit.load(path)
    before, examples, log = model.info(), list(model.examples()), model.log()
    assert before["format"] == int(name[0])
    assert_as_recorded(path, ["base", "paper", "full"])
    renewals, after = sorted(path.glob("data-*/renewal-*")), model.info()
    assert (after["format"], list(model.examples()), model.log()) == (4, examples, log)
    assert all(after[key] == before[key] for key in before.keys() - {"format", "settings"})
    answers = leaves(kinds.answers(model, path.name, "single"))
    shutil.rmtree(one(path, "data-*/cache"))
    again = leaves(kinds.answers(nearfit.load(path), path.name, "single"))
    assert again == pytest.approx(answers, abs=2e-3)
    assert sorted(path.glob("data-*/renewal-*")) == renewals


@pytest.mark.parametrize("name", ["1/class", "1/vector", "3/class-frozen", "3/entities"])
def test_one_that_cannot_be_written_to_is_converted_in_memory(path, name, monkeypatch, copy_of):
    def refused(*_, **__):
        raise PermissionError(13, "Permission denied")

    wanted = leaves(kinds.answers(nearfit.load(copy_of(path, "copy")), name[2:], "single"))
    files = {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}
    monkeypatch.setattr("filelock.FileLock.acquire", refused)
    monkeypatch.setattr(Cache, "drop_above", lambda *_: None)
    assert leaves(kinds.answers(nearfit.load(path), name[2:], "single")) == pytest.approx(
        wanted, abs=1e-4
    )
    assert all(file.read_bytes() == content for file, content in files.items())


@pytest.mark.parametrize("name", NAMES)
def test_a_refit_can_be_taken_back(path, name):
    model, other = nearfit.load(path), nearfit.load(path)
    examples = list(other.examples())
    model.refit(epochs=None if "record" in name else 1)  # Fields are never fine-tuned.
    assert other.info()["format"] == 4
    assert len(kinds.answers(nearfit.load(path), path.name, "single")) == len(
        kinds.queries(path.name)
    )
    other.roll_back()
    assert list(model.examples()) == examples
    assert_as_recorded(path)


@pytest.mark.parametrize("name", ["1/class", "1/multilabel", "1/entities", "3/pair-kept"])
def test_a_tune_and_its_undoing_keep_the_base_and_the_examples(path, name):
    model = nearfit.load(path)
    examples = list(model.examples())
    model.tune([own | {"text": own["text"] + " today"} for own in examples[::2]])
    assert_as_recorded(path)
    model.undo()
    assert list(model.examples()) == examples
    assert_as_recorded(path)
