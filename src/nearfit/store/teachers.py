"""What is kept about teachers: which examples they labelled, and a record of figures for each."""

import json
from typing import Any

from nearfit.core.records import MODEL_LABELLED
from nearfit.store.database import AMONG, Database

_ROW = "teacher "
_NAME = f"json_extract(meta, '$.{MODEL_LABELLED}')"


def labelled(db: Database, name: str | None = None) -> dict[int, int]:
    """Give the ids, by serial, of the examples that one teacher labelled, or that any did."""
    query = f"SELECT serial, id FROM examples WHERE {_NAME} = coalesce(?, {_NAME})"
    return dict(db.rows(f"{query} AND typeof({_NAME}) = 'text'", name))


def read_record(db: Database, name: str) -> dict[str, Any]:
    """It is empty for a teacher that has not been asked."""
    return db.get(_ROW + name) if name in _names(db) else {}


def read_records(db: Database) -> dict[str, dict[str, Any]]:
    return {name: db.get(_ROW + name) for name in _names(db)}


def _names(db: Database) -> list[str]:
    rows = db.rows("SELECT name FROM state WHERE name GLOB ?", f"{_ROW}*")
    return [row.removeprefix(_ROW) for (row,) in rows]


def write_record(db: Database, name: str, record: dict[str, Any]) -> None:
    db.set(_ROW + name, record)


def forget(db: Database, name: str | None) -> None:
    rows = [_ROW + own for own in _names(db) if name in (None, own)]
    db.run(f"DELETE FROM state WHERE name {AMONG}", json.dumps(rows))
