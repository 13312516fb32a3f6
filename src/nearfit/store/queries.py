"""Read the stored examples: by id, serial, input, metadata or search."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import fields, replace
from typing import Any, Self, get_args

import numpy as np

from nearfit.core.arrays import Ints
from nearfit.core.errors import InputError
from nearfit.core.records import (
    TIME,
    Example,
    Field,
    Input,
    Kind,
    Schema,
    TargetColumn,
    Task,
    for_output,
    tenant_of,
)
from nearfit.store import codec
from nearfit.store.bases import BaseRecord, read_bases
from nearfit.store.database import AMONG, Database
from nearfit.store.history import History, Unknown
from nearfit.store.labels import LabelTable
from nearfit.store.pool import PoolTable
from nearfit.store.teachers import TeacherTable
from nearfit.store.tenants import only_of
from nearfit.store.timeline import STORED_AT, WHEN, Timeline
from nearfit.store.trials import TrialTable

# Of several examples with one input, only the newest is visible to the search: with several
# outputs, the newest that gives the output.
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
        values["fields"] = tuple(Field(**part) for part in values.get("fields", ()))
        values["targets"] = tuple(TargetColumn(**part) for part in values.get("targets", ()))
        schema = Schema(**values)
    except (AttributeError, TypeError) as error:
        raise db.damaged("its entry 'schema' cannot be read") from error
    if schema.kind not in get_args(Kind) or schema.task not in get_args(Task):
        raise db.damaged(f"it gives the unknown task {schema.task!r} on {schema.kind!r}")
    return schema


def _part(output: str) -> str:
    """Give the SQL for what an example gives an output."""
    named = f"key = CAST(x'{output.encode().hex()}' AS TEXT)"
    return (
        f"(SELECT value FROM json_each(target, '$.targets') WHERE {named})" if output else "target"
    )


class Queries:
    """With a `tenant`, it has only that customer's examples, labels and log.

    With an `output`, it reads as a model that has only that one. Changes go through the whole.
    """

    def __init__(
        self, db: Database, whole: Schema | None = None, tenant: str | None = None, output: str = ""
    ) -> None:
        self.db = db  # for this package alone
        self.whole, self.tenant, self.output = whole or _read_schema(db), tenant, output
        self.schema = self.whole.of_output(output)
        self.labels, self.history = LabelTable(db, tenant, output), History(db, self.whole, tenant)
        self.teachers, self.trials = TeacherTable(db), TrialTable(db, self.labels, tenant, output)
        self.pool = PoolTable(db, self.whole)
        self._target, self._gives = _part(output), f"JOIN (SELECT 1) ON {_part(output)} NOTNULL"
        self._gives *= bool(output)
        self._theirs = f"{only_of(tenant, 'examples.id')} {self._gives}"
        self._shadowed = f"SELECT serial FROM visibility WHERE state = {SHADOWED}"
        if output:
            later = "SELECT 1 FROM examples WHERE digest = old.digest AND serial > old.serial"
            self._shadowed = (
                f"SELECT serial FROM examples AS old WHERE serial IN ({self._shadowed}) "
                f"AND EXISTS ({later} AND {self._target} NOTNULL)"
            )
        self._by_age = f"{WHEN}, serial" if self.schema.time_column else "serial"

    def for_tenant(self, tenant: str | None) -> Self:
        if tenant is not None and not self.schema.tenant_column:
            raise InputError("This model has no customers. `nearfit refit --tenant` gives it some.")
        if tenant == self.tenant:
            return self
        return type(self)(self.db, self.whole, tenant, self.output)

    def for_output(self, output: str) -> Self:
        if output == self.output:
            return self
        return type(self)(self.db, self.whole, self.tenant, output)

    def is_same_model(self, other: "Queries") -> bool:
        """Say whether neither was replaced between the opening of the two."""
        return self.db is other.db

    def reading(self) -> AbstractContextManager[None]:
        """See one moment throughout a block."""
        return self.db.reading()

    @property
    def clock(self) -> int:
        return self.db.get("clock")

    def bases(self) -> list[BaseRecord]:
        """Give the base in use, and then any that can be gone back to."""
        return read_bases(self.db)

    def timeline(self, earlier: Timeline | None = None) -> Timeline:
        if earlier:
            return earlier.extended(self.db)
        return Timeline.read(self.db, bool(self.schema.time_column))

    def postponement(self, fit: str) -> int:
        """Give the clock from which a renewal of this fit is tried again, if one has failed."""
        return self.db.get("postponed", {}).get(fit, 0)

    def verified(self) -> Self:
        """Give a copy of this moment that has passed every check, and that no change waits for."""
        (moment := self.db.snapshot()).check()
        return type(self)(moment, self.whole, self.tenant, self.output)

    def _rows(self, columns: str, condition: str = "", *values: object) -> list[Any]:
        return self.db.rows(f"SELECT {columns} FROM examples {self._theirs} {condition}", *values)

    def _select(self, condition: str, *values: object) -> dict[int, Example]:
        columns, condition = f"serial, {codec.COLUMNS}", f"{self._theirs} {condition}"
        rows = self.db.checked("examples", columns, condition, *values)
        try:
            examples = for_output(
                self.output, (codec.example_from(self.whole, r[1:]) for r in rows)
            )
            return {rows[place][0]: example for place, example in examples.items()}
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

    def serials_of(self, examples: Sequence[Example]) -> list[int]:
        """Give those of the stored examples that have the ids or the keys of these."""
        ids, keys = [e.id for e in examples], [codec.key_cell(self.schema, e) for e in examples]
        condition = f"WHERE id {AMONG} OR key {AMONG}"
        return [
            row[0] for row in self._rows("serial", condition, json.dumps(ids), json.dumps(keys))
        ]

    def between(self, low: int, high: int, limit: int = -1) -> dict[int, Example]:
        """Give the examples with serials above `low` and up to `high`, in that order."""
        return self._select(
            "WHERE serial > ? AND serial <= ? ORDER BY serial LIMIT ?", low, high, limit
        )

    def visible(self, clock: int) -> dict[int, Example]:
        shown = f"serial NOT IN ({self._shadowed})"
        return self._select(f"WHERE serial <= ? AND {shown} ORDER BY 1", clock)

    def __iter__(self) -> Iterator[Example]:
        """Yield the examples of one moment, whatever is changed meanwhile."""
        yield from self.verified().in_order()

    def in_order(self) -> Iterator[Example]:
        """The last written comes last."""
        for page in self._pages(self._ranks()[0]):
            yield from page

    def _ranks(self) -> tuple[list[int], Ints]:
        """Give the ids in order, and the serial that each had before any undo restored it."""
        first = "coalesce((SELECT rank FROM restored WHERE serial = examples.serial), serial)"
        rows = self._rows(f"id, {first if self.db.has_history() else 'serial'}", "ORDER BY 2")
        ids, serials = np.array(rows, np.int64).reshape(-1, 2).T
        return ids.tolist(), serials

    def _pages(self, ids: Sequence[int]) -> Iterator[list[Example]]:
        for part in (ids[start : start + PAGE] for start in range(0, len(ids), PAGE)):
            page = {e.id: e for e in self._select(f"WHERE id {AMONG}", json.dumps(part)).values()}
            yield [page[number] for number in part if number in page]

    def exported(self) -> Iterator[Example]:
        """Add to the examples `in_order` what tells a new model which of them are the newer."""
        ids, serials = self._ranks()
        times = self.timeline().of(serials, serials)
        if not self.schema.time_column:
            ranks = np.unique(times, return_inverse=True)[1]
            batches = dict(zip(ids, ranks.tolist(), strict=True))
            yield from (replace(e, batch=batches[e.id]) for page in self._pages(ids) for e in page)
            return
        # Dates tell most of that. A batch settles a tie, and a change's time stands for no date.
        overruling = {e.id for e in self.identical_to([*self.repeated().values()]).values()}
        later = json.dumps(np.array(ids)[times > 0].tolist())  # than the first fit
        stored_at = dict(self._rows(f"id, ({STORED_AT})", f"WHERE id {AMONG}", later))
        for example in (example for page in self._pages(ids) for example in page):
            time = example.meta.get(TIME) or stored_at.get(example.id)
            meta = {**example.meta, TIME: time} if time else example.meta
            yield replace(example, meta=meta, batch=int(example.id in overruling))

    def identical(
        self, values: Sequence[Input], clock: int, among: Collection[int] | None = None
    ) -> dict[int, Example]:
        """Give the newest example with the very same input, by the place of each that has one."""
        return self._newest([codec.digest(value, self.tenant) for value in values], clock, among)

    def identical_to(self, examples: Sequence[Example]) -> dict[int, Example]:
        """Do the same for examples, each within its own customer's."""
        return self._newest([codec.input_digest(self.schema, e) for e in examples], self.clock)

    def _newest(
        self, digests: Sequence[bytes], clock: int, among: Collection[int] | None = None
    ) -> dict[int, Example]:
        newest: dict[bytes, int] = {}
        for start in range(0, len(digests), PAGE):
            part = digests[start : start + PAGE]
            same = f"digest IN ({','.join('?' * len(part))}) AND serial <= ?"
            same += f" ORDER BY {self._by_age}"
            query = f"SELECT digest, serial FROM examples {self._gives} WHERE {same}"
            rows = self.db.rows(query, *part, clock)
            newest |= {
                digest: serial for digest, serial in rows if among is None or serial in among
            }
        examples = self.by_serial(newest.values()) if newest else {}
        serials = (newest.get(digest, 0) for digest in digests)
        return {n: examples[serial] for n, serial in enumerate(serials) if serial in examples}

    def matching(self, where: Mapping[str, Collection[str]], clock: int) -> list[int]:
        """Give the serials whose metadata have one of the values for each key, one for an input."""
        text = "CASE WHEN type IN ('true', 'false') THEN type ELSE CAST(value AS TEXT) END"
        same = f"({text} {AMONG} OR type IN ('integer', 'real') AND value {AMONG})"
        has, cells = f" AND EXISTS (SELECT 1 FROM json_each(meta) WHERE key = ? AND {same})", []
        for key, values in where.items():
            numbers = ",".join(value for value in values if _NUMBER.fullmatch(value))
            cells += [key, json.dumps([*values]), f"[{numbers}]"]
        condition = f"WHERE serial <= ?{has * len(where)} ORDER BY {self._by_age}"
        return sorted(dict(self._rows("digest, serial", condition, clock, *cells)).values())

    def meta_keys(self) -> list[str]:
        return [row[0] for row in self._rows("DISTINCT item.key", "JOIN json_each(meta) AS item")]

    def tenants(self) -> dict[str, int]:
        """Count each customer's examples."""
        rows = self.db.rows(
            "SELECT min(id), count(*) FROM examples JOIN owners ON owned = id GROUP BY tenant"
        )
        counts = {str(tenant_of(self.schema, self.by_id(first))): count for first, count in rows}
        return dict(sorted(counts.items()))

    def repeated(self) -> dict[int, Example]:
        """Give the examples that a newer one with the same input hides."""
        return self._select(f"WHERE serial IN ({self._shadowed})")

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
        ((later,),) = self._rows("count(*)", "WHERE serial > ?", above)
        seen = json.dumps([*self.seen_before(above)]) if above else "[]"
        return later - self._rows("count(*)", f"WHERE serial {AMONG}", seen)[0][0]

    def extremes(self) -> list[float | None]:
        """Give the lowest score and the highest."""
        score = f"CAST({self._target} AS REAL)"
        return list(self._rows(f"min({score}), max({score})")[0])

    def any_after(self, serial: int) -> bool:
        return (self.db.value("SELECT max(serial) FROM examples") or 0) > serial

    def visibility(self, since: int) -> dict[int, int]:
        """Give the states that may have changed since this clock."""
        changed = f"WHERE clock > ? {f'OR state = {SHADOWED}' * bool(self.output)}"
        states = dict(self.db.checked("visibility", "serial, state", changed, since))
        if self.output and SHADOWED in states.values():
            states = {
                serial: GONE if state == GONE else VISIBLE for serial, state in states.items()
            }
            states |= {serial: SHADOWED for (serial,) in self.db.rows(self._shadowed)}
        return states

    def search(
        self, text: str | None, label: str | None, offset: int, limit: int
    ) -> tuple[int, list[Example]]:
        """Give the number of matches and a page of them, newest first."""
        text = (text or "").strip()
        number = int(text[1:]) if re.fullmatch(r"#[0-9]{1,15}", text) else None
        plain = text.isascii() and not {*text} & {"'", '"'}  # SQLite's own knows only ASCII.
        fold = "lower" if plain else "folded"
        key = f"substr(key, {codec.KEY_PREFIX + 1})" if self.schema.tenant_column else "key"
        where = (
            f"WHERE (?1 = '' OR {key} = ?1 OR id = ?3 OR instr({fold}(text || ' ' || "
            f"coalesce(text_pair, '')), {fold}(?1))) AND (?2 ISNULL OR id IN "
            "(SELECT example FROM uses JOIN labels ON label = labels.id WHERE name = ?2))"
        )
        with self.db.reading():
            ((total,),) = self._rows("count(*)", where, text, label, number)
            page = (
                f"{where} ORDER BY id IS ?3 DESC, id DESC"
                if number
                else f"{where} ORDER BY id DESC"
            )
            examples = self._select(
                f"{page} LIMIT ?4 OFFSET ?5", text, label, number, limit, offset
            )
            return total, list(examples.values())
