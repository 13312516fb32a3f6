"""Read the stored examples: by id, serial, input, metadata or search."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, fields
from typing import Any, get_args

from nearfit.core.records import Example, Input, Kind, Schema, Task
from nearfit.store import codec
from nearfit.store.database import AMONG, Database
from nearfit.store.history import History, Unknown
from nearfit.store.labels import LabelTable
from nearfit.store.teachers import TeacherTable
from nearfit.store.timeline import WHEN

# Of several examples with one input, only the newest is visible to the search.
VISIBLE, SHADOWED, GONE = 0, 1, 2
PAGE = 900  # Before 3.32, SQLite takes 999 values in a statement.
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")


def _read_schema(db: Database) -> Schema:
    """Pass over unknown fields, so that the examples of a newer format can be rescued."""
    stored, known = db.get("schema"), {field.name for field in fields(Schema)}
    try:
        values: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in stored.items()
            if name in known
        }
        schema = Schema(**values)
    except (AttributeError, TypeError) as error:
        raise db.damaged("its entry 'schema' cannot be read") from error
    if schema.kind not in get_args(Kind) or schema.task not in get_args(Task):
        raise db.damaged(f"it gives the unknown task {schema.task!r} on {schema.kind!r}")
    return schema


class Queries:
    def __init__(self, db: Database, schema: Schema | None = None) -> None:
        if schema:
            with db.writing():
                db.set("schema", asdict(schema))
        self.schema = _read_schema(db)
        self.db, self.labels, self.history = db, LabelTable(db), History(db, self.schema)
        self.teachers = TeacherTable(db)

    @property
    def clock(self) -> int:
        return self.db.get("clock")

    def _select(self, condition: str, *values: object) -> dict[int, Example]:
        rows = self.db.checked("examples", f"serial, {codec.COLUMNS}", condition, *values)
        try:
            return {row[0]: codec.example_from(self.schema, row[1:]) for row in rows}
        except (TypeError, ValueError) as error:
            raise self.db.damaged("an example cannot be read") from error

    def by_serial(self, serials: Iterable[int]) -> dict[int, Example]:
        return self._select(f"WHERE serial {AMONG}", json.dumps(list(serials)))

    def find(self, number: int) -> Example | None:
        return next(iter(self._select(f"WHERE id {AMONG}", json.dumps([number])).values()), None)

    def by_id(self, number: int) -> Example:
        if not (example := self.find(number)):
            raise Unknown(f"No example has the id {number}.")
        return example

    def serials_of(self, ids: Sequence[int], keys: Sequence[str | None]) -> list[int]:
        query = f"SELECT serial FROM examples WHERE id {AMONG} OR key {AMONG}"
        return [row[0] for row in self.db.rows(query, json.dumps(ids), json.dumps(keys))]

    def between(self, low: int, high: int, limit: int = -1) -> dict[int, Example]:
        """Give the examples with serials above `low` and up to `high`, in that order."""
        return self._select(
            "WHERE serial > ? AND serial <= ? ORDER BY serial LIMIT ?", low, high, limit
        )

    def visible(self, clock: int) -> dict[int, Example]:
        hidden = "SELECT serial FROM visibility WHERE state"
        return self._select(f"WHERE serial <= ? AND serial NOT IN ({hidden}) ORDER BY 1", clock)

    def __iter__(self) -> Iterator[Example]:
        """Yield the examples of one moment, whatever is changed meanwhile."""
        (moment := self.db.snapshot()).check()
        yield from Queries(moment).in_order()

    def in_order(self) -> Iterator[Example]:
        """The last written comes last, so that a new model agrees on the newest."""
        order = "LEFT JOIN restored USING (serial) ORDER BY coalesce(rank, serial)"
        order = order if self.db.has_history() else "ORDER BY serial"
        ids = [row[0] for row in self.db.rows(f"SELECT id FROM examples {order}")]
        for part in (ids[start : start + PAGE] for start in range(0, len(ids), PAGE)):
            found = {e.id: e for e in self._select(f"WHERE id {AMONG}", json.dumps(part)).values()}
            yield from (found[number] for number in part if number in found)

    def identical(
        self, values: Sequence[Input], clock: int, among: Collection[int] | None = None
    ) -> dict[int, Example]:
        """Give the newest example with the very same input, by the place of each that has one."""
        digests, newest = [*map(codec.digest, values)], dict[bytes, int]()
        order = f"{WHEN}, serial" if self.schema.time_column else "serial"
        for start in range(0, len(digests), PAGE):
            part = digests[start : start + PAGE]
            same = f"digest IN ({','.join('?' * len(part))}) AND serial <= ? ORDER BY {order}"
            rows = self.db.rows(f"SELECT digest, serial FROM examples WHERE {same}", *part, clock)
            newest |= {own: serial for own, serial in rows if among is None or serial in among}
        found = self.by_serial(newest.values()) if newest else {}
        return {
            n: found[newest[own]] for n, own in enumerate(digests) if newest.get(own, 0) in found
        }

    def matching(self, where: Mapping[str, Collection[str]], clock: int) -> list[int]:
        """Give the serials whose metadata have one of the values for each key, one for an input."""
        text = "CASE WHEN type IN ('true', 'false') THEN type ELSE CAST(value AS TEXT) END"
        same = f"({text} {AMONG} OR type IN ('integer', 'real') AND value {AMONG})"
        has, cells = f" AND EXISTS (SELECT 1 FROM json_each(meta) WHERE key = ? AND {same})", []
        for key, values in where.items():
            numbers = ",".join(value for value in values if _NUMBER.fullmatch(value))
            cells += [key, json.dumps([*values]), f"[{numbers}]"]
        query = f"SELECT max(serial) FROM examples WHERE serial <= ?{has * len(where)}"
        return sorted(row[0] for row in self.db.rows(f"{query} GROUP BY digest", clock, *cells))

    def meta_keys(self) -> list[str]:
        query = "SELECT DISTINCT own.key FROM examples, json_each(meta) AS own"
        return [row[0] for row in self.db.rows(query)]

    def repeated(self) -> dict[int, Example]:
        """Give the examples that a newer one with the same input hides."""
        hidden = f"SELECT serial FROM visibility WHERE state = {SHADOWED}"
        return self._select(f"WHERE serial IN ({hidden})")

    def restored(self, above: int, clock: int) -> list[tuple[int, int, bool]]:
        """Give later serials that an undo wrote, their ranks, and if a fit at `clock` saw them."""
        seen = "EXISTS (SELECT 1 FROM json_each(seen_at) WHERE value = ?)"
        query = "restored", f"serial, rank, {seen}", "WHERE serial > ? ORDER BY serial"
        return self.db.checked(*query, clock, above) if self.db.has_history() else []

    def seen_before(self, clock: int) -> set[int]:
        """Give the later serials that restored what a fit at this clock had seen."""
        return {serial for serial, _, seen in self.restored(clock, clock) if seen}

    def count(self, above: int = 0) -> int:
        """Count the examples; or those that a fit at the clock `above` has not seen."""
        later = self.db.value("SELECT count(*) FROM examples WHERE serial > ?", above)
        return later - len(self.seen_before(above) if above else ())

    def extremes(self) -> list[float | None]:
        """Give the lowest score and the highest."""
        query = "SELECT min(CAST(target AS REAL)), max(CAST(target AS REAL)) FROM examples"
        return list(self.db.rows(query)[0])

    def any_after(self, serial: int) -> bool:
        return (self.db.value("SELECT max(serial) FROM examples") or 0) > serial

    def has_key(self, key: str | None) -> bool:
        return key is not None and bool(self.db.value("SELECT id FROM examples WHERE key = ?", key))

    def visibility(self, since: int) -> dict[int, int]:
        return dict(self.db.checked("visibility", "serial, state", "WHERE clock > ?", since))

    def search(
        self, text: str | None, label: str | None, offset: int, limit: int
    ) -> tuple[int, list[Example]]:
        """Give the number of matches and a page of them, newest first."""
        text = (text or "").strip()
        number = int(text[1:]) if re.fullmatch(r"#[0-9]{1,15}", text) else None
        plain = text.isascii() and not {*text} & {"'", '"'}  # SQLite's own knows only ASCII.
        fold = "lower" if plain else "folded"
        where = (
            f"WHERE (?1 = '' OR key = ?1 OR id = ?3 OR instr({fold}(text || ' ' || "
            f"coalesce(text_pair, '')), {fold}(?1))) AND (?2 ISNULL OR id IN "
            "(SELECT example FROM uses JOIN labels ON label = labels.id WHERE name = ?2))"
        )
        with self.db.reading():
            total = self.db.value(f"SELECT count(*) FROM examples {where}", text, label, number)
            page = (
                f"{where} ORDER BY id IS ?3 DESC, id DESC"
                if number
                else f"{where} ORDER BY id DESC"
            )
            found = self._select(f"{page} LIMIT ?4 OFFSET ?5", text, label, number, limit, offset)
            return total, list(found.values())
