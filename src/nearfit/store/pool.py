"""The pool: inputs that have no label. They are never shown. The table is made with the first."""

import json
from collections.abc import Iterable, Mapping, Sequence

from nearfit.core.records import Input, Schema, texts_in
from nearfit.store import codec
from nearfit.store.database import AMONG, Database

_TABLE = "CREATE TABLE IF NOT EXISTS pool (id INTEGER PRIMARY KEY, text TEXT, pair TEXT, data BLOB)"
MOST_INPUTS = 10_000  # A fit compares each with each.


def _id(value: Input) -> int:
    return int.from_bytes(codec.digest(value)[:8], signed=True)


def _lowest(inputs: Mapping[int, Input]) -> dict[int, Input]:
    return {number: inputs[number] for number in sorted(inputs)[:MOST_INPUTS]}


def sample_of(inputs: Iterable[Input]) -> dict[int, Input]:
    """Give distinct inputs by their ids. Those are hashes, so the lowest are a random sample."""
    kept: dict[int, Input] = {}
    for value in inputs:
        kept[_id(value)] = value
        if len(kept) > 2 * MOST_INPUTS:
            kept = _lowest(kept)
    return _lowest(kept)


class PoolTable:
    def __init__(self, db: Database, schema: Schema) -> None:
        self._db, self._schema = db, schema

    def count(self) -> int:
        exists = self._db.value("SELECT 1 FROM sqlite_master WHERE name = 'pool'")
        return self._db.value("SELECT count(*) FROM pool") if exists else 0

    def read(self) -> dict[int, Input]:
        rows = self._db.rows("SELECT * FROM pool ORDER BY id") if self.count() else []
        return {number: codec.input_from(self._schema, *cells) for number, *cells in rows}

    def replace(self, inputs: Mapping[int, Input]) -> None:
        self._db.erased |= bool(self.count())
        self._db.run(_TABLE)
        self._db.run("DELETE FROM pool")
        for number, value in inputs.items():
            self._db.run("INSERT INTO pool VALUES (?, ?, ?, ?)", number, *codec.input_cells(value))

    def having(self, texts: Sequence[str]) -> set[str]:
        """Give those of these texts that some input has."""
        inputs = self.read().values() if texts else ()
        return {*texts} & {text for value in inputs for text in texts_in(value)}

    def erase(self, examples: Sequence[int], texts: Sequence[str]) -> int:
        """Erase the inputs that these examples have had, or that have one of these texts.

        Gives their number.
        """
        if not (inputs := self.read()):
            return 0
        cells = "SELECT text, text_pair, data FROM"
        query = f"{cells} examples WHERE id {AMONG} UNION {cells} versions WHERE subject {AMONG}"
        rows = self._db.rows(f"{query} AND target NOTNULL", *[json.dumps(examples)] * 2)
        same, named = {_id(codec.input_from(self._schema, *row)) for row in rows}, {*texts}
        if ids := [n for n, value in inputs.items() if n in same or named & {*texts_in(value)}]:
            self._db.run(f"DELETE FROM pool WHERE id {AMONG}", json.dumps(ids))
            self._db.erased = True
        return len(ids)
