"""Writes that a crash leaves wholly done or wholly undone."""

import glob
import os
import secrets
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

if sys.platform != "win32":
    import fcntl

PAUSES = [0.001 * 2**turn for turn in range(11)]  # seconds; two in all


def is_in_use(error: OSError) -> bool:
    """Say whether Windows may have refused since a file is open: in a reader, or a scanner."""
    return getattr(error, "winerror", None) in (5, 32)


def patiently(change: Callable[[], object]) -> None:
    """Rename or delete, and wait a little for whoever has the file open."""
    for pause in [*PAUSES, None]:
        try:
            change()
            return
        except OSError as error:
            if pause is None or not is_in_use(error):
                raise
            time.sleep(pause)


def flush(path: Path) -> None:
    """Force a file, or a folder's list of names, onto the disk."""
    if os.name == "nt" and path.is_dir():
        return  # Windows cannot open a folder.
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        if sys.platform == "darwin":  # There, fsync leaves the data in the drive's own cache.
            with suppress(OSError):  # Not every file system can do more.
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
                return
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def flush_tree(folder: Path) -> None:
    for path in [*folder.rglob("*"), folder, folder.parent]:
        flush(path)


def claim(path: Path) -> int:
    """Make a file, which is in use until the descriptor is closed or the process ends.

    Unlike a `FileLock`, it is not given up when a forked child lets go of it.
    """
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
    if sys.platform != "win32":
        with suppress(OSError):  # Where nothing can be locked, nothing counts as abandoned.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
    return descriptor


def is_abandoned(path: Path) -> bool:
    """Say whether whoever claimed a file is gone."""
    with suppress(OSError):
        if sys.platform == "win32":
            path.rename(path)  # An open file cannot be renamed.
        else:
            with os.fdopen(os.open(path, os.O_RDWR | os.O_NOFOLLOW), "rb") as stream:
                fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a draft file to write, which takes the place of `path` if the block ends well.

    The drafts that killed processes left of the same file are deleted.
    """
    draft = path.with_name(f".draft-{secrets.token_hex(4)}-{path.name}")
    try:
        with os.fdopen(claim(draft), "rb") as claimed:
            for other in path.parent.glob(f".draft-{'[0-9a-f]' * 8}-{glob.escape(path.name)}"):
                if other != draft and is_abandoned(other):
                    with suppress(OSError):
                        other.unlink()
            if os.name == "nt":  # An open file cannot be replaced. Its writer's hold is the claim.
                claimed.close()
            yield draft
            flush(draft)
            patiently(lambda: draft.replace(path))
        flush(path.parent)
    finally:
        draft.unlink(missing_ok=True)
