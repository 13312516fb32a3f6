"""The labels of a model.

A label has an id for good, which heads and cached rows use, so that it can be renamed or merged
with no training. Its description is null unless it was added by name or by a taxonomy. The table
`concepts`, which only a model with a taxonomy has, holds the rest of what that says of it. With
several outputs, a label is stored as OUTPUT=LABEL.
"""

import difflib
import json
import secrets
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

from nearfit.core.errors import InputError
from nearfit.core.limits import MAX_LABELS
from nearfit.core.records import Concept, Taxonomy, full_label, own_label
from nearfit.store.bases import read_bases
from nearfit.store.database import AMONG, Database
from nearfit.store.tenants import only_of

_USED = "EXISTS (SELECT 1 FROM uses WHERE label = labels.id)"
_USERS = "SELECT tenant FROM uses JOIN owners ON owned = example WHERE label = labels.id"
_SHARED = f"EXISTS ({_USERS} AND tenant != ({_USERS} LIMIT 1))"
_IN_THE_LOG = """SELECT -subject FROM versions WHERE subject < 0
    UNION SELECT ids.value FROM versions, json_each(notes, '$[2]') AS ids WHERE notes NOTNULL"""
_CONCEPTS = "CREATE TABLE IF NOT EXISTS concepts (id INTEGER PRIMARY KEY, entry TEXT NOT NULL)"


def _used_by(tenant: str) -> str:
    return f"EXISTS (SELECT 1 FROM uses {only_of(tenant, 'example')} WHERE label = labels.id)"


class Row(NamedTuple):
    """A label as it is stored, and as the log keeps it."""

    name: str | None = None  # None once it is removed or merged
    description: str | None = None
    merged_into: int | None = None
    concept: str | None = None  # in JSON: its name in words, synonyms, parent's id and own id


def concept_cell(concept: Concept, ids: Mapping[str, int]) -> str:
    parent = concept.parent and ids[concept.parent]
    return json.dumps([concept.name, concept.synonyms, parent, concept.id], ensure_ascii=False)


@dataclass(frozen=True)
class Labels:
    """The labels that can be answers, oldest first."""

    ids: dict[str, int]
    descriptions: dict[str, str]  # of the labels that were added by name; may be empty texts
    merged: dict[int, int]  # from the id of a label that is gone to the one that took it in
    taxonomy: Taxonomy = field(default_factory=dict)
    inner: dict[str, int] = field(default_factory=dict)  # answers only once they have an example

    @cached_property
    def names(self) -> list[str]:
        return list(self.ids)

    @cached_property
    def known(self) -> dict[str, int]:
        """The labels that an example may have, with the ids of all."""
        return self.ids | self.inner if self.inner else self.ids


class _Parsed:
    """The table at one version. Parsing a large one takes longer than a change may."""

    def __init__(self, version: str, rows: dict[int, Row]) -> None:
        self.version = version
        entries = {n: json.loads(row.concept) for n, row in rows.items() if row.concept}
        self._ids = {row.name: n for n, row in rows.items() if row.name is not None}
        self.merged = {n: row.merged_into for n, row in rows.items() if row.merged_into}
        self._taxonomy: dict[str, Concept] = {}
        for label, number in self._ids.items():
            if number in entries:
                name, synonyms, parent, outer_id = entries[number]
                while parent and rows[parent].name is None:  # Its children move up.
                    parent = entries[parent][2] if parent in entries else None
                parts = rows[number].description or "", parent and rows[parent].name, outer_id
                self._taxonomy[label] = Concept(name, tuple(synonyms), *parts)
        self._inner = {c.parent: self._ids[c.parent] for c in self._taxonomy.values() if c.parent}
        texts = ((label, rows[number].description) for label, number in self._ids.items())
        self._descriptions = {label: text for label, text in texts if text is not None}
        # These are answers only while an example has them, or the base knows them.
        self.optional = frozenset(
            number
            for label, number in self._ids.items()
            if label in self._inner or label not in self._descriptions
        )
        self.labels = lru_cache(4)(self._labels)

    def _labels(self, unused: frozenset[int]) -> Labels:
        ids = {label: number for label, number in self._ids.items() if number not in unused}
        current = set(ids.values())  # A label can go after it has taken in another.
        merged = {old: new for old, new in self.merged.items() if new in current}
        return Labels(ids, self._descriptions, merged, self._taxonomy, self._inner)


_parsed: "WeakKeyDictionary[Database, dict[str, _Parsed]]" = WeakKeyDictionary()  # by output


