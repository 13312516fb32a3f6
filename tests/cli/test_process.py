"""The command as a process: what it loads, and what it writes to standard error."""

import json
import logging
import os
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack

import pytest

from nearfit.api import bulk
from nearfit.core.progress import progress
from nearfit.formats.readers import InputRow

RAINY, SUNNY = "heavy rain is falling outside", "such bright hot sunshine"


@pytest.mark.parametrize("command", ["--help", "remove model 1", "predict model --input wet"])
def test_commands_that_train_nothing_load_no_torch(model, command):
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


@pytest.fixture
def ask(model, tmp_path):
    """Start `predict` on a pipe that stays open. Give the process, and a function that writes."""

    def start(*flags, named=None):
        if named:
            os.mkfifo(tmp_path / named)
        words = [sys.executable, "-m", "nearfit", "predict", model, named or "-", *flags]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = stack.enter_context(subprocess.Popen(words, cwd=tmp_path, text=True, **pipes))
        stack.callback(process.kill)
        watchdog = threading.Timer(120, process.kill)  # A hang then fails.
        watchdog.start()
        stack.callback(watchdog.cancel)
        pipe = process.stdin
        if named:  # Opened for writing alone, it would wait for ever if the process had failed.
            pipe = stack.enter_context(os.fdopen(os.open(tmp_path / named, os.O_RDWR), "w"))
        return process, lambda line: print(line, file=pipe, flush=True)

    with ExitStack() as stack:
        # A job in the background ignores Ctrl-C, and its children would too.
        before = signal.signal(signal.SIGINT, signal.default_int_handler)
        stack.callback(signal.signal, signal.SIGINT, before)
        yield start


def label(process):
    return json.loads(process.stdout.readline())["label"]


def test_lines_are_answered_as_they_come_until_the_output_is_closed(ask):
    process, send = ask("--evidence", "0")
    for text, wanted in ((RAINY, "rain"), (SUNNY, "sun")):
        send(text)
        assert process.stdout.readline() == f"{text}\n"
        assert process.stdout.readline().split()[0] == wanted
    process.stdout.close()
    send(RAINY)
    assert (process.wait(), process.stderr.read()) == (0, "")


def test_a_bad_line_ends_the_process_after_the_answers_before_it(ask):
    process, send = ask("--json")
    send(json.dumps({"text": RAINY}) + "\n")
    assert label(process) == "rain"
    send(json.dumps({"text": SUNNY}) + "\n{")
    assert label(process) == "sun"
    assert process.wait() == 2
    assert process.stderr.read().startswith("nearfit: standard input, line 4")


@pytest.mark.skipif(os.name != "posix", reason="needs named pipes and signals")
@pytest.mark.parametrize(("named", "delimiter"), [(None, "\t"), ("rows.csv", ",")])
def test_rows_under_a_header_are_answered_as_they_come_until_ctrl_c(ask, named, delimiter):
    process, send = ask("--json", named=named)
    send(f"id{delimiter}text")
    for text, wanted in ((RAINY, "rain"), (SUNNY, "sun")):
        send(f"1{delimiter}{text}")
        assert label(process) == wanted
    process.send_signal(signal.SIGINT)
    assert (process.wait(), process.stderr.read()) == (130, "nearfit: interrupted\n")


def test_rows_that_come_during_an_answer_make_one_batch_of_bounded_size():
    answering, all_sent = threading.Event(), threading.Event()

    def rows():
        for number in range(1000):
            yield InputRow(str(number), {})
            answering.wait()
            if number == 100:
                all_sent.set()

    lots = bulk.batches_so_far(rows())
    first = next(lots)
    answering.set()
    all_sent.wait()
    found = [first, *lots]
    assert len(found[1]) >= 100
    assert max(map(len, found)) <= bulk.ROWS_AT_ONCE
    assert [int(row.input) for lot in found for row in lot] == list(range(1000))


@pytest.mark.parametrize(
    ("steps", "told"), [(1, []), (2, [2]), (17, [2, 17]), (20, [2, 17, 20])], ids=str
)
def test_outside_a_terminal_a_slow_job_gets_a_few_plain_lines(
    steps, told, monkeypatch, caplog, capsys
):
    now = 0
    monkeypatch.setattr("nearfit.core.progress.monotonic", lambda: now)
    with caplog.at_level(logging.INFO, "nearfit"), progress("Training", steps, "steps") as bar:
        for _ in range(steps):
            now += 1
            bar.update()
    assert caplog.messages == [f"Training: {n} of {steps} steps in 00:{n:02}." for n in told]
    assert capsys.readouterr().err == ""
