"""Checksums of the rows in a SQLite file, which keeps none of its own.

Each is the sum of its rows' CRCs, so that a change updates it in proportion to its own size, and
never makes earlier damage look right. The triggers that do so belong to the connection, and
are not in the file. The small tables that every answer rests on have a sum of their own.

A sum can only be checked by reading the whole file. So the rows that are shown, learnt from or
restored also have their own CRCs listed, each under the number in its first column.
"""

import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

_OF_SETTINGS, _OF_THE_REST = "checksum of settings", "checksum of the rest"
_SETTINGS = ("state", "labels")
_LISTED = ("examples", "visibility", "restored", "changes", "versions")
TABLE = (
    "CREATE TABLE checksums (owner INTEGER, crc INTEGER, PRIMARY KEY (owner, crc)) WITHOUT ROWID"
)
_IS_SUM = "name GLOB 'checksum *'"
_TABLES = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
_UNWATCHED = f"{_TABLES} AND name NOT IN (SELECT tbl_name FROM sqlite_temp_master)"
_EVENTS = {"INSERT": "+ {new}", "DELETE": "- {old}", "UPDATE": "+ {new} - {old}"}
# A damaged row matches no entry, so an update does not make it look right.
_LISTINGS = {
    "INSERT": "INSERT OR IGNORE INTO checksums VALUES (new.{owner}, {new});",
    "DELETE": "DELETE FROM checksums WHERE owner = old.{owner} AND crc = {old};",
    "UPDATE": "UPDATE checksums SET crc = {new} WHERE owner = old.{owner} AND crc = {old};",
}


def prepare(db: sqlite3.Connection) -> None:
    db.create_function("crc32", 1, zlib.crc32, deterministic=True)
    db.execute("PRAGMA recursive_triggers = ON")  # or the row that REPLACE deletes is missed


def _entry(table: str) -> str:
    return _OF_SETTINGS if table in _SETTINGS else _OF_THE_REST


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _crc(columns: list[str], row: str) -> str:
    """No column may hold floats, since SQLite's versions spell those differently."""
    cells = (f"{row}.{_quoted(name)}" for name in columns)
    joined = " || ".join(f"typeof({cell}) || ifnull({cell}, '')" for cell in cells)
    return f"crc32(CAST({joined} AS BLOB))"


def _columns(db: sqlite3.Connection, table: str) -> list[str]:
    return [name for (name,) in db.execute("SELECT name FROM pragma_table_info(?)", (table,))]


def _sum(db: sqlite3.Connection, table: str, *columns: str) -> int:
    crc = _crc([*columns] or _columns(db, table), "cells")
    query = f"SELECT sum({crc}) FROM {_quoted(table)} AS cells"
    return db.execute(query + f" WHERE NOT {_IS_SUM}" * (table == "state")).fetchone()[0] or 0


def _of_sqlites_own(db: sqlite3.Connection) -> int:
    """These tables can have no triggers."""
    return _sum(db, "sqlite_master", "name", "sql") + _sum(db, "sqlite_sequence", "name", "seq")


def _actual(db: sqlite3.Connection, entry: str) -> int:
    total = sum(_sum(db, table) for (table,) in db.execute(_TABLES) if _entry(table) == entry)
    return total + (_of_sqlites_own(db) if entry == _OF_SETTINGS else 0)


def _stored(db: sqlite3.Connection) -> dict[str, str]:
    return dict(db.execute(f"SELECT name, value FROM state WHERE {_IS_SUM}"))


def _moved(entry: str, step: object) -> str:
    return f"UPDATE state SET value = value {step} WHERE name = '{entry}'"


def _has_list(db: sqlite3.Connection) -> bool:
    return bool(_columns(db, "checksums"))


def has_only_sums(db: sqlite3.Connection) -> bool:
    """Format 3 has sums and no list, until its first change."""
    return bool(_stored(db)) and not _has_list(db)


def verdict(db: sqlite3.Connection, table: str) -> str:
    """Give an expression that is true of a row that is as it was written."""
    if not _has_list(db):
        return "1"
    columns = _columns(db, table)
    owner, crc = f"{table}.{_quoted(columns[0])}", _crc(columns, table)
    return f"EXISTS (SELECT 1 FROM checksums WHERE owner = {owner} AND crc = {crc})"


def _list_rows(db: sqlite3.Connection) -> None:
    for table in _LISTED:
        if columns := _columns(db, table):
            entries = f"SELECT {_quoted(columns[0])}, {_crc(columns, table)} FROM {table}"
            db.execute(f"INSERT OR IGNORE INTO checksums {entries}")


def watch(db: sqlite3.Connection) -> None:
    """Follow the tables that are not followed yet. Within `kept`, those must be empty."""
    for (table,) in db.execute(_UNWATCHED).fetchall():
        _watch(db, table)


def _watch(db: sqlite3.Connection, table: str) -> None:
    columns = _columns(db, table)
    parts = {row: _crc(columns, row) for row in ("new", "old")} | {"owner": _quoted(columns[0])}
    for event, step in _EVENTS.items():
        listing = _LISTINGS[event].format_map(parts) if table in _LISTED else ""
        row = "new" if event == "INSERT" else "old"
        db.execute(
            f"CREATE TEMP TRIGGER {_quoted(f'{table} {event}')} AFTER {event} "
            f"ON main.{_quoted(table)} {f'WHEN NOT {row}.{_IS_SUM}' * (table == 'state')} "
            f"BEGIN {_moved(_entry(table), step.format_map(parts))}; {listing} END"
        )


@contextmanager
def kept(db: sqlite3.Connection) -> Iterator[None]:
    """Keep the checksums true to a block's changes. Use it inside their transaction."""
    before = _of_sqlites_own(db)
    if unlisted := not _has_list(db):  # The formats before 4 lack it.
        db.execute(TABLE)
    watch(db)
    if unlisted:
        _list_rows(db)
    yield
    if not _stored(db):  # The file is new, or of an older format.
        for entry in (_OF_SETTINGS, _OF_THE_REST):
            db.execute("INSERT INTO state VALUES (?, ?)", (entry, _actual(db, entry)))
        return
    for (made,) in db.execute(_UNWATCHED).fetchall():
        db.execute(_moved(_entry(made), "+ ?"), (_sum(db, made),))
    if step := _of_sqlites_own(db) - before:
        db.execute(_moved(_OF_SETTINGS, "+ ?"), (step,))


def fault(db: sqlite3.Connection, whole: bool) -> str | None:
    """Say what is wrong with the whole file, or else with its settings."""
    for scope in ("1",) if whole else _SETTINGS:  # A number is of the faults to look for.
        if db.execute(f"PRAGMA main.integrity_check({scope})").fetchone() != ("ok",):
            return "it fails SQLite's integrity check"
    stored, entries = _stored(db), (_OF_SETTINGS, _OF_THE_REST) if whole else (_OF_SETTINGS,)
    if stored and any(stored.get(entry) != str(_actual(db, entry)) for entry in entries):
        return "it fails its checksum"
    return None
