"""What Windows and macOS need, as far as it can be seen from any system."""

import errno
import fcntl
import os
import sqlite3
from contextlib import closing
from pathlib import PureWindowsPath

import pytest

from nearfit.core import files
from nearfit.store.database import uri
from nearfit.store.folder import Folder
from tests.store.parts import one


@pytest.mark.parametrize(
    ("path", "wanted"),
    [
        (r"\\server\share\my model\a.sqlite", "file:////server/share/my%20model/a.sqlite"),
        (r"C:\models\50%#é\a.sqlite", "file:///C:/models/50%25%23%C3%A9/a.sqlite"),
    ],
)
def test_a_windows_path_has_no_host_in_its_uri(path, wanted):
    assert uri(PureWindowsPath(path)) == wanted


def test_sqlite_takes_the_uri_of_a_network_path(path):
    """Here, the two slashes that begin a network path lead to the root."""
    network = PureWindowsPath(f"/{one(path, 'data-*/examples.sqlite')}")
    assert network.drive
    with closing(sqlite3.connect(f"{uri(network)}?mode=ro", uri=True)) as db:
        assert db.execute("SELECT count(*) FROM examples").fetchone() == (60,)


def test_sqlite_is_told_to_flush_the_drives_cache(path):
    assert Folder(path).store().db.value("PRAGMA fullfsync") == 1


@pytest.mark.parametrize(("able", "wanted"), [(True, ["full"]), (False, ["full", "plain"])])
def test_on_macos_a_file_is_flushed_as_fully_as_it_can_be(tmp_path, monkeypatch, able, wanted):
    calls = []

    def control(_, command):
        calls.append(command)
        if not able:
            raise OSError(errno.ENOTSUP, "not supported")

    with monkeypatch.context() as patch:
        patch.setattr("sys.platform", "darwin")
        patch.setattr(fcntl, "F_FULLFSYNC", "full", raising=False)
        patch.setattr(fcntl, "fcntl", control)
        patch.setattr(os, "fsync", lambda _: calls.append("plain"))
        files.flush(tmp_path)
    assert calls == wanted
