"""The labels of a model.

A label has an id for good, which heads and cached rows use, so that it can be renamed or merged
with no training. Its description is null unless it was added by name or by a taxonomy. The table
`concepts`, which only a model with a taxonomy has, holds the rest of what that says of it. With
several outputs, a label is stored as OUTPUT=LABEL.
"""

import copy
import difflib
import json
import secrets
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import dropwhile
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
# The last few versions, each with the lowest id that the change to it touched.
_EARLIER, MOST_EARLIER = "earlier labels", 32
MOST_SELECTIONS = 4  # of one version's labels, which are kept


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

    def beyond(self, earlier: "Labels") -> "Labels | None":
        """Give the labels that follow the earlier ones, if those are all as they were."""
        added = {label: self.ids[label] for label in self.names[len(earlier.ids) :]}
        described = {x: self.descriptions[x] for x in added if x in self.descriptions}
        same = (earlier.ids | added, earlier.descriptions | described, earlier.taxonomy)
        unchanged = same == (self.ids, self.descriptions, self.taxonomy)
        return replace(self, ids=added) if unchanged else None


class _Parsed:
    """The table at one version. Parsing a large one takes longer than a change may."""

    def __init__(self, version: str, rows: dict[int, Row]) -> None:
        self.version, self.last = version, max(rows, default=0)
        cells = {n: row.concept for n, row in rows.items() if row.concept}
        entries = dict(zip(cells, json.loads(f"[{','.join(cells.values())}]"), strict=True))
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
        self.optional = {
            number: label
            for label, number in self._ids.items()
            if label in self._inner or label not in self._descriptions
        }
        self._selections: dict[frozenset[int], Labels] = {}

    def extended(self, version: str, rows: dict[int, Row]) -> "_Parsed | None":
        """Take in rows that come after the last, unless they bear on the earlier ones."""
        if any(row.concept or row.merged_into for row in rows.values()):
            return None
        more, both = _Parsed(version, rows), copy.copy(self)
        both.version, both.last, both._selections = version, max(self.last, more.last), {}
        both._ids, both.optional = self._ids | more._ids, self.optional | more.optional
        both._descriptions = self._descriptions | more._descriptions
        return both

    def without(self, unused: frozenset[int]) -> Labels:
        if not (labels := self._selections.pop(unused, None)):
            ids = self._ids.copy()
            for number in unused:
                del ids[self.optional[number]]
            current = set(ids.values() if self.merged else ())  # One can go after a merge into it.
            merged = {old: new for old, new in self.merged.items() if new in current}
            labels = Labels(ids, self._descriptions, merged, self._taxonomy, self._inner)
        self._selections = dict([*self._selections.items(), (unused, labels)][-MOST_SELECTIONS:])
        return labels


_parsed: "WeakKeyDictionary[Database, dict[str, _Parsed]]" = WeakKeyDictionary()  # by output


