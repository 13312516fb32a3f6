"""What is kept about teachers: which examples they labelled, and a record of figures for each."""

import json
from typing import Any

from nearfit.core.records import MODEL_LABELLED
from nearfit.store.database import AMONG, Database

_ROW = "teacher "
_NAME = f"json_extract(meta, '$.{MODEL_LABELLED}')"


class TeacherTable:
    def __init__(self, db: Database) -> None:
        self._db = db

    def labelled(self, name: str | None = None) -> dict[int, int]:
        """Give the ids, by serial, of the examples that one teacher labelled, or that any did."""
        query = f"SELECT serial, id FROM examples WHERE {_NAME} = coalesce(?, {_NAME})"
        return dict(self._db.rows(f"{query} AND typeof({_NAME}) = 'text'", name))

    def names(self) -> list[str]:
        rows = self._db.rows("SELECT name FROM state WHERE name GLOB ?", f"{_ROW}*")
        return [row.removeprefix(_ROW) for (row,) in rows]

    def read(self, name: str) -> dict[str, Any]:
        """The record is empty for a teacher that has not been asked."""
        return self._db.get(_ROW + name) if name in self.names() else {}

    def write(self, name: str, record: dict[str, Any]) -> None:
        self._db.set(_ROW + name, record)

    def forget(self, name: str | None) -> None:
        rows = [_ROW + teacher for teacher in self.names() if name in (None, teacher)]
        self._db.run(f"DELETE FROM state WHERE name {AMONG}", json.dumps(rows))
