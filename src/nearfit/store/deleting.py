"""Delete folders that hold examples. Windows deletes no file that is open."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from nearfit.core.files import is_in_use, patiently
from nearfit.store.database import close_inside


def delete_tree(folder: Path) -> None:
    """A file that another program keeps open is emptied, and goes at the next attempt."""
    shutil.rmtree(folder, ignore_errors=True)
    if not folder.exists():
        return
    close_inside(folder)
    for file in folder.rglob("*"):
        with suppress(OSError):
            if file.is_file() and file.stat().st_size:
                _delete_or_empty(file)
    shutil.rmtree(folder, ignore_errors=True)


def _delete_or_empty(file: Path) -> None:
    try:
        patiently(file.unlink)
    except OSError as error:
        if is_in_use(error) and file.stat().st_nlink == 1:  # Another link may be a backup.
            os.truncate(file, 0)
