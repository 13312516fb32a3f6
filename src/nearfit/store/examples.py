"""The stored examples: the truth from which everything else in a model can be rebuilt."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from nearfit.core.records import Example, Input, labels_of, relabelled
from nearfit.store import codec
from nearfit.store.database import AMONG
from nearfit.store.history import Entry, Replaced, Unknown
from nearfit.store.queries import GONE, SHADOWED, VISIBLE, Queries

_USING = "WHERE id IN (SELECT example FROM uses WHERE label = ?)"


class Store(Queries):
    """Methods that change anything are called inside `db.writing()`."""

    def _replaceable(self, condition: str, *values: object) -> list[Replaced]:
        found = []
        for serial, example in self._select(condition, *values).items():
            rows = self.db.checked("restored", "rank, seen_at", "WHERE serial = ?", serial)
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

    def take_out(self, ids: Sequence[int], entry: Entry) -> list[int]:
        """Unlike `remove`, leave the examples in the log."""
        found, clock = self._replaceable(f"WHERE id {AMONG}", json.dumps(ids)), self.db.tick()
        for old in found:
            entry.example(old.example.id, old, remains=False)
        return [self.delete(old, clock) for old in found]

    def ids_of(self, keys: Sequence[str]) -> list[int]:
        """Give the examples that have these keys, or had them when they were taken back."""
        found = self.db.rows(f"SELECT key, id FROM examples WHERE key {AMONG}", json.dumps(keys))
        found += self.history.keyed(keys)
        if unknown := sorted({*keys} - {key for key, _ in found}):
            raise Unknown(f"No example has the key {unknown[0]!r}. Nothing was changed.")
        return list(dict.fromkeys(number for _, number in found))

    def _set_target(self, number: int, target: Any) -> None:
        self.db.run(
            "UPDATE examples SET target = ? WHERE id = ?", codec.target_cell(target), number
        )

    def rename(self, number: int, name: str, new: str) -> None:
        """The log needs no copy of the label's examples, since it knows labels by their ids."""
        for example in self._select(_USING, number).values():
            self._set_target(example.id, relabelled(example.target, name, new))
        self.labels.rename(number, new)
        self.db.tick()

    def retire(self, name: str, into: str | None, entry: Entry) -> list[int]:
        """Merge a label into another, or with none remove it.

        Gives the serials of the examples that went with it: those it was the class of.
        """
        number, clock, gone = self.labels.existing(name), self.db.tick(), []
        for old in self._replaceable(_USING, number):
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
