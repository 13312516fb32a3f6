"""Windows neither deletes nor replaces a file that is open. Here its rule is imitated."""

import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import pytest

import nearfit
from nearfit.core import files
from tests import samples
from tests.store.parts import contents, one

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")


def refuse_if_open(name, dir_fd=None):
    target = os.lstat(name, dir_fd=dir_fd) if dir_fd or os.path.lexists(name) else None
    for link in Path("/proc/self/fd").iterdir():
        same = False
        with suppress(OSError):
            same = target and os.path.samestat(link.stat(), target)
        if same:
            error = PermissionError(13, "The file is being used by another process")
            error.winerror = 32
            raise error


def imitate(setattr):
    unlink, replace = os.unlink, os.replace
    setattr(os, "unlink", lambda name, **at: refuse_if_open(name, **at) or unlink(name, **at))
    setattr(os, "replace", lambda old, new: refuse_if_open(new) or replace(old, new))


@pytest.fixture
def other(path, monkeypatch):
    """A model of vectors, to save over `path`."""
    model = nearfit.fit(*samples.clusters())
    imitate(monkeypatch.setattr)
    return model


def holds_texts(folder):
    return any(b"umbrella" in file.read_bytes() for file in folder.rglob("*.sqlite"))


def test_a_save_waits_for_a_reader_of_the_manifest(path, other):
    reader = (path / "nearfit.json").open()
    threading.Timer(0.3, reader.close).start()
    other.save(path)
    assert nearfit.load(path).info()["input"] == "vector"


def test_a_manifest_that_stays_open_leaves_the_old_model(path, other, monkeypatch):
    monkeypatch.setattr(files, "PAUSES", [0])
    with (path / "nearfit.json").open(), pytest.raises(nearfit.StoreError, match="being used"):
        other.save(path)
    assert len(contents(path)) == 60


def test_a_replaced_model_that_is_open_here_is_deleted(path, other):
    model, old = nearfit.load(path), one(path, "data-*")
    model.predict("wet")
    other.save(path)
    assert not old.exists()
    assert model.info()["input"] == "vector"


def test_a_replaced_model_that_is_open_elsewhere_keeps_no_examples(path, other, monkeypatch):
    monkeypatch.setattr(files, "PAUSES", [0])
    assert holds_texts(path)
    with (old := one(path, "data-*/examples.sqlite")).open():
        other.save(path)
        assert not holds_texts(path)
    nearfit.load(path).remove(1)
    assert not old.parent.exists()


def test_temporary_models_are_gone_at_exit(tmp_path):
    code = """
import nearfit
from tests import samples
from tests.store.test_windows import imitate
imitate(setattr)
model = nearfit.fit(*samples.clusters())
model.add(*samples.clusters(), dry_run=True)
"""
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"TMPDIR": tmp_path}, check=True)
    assert not list(tmp_path.glob("nearfit-*"))
