"""The stored examples: the truth from which everything else in a model can be rebuilt."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, fields, replace
from typing import Any, get_args

from nearfit.errors import InputError
from nearfit.records import Example, Input, Kind, Schema, Task, labels_of, relabelled
from nearfit.store import codec
from nearfit.store.database import Database
from nearfit.store.labels import LabelTable

# Of several examples with one input, only the newest is visible to the search.
VISIBLE, SHADOWED, GONE = 0, 1, 2
PAGE = 2000
_AMONG = "IN (SELECT value FROM json_each(?))"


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
        self.db, self.labels = db, LabelTable(db)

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
        return self._select(f"WHERE serial {_AMONG}", json.dumps(list(serials)))

    def by_id(self, number: int) -> Example:
        for example in self._select(f"WHERE id {_AMONG}", json.dumps([number])).values():
            return example
        raise UnknownExample(f"No example has the id {number}.")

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
        low = 0
        while page := self.between(low, self.clock, PAGE):
            yield from page.values()
            low = max(page)

    def identical(self, values: Sequence[Input], clock: int) -> dict[int, Example]:
        """Give the newest example with the very same input, by the place of each that has one."""
        digests, found = [*map(codec.digest, values)], {}
        for start in range(0, len(digests), PAGE):
            part = digests[start : start + PAGE]
            among = f"digest IN ({','.join('?' * len(part))}) AND serial <= ?"
            newest = f"SELECT max(serial) FROM examples WHERE {among} GROUP BY digest"
            for twin in self._select(f"WHERE serial IN ({newest})", *part, clock).values():
                found[codec.digest(twin.input)] = twin
        return {place: found[digest] for place, digest in enumerate(digests) if digest in found}

    def repeated(self) -> dict[int, Example]:
        """Give the examples that a newer one with the same input hides."""
        hidden = f"SELECT serial FROM visibility WHERE state = {SHADOWED}"
        return self._select(f"WHERE serial IN ({hidden})")

    def count(self, above: int = 0) -> int:
        return self.db.value("SELECT count(*) FROM examples WHERE serial > ?", above)

    def count_ids(self, highest: int, above: int = 0) -> int:
        """Count the examples with ids up to `highest`, and serials over `above`."""
        query = "SELECT count(*) FROM examples WHERE id <= ? AND serial > ?"
        return self.db.value(query, highest, above)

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
        fold = "lower" if (text or "").isascii() else "casefold"  # SQLite's own knows only ASCII.
        where = (
            f"WHERE (?1 ISNULL OR key = ?1 OR instr({fold}(text || ' ' || "
            f"coalesce(text_pair, '')), {fold}(?1))) AND (?2 ISNULL OR id IN "
            "(SELECT example FROM uses JOIN labels ON label = labels.id WHERE name = ?2))"
        )
        with self.db.reading():
            total = self.db.value(f"SELECT count(*) FROM examples {where}", text or None, label)
            page = f"{where} ORDER BY id DESC LIMIT ?3 OFFSET ?4"
            return total, list(self._select(page, text or None, label, limit, offset).values())

    def add(self, examples: Sequence[Example]) -> tuple[list[int], list[int]]:
        """Store examples, or update those whose keys are known.

        Gives their ids, and the serials of the versions that they replaced.
        """
        labels = self.labels.ensure(name for e in examples for name in labels_of(e.target))
        ids, replaced = [], []
        for serial, example in enumerate(examples, self.db.tick(len(examples))):
            digest, number = codec.digest(example.input), None
            known = self._select("WHERE key = ?", example.key) if example.key is not None else {}
            for old_serial, old in known.items():
                number = old.id
                alike = codec.input_cells(old.input) == codec.input_cells(example.input)
                if alike and old.target == example.target:
                    self.db.erased |= old.meta != example.meta
                    meta = codec.meta_cell(example)
                    self.db.run("UPDATE examples SET meta = ? WHERE id = ?", meta, number)
                    break
                self._delete(old_serial, old, serial)
                replaced.append(old_serial)
            else:
                self._mark_newest(digest, SHADOWED, serial)
                number = self.db.run(
                    "INSERT INTO examples VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                    *(number, serial, digest, example.key, codec.target_cell(example.target)),
                    *(codec.meta_cell(example), *codec.input_cells(example.input)),
                )
                self.labels.link(number, (labels[name] for name in labels_of(example.target)))
            ids.append(number)
        if replaced:
            self.labels.forget_unused()
        return ids, replaced

    def remove(self, ids: Sequence[int]) -> list[int]:
        """Erase examples, and give their serials."""
        found = self._select(f"WHERE id {_AMONG}", json.dumps(list(ids)))
        if unknown := sorted(set(ids) - {example.id for example in found.values()}):
            raise UnknownExample(
                f"No example has the id {', '.join(map(str, unknown[:5]))}. Nothing was removed. "
                "Ids are shown in evidence and by `nearfit export`."
            )
        clock = self.db.tick()
        for serial, example in found.items():
            self._delete(serial, example, clock)
        self.labels.forget_unused()
        return list(found)

    def ids_of(self, keys: Sequence[str]) -> list[int]:
        found = dict(
            self.db.rows(f"SELECT key, id FROM examples WHERE key {_AMONG}", json.dumps(keys))
        )
        if unknown := [key for key in keys if key not in found]:
            raise UnknownExample(f"No example has the key {unknown[0]!r}. Nothing was removed.")
        return [found[key] for key in keys]

    def relabel(self, name: str, new: str | None) -> list[int]:
        """Rename a label, merge it into another, or with no new name remove it.

        Gives the serials of the examples that went with it: those it was the class of.
        """
        number = self.labels.existing(name)
        into = self.labels.read().ids.get(new) if new else None
        examples = self._select("WHERE id IN (SELECT example FROM uses WHERE label = ?)", number)
        clock, gone = self.db.tick(), []
        for example in examples.values():
            self.labels.unlink(example.id, labels_of(example.target))
        if new and not into:
            self.labels.rename(number, new)
        for serial, example in examples.items():
            target = relabelled(example.target, name, new)
            if target is None:
                self._delete(serial, replace(example, target=()), clock)
                gone.append(serial)
                continue
            cell = codec.target_cell(target)
            self.db.run("UPDATE examples SET target = ? WHERE id = ?", cell, example.id)
            ids = self.labels.ensure(labels_of(target))
            self.labels.link(example.id, (ids[label] for label in labels_of(target)))
        if into or not new:
            self.labels.retire(number, into)
        return gone

    def _delete(self, serial: int, example: Example, clock: int) -> None:
        self.db.run("DELETE FROM examples WHERE id = ?", example.id)
        self.db.erased = True
        self.labels.unlink(example.id, labels_of(example.target))
        self.db.run("INSERT OR REPLACE INTO visibility VALUES (?, ?, ?)", serial, GONE, clock)
        self._mark_newest(codec.digest(example.input), VISIBLE, clock)

    def _mark_newest(self, digest: bytes, state: int, clock: int) -> None:
        self.db.run(
            "INSERT OR REPLACE INTO visibility SELECT serial, ?, ? FROM examples "
            "WHERE digest = ? ORDER BY serial DESC LIMIT 1",
            *(state, clock, digest),
        )


class UnknownExample(InputError):
    """An id or key that no stored example has."""