class LabelTable:
    def __init__(self, db: Database, tenant: str | None = None, output: str = "") -> None:
        self._db, self._tenant, self._output = db, tenant, output

    @property
    def version(self) -> str:
        """It is random, so that a change which is rolled back leaves none for another to take."""
        return self._db.get("labels", "")

    def _change(self, statement: str, *values: object) -> int:
        self._db.set("labels", secrets.token_hex(8))
        return self._db.run(statement, *values)

    def read(self) -> Labels:
        """A customer has their own, those that came by name, and those that two customers use."""
        is_used = _USED if self._tenant is None else f"{_SHARED} OR {_used_by(self._tenant)}"
        with self._db.reading():
            by_output, version = _parsed.setdefault(self._db, {}), self.version
            parsed = by_output.get(self._output)
            # An older release changes labels, and knows of no version.
            if not (parsed and version and parsed.version == version):
                by_output[self._output] = parsed = _Parsed(version, self.rows())
            query = f"SELECT id FROM labels WHERE id {AMONG} AND ({is_used})"
            used = {row[0] for row in self._db.rows(query, json.dumps([*parsed.optional]))}
            bases = read_bases(self._db)[:1]
        # A trained base knows every customer's labels.
        bases = [base for base in bases if self._tenant is None or not base.trained]
        known = {parsed.merged.get(number, number) for base in bases for number in base.labels}
        return parsed.labels(parsed.optional - used - known)

    def _has_concepts(self) -> bool:
        return bool(self._db.value("SELECT 1 FROM sqlite_master WHERE name = 'concepts'"))

    def rows(self, ids: Iterable[int] | None = None) -> dict[int, Row]:
        source = "labels LEFT JOIN concepts USING (id)" if self._has_concepts() else "labels"
        chosen = () if ids is None else (json.dumps([*ids]),)
        query = f"SELECT * FROM {source} {f'WHERE id {AMONG}' * len(chosen)} ORDER BY id"
        rows = {number: Row(*cells) for number, *cells in self._db.rows(query, *chosen)}
        if not self._output:
            return rows
        return {
            number: row._replace(name=row.name and own_label(self._output, row.name))
            for number, row in rows.items()
        }

    def put(self, number: int, row: Row) -> None:
        self.rename(number, row.name)
        self._db.run("INSERT OR REPLACE INTO labels VALUES (?, ?, ?, ?)", number, *row[:3])
        if row.concept:
            self._db.run(_CONCEPTS)
            self._db.run("INSERT OR REPLACE INTO concepts VALUES (?, ?)", number, row.concept)
        elif self._has_concepts():
            self._db.run("DELETE FROM concepts WHERE id = ?", number)

    def name_of(self, number: int) -> str | None:
        """Give the name that a label, or the one that took it in, has today; or None."""
        row = self.rows([number]).get(number, Row())
        return self.name_of(row.merged_into) if row.merged_into else row.name

    def users(self, number: int) -> list[int]:
        """Give the ids of a label's examples."""
        query = "SELECT example FROM uses WHERE label = ? ORDER BY example"
        return [row[0] for row in self._db.rows(query, number)]

    def counts(self, used_only: bool = False) -> dict[str, int]:
        with self._db.reading():
            query = f"SELECT label, sum(times) FROM uses {only_of(self._tenant, 'example')}"
            uses, known = dict(self._db.rows(f"{query} GROUP BY label")), self.read().known
        return {name: uses.get(n, 0) for name, n in known.items() if n in uses or not used_only}

    def existing(self, name: str) -> int:
        known = self.read().known
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f"Did you mean {close[0]!r}?" if close else "`nearfit info` lists the labels."
            raise InputError(f"The model has no label {name!r}. {hint}")
        return known[name]

    def ensure(self, names: Iterable[str]) -> dict[str, int]:
        """Give the ids of these labels, making those that are new."""
        ids, grown = {}, False
        for name in dict.fromkeys(names):
            full = full_label(self._output, name)
            number = self._db.value("SELECT id FROM labels WHERE name = ?", full)
            grown |= number is None
            ids[name] = number or self._change("INSERT INTO labels (name) VALUES (?)", full)
        many = grown and max(ids.values()) > MAX_LABELS
        # Some names are only in the log.
        if many and (count := len(LabelTable(self._db).read().known | ids)) > MAX_LABELS:
            raise InputError(
                f"The model would have {count:,} labels; the limit is {MAX_LABELS:,}. "
                "Merge or remove some first."
            )
        return ids

    def describe(self, name: str, description: str | None) -> None:
        self._change(
            "UPDATE labels SET description = coalesce(?, description, '') WHERE id = ?",
            description,
            self.ensure([name])[name],
        )
        self._db.tick()

    def rename(self, number: int, name: str | None) -> None:
        # Only the base that was replaced can still be holding on to the name.
        self._db.run("UPDATE labels SET name = NULL WHERE name = ?", name)
        self._change("UPDATE labels SET name = ? WHERE id = ?", name, number)

    def retire(self, number: int, into: int | None, keep: bool) -> None:
        """With `keep`, a label that takes it in stays, as if by name, even with no example."""
        self._change(
            "UPDATE labels SET name = NULL, description = NULL, merged_into = ?1 "
            "WHERE id = ?2 OR merged_into = ?2",
            into,
            number,
        )
        if into and keep and not self.users(into):
            self._db.run(
                "UPDATE labels SET description = coalesce(description, '') WHERE id = ?", into
            )

    def link(self, example: int, numbers: Iterable[int]) -> None:
        for number, times in Counter(numbers).items():
            self._db.run("INSERT INTO uses VALUES (?, ?, ?)", number, example, times)

    def unlink(self, example: int, names: Iterable[str]) -> None:
        for number in self.ensure(names).values():
            self._db.run("DELETE FROM uses WHERE label = ? AND example = ?", number, example)

    def forget_unused(self) -> None:
        """Erase the labels that nothing refers to any more."""
        known = {number for base in read_bases(self._db) for number in base.labels}
        merged = self._db.rows("SELECT id, merged_into FROM labels WHERE merged_into")
        known |= {into for number, into in merged if number in known}
        unused = f"SELECT id FROM labels WHERE description IS NULL AND name NOTNULL AND NOT {_USED}"
        if numbers := {row[0] for row in self._db.rows(unused)} - known:
            for number in numbers - {row[0] for row in self._db.rows(_IN_THE_LOG)}:
                self._change("DELETE FROM labels WHERE id = ?", number)
