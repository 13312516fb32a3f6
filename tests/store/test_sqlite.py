"""An older SQLite, and one that another program holds."""

import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from http.client import HTTPConnection

import pytest

import nearfit
from nearfit.store import connection
from nearfit.store.folder import Folder
from tests.store.parts import contents, one

EXAMPLES, CACHE = "data-*/examples.sqlite", "data-*/cache/*/rows.sqlite"
READING, WRITING, COMMITTING = "BEGIN; SELECT * FROM state", "BEGIN IMMEDIATE", "BEGIN EXCLUSIVE"
INTERRUPTED = """
import signal, sys, threading, nearfit
signal.signal(signal.SIGINT, signal.default_int_handler)
model = nearfit.load(sys.argv[1])
model.predict("wet")
for line in iter(lambda: print(flush=True) or sys.stdin.readline(), ""):
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    try:
        eval(line)
        sys.exit(f"{line} did not wait")
    except KeyboardInterrupt:
        pass
"""


def holding(file, statements):
    db = sqlite3.connect(file, isolation_level=None, check_same_thread=False)
    db.executescript(statements)
    return closing(db)


def test_ctrl_c_ends_every_wait_for_the_database(path):
    before, add = contents(path), "model.add('hail', 'rain')"
    words = [sys.executable, "-c", INTERRUPTED, path]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        (guard := threading.Timer(50, child.send_signal, [signal.SIGKILL])).start()
        assert child.stdout.readline()
        for pattern, lock, call in [
            (EXAMPLES, READING, add),
            (EXAMPLES, WRITING, add),
            (EXAMPLES, COMMITTING, "model.predict('wet')"),
            (EXAMPLES, COMMITTING, "model._handle.store().db.snapshot()"),
            (CACHE, COMMITTING, "nearfit.load(sys.argv[1]).predict('wet')"),
        ]:
            with holding(one(path, pattern), lock):
                print(call, file=child.stdin, flush=True)
                assert child.stdout.readline(), (lock, call)
        guard.cancel()
    assert contents(path) == before


@pytest.mark.parametrize("lock", [READING, WRITING, COMMITTING])
def test_a_change_waits_out_another_program(path, lock, monkeypatch):
    monkeypatch.setattr(connection, "TURN", 0.005)
    model = nearfit.load(path)
    with holding(one(path, EXAMPLES), lock) as db:
        (release := threading.Timer(0.2, db.rollback)).start()
        (number,) = model.add("hail", "rain")
        release.join()
    assert contents(path)[number] == ("hail", "rain")


def test_a_wait_that_runs_out_names_its_cause(path, monkeypatch):
    monkeypatch.setattr("nearfit.store.database.PATIENCE", 0)
    with holding(one(path, EXAMPLES), READING):
        model = nearfit.load(path)
        with pytest.raises(nearfit.StoreError, match="Another program has held"):
            model.add("hail", "rain")
    assert model.info()["examples"] == 60


def test_a_large_batch_keeps_to_the_limits_of_an_older_sqlite(path):
    store = Folder(path).store()
    store.db._connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
    texts = [*map(str, range(2500)), contents(path)[1][0]]
    assert list(store.identical(texts, store.clock)) == [2500]


@pytest.mark.parametrize("query", ["SELECT later_function(1)", "SELECT 1 FROM state LATER SYNTAX"])
def test_what_sqlite_cannot_do_is_not_called_damage(path, query):
    with pytest.raises(nearfit.StoreError, match=r"^SQLite 3\S+ failed on"):
        Folder(path).store().db.rows(query)


def test_too_old_a_sqlite_is_refused_by_its_version(path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 26, 0))
    connection.require_sqlite.cache_clear()
    with pytest.raises(nearfit.StoreError, match=r"too old\. nearfit needs 3\.28"):
        nearfit.load(path)


def test_ctrl_c_stops_a_server_whose_request_is_waiting(path):
    code = """
import signal, sys
from nearfit import cli
from nearfit.store import connection
connection.GRACE, execute = 0, connection.Connection.execute
def interrupted(db, statement, *values):
    if statement == "BEGIN IMMEDIATE" and connection.stop_signs:
        signal.raise_signal(signal.SIGINT)
    return execute(db, statement, *values)
connection.Connection.execute = interrupted
sys.exit(cli.main(["serve", sys.argv[1], "--port", "0"]))
"""
    with subprocess.Popen([sys.executable, "-c", code, path], stderr=subprocess.PIPE) as server:
        try:
            port = int(server.stderr.readline().rpartition(b":")[2])
            with holding(one(path, EXAMPLES), WRITING):
                client = HTTPConnection("127.0.0.1", port, timeout=50)
                client.request("DELETE", "/examples/1")
                assert client.getresponse().status >= 500
                assert server.wait(50) == 0
        finally:
            server.kill()
    assert len(contents(path)) == 60
