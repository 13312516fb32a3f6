"""The SQLite file that holds a model's examples: its tables and its transactions."""

import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from nearfit.errors import StoreError

PATIENCE = 600  # seconds to wait for another process's write

# Every change takes the next number of one clock. An example's `serial` is the number of the
# change that last wrote its input or target, so it names one version of the example for good.
TABLES = """
CREATE TABLE state (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE examples (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    serial INTEGER NOT NULL UNIQUE,
    digest BLOB NOT NULL,
    key TEXT UNIQUE,
    target TEXT NOT NULL,
    meta TEXT,
    text TEXT,
    text_pair TEXT,
    data BLOB
);
CREATE INDEX examples_by_input ON examples (digest, serial);
CREATE TABLE visibility (
    serial INTEGER PRIMARY KEY,
    state INTEGER NOT NULL,
    clock INTEGER NOT NULL
);
CREATE INDEX visibility_by_clock ON visibility (clock);
CREATE TABLE labels (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT UNIQUE,
    description TEXT,
    merged_into INTEGER
);
CREATE TABLE uses (
    label INTEGER NOT NULL,
    example INTEGER NOT NULL,
    times INTEGER NOT NULL,
    PRIMARY KEY (label, example)
) WITHOUT ROWID;
INSERT INTO state VALUES ('clock', '0'), ('bases', '[]');
"""


class Database:
    """One connection, which any thread may use, inside `reading` or `writing`."""

    def __init__(self, path: Path, *, create: bool = False, durable: bool = True) -> None:
        self.path = path
        self._lock = threading.RLock()
        with self._explained():
            self._connection = sqlite3.connect(
                f"{path.absolute().as_uri()}?mode={'rwc' if create else 'rw'}",
                uri=True,
                timeout=PATIENCE,
                isolation_level=None,
                check_same_thread=False,
            )
            # The default journal is deleted at each commit. A write-ahead log would keep
            # removed texts, and could not be read from a folder that is not writable.
            self._connection.execute("PRAGMA secure_delete = ON")
            self._connection.execute(f"PRAGMA synchronous = {'EXTRA' if durable else 'OFF'}")
            if create:
                self._connection.executescript(f"BEGIN; {TABLES} COMMIT;")

    def __del__(self) -> None:
        if hasattr(self, "_connection"):
            self._connection.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
                remedy = "The file is damaged; restore it from a backup."
            else:
                remedy = "Check that it is there and writable, and that the disk has room."
            raise StoreError(f"{self.path}: {error}. Nothing was changed. {remedy}") from error

    @contextmanager
    def _transaction(self, opening: str) -> Iterator[None]:
        with self._lock, self._explained():
            if self._connection.in_transaction:
                yield
                return
            with self._connection:
                self._connection.execute(opening)
                yield

    def reading(self) -> Any:
        """See one state of the file throughout a block."""
        return self._transaction("BEGIN")

    def writing(self) -> Any:
        """Make all of a block's changes, or none."""
        return self._transaction("BEGIN IMMEDIATE")

    def rows(self, query: str, *values: Any) -> list[Any]:
        with self._lock, self._explained():
            return self._connection.execute(query, values).fetchall()

    def value(self, query: str, *values: Any) -> Any:
        found = self.rows(query, *values)
        return found[0][0] if found else None

    def run(self, statement: str, *values: Any) -> int:
        """Run a statement inside `writing`, and give the id of the row that it inserted."""
        return self._connection.execute(statement, values).lastrowid or 0

    def get(self, name: str) -> Any:
        return json.loads(self.value("SELECT value FROM state WHERE name = ?", name))

    def set(self, name: str, value: Any) -> None:
        self.run("INSERT OR REPLACE INTO state VALUES (?, ?)", name, json.dumps(value))

    def tick(self, steps: int = 1) -> int:
        """Move the clock on, and give the first of the new numbers."""
        clock: int = self.get("clock")
        self.set("clock", clock + steps)
        return clock + 1

    def copy_to(self, path: Path) -> None:
        with self._lock, self._explained(), closing(sqlite3.connect(path)) as copy:
            self._connection.backup(copy)
