"""The labels of a model.

A label has an id for good, which heads and cached rows use, so that it can be renamed
or merged with no training. Its description is null unless it was added by name.
"""

import difflib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from nearfit.core.errors import InputError
from nearfit.core.limits import MAX_LABELS
from nearfit.store.bases import read_bases
from nearfit.store.database import Database
from nearfit.store.tenants import only_of

_USED = "EXISTS (SELECT 1 FROM uses WHERE label = labels.id)"
_USERS = "SELECT tenant FROM uses JOIN owners ON owned = example WHERE label = labels.id"
_SHARED = f"EXISTS ({_USERS} AND tenant != ({_USERS} LIMIT 1))"
_IN_THE_LOG = """SELECT -subject FROM versions WHERE subject < 0
    UNION SELECT ids.value FROM versions, json_each(notes, '$[2]') AS ids WHERE notes NOTNULL"""


def _used_by(tenant: str) -> str:
    return f"EXISTS (SELECT 1 FROM uses {only_of(tenant, 'example')} WHERE label = labels.id)"


@dataclass(frozen=True)
class Labels:
    """The labels that can be answers, oldest first."""

    ids: dict[str, int]
    descriptions: dict[str, str]  # of the labels that were added by name; may be empty texts
    merged: dict[int, int]  # from the id of a label that is gone to the one that took it in

    @cached_property
    def names(self) -> list[str]:
        return list(self.ids)


class LabelTable:
    def __init__(self, db: Database, tenant: str | None = None) -> None:
        self._db, self._tenant = db, tenant

    def read(self) -> Labels:
        """A customer has their own, those that came by name, and those that two customers use."""
        is_used = _USED if self._tenant is None else f"{_SHARED} OR {_used_by(self._tenant)}"
        with self._db.reading():
            rows = self._db.rows(f"SELECT *, {is_used} FROM labels ORDER BY id")
            bases = read_bases(self._db)[:1]
        if self._tenant is not None:  # A trained base knows every customer's labels.
            bases = [base for base in bases if not base.trained]
        merged = {number: into for number, _, _, into, _ in rows if into}
        known = {merged.get(number, number) for base in bases for number in base.labels}
        ids = {
            name: number
            for number, name, description, _, used in rows
            if name is not None and (used or description is not None or number in known)
        }
        descriptions = {name: text for _, name, text, _, _ in rows if text is not None}
        current = set(ids.values())  # A label can go after it has taken in another.
        return Labels(ids, descriptions, {a: b for a, b in merged.items() if b in current})

    def rows(self) -> dict[int, list[Any]]:
        """Give each label's name, description and successor, as they are stored."""
        return {number: rest for number, *rest in self._db.rows("SELECT * FROM labels")}

    def put(self, number: int, name: str | None, description: str | None, into: int | None) -> None:
        self.rename(number, name)
        cells = number, name, description, into
        self._db.run("INSERT OR REPLACE INTO labels VALUES (?, ?, ?, ?)", *cells)

    def name_of(self, number: int) -> str | None:
        """Give the name that a label, or the one that took it in, has today; or None."""
        for name, into in self._db.rows(
            "SELECT name, merged_into FROM labels WHERE id = ?", number
        ):
            return self.name_of(into) if into else name
        return None

    def a_user(self, number: int) -> int | None:
        return self._db.value("SELECT max(example) FROM uses WHERE label = ?", number)

    def counts(self) -> dict[str, int]:
        with self._db.reading():
            query = f"SELECT label, sum(times) FROM uses {only_of(self._tenant, 'example')}"
            uses = dict(self._db.rows(f"{query} GROUP BY label"))
            return {name: uses.get(number, 0) for name, number in self.read().ids.items()}

    def existing(self, name: str) -> int:
        ids = self.read().ids
        if name not in ids:
            close = difflib.get_close_matches(name, ids, n=1)
            hint = f"Did you mean {close[0]!r}?" if close else "`nearfit info` lists the labels."
            raise InputError(f"The model has no label {name!r}. {hint}")
        return ids[name]

    def ensure(self, names: Iterable[str]) -> dict[str, int]:
        """Give the ids of these labels, making those that are new."""
        ids, grown = {}, False
        for name in dict.fromkeys(names):
            number = self._db.value("SELECT id FROM labels WHERE name = ?", name)
            grown |= number is None
            ids[name] = number or self._db.run("INSERT INTO labels (name) VALUES (?)", name)
        many = grown and self._db.value("SELECT count(name) FROM labels") > MAX_LABELS
        # Some names are only in the log.
        if many and (count := len(LabelTable(self._db).read().ids | ids)) > MAX_LABELS:
            raise InputError(
                f"The model would have {count:,} labels; the limit is {MAX_LABELS:,}. "
                "Merge or remove some first."
            )
        return ids

    def describe(self, name: str, description: str | None) -> None:
        self._db.run(
            "UPDATE labels SET description = coalesce(?, description, '') WHERE id = ?",
            description,
            self.ensure([name])[name],
        )
        self._db.tick()

    def rename(self, number: int, name: str | None) -> None:
        # Only the base that was replaced can still be holding on to the name.
        self._db.run("UPDATE labels SET name = NULL WHERE name = ?", name)
        self._db.run("UPDATE labels SET name = ? WHERE id = ?", name, number)

    def retire(self, number: int, into: int | None, keep: bool) -> None:
        """With `keep`, a label that takes it in stays, as if by name, even with no example."""
        self._db.run(
            "UPDATE labels SET name = NULL, description = NULL, merged_into = ?1 "
            "WHERE id = ?2 OR merged_into = ?2",
            into,
            number,
        )
        if into and keep and not self._db.value(f"SELECT {_USED} FROM labels WHERE id = ?", into):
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
