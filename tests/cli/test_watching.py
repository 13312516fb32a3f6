import re
import sys

import pytest

from nearfit.api import evaluation

ROWS = ("heavy rain is falling outside", "rain"), ("such bright hot sunshine", "sun")


def test_a_worse_model_fails_the_gate_and_its_broken_answer_is_shown(run, model, fitted, table):
    test = table(*ROWS, name="test.csv")
    run("eval", model, test, "--fail-under", 1)
    run("add", model, table((ROWS[0][0], "sun")))
    failed = run("eval", model, test, "--fail-under", 1, "--against", fitted, status=1)
    assert "the accuracy of single is 0.5, and must be 1 or more" in failed.err
    assert "-0.5000 (-1.0000 to +0.0000)" in failed.out
    assert "broken, row 1: rain -> sun (labelled rain)  heavy rain" in failed.out
    assert run("eval", model, test, "--against", fitted, "--json").json["against"]["broken"] == 1


def test_only_a_low_score_exits_with_1(run, model, table, monkeypatch):
    gate = "eval", model, table(*ROWS), "--fail-under", 0.5
    run(*gate, "--against", "nowhere", status=2)
    monkeypatch.setattr(evaluation, "run", lambda *_: 1 / 0)
    assert "ZeroDivisionError" in run(*gate, status=3).err


def test_a_closed_pipe_does_not_open_the_gate(run, model, table, tmp_path):
    def closed(_):
        raise BrokenPipeError

    with (tmp_path / "out").open("w") as stream, pytest.MonkeyPatch.context() as patch:
        stream.write = closed
        patch.setattr(sys, "stdout", stream)
        run("eval", model, table((ROWS[0][0], "sun")), "--fail-under", 0.5, status=1)


def test_info_tells_the_live_accuracy_from_the_biased_one(run, model, table):
    run("add", model, table(("a wet and rainy day", "sun")))
    assert "unknown: label a random sample" in run("info", model).out
    run("add", model, table(*ROWS), "--random")
    shown = run("info", model).out
    assert re.search(r"live accuracy +100.0% \(34.2% to 100.0%\) of 2 random inputs", shown)
    assert re.search(r"biased accuracy +0.0% \(0.0% to 79.3%\) of 1 corrected", shown)
