"""Tell a file that has moved on from one that a backup was copied over.

The clock cannot, since a restored file counts through the same numbers again. So each transaction
that moves the clock notes a random token beside it.
"""

import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeAlias

Mark: TypeAlias = tuple[int, int]  # a clock and its token, which is 0 before the first one
TABLE = "CREATE TABLE IF NOT EXISTS lineage (clock INTEGER PRIMARY KEY, token INTEGER NOT NULL)"


def _select(db: sqlite3.Connection, condition: str, *values: int) -> list[Mark]:
    try:
        return db.execute(f"SELECT * FROM lineage {condition} LIMIT 1", values).fetchall()
    except sqlite3.OperationalError as error:
        if "no such table" not in str(error):
            raise
    only = "SELECT CAST(value AS INTEGER) AS clock, 0 FROM state WHERE name = 'clock'"
    return db.execute(f"SELECT * FROM ({only}) {condition}", values).fetchall()


def latest(db: sqlite3.Connection) -> Mark:
    return next(iter(_select(db, "ORDER BY clock DESC")), (0, 0))


def includes(db: sqlite3.Connection, mark: Mark) -> bool:
    """Say whether the file has been in the state that has this mark."""
    clock, token = mark
    marks = _select(db, "WHERE clock >= ? ORDER BY clock", clock)
    return marks[0][1] == token if marks else mark == (0, 0)


@contextmanager
def kept(db: sqlite3.Connection) -> Iterator[None]:
    """Give a block's changes their token. Use it inside their transaction."""
    note = "INSERT OR IGNORE INTO lineage SELECT value, ? FROM state WHERE name = 'clock'"
    db.execute(TABLE)  # The formats before 3 lack it.
    db.execute(note, (0,))
    yield
    db.execute(note, (1 + secrets.randbelow(2**31 - 1),))
