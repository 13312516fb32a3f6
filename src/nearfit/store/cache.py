"""The blocks of the stored examples under one base. Whatever is lost here is worked out again."""

import logging
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load, save

from nearfit.core.files import replacing
from nearfit.store.connection import Connection
from nearfit.store.database import DAMAGE, Database

log = logging.getLogger("nearfit")

# Arrays with a row for each unit. "keys" rises: an example's serial, then the unit's number.
Arrays: TypeAlias = dict[str, NDArray[Any]]
UNIT_BITS = 20  # more units than the longest text has characters
CHUNK_BYTES = 1_000_000  # about as much is written again to erase one example
SMALL_BYTES = 64_000  # A smaller chunk takes in the next, or single adds would make loading slow.

_TABLE = """CREATE TABLE IF NOT EXISTS chunks
    (high INTEGER PRIMARY KEY, low INTEGER, count INTEGER, checksum INTEGER, content BLOB)"""
_AS_KEPT = _TABLE.replace("IF NOT EXISTS ", "")
_MARK = "user_version", "application_id"  # two numbers in the file's header


def take(rows: Arrays, which: Any) -> Arrays:
    return {name: values[which] for name, values in rows.items()}


class Cache:
    """Chunks of rows. Each has the examples with serials above `low` and up to `high`."""

    def __init__(self, folder: Path, examples: Database) -> None:
        self._folder, self._examples = folder, examples
        self._path = folder / "rows.sqlite"
        self._index = folder / "index.bin"

    @contextmanager
    def _opened(self, opening: str) -> Iterator[sqlite3.Connection]:
        with suppress(OSError):
            self._folder.parent.mkdir(exist_ok=True)
            self._folder.mkdir(exist_ok=True)
        try:
            with closing(Connection(self._path, patience=60)) as db, db:
                db.execute("PRAGMA synchronous = OFF")
                db.execute("PRAGMA secure_delete = ON")
                db.execute(_TABLE)
                db.execute(opening)
                if db.execute("SELECT sql FROM sqlite_master").fetchall() != [(_AS_KEPT,)]:
                    raise sqlite3.DatabaseError
                yield db
        except (sqlite3.Error, UnicodeDecodeError) as error:  # SQLite's message may quote damage.
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
            if code in DAMAGE or not isinstance(error, sqlite3.OperationalError):
                log.warning("The cache %s is damaged, and will be rebuilt.", self._path)
                with suppress(OSError):
                    self._path.unlink()
            raise sqlite3.DatabaseError from error

    def _is_in_step(self, db: sqlite3.Connection) -> bool:
        """Say whether the examples have been in the state that the last change here came from."""
        clock, token = (db.execute(f"PRAGMA {field}").fetchone()[0] for field in _MARK)
        return self._examples.has_been((clock, token))

    @contextmanager
    def _changing(self) -> Iterator[sqlite3.Connection]:
        with self._opened("BEGIN IMMEDIATE") as db:
            if stale := not self._is_in_step(db):
                db.execute("DELETE FROM chunks")
                with suppress(OSError):
                    self._index.unlink()
            yield db
            if stale or db.total_changes:
                for field, value in zip(_MARK, self._examples.mark(), strict=True):
                    db.execute(f"PRAGMA {field} = {value:d}")

    def size(self) -> int:
        """Count the rows, roughly. No checksum covers the counts, so unlikely ones are left out."""
        likely = "typeof(count) = 'integer' AND count BETWEEN 0 AND length(content) / 8"
        with suppress(sqlite3.Error), self._opened("BEGIN") as db:
            return db.execute(f"SELECT sum(count) FROM chunks WHERE {likely}").fetchone()[0] or 0
        return 0

    def read(self, low: int, clock: int) -> Iterator[tuple[int, Arrays]]:
        """Yield the rows that follow `low` without a gap, each chunk with the serial it reaches."""
        damaged = False
        with suppress(sqlite3.Error), self._opened("BEGIN") as db:
            if not self._is_in_step(db):
                return
            chunks = db.execute("SELECT * FROM chunks WHERE high > ? ORDER BY high", (low,))
            for high, start, _, checksum, content in chunks:
                damaged = checksum != _checksum(start, high, content) or start > low
                if damaged or high > clock:
                    break
                rows = load(content)
                yield high, take(rows, rows["keys"] >> UNIT_BITS > low) if start < low else rows
                low = high
            chunks.close()
        if damaged:
            log.warning("The cache %s is damaged, and will be rebuilt.", self._path)
            self._drop_rows_above(low)

    def drop_above(self, clock: int) -> None:
        """Forget what was worked out from changes that the examples do not have."""
        self._drop_rows_above(clock)
        with suppress(OSError):
            with self._index.open("rb") as stream:
                written = int.from_bytes(stream.read(12)[4:])
            if written > clock:
                self._index.unlink()

    def _drop_rows_above(self, serial: int) -> None:
        with suppress(sqlite3.Error), self._changing() as db:
            db.execute("DELETE FROM chunks WHERE high > ?", (serial,))

    def write(self, low: int, high: int, rows: Arrays) -> None:
        """Store the part of these rows that no other process has stored yet."""
        serials = rows["keys"] >> UNIT_BITS
        step = max(1, CHUNK_BYTES // sum(values[:1].nbytes or 1 for values in rows.values()))
        with suppress(sqlite3.Error), self._changing() as db:
            reached = db.execute("SELECT coalesce(max(high), 0) FROM chunks").fetchone()[0]
            while low <= reached < high:
                first = int(np.searchsorted(serials, reached, "right"))
                end = int(serials[first + step]) if first + step < len(serials) else high
                last = np.searchsorted(serials, end, "right")
                _put_last(db, reached, end, take(rows, slice(first, last)))
                reached = end

    def erase(self, serials: Sequence[int]) -> None:
        if not serials or not self._path.exists():
            return
        with suppress(sqlite3.Error), self._changing() as db:
            done = 0
            for serial in sorted(serials):
                if serial <= done:
                    continue
                query = "SELECT * FROM chunks WHERE high >= ? ORDER BY high LIMIT 1"
                for done, low, _, checksum, content in db.execute(query, (serial,)).fetchall():
                    if checksum == _checksum(low, done, content):
                        rows = load(content)
                        _put(
                            db, low, done, take(rows, ~np.isin(rows["keys"] >> UNIT_BITS, serials))
                        )

    def read_index(self) -> bytes | None:
        with suppress(OSError), self._index.open("rb") as stream:
            checksum, clock, links = stream.read(4), stream.read(8), stream.read()
            if links and zlib.crc32(links, zlib.crc32(clock)).to_bytes(4) == checksum:
                return links
            log.warning("The index %s is damaged, and will be rebuilt.", self._index)
        return None

    def write_index(self, clock: int, links: bytes) -> None:
        self._examples.mark()  # It refuses, if the examples were replaced meanwhile.
        checksum = zlib.crc32(links, zlib.crc32(clock.to_bytes(8)))
        with suppress(OSError), replacing(self._index) as draft, draft.open("wb") as stream:
            stream.writelines([checksum.to_bytes(4), clock.to_bytes(8), links])


def _checksum(low: Any, high: Any, content: Any) -> int | None:
    if not isinstance(content, bytes):
        return None
    return zlib.crc32(content, zlib.crc32(f"{low} {high}".encode()))


def _put(db: sqlite3.Connection, low: int, high: int, rows: Arrays) -> None:
    content = save({name: np.ascontiguousarray(values) for name, values in rows.items()})
    cells = (high, low, len(rows["keys"]), _checksum(low, high, content), content)
    db.execute("INSERT OR REPLACE INTO chunks VALUES (?, ?, ?, ?, ?)", cells)


def _put_last(db: sqlite3.Connection, low: int, high: int, rows: Arrays) -> None:
    query = "SELECT low, checksum, content FROM chunks WHERE high = ? AND length(content) < ?"
    for start, checksum, content in db.execute(query, (low, SMALL_BYTES)).fetchall():
        if checksum == _checksum(start, low, content):
            older = load(content)
            if all(older[name].shape[1:] == values.shape[1:] for name, values in rows.items()):
                db.execute("DELETE FROM chunks WHERE high = ?", (low,))
                low, rows = start, {n: np.concatenate([older[n], v]) for n, v in rows.items()}
    _put(db, low, high, rows)
