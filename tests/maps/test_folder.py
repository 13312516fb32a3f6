"""The map folder: moved, old, damaged, and killed while it is written."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from nearfit import Map, StoreError

# Written by the first release. Never write it again: every later version must open it as it is.
FORMAT_1 = Path(__file__).parent / "format-1"

KILLED_SAVE = """
import os, signal, sys
from nearfit import Map

source, destination, left = sys.argv[1], sys.argv[2], [None] * int(sys.argv[3])
os.fsync = lambda _: left.pop() if left else os.kill(os.getpid(), signal.SIGKILL)
Map.load(source).save(destination)
"""


@pytest.fixture
def saved(world, tmp_path):
    world.fit(method="ridge").save(tmp_path / "map")
    return tmp_path / "map"


def test_a_moved_map_answers_as_before(world, tmp_path):
    fitted = world.fit()
    fitted.save(tmp_path / "here")
    moved = Map.load((tmp_path / "here").rename(tmp_path / "there"))
    assert moved.info() == fitted.info()
    assert moved.apply(world.words) == fitted.apply(world.words)


def test_a_map_of_format_1_still_gives_its_answers():
    expected = json.loads((FORMAT_1 / "answers.json").read_text(encoding="utf-8"))
    for answer in Map.load(FORMAT_1).apply(list(expected), k=3):
        scores = {candidate.label: candidate.score for candidate in answer.candidates}
        assert scores == pytest.approx(expected[answer.input], abs=1e-4)


def test_a_later_format_is_neither_opened_nor_overwritten(saved):
    fitted = Map.load(saved)
    (saved / "map.json").write_text('{"format": 2}')
    for use in (Map.load, fitted.save):
        with pytest.raises(StoreError, match=r"has format 2.*Upgrade"):
            use(saved)


def test_a_folder_of_other_files_is_not_written_to(saved, tmp_path):
    with pytest.raises(StoreError, match="exists and is not a map"):
        Map.load(saved).save(tmp_path)


@pytest.mark.parametrize("name", ["map.json", "map.safetensors"])
@pytest.mark.parametrize("harm", ["cut", "removed"])
def test_a_damaged_map_names_the_file(saved, name, harm):
    if harm == "cut":
        os.truncate(saved / name, (saved / name).stat().st_size // 2)
    else:
        (saved / name).unlink()
    with pytest.raises(StoreError, match=name):
        Map.load(saved)


def kill_a_save(destination, flushes):
    command = [sys.executable, "-c", KILLED_SAVE, FORMAT_1, destination, str(flushes)]
    assert subprocess.run(command, check=False).returncode == -signal.SIGKILL


@pytest.mark.skipif(os.name == "nt", reason="needs SIGKILL")
@pytest.mark.parametrize(("flushes", "replaced"), [(0, False), (2, False), (3, True)])
def test_a_killed_save_leaves_the_old_map_or_the_new(saved, flushes, replaced):
    expected = Map.load(FORMAT_1 if replaced else saved).info()
    kill_a_save(saved, flushes)
    assert Map.load(saved).info() == expected


@pytest.mark.skipif(os.name == "nt", reason="needs SIGKILL")
@pytest.mark.parametrize("flushes", [0, 2])
def test_a_killed_first_save_is_no_map_and_can_be_repeated(tmp_path, flushes):
    kill_a_save(tmp_path, flushes)
    with pytest.raises(StoreError):
        Map.load(tmp_path)
    Map.load(FORMAT_1).save(tmp_path)
    assert Map.load(tmp_path).info() == Map.load(FORMAT_1).info()
    assert not list(tmp_path.glob(".draft-*"))
