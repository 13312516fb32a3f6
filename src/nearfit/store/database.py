"""The SQLite file that holds a model's examples: its tables and its transactions."""

import json
import math
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from nearfit.errors import StoreError

PATIENCE = 600  # seconds to wait for another process's write
_DAMAGE = sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR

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
# Format 1 lacks these. history.py describes them.
HISTORY = """
CREATE TABLE changes (
    id INTEGER PRIMARY KEY,
    at TEXT NOT NULL,
    author TEXT,
    kind TEXT NOT NULL,
    clock INTEGER NOT NULL,
    undone_by INTEGER,
    details TEXT NOT NULL
);
CREATE TABLE versions (
    subject INTEGER NOT NULL,
    change INTEGER NOT NULL,
    was INTEGER NOT NULL,
    now INTEGER NOT NULL,
    serial INTEGER,
    until INTEGER,
    notes TEXT,
    digest BLOB,
    key TEXT,
    target TEXT,
    meta TEXT,
    text TEXT,
    text_pair TEXT,
    data BLOB,
    UNIQUE (subject, change)
);
CREATE INDEX versions_by_change ON versions (change);
CREATE INDEX versions_by_key ON versions (key) WHERE key NOTNULL;
CREATE INDEX versions_by_input ON versions (digest) WHERE digest NOTNULL;
CREATE TABLE restored (serial INTEGER PRIMARY KEY, rank INTEGER NOT NULL, seen_at TEXT NOT NULL);
CREATE TABLE requests (key BLOB PRIMARY KEY, request BLOB, at TEXT, reply TEXT);
CREATE INDEX requests_by_time ON requests (at);
"""
AMONG = "IN (SELECT value FROM json_each(?))"
_STRAIGHT = str.maketrans("‘’ʼ“”\xa0", "'''\"\" ")


class Database:
    """One connection, which any thread may use, inside `reading` or `writing`."""

    def __init__(self, path: Path, *, create: bool = False, durable: bool = True) -> None:
        self.path = path
        self.erased = False  # Something has been deleted since the last `compact`.
        self._lock, self._has_history = threading.RLock(), False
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
            self._connection.create_function(
                "folded", 1, lambda text: text and text.casefold().translate(_STRAIGHT)
            )
            if create:
                self._connection.executescript(f"BEGIN; {TABLES} {HISTORY} COMMIT;")
        with self.reading():
            size, found = self._size(), path.stat()
        self._inode = found.st_ino
        if found.st_size < size:  # SQLite reads the missing end of its last page as zeros.
            raise self.damaged("it is cut short")

    def __del__(self) -> None:
        if hasattr(self, "_connection"):
            self._connection.close()

    def has_history(self) -> bool:
        query = "SELECT 1 FROM sqlite_master WHERE name = 'changes'"
        self._has_history = self._has_history or bool(self.value(query))
        return self._has_history

    @contextmanager
    def with_history(self, before_it_begins: Callable[[], None]) -> Iterator[None]:
        """Write, and add the log's tables if they are missing. A failure adds nothing."""
        with self.writing():
            if self.has_history():
                yield
                return
            try:
                for statement in HISTORY.split(";"):
                    self.run(statement)
                yield
                before_it_begins()
            finally:
                self._has_history = False

    def _size(self) -> int:
        return self.value("PRAGMA page_count") * self.value("PRAGMA page_size")

    def in_place(self) -> bool:
        """Say whether the path still leads to the file that was opened."""
        with suppress(OSError):
            return self.path.stat().st_ino == self._inode
        return False

    def damaged(self, cause: object) -> StoreError:
        return StoreError(f"{self.path} is damaged ({cause}). Restore the model from a backup.")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UnicodeDecodeError as error:  # SQLite's own message quotes a damaged table.
            raise self.damaged("its tables cannot be read") from error
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", None)
            if code is None and isinstance(error, sqlite3.OperationalError):
                raise self.damaged("a text in it is not UTF-8") from error
            if (code or 0) & 0xFF in _DAMAGE:
                raise self.damaged(error) from error
            raise StoreError(
                f"{self.path}: {error}. Nothing was changed. "
                "Check that it is there and writable, and that the disk has room."
            ) from error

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
        try:
            return json.loads(self.value("SELECT value FROM state WHERE name = ?", name))
        except (TypeError, ValueError) as error:
            raise self.damaged(f"its entry {name!r} cannot be read") from error

    def set(self, name: str, value: Any) -> None:
        self.run("INSERT OR REPLACE INTO state VALUES (?, ?)", name, json.dumps(value))

    def tick(self, steps: int = 1) -> int:
        """Move the clock on, and give the first of the new numbers."""
        clock: int = self.get("clock")
        self.set("clock", clock + steps)
        return clock + 1

    def compact(self, largest: float = math.inf) -> None:
        """Write the file afresh, if it has no more bytes than `largest` and the disk has room.

        SQLite zeroes a deleted row, but not the copy that it may have left in a page's spare
        room when it moved that row earlier.
        """
        with self._lock, suppress(StoreError):
            if self._size() <= largest:
                self.rows("VACUUM")
            self.erased = False

    def copy_to(self, path: Path) -> None:
        self.rows("VACUUM INTO ?", path.absolute().as_uri())
