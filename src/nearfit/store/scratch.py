"""Temporary folders, which may hold examples. The next run deletes those that a killed one left."""

import os
import shutil
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

from nearfit.core.files import claim, is_abandoned
from nearfit.store.deleting import delete_tree

_CLAIM, _FILES = "nearfit.claim", "files"


class Scratch:
    """A folder that goes at the end of a `with` block, or else when this object does."""

    def __init__(self) -> None:
        sweep()
        root = Path(tempfile.mkdtemp(prefix="nearfit-"))
        self._discard = weakref.finalize(self, _discard, root, claim(root / _CLAIM), os.getpid())
        self.path = root / _FILES
        self.path.mkdir()  # Only now, so that no sweep looks at the claim before it is held.

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self._discard()


def _delete(root: Path) -> None:
    shutil.rmtree(root / _FILES, ignore_errors=True)
    if not (root / _FILES).exists():  # The claim marks them till they are gone.
        shutil.rmtree(root, ignore_errors=True)


def _delete_at_exit(root: Path) -> None:
    delete_tree(root / _FILES)
    _delete(root)


def _discard(root: Path, claimed: int, owner: int) -> None:
    os.close(claimed)
    if os.getpid() == owner:  # A forked child must leave its parent's model alone.
        _delete(root)
        if root.exists():  # On Windows, while its examples are still being read.
            weakref.finalize(Scratch, _delete_at_exit, root)


def sweep() -> None:
    with suppress(OSError):
        for root in Path(tempfile.gettempdir()).glob("nearfit-*"):
            with suppress(OSError):
                ours = os.name == "nt" or root.lstat().st_uid == os.getuid()
                made = ours and not root.is_symlink() and (root / _FILES).is_dir()
                if made and is_abandoned(root / _CLAIM):
                    _delete(root)
