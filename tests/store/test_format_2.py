"""Every version must open `format-2.tar.xz`, whole. If a change breaks these tests, keep it.

It holds what `flips.write_model` and `flips.write_map` wrote before there were checksums.
"""

import shutil
from pathlib import Path

import pytest

import nearfit
from tests.store import flips


@pytest.fixture
def old(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-2.tar.xz"), tmp_path, filter="data")
    return tmp_path


def test_its_model_answers_as_it_did(old, caplog):
    model = nearfit.load(old / "model")
    assert model.info()["format"] == 2
    assert [answer.label for answer in model.predict(flips.ASKED)] == ["c0", "c1", "c2"] * 2
    assert [e["key"] for e in model.examples()] == [f"k{n}" for n in range(100) if n != 4]
    assert [record for record in caplog.records if record.levelname != "INFO"] == []


def test_its_first_change_raises_the_format_and_keeps_the_log(old):
    model = nearfit.load(old / "model")
    before = model.log()
    assert model.add(flips.ASKED[:1], ["c2"]) == [101]
    model = nearfit.load(old / "model")
    assert (model.info()["format"], model.log()[1:]) == (4, before)


def test_its_map_answers_as_a_new_one(old):
    flips.write_map(old / "new")
    found = (nearfit.Map.load(old / name).apply(["s25"])[0] for name in ("map", "new"))
    assert len({answer.label for answer in found}) == 1