class LabelTable:
    def __init__(self, db: Database, tenant: str | None = None, output: str = "") -> None:
        self._db, self._tenant, self._output = db, tenant, output

    @property
    def version(self) -> str:
        """It is random, so that a change which is rolled back leaves none for another to take."""
        return self._db.get("labels", "")

    def _changed(self, lowest: int) -> None:
        """Note a change to the label with this id, and perhaps to later ones."""
        earlier = [*self._db.get(_EARLIER, []), (self.version, lowest)]
        self._db.set(_EARLIER, earlier[-MOST_EARLIER:])
        self._db.set("labels", secrets.token_hex(8))

    def _parsed(self) -> _Parsed:
        by_output = _parsed.setdefault(self._db, {})
        old, new, version = by_output.get(self._output), None, self.version
        if old and old.version:  # An older release changes labels, and knows of no version.
            if old.version == version:
                return old
            since = [*dropwhile(lambda pair: pair[0] != old.version, self._db.get(_EARLIER, []))]
            if since and all(lowest > old.last for _, lowest in since):
                new = old.extended(version, self._rows("WHERE id > ?", old.last))
        by_output[self._output] = new = new or _Parsed(version, self.rows())
        return new

    def read(self) -> Labels:
        """A customer has their own, those that came by name, and those that two customers use."""
        is_used = _USED if self._tenant is None else f"{_SHARED} OR {_used_by(self._tenant)}"
        with self._db.reading():
            parsed, bases = self._parsed(), read_bases(self._db)[:1]
            query = f"SELECT id FROM labels WHERE id {AMONG} AND ({is_used})"
            used = {row[0] for row in self._db.rows(query, json.dumps([*parsed.optional]))}
            # A trained base knows every customer's labels.
            bases = [base for base in bases if self._tenant is None or not base.trained]
            known = {parsed.merged.get(number, number) for base in bases for number in base.labels}
            return parsed.without(frozenset(parsed.optional) - used - known)

    def _has_concepts(self) -> bool:
        return bool(self._db.value("SELECT 1 FROM sqlite_master WHERE name = 'concepts'"))

    def _rows(self, condition: str, *values: object) -> dict[int, Row]:
        source = "labels LEFT JOIN concepts USING (id)" if self._has_concepts() else "labels"
        query = f"SELECT * FROM {source} {condition} ORDER BY id"
        rows = {number: Row(*cells) for number, *cells in self._db.rows(query, *values)}
        if not self._output:
            return rows
        return {
            number: row._replace(name=row.name and own_label(self._output, row.name))
            for number, row in rows.items()
        }

    def rows(self, ids: Iterable[int] | None = None) -> dict[int, Row]:
        return (
            self._rows("") if ids is None else self._rows(f"WHERE id {AMONG}", json.dumps([*ids]))
        )

    def rows_named(self, name: str) -> dict[int, Row]:
        return self._rows("WHERE name = ?", name)

    def put(self, rows: Mapping[int, Row]) -> None:
        """Each takes its name from any label that has it."""
        if not rows:
            return
        self._changed(0)
        if any(row.concept for row in rows.values()):
            self._db.run(_CONCEPTS)
        has_concepts = self._has_concepts()
        for number, row in rows.items():
            self._db.run("UPDATE labels SET name = NULL WHERE name = ? AND id != ?", row[0], number)
            self._db.run("INSERT OR REPLACE INTO labels VALUES (?, ?, ?, ?)", number, *row[:3])
            if row.concept:
                self._db.run("INSERT OR REPLACE INTO concepts VALUES (?, ?)", number, row.concept)
            elif has_concepts:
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
        ids, made = {}, []
        for name in dict.fromkeys(names):
            full = full_label(self._output, name)
            if (number := self._db.value("SELECT id FROM labels WHERE name = ?", full)) is None:
                made.append(number := self._db.run("INSERT INTO labels (name) VALUES (?)", full))
            ids[name] = number
        if made:
            self._changed(made[0])
        many = made and made[-1] > MAX_LABELS
        # Some names are only in the log.
        if many and (count := len(LabelTable(self._db).read().known | ids)) > MAX_LABELS:
            raise InputError(
                f"The model would have {count:,} labels; the limit is {MAX_LABELS:,}. "
                "Merge or remove some first."
            )
        return ids

    def describe(self, name: str, description: str | None) -> None:
        self._changed(number := self.ensure([name])[name])
        statement = "UPDATE labels SET description = coalesce(?, description, '') WHERE id = ?"
        self._db.run(statement, description, number)
        self._db.tick()

    def rename(self, number: int, name: str | None) -> None:
        # Only the base that was replaced can still be holding on to the name.
        self._db.run("UPDATE labels SET name = NULL WHERE name = ?", name)
        self._db.run("UPDATE labels SET name = ? WHERE id = ?", name, number)
        self._changed(0)

    def retire(self, number: int, into: int | None, keep: bool) -> None:
        """With `keep`, a label that takes it in stays, as if by name, even with no example."""
        self._changed(0)
        self._db.run(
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
                self._db.run("DELETE FROM labels WHERE id = ?", number)
                self._changed(number)
