"""A connection to SQLite whose wait for another process can be interrupted."""

import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any, Literal

from nearfit.core.errors import StoreError

OLDEST = (3, 28)
TURN = 0.2  # seconds that SQLite waits at a time, deaf to Ctrl-C
GRACE = 2  # seconds that a program still waits once it is stopping

# Ctrl-C reaches only the main thread. A program whose other threads wait tells them here.
stop_signs: list[Callable[[], bool]] = []


@cache
def require_sqlite() -> None:
    with closing(sqlite3.connect(":memory:")) as db:
        try:
            db.execute("SELECT * FROM json_each('[]')")
            lack = "is too old" if sqlite3.sqlite_version_info < OLDEST else ""
        except sqlite3.OperationalError:
            lack = "was built without its JSON functions"
    if lack:
        raise StoreError(
            f"This Python's SQLite {sqlite3.sqlite_version} {lack}. nearfit needs "
            f"{OLDEST[0]}.{OLDEST[1]} or later, with JSON. Upgrade SQLite, or take a Python that "
            "brings its own, as those of python.org, conda and uv do."
        )


class Connection(sqlite3.Connection):
    """Transactions are begun by hand, and end with a `with` block."""

    def __init__(self, place: str | Path, patience: float, **options: Any) -> None:
        """It waits up to `patience` seconds for each lock."""
        super().__init__(place, timeout=TURN, isolation_level=None, **options)
        self._patience = patience

    def execute(self, statement: str, values: Any = (), /) -> sqlite3.Cursor:
        start = time.monotonic()
        while True:
            try:
                return super().execute(statement, values)
            except sqlite3.OperationalError as error:
                busy = getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY
                patience = GRACE if any(sign() for sign in stop_signs) else self._patience
                if not busy or time.monotonic() - start > patience:
                    raise

    def __exit__(self, failure: object, *_: object) -> Literal[False]:
        try:
            if not failure and self.in_transaction:
                self.execute("COMMIT")
        finally:
            self.rollback()
        return False
