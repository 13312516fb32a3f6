"""The SQLite file that holds a model's examples: its tables and its transactions."""

import json
import logging
import math
import os
import re
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import quote
from weakref import WeakSet

from nearfit.core.errors import StoreError
from nearfit.store import checksum, lineage
from nearfit.store.connection import Connection, require_sqlite

log = logging.getLogger("nearfit")

PATIENCE = 600  # seconds to wait for another process's write
DAMAGE = sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR
# SQLITE_ERROR stands for many things. Only these come of what is in the file.
_OF_THE_FILE = re.compile(r"no such (table|column)|malformed|file format|^table .* column")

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
_open: "WeakSet[Database]" = WeakSet()


def uri(path: PurePath) -> str:
    """SQLite takes no host in a URI, so the server of a Windows network path stays in the path."""
    text = path.as_posix()
    return "file://" + quote(os.fsencode(text if text.startswith("/") else f"/{text}"), "/:")


def close_inside(folder: Path) -> None:
    for database in list(_open):
        if database._file.is_relative_to(folder.resolve()):
            with database._lock:
                database._connection.close()


class Database:
    """One connection, which any thread may use, inside `reading` or `writing`."""

    def __init__(
        self, path: Path, *, create: bool = False, durable: bool = True, at: str | None = None
    ) -> None:
        """With `at`, this is an empty database there, for a copy of `path`."""
        require_sqlite()
        self.path, self._file, self._is_copy = path, path.resolve(), at is not None
        self.erased = False  # Something has been deleted since the last `compact`.
        self._lock, self._has_history = threading.RLock(), False
        self._verdicts: dict[tuple[str, int], str] = {}  # by table and version of the schema
        self._seen: lineage.Mark | None = None  # the latest state, once it is followed
        self._written: tuple[int, ...] = ()  # the file's times and size when it was last followed
        with self._explained():
            self._connection = Connection(
                f"{uri(path.absolute())}?mode={'rwc' if create else 'rw'}" if at is None else at,
                PATIENCE,
                uri=True,
                check_same_thread=False,
            )
            # The default journal is deleted at each commit. A write-ahead log would keep
            # removed texts, and could not be read from a folder that is not writable.
            self._connection.execute("PRAGMA secure_delete = ON")
            self._connection.execute(f"PRAGMA synchronous = {'EXTRA' if durable else 'OFF'}")
            self._connection.execute("PRAGMA fullfsync = ON")  # Only macOS heeds it, and needs it.
            self._connection.create_function(
                "folded", 1, lambda text: text and text.casefold().translate(_STRAIGHT)
            )
            checksum.prepare(self._connection)
            if create:
                self._connection.executescript(
                    f"BEGIN; {lineage.TABLE}; {checksum.TABLE}; {TABLES} {HISTORY} COMMIT;"
                )
        if self._is_copy:
            return
        _open.add(self)
        with self.reading():
            size, stat = self._size(), path.stat()
        self._inode = stat.st_ino
        if stat.st_size < size:  # SQLite reads the missing end of its last page as zeros.
            raise self.damaged("it is cut short")

    def __del__(self) -> None:
        if hasattr(self, "_connection"):
            self._connection.close()

    def has_history(self) -> bool:
        query = "SELECT 1 FROM sqlite_master WHERE name = 'changes'"
        self._has_history = self._has_history or bool(self.value(query))
        return self._has_history

    @contextmanager
    def with_history(self) -> Iterator[None]:
        """Write, and add the log's tables if they are missing. A failure adds nothing."""
        with self.writing():
            if self.has_history():
                yield
                return
            try:
                for statement in HISTORY.split(";"):
                    self.run(statement)
                checksum.watch(self._connection)
                yield
            finally:
                self._has_history = False

    def _size(self) -> int:
        return self.value("PRAGMA page_count") * self.value("PRAGMA page_size")

    def check(self, largest: float = math.inf) -> None:
        """Refuse a damaged file.

        Of one with more bytes than `largest` only the settings are read, unless its rows could
        not be checked later.
        """
        with self.reading():
            whole = self._size() <= largest or checksum.has_only_sums(self._connection)
            if fault := checksum.fault(self._connection, whole):
                raise self.damaged(fault)

    def follow(self) -> None:
        """From now on, refuse a transaction on a file that lacks what an earlier one saw."""
        self._seen = self.mark()

    def mark(self) -> lineage.Mark:
        with self.reading():
            return lineage.latest(self._connection)

    def has_been(self, mark: lineage.Mark) -> bool:
        with self.reading():
            return lineage.includes(self._connection, mark)

    def in_place(self) -> bool:
        """Say whether the path leads to the file that was opened, with nothing copied over it."""
        with suppress(OSError, StoreError):
            stat = self.path.stat()
            if stat.st_ino != self._inode:
                return False
            if (written := (stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size)) != self._written:
                with self._lock:
                    # SQLite would trust the pages that it holds, if a copy has had as many commits.
                    self.rows("PRAGMA shrink_memory")
                    self.mark()
                    self._written = written
            return True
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
            if code == sqlite3.SQLITE_ERROR and not _OF_THE_FILE.search(str(error)):
                raise StoreError(
                    f"SQLite {sqlite3.sqlite_version} failed on {self.path}: {error}. "
                    "Nothing was changed. Try again, or with a later SQLite."
                ) from error
            if code == sqlite3.SQLITE_BUSY:
                raise StoreError(
                    f"Another program has held {self.path} for too long. "
                    "Nothing was changed. Close it there, and try again."
                ) from error
            if (code or 0) & 0xFF in DAMAGE:
                raise self.damaged(error) from error
            raise StoreError(
                f"{self.path}: {error}. Nothing was changed. "
                "Check that it is there and writable, and that the disk has room."
            ) from error

    @contextmanager
    def _transaction(self, writes: bool) -> Iterator[None]:
        db = self._connection
        with self._lock, self._explained():
            if db.in_transaction:
                yield
                return
            with db:
                db.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                self._catch_up()
                if not writes:
                    yield
                    return
                with checksum.kept(db), lineage.kept(db):
                    yield
                seen = self._seen and lineage.latest(db)
            self._seen = seen

    def _catch_up(self) -> None:
        if self._seen and (now := lineage.latest(self._connection)) != self._seen:
            if not lineage.includes(self._connection, self._seen):
                self._written = ()
                raise StoreError(f"{self.path} was replaced while it was in use. Try again.")
            self._seen = now

    def reading(self) -> AbstractContextManager[None]:
        """See one state of the file throughout a block."""
        return self._transaction(writes=False)

    def writing(self) -> AbstractContextManager[None]:
        """Make all of a block's changes, or none."""
        return self._transaction(writes=True)

    def rows(self, query: str, *values: Any) -> list[Any]:
        with self._lock, self._explained():
            return self._connection.execute(query, values).fetchall()

    def checked(self, table: str, columns: str, condition: str, *values: Any) -> list[Any]:
        """Select rows, and refuse a damaged one. A snapshot is checked as a whole instead."""
        with self._lock, self._explained():
            if (key := (table, self.value("PRAGMA schema_version"))) not in self._verdicts:
                self._verdicts[key] = checksum.verdict(self._connection, table)
            verdict = "1" if self._is_copy else self._verdicts[key]
            rows = self.rows(f"SELECT {columns}, {verdict} FROM {table} {condition}", *values)
        if not all(row[-1] for row in rows):
            raise self.damaged(f"a row of its {table} fails its checksum")
        return [row[:-1] for row in rows]

    def value(self, query: str, *values: Any) -> Any:
        rows = self.rows(query, *values)
        return rows[0][0] if rows else None

    def run(self, statement: str, *values: Any) -> int:
        """Run a statement inside `writing`, and give the id of the row that it inserted."""
        return self._connection.execute(statement, values).lastrowid or 0

    def get(self, name: str, default: Any = None) -> Any:
        """An entry with no `default` must be there."""
        try:
            text = self.value("SELECT value FROM state WHERE name = ?", name)
            return default if text is None and default is not None else json.loads(text)
        except (TypeError, ValueError) as error:
            raise self.damaged(f"its entry {name!r} cannot be read") from error

    def set(self, name: str, value: Any) -> None:
        self.run("INSERT OR REPLACE INTO state VALUES (?, ?)", name, json.dumps(value))

    def tick(self, steps: int = 1) -> int:
        """Move the clock on, and give the first of the new numbers."""
        clock: int = self.get("clock")
        self.set("clock", clock + steps)
        return clock + 1

    def compact(self) -> None:
        """Write the file afresh.

        SQLite zeroes a deleted row, but not the copy that it may have left in a page's spare
        room when it moved that row earlier.
        """
        with self._lock:
            try:
                self.rows("VACUUM")
                self.erased = False
            except StoreError as error:
                log.warning(
                    "%s could not be written afresh (%s), so pieces of erased examples may be "
                    "left in it. Make room on the disk, and run `nearfit refit --no-backup`.",
                    self.path,
                    error.__cause__,
                )

    def copy_to(self, path: Path) -> None:
        self.rows("VACUUM INTO ?", uri(path.absolute()))

    def snapshot(self) -> "Database":
        """Copy this moment, so that it can be read at leisure while the file is changed."""

        def copied(place: str) -> Database:
            copy = Database(self.path, durable=False, at=place)
            with self._lock, self._explained():
                # While it waits for a lock, Ctrl-C gets through only in a callback.
                self._connection.backup(copy._connection, progress=lambda *_: None)
            return copy

        with suppress(StoreError):  # There may be no room for a temporary file.
            return copied("")  # It has no name on the disk, so not even a kill leaves it behind.
        return copied(":memory:")
