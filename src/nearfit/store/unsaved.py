"""Name the changes that a temporary model takes with it, since `save` wrote only a copy."""

import os
import warnings
from contextlib import suppress
from pathlib import Path

from nearfit.core.errors import StoreError, escaped
from nearfit.store.database import Database
from nearfit.store.queries import Queries
from nearfit.store.scratch import Scratch

SHOWN = 3


def warn_of_changes(scratch: Scratch, examples: Path, copy: Path, saved: int, owner: int) -> None:
    """`saved` is the last change that is in the `copy`. `scratch` keeps the files until now."""
    if os.getpid() != owner:
        return
    with suppress(StoreError):
        history = Queries(Database(examples)).history
        if count := history.last - saved:
            newest = history.before(None, min(count, SHOWN))
            earlier = f" and {count - SHOWN:,} before them" if count > SHOWN else ""
            message = (
                f"A model was changed after it was saved, so {copy} lacks "
                f"{', '.join(map(str, newest))}{earlier}. `save` writes a copy: call it again "
                "after a change, or change the model that `nearfit.load` gives."
            )
            warnings.warn(escaped(message), stacklevel=1)
