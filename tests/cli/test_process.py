"""The command as a process: what it loads, and what it writes to standard error."""

import logging
import subprocess
import sys

import pytest

from nearfit.progress import progress


@pytest.mark.parametrize("command", ["--help", "info model", "export model", "remove model 1"])
def test_commands_that_need_no_network_load_no_torch(model, command):
    words = [sys.executable, "-X", "importtime", "-m", "nearfit", *command.split()]
    done = subprocess.run(words, cwd=model.parent, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "nearfit.cli" in loaded
    assert not loaded & {"torch", "transformers"}


def test_the_process_exits_with_2_and_no_traceback(tmp_path):
    words = [sys.executable, "-m", "nearfit", "info", tmp_path]
    done = subprocess.run(words, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)


def test_a_reader_that_stops_early_is_no_error(model):
    words = [sys.executable, "-m", "nearfit", "export", model]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("steps", "told"), [(1, []), (2, [2]), (17, [2, 17]), (20, [2, 17, 20])], ids=str
)
def test_outside_a_terminal_a_slow_job_gets_a_few_plain_lines(
    steps, told, monkeypatch, caplog, capsys
):
    now = 0
    monkeypatch.setattr("nearfit.progress.monotonic", lambda: now)
    with caplog.at_level(logging.INFO, "nearfit"), progress("Training", steps, "steps") as bar:
        for _ in range(steps):
            now += 1
            bar.update()
    assert caplog.messages == [f"Training: {n} of {steps} steps in 00:{n:02}." for n in told]
    assert capsys.readouterr().err == ""
