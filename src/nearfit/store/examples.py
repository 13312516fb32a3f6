"""The stored examples: the truth from which everything else in a model can be rebuilt."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, fields, replace
from typing import Any, get_args

from nearfit.records import Example, Input, Kind, Schema, Task, labels_of, relabelled
from nearfit.store import codec
from nearfit.store.database import AMONG, Database
from nearfit.store.history import Entry, History, Replaced, Unknown
from nearfit.store.labels import LabelTable

# Of several examples with one input, only the newest is visible to the search.
VISIBLE, SHADOWED, GONE = 0, 1, 2
PAGE = 2000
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


class Store:
    """Methods that change anything are called inside `db.writing()`."""

    def __init__(self, db: Database, schema: Schema | None = None) -> None:
        if schema:
            with db.writing():
                db.set("schema", asdict(schema))
        self.schema = _read_schema(db)
        self.db, self.labels, self.history = db, LabelTable(db), History(db, self.schema)

    @property
    def clock(self) -> int:
        return self.db.get("clock")

    def _select(self, condition: str, *values: object) -> dict[int, Example]:
        rows = self.db.rows(f"SELECT serial, {codec.COLUMNS} FROM examples {condition}", *values)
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
        """Yield every example, the last written last, so that a new model agrees on the newest."""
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
        for start in range(0, len(digests), PAGE):
            part = digests[start : start + PAGE]
            same = f"digest IN ({','.join('?' * len(part))}) AND serial <= ? ORDER BY serial"
            rows = self.db.rows(f"SELECT digest, serial FROM examples WHERE {same}", *part, clock)
            newest |= {own: serial for own, serial in rows if among is None or serial in among}
        found = self.by_serial(newest.values()) if newest else {}
        return {
            n: found[newest[own]] for n, own in enumerate(digests) if newest.get(own, 0) in found
        }

    def matching(self, where: Mapping[str, Collection[str]], clock: int) -> list[int]:
        """Give the serials whose metadata have one of the values for each key, one for an input."""
        text = "iif(type IN ('true', 'false'), type, CAST(value AS TEXT))"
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
        query = f"SELECT serial, rank, {seen} FROM restored WHERE serial > ? ORDER BY serial"
        return self.db.rows(query, clock, above) if self.db.has_history() else []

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
        return dict(self.db.rows("SELECT serial, state FROM visibility WHERE clock > ?", since))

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

    def _replaceable(self, condition: str, *values: object) -> list[Replaced]:
        found = []
        for serial, example in self._select(condition, *values).items():
            rows = self.db.rows("SELECT rank, seen_at FROM restored WHERE serial = ?", serial)
            rank, seen_at = rows[0] if rows else (serial, "[]")
            labels = self.labels.ensure(labels_of(example.target))
            found.append(Replaced(example, serial, rank, json.loads(seen_at), labels))
        return found

    def replaceable(self, column: str, value: object) -> Replaced | None:
        """Give the example with this id or key, and what it takes to restore it later."""
        found = [] if value is None else self._replaceable(f"WHERE {column} = ?", value)
        return found[0] if found else None

    def twins(self, value: Input) -> list[Replaced]:
        return self._replaceable("WHERE digest = ?", codec.digest(value))

    def add(
        self, examples: Sequence[Example], entry: Entry | None = None, *, by_id: bool = False
    ) -> tuple[list[int], list[int]]:
        """Store examples, or update those whose keys are known; or with `by_id`, whose ids are.

        Gives their ids, and the serials of the versions that they replaced.
        """
        labels = self.labels.ensure(name for e in examples for name in labels_of(e.target))
        ids, replaced = [], []
        first = self.db.tick(len(examples))
        for serial, new in enumerate(examples, first):
            old = self.replaceable(*(("id", new.id) if by_id else ("key", new.key)))
            meta = old.example.meta if old and not (new.meta or by_id) else new.meta
            example = replace(new, id=old.example.id if old else 0, meta=meta)
            hidden = "SELECT state FROM visibility WHERE serial = ?"
            if old and codec.alike(old.example, new) and not self.db.value(hidden, old.serial):
                ids.append(example.id)
                if codec.meta_cell(example) == codec.meta_cell(old.example):
                    continue
                self.set_meta(example)
            else:
                replaced += [self.delete(old, serial)] if old else []
                ids.append(self._insert(example, serial, labels))
            if entry:
                entry.example(ids[-1], old)
        return ids, replaced

    def _insert(self, example: Example, serial: int, labels: Mapping[str, int]) -> int:
        self._mark_newest(digest := codec.digest(example.input), SHADOWED, serial)
        cells = example.id or None, serial, digest, *codec.cells(example)
        number = self.db.run("INSERT INTO examples VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", *cells)
        self.labels.link(number, (labels[name] for name in labels_of(example.target)))
        return number

    def restore(self, old: Replaced, serial: int) -> None:
        self._insert(old.example, serial, self.labels.ensure(labels_of(old.example.target)))
        cells = serial, old.rank, json.dumps(old.seen_at)
        self.db.run("INSERT INTO restored VALUES (?, ?, ?)", *cells)

    def set_meta(self, example: Example) -> None:
        self.db.run(
            "UPDATE examples SET meta = ? WHERE id = ?", codec.meta_cell(example), example.id
        )

    def remove(self, ids: Sequence[int], entry: Entry) -> list[int]:
        """Erase examples, from the log too, and give the serials of those that were in use."""
        ids = list(dict.fromkeys(ids))
        found = self._replaceable(f"WHERE id {AMONG}", json.dumps(ids))
        stored = {old.example.id: old for old in found}
        if unknown := sorted({*ids} - {*stored} - self.history.holding(ids)):
            raise Unknown(
                f"No example has the id {', '.join(map(str, unknown[:5]))}. Nothing was removed. "
                "Ids are shown in evidence and by `nearfit export`."
            )
        clock = self.db.tick()
        for number in ids:
            entry.example(number, stored.get(number), remains=False)
        for number in (forerunners := self.history.forerunners(ids)):
            entry.example(number, None, remains=False)
        self.history.erase(ids + forerunners)
        serials = [self.delete(old, clock) for old in found]
        self.labels.forget_unused()
        return serials

    def ids_of(self, keys: Sequence[str]) -> list[int]:
        """Give the examples that have these keys, or had them when they were taken back."""
        found = self.db.rows(f"SELECT key, id FROM examples WHERE key {AMONG}", json.dumps(keys))
        found += self.history.keyed(keys)
        if unknown := sorted({*keys} - {key for key, _ in found}):
            raise Unknown(f"No example has the key {unknown[0]!r}. Nothing was changed.")
        return list(dict.fromkeys(number for _, number in found))

    def _users(self, label: int) -> list[Replaced]:
        return self._replaceable("WHERE id IN (SELECT example FROM uses WHERE label = ?)", label)

    def _set_target(self, number: int, target: Any) -> None:
        self.db.run(
            "UPDATE examples SET target = ? WHERE id = ?", codec.target_cell(target), number
        )

    def rename(self, number: int, name: str, new: str) -> None:
        """The log needs no copy of the label's examples, since it knows labels by their ids."""
        for example in (old.example for old in self._users(number)):
            self._set_target(example.id, relabelled(example.target, name, new))
        self.labels.rename(number, new)
        self.db.tick()

    def retire(self, name: str, into: str | None, entry: Entry) -> list[int]:
        """Merge a label into another, or with none remove it.

        Gives the serials of the examples that went with it: those it was the class of.
        """
        number, clock, gone = self.labels.existing(name), self.db.tick(), []
        for old in self._users(number):
            example = old.example
            target = relabelled(example.target, name, into)
            entry.example(example.id, old, remains=target is not None)
            if target is None:
                gone.append(self.delete(old, clock))
                continue
            self.labels.unlink(example.id, labels_of(example.target))
            self._set_target(example.id, target)
            ids = self.labels.ensure(labels_of(target))
            self.labels.link(example.id, (ids[label] for label in labels_of(target)))
        self.labels.retire(number, self.labels.ensure([into])[into] if into else None)
        return gone

    def delete(self, old: Replaced, clock: int) -> int:
        self.db.run("DELETE FROM examples WHERE id = ?", old.example.id)
        self.db.run("DELETE FROM restored WHERE serial = ?", old.serial)
        self.labels.unlink(old.example.id, labels_of(old.example.target))
        self.db.run("INSERT OR REPLACE INTO visibility VALUES (?, ?, ?)", old.serial, GONE, clock)
        self._mark_newest(codec.digest(old.example.input), VISIBLE, clock)
        return old.serial

    def _mark_newest(self, digest: bytes, state: int, clock: int) -> None:
        self.db.run(
            "INSERT OR REPLACE INTO visibility SELECT serial, ?, ? FROM examples "
            "WHERE digest = ? ORDER BY serial DESC LIMIT 1",
            *(state, clock, digest),
        )
