"""The stored examples: the truth from which everything else in a model can be rebuilt."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace

from nearfit.core.errors import InputError
from nearfit.core.records import (
    EmptyCell,
    Example,
    Schema,
    Target,
    Targets,
    labels_of,
    parts_of,
    relabelled,
    renamed,
    teacher_of,
    tenant_of,
)
from nearfit.store import codec, tenants
from nearfit.store.bases import BaseRecord, write_bases
from nearfit.store.database import AMONG, Database
from nearfit.store.history import Entry, Replaced, Unknown
from nearfit.store.ordering import date_of, disagreements, storing_order
from nearfit.store.queries import GONE, SHADOWED, VISIBLE, Queries
from nearfit.store.trials import Attempt

_USING = "WHERE id IN (SELECT example FROM uses WHERE label = ?)"


@dataclass
class Stored:
    """What an `add` did. Examples are referred to by their places among those given."""

    ids: list[int]
    disagreements: list[list[int]]  # examples with one input and several targets; the last answers
    serials: dict[int, int] = field(default_factory=dict)  # of those that were written
    replaced: dict[int, Replaced] = field(default_factory=dict)


class Store(Queries):
    """Methods that change anything are called inside the folder's `writing`."""

    @classmethod
    def create(cls, db: Database, schema: Schema) -> "Store":
        with db.writing():
            db.set("schema", asdict(schema))
            if schema.tenant_column:
                tenants.create_owners(db)
        return cls(db)

    def set_bases(self, bases: list[BaseRecord]) -> None:
        write_bases(self.db, bases)

    def postpone(self, fit: str, clock: int) -> None:
        self.db.set("postponed", {fit: clock})

    def _replaceable(self, condition: str, *values: object) -> list[Replaced]:
        versions = []
        for serial, example in self._select(condition, *values).items():
            rows = self.db.checked("restored", "rank, seen_at", "WHERE serial = ?", serial)
            rank, seen_at = rows[0] if rows else (serial, "[]")
            labels = self.labels.ensure(labels_of(example.target))
            versions.append(Replaced(example, serial, rank, json.loads(seen_at), labels))
        return versions

    def replaceable(self, column: str, value: object) -> Replaced | None:
        """Give the example with this id or stored key, and what it takes to restore it later."""
        versions = [] if value is None else self._replaceable(f"WHERE {column} = ?", value)
        return versions[0] if versions else None

    def twins(self, example: Example) -> list[Replaced]:
        return self._replaceable("WHERE digest = ?", codec.input_digest(self.schema, example))

    def twins_of(self, ids: Sequence[int]) -> list[int]:
        """Give the examples that have the same input as one of these, within its customer's."""
        same = f"WHERE digest IN (SELECT digest FROM examples WHERE id {AMONG})"
        return [row[0] for row in self._rows("id", same, json.dumps(ids))]

    def _former(self, example: Example, by_id: bool, has_twin: bool) -> Replaced | None:
        """Give the stored example that this one updates, or repeats exactly."""
        if by_id:
            return self.replaceable("id", example.id)
        if example.key is not None or not has_twin:
            return self.replaceable("key", codec.key_cell(self.schema, example))
        cells = codec.input_digest(self.schema, example), codec.target_cell(example.target)
        copies = self._replaceable(
            "WHERE digest = ? AND target = ? AND key ISNULL ORDER BY serial DESC", *cells
        )
        return next((old for old in copies if old.example.meta == example.meta), None)

    def with_tenant(self, example: Example) -> Example:
        """In a model with customers, an example names one. A customer's store fills theirs in."""
        key, tenant = self.schema.tenant_column, tenant_of(self.schema, example)
        if not key or (tenant is not None and self.tenant in (None, tenant)):
            return example
        if self.tenant is None:
            raise InputError(
                f"An example names no customer, so nothing was stored. Give each a column {key!r}, "
                f"or that key in its `meta`; or name one for all with --where {key}=VALUE."
            )
        if example.meta.get(key) is not None:
            raise InputError(
                f"An example's {key!r} is not {self.tenant!r}, whose examples these are. "
                "Nothing was stored. Correct it, or leave it out."
            )
        return replace(example, meta={**example.meta, key: self.tenant})

    def _completed(self, example: Example, by_id: bool) -> Example:
        """An update keeps the outputs that it does not give, but makes no teacher's a person's."""
        if not isinstance(given := example.target, Targets):
            return example
        name = ("id", example.id) if by_id else ("key", codec.key_cell(self.schema, example))
        old = self.replaceable(*name)
        # An answer may have been corrected since, by another example with the same input.
        source, outputs = (old.example, parts_of(old.example.target)) if old else (example, {})
        empty = [name for name, target in given.items() if isinstance(target, EmptyCell)]
        found = {x: self.for_output(x).identical_to([source]).get(0) for x in {*outputs, *empty}}
        kept = {
            x: e.target
            for x, e in found.items()
            if e and (teacher_of(example) or not teacher_of(e))
        }
        news = {
            name: target for name, target in given.items() if not (name in empty and name in kept)
        }
        return replace(example, target=Targets(kept | news))

    def add(
        self, examples: Sequence[Example], entry: Entry | None = None, *, by_id: bool = False
    ) -> Stored:
        """Store examples, or update those whose keys are known; or with `by_id`, whose ids are.

        With no `entry` they are a first fit's, and keep the ids and batches of an export.
        """
        schema = self.schema
        examples = [self._completed(self.with_tenant(example), by_id) for example in examples]
        labels = self.labels.ensure(name for e in examples for name in labels_of(e.target))
        twins = self.identical_to(examples)
        olds = [self._former(example, by_id, n in twins) for n, example in enumerate(examples)]
        repeats = {n for n, old in enumerate(olds) if old and codec.alike(old.example, examples[n])}
        done = Stored(self._ids(examples, olds, entry is None), disagreements(schema, examples))
        order = storing_order(schema, examples, done.disagreements)
        latest = {
            (twins[n].id, x): n for n in order if n in twins for x in parts_of(examples[n].target)
        }
        first = self.db.tick(len(examples))
        for serial, number in enumerate(order, first):
            old, example = olds[number], replace(examples[number], id=done.ids[number])
            if old and not by_id and example.meta.keys() <= {schema.tenant_column}:
                example = replace(example, meta=old.example.meta)
            if old and tenant_of(schema, old.example) != tenant_of(schema, example):
                raise InputError("An example stays with its customer. Add it anew for the other.")
            if old and number in repeats:
                its_say = (
                    x for x in parts_of(example.target) if latest[twins[number].id, x] == number
                )
                if not any(self._is_overruled(example, by_id, output) for output in its_say):
                    if entry and example.meta != old.example.meta:
                        self.set_meta(example)
                        entry.example(example.id, old)
                    continue
            if old:
                self.delete(old, serial)
                done.replaced[number] = old
            self._insert(example, serial, labels)
            done.serials[number] = serial
            if entry:
                entry.example(example.id, old)
        batches = {examples[number].batch: serial for serial, number in enumerate(order, first)}
        if len(batches) > 1 and not entry and not schema.time_column:
            self.db.set("batches", [*batches.values()][:-1])
        return done

    def _ids(
        self, examples: Sequence[Example], olds: Sequence[Replaced | None], keep: bool
    ) -> list[int]:
        """New examples get theirs in the order in which they were given."""
        if keep and all(example.id for example in examples):
            return [example.id for example in examples]
        last = self.db.value("SELECT seq FROM sqlite_sequence WHERE name = 'examples'") or 0
        return [old.example.id if old else (last := last + 1) for old in olds]

    def _is_overruled(self, example: Example, by_id: bool, output: str) -> bool:
        """Say whether a stored example must be written again, for its target to be the answer."""
        newest = self.for_output(output).identical_to([example])[0]
        if by_id:
            return newest.id != example.id
        older = date_of(self.schema, example) < date_of(self.schema, newest)
        return newest.target != parts_of(example.target)[output] and not older

    def _insert(self, example: Example, serial: int, labels: Mapping[str, int]) -> None:
        self._mark_newest(digest := codec.input_digest(self.schema, example), SHADOWED, serial)
        cells = example.id, serial, digest, *codec.cells(self.schema, example)
        self.db.run("INSERT INTO examples VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", *cells)
        self.labels.link(example.id, (labels[name] for name in labels_of(example.target)))
        if (tenant := tenant_of(self.schema, example)) is not None:
            tenants.set_owner(self.db, example.id, tenant)

    def confirm(self, example: Example, entry: Entry) -> None:
        """Log that a person has checked an example. Only its metadata may have changed."""
        self.db.tick()
        entry.example(example.id, self.replaceable("id", example.id))
        self.set_meta(example)

    def record_trials(
        self, attempts: Mapping[int, Attempt], entry: Entry, random: bool, output: str
    ) -> None:
        """Keep the answers for these ids. A draw confirms an example that was stored as it is."""
        trials = self.for_output(output).trials
        for number, attempt in attempts.items():
            touched = self.history.latest(number)[0] == entry.number
            is_new = (touched or random) and trials.record(number, entry.number, attempt, random)
            if is_new and not touched:
                self.confirm(self.by_id(number), entry)

    def restore(self, old: Replaced, serial: int) -> None:
        self._insert(old.example, serial, self.labels.ensure(labels_of(old.example.target)))
        cells = serial, old.rank, json.dumps(old.seen_at)
        self.db.run("INSERT INTO restored VALUES (?, ?, ?)", *cells)

    def set_meta(self, example: Example) -> None:
        self.db.run(
            "UPDATE examples SET meta = ? WHERE id = ?", codec.meta_cell(example), example.id
        )

    def holders(self, ids: Sequence[int], texts: Sequence[str] = ()) -> tuple[list[int], list[int]]:
        """Give the examples that have one of these texts, or an input that these examples have had.

        The first list has those that have it now, or had it when they were taken back. The second
        has those that have another input now, while the log keeps this one.
        """
        content = "coalesce(data, json_array(text, text_pair))"
        theirs = tenants.only_of(self.tenant, "subject")
        stored = f"SELECT id, text, text_pair, data FROM examples {self._theirs}"
        logged = f"SELECT subject AS id, text, text_pair, data FROM versions {theirs}"
        logged += " WHERE target NOTNULL"
        given = f"SELECT {content} FROM ({stored} UNION ALL {logged}) WHERE id {AMONG}"
        has_text = f"data ISNULL AND (text {AMONG} OR text_pair {AMONG})"
        cells = [json.dumps(ids), json.dumps(texts), json.dumps(texts)]
        if self.schema.kind == "record":
            fields = "SELECT 1 FROM json_each(CAST(data AS TEXT))"
            has_text = f"EXISTS ({fields} WHERE value {AMONG} AND key {AMONG})"
            cells[2] = json.dumps([f.name for f in self.schema.fields if f.kind == "text"])
        same = f"{content} IN ({given}) OR {has_text}"
        now, once = (
            {row[0] for row in self.db.rows(f"SELECT id FROM ({rows}) WHERE {same}", *cells)}
            for rows in (stored, logged)
        )
        changed = {
            row[0] for row in self._rows("id", f"WHERE id {AMONG}", json.dumps([*once - now]))
        }
        return sorted(now | once - changed), sorted(changed)

    def remove(self, ids: Sequence[int], entry: Entry) -> list[int]:
        """Erase examples, from the log too, and give the serials of those that were in use."""
        ids = list(dict.fromkeys(ids))
        stored = {
            old.example.id: old for old in self._replaceable(f"WHERE id {AMONG}", json.dumps(ids))
        }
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
        self.trials.erase(ids + forerunners)
        serials = [self.delete(old, clock) for old in stored.values()]
        self.labels.forget_unused()
        return serials

    def take_out(self, ids: Sequence[int], entry: Entry) -> list[int]:
        """Unlike `remove`, leave the examples in the log."""
        olds, clock = self._replaceable(f"WHERE id {AMONG}", json.dumps(ids)), self.db.tick()
        for old in olds:
            entry.example(old.example.id, old, remains=False)
        return [self.delete(old, clock) for old in olds]

    def ids_of(self, keys: Sequence[str]) -> list[int]:
        """Give the examples that have these keys, or had them when they were taken back."""
        cells = {key: key for key in keys}
        if keys and (column := self.schema.tenant_column):
            if self.tenant is None:
                raise InputError(f"Keys are each customer's own. Add --where {column}=VALUE.")
            cells = {codec.tenant_key(self.tenant, key): key for key in keys}
        rows = self._rows("key, id", f"WHERE key {AMONG}", json.dumps([*cells]))
        rows += self.history.keyed([*cells])
        if unknown := sorted({*cells} - {cell for cell, _ in rows}):
            raise Unknown(f"No example has the key {cells[unknown[0]]!r}. Nothing was changed.")
        return list(dict.fromkeys(number for _, number in rows))

    def _set_target(self, number: int, target: Target) -> None:
        self.db.run(
            "UPDATE examples SET target = ? WHERE id = ?", codec.target_cell(target), number
        )

    def rename(self, names: Mapping[int, str]) -> None:
        """Give labels new names, by their ids. The log needs no copy of their examples."""
        old = {str(row.name): names[number] for number, row in self.labels.rows(names).items()}
        using = f"WHERE id IN (SELECT example FROM uses WHERE label {AMONG})"
        for example in self._select(using, json.dumps([*names])).values():
            self._set_target(example.id, renamed(example.target, old))
        for number, name in names.items():
            self.labels.rename(number, name)
        self.db.tick()

    def retire(self, name: str, into: str | None, entry: Entry) -> list[int]:
        """Merge a label into another, or with none remove it.

        Gives the serials of the examples that went with it: those that had no other answer.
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
        successor = self.labels.ensure([into])[into] if into else None
        self.labels.retire(number, successor, keep=not self.schema.tenant_column)
        return gone

    def delete(self, old: Replaced, clock: int) -> int:
        self.db.run("DELETE FROM examples WHERE id = ?", old.example.id)
        self.db.run("DELETE FROM restored WHERE serial = ?", old.serial)
        self.labels.unlink(old.example.id, labels_of(old.example.target))
        self.db.run("INSERT OR REPLACE INTO visibility VALUES (?, ?, ?)", old.serial, GONE, clock)
        self._mark_newest(codec.input_digest(self.schema, old.example), VISIBLE, clock)
        return old.serial

    def _mark_newest(self, digest: bytes, state: int, clock: int) -> None:
        self.db.run(
            "INSERT OR REPLACE INTO visibility SELECT serial, ?, ? FROM examples "
            "WHERE digest = ? ORDER BY serial DESC LIMIT 1",
            *(state, clock, digest),
        )
