"""What is kept about teachers: which examples they labelled, and a record of figures for each."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any

from nearfit.core.outputs import by_output, joined
from nearfit.core.records import MODEL_LABELLED
from nearfit.store.database import AMONG, Database

_ROW, _ASIDE = "teacher ", "teachers withdrawn by "
_NAME = f"json_extract(meta, '$.{MODEL_LABELLED}')"


def _counts(parts: Mapping[str, Any], output: str) -> Counter[str]:
    return Counter(parts.get(output, {}).get("counts"))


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
        return self._db.get(_ROW + name, {})

    def write(self, name: str, record: dict[str, Any]) -> None:
        self._db.set(_ROW + name, record)

    def withdraw(self, name: str | None, change: int) -> None:
        """Set aside one teacher's record, or all, so that an undo can bring them back."""
        self._set_aside([teacher for teacher in self.names() if name in (None, teacher)], change)

    def undo(self, change: int, again: bool, by: int) -> None:
        """Bring back the records that a change set aside, if any; or set them aside `again`."""
        records = self._db.get(f"{_ASIDE}{change}", {})
        if again:
            return self._set_aside([*records], change)
        for name, record in records.items():
            since = self.read(name)
            earlier, later = by_output(record), by_output(since)
            parts = {
                output: part | {"counts": _counts(earlier, output) + _counts(later, output)}
                for output, part in by_output(record or since).items()
            }
            if record or since:
                self.write(name, joined(parts) | {"restored": by})

    def _set_aside(self, names: list[str], change: int) -> None:
        if names:
            self._db.set(f"{_ASIDE}{change}", {name: self.read(name) for name in names})
            rows = json.dumps([_ROW + name for name in names])
            self._db.run(f"DELETE FROM state WHERE name {AMONG}", rows)
