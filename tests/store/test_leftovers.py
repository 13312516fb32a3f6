"""Exports during changes, and what a killed process leaves."""

import signal
import subprocess
import sys

import pytest

import nearfit
from nearfit import cli
from nearfit.store import codec
from tests import samples
from tests.store.parts import contents

KILLED = """
import os, signal, sys, nearfit, pytest
from tests import samples
pytest.MonkeyPatch().setattr(sys.argv[1], lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL))
vectors, groups = samples.clusters()
"""


@pytest.mark.parametrize("how", ["examples", "export", "command"])
def test_an_export_holds_one_moment_and_holds_up_no_change(path, tmp_path, how, monkeypatch):
    model, other, before = nearfit.load(path), nearfit.load(path), contents(path)
    decode, file = codec.example_from, tmp_path / "out.csv"

    def interrupted(*arguments):
        monkeypatch.setattr(codec, "example_from", decode)
        other.rename_label("rain", "wet")
        other.remove([1, 60])
        other.add(["hail"], ["wet"])
        return decode(*arguments)

    monkeypatch.setattr("nearfit.store.queries.PAGE", 7)
    monkeypatch.setattr(codec, "example_from", interrupted)
    if how == "examples":
        found = [f"{e['id']},{e['text']},{e['label']},," for e in model.examples()]
    else:
        model.export(file) if how == "export" else cli.main(["export", str(path), "-o", str(file)])
        found = file.read_text().splitlines()[1:]
    assert found == [f"{number},{text},{label},," for number, (text, label) in before.items()]
    assert len(contents(path)) == 59


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    return folder


def kill(step, code, request):
    words = [sys.executable, "-c", KILLED + code, step]
    assert subprocess.run(words, cwd=request.config.rootpath).returncode == -signal.SIGKILL


def test_the_next_fit_deletes_what_a_killed_one_left_and_nothing_else(temporary, request):
    living = nearfit.fit(*samples.clusters())
    (temporary / "nearfit-mine" / "files").mkdir(parents=True)
    before = sorted(temporary.glob("nearfit-*"))
    kill("nearfit.training.fit.Fitting.run", "nearfit.fit(vectors, groups)", request)
    assert len(list(temporary.rglob("examples.sqlite"))) == 2

    later = nearfit.fit(*samples.clusters())
    assert {*temporary.glob("nearfit-*")} == {*before, later._handle.folder.path.parent}
    assert len(list(living.examples())) == 60


def test_any_command_deletes_what_a_killed_dry_run_left(path, temporary, request):
    code = f"nearfit.load({str(path)!r}).add(['hail'], ['rain'], dry_run=True)"
    kill("nearfit.api.changes.add", code, request)
    assert list(temporary.rglob("examples.sqlite"))
    assert cli.main(["info", str(path)]) == 0
    assert not list(temporary.glob("nearfit-*"))


def test_the_next_export_deletes_a_killed_ones_draft_but_not_a_running_ones(
    path, tmp_path, request, monkeypatch
):
    file, model, decode = tmp_path / "out[1].jsonl", nearfit.load(path), codec.example_from
    kill("os.fsync", f"nearfit.load({str(path)!r}).export({str(file)!r})", request)
    assert len(list(tmp_path.glob(".draft-*"))) == 1

    def interrupted(*arguments):
        monkeypatch.undo()
        model.export(file)
        return decode(*arguments)

    monkeypatch.setattr(codec, "example_from", interrupted)
    model.export(file)
    assert len(file.read_text().splitlines()) == 60
    assert not list(tmp_path.glob(".draft-*"))
