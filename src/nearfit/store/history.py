"""The log of changes, each with what it replaced.

A change has a row in `versions` for each example or label that it touched, which holds what was
there before. What it left is in that subject's next row, or is the subject as it is now. A version
is named by the number of the change that wrote it, and gets that name back when it is restored.
"""

import getpass
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from nearfit.core.errors import InputError
from nearfit.core.records import Example, Schema
from nearfit.store import codec
from nearfit.store.database import AMONG, Database
from nearfit.store.tenants import only_of

LONGEST_NAME = 100
COUNTS = "added", "updated", "removed"  # of a change's examples
REQUESTS_KEPT = timedelta(days=7)


class Conflict(InputError):
    """A change that would overwrite a later one."""


class OtherModel(Conflict):
    """A request that names another model than this one."""


class Unknown(InputError):
    """An id, key or number that no stored example or change has."""


def _time(ago: timedelta = timedelta()) -> str:
    return (datetime.now(UTC) - ago).isoformat(timespec="seconds")


@dataclass(frozen=True)
class Terms:
    """What a request says about its change. The change's own transaction holds it to that."""

    digests: tuple[bytes, bytes] | None = None  # of an idempotency key, and of its request
    model: str | None = None  # the identity or a revision of the model that it is meant for
    example: tuple[int, int] | None = None  # an id, and the version that it must still have
    confirms: bool | str = False  # The person saw why the example, or this output, is in doubt.


@dataclass(frozen=True)
class Author:
    name: str | None = None
    terms: Terms = Terms()

    def __post_init__(self) -> None:
        name = self.name
        if name is not None and not (
            isinstance(name, str)
            and name.strip()
            and name.isprintable()
            and not name[LONGEST_NAME:]
        ):
            raise InputError(f"`by` is a name on one line, of up to {LONGEST_NAME} characters.")

    @classmethod
    def local(cls, name: str | None = None) -> "Author":
        """With no name, it is the user who is logged in."""
        if name is None:
            with suppress(KeyError, OSError, InputError):
                return cls(getpass.getuser())
        return cls(name)


@dataclass(frozen=True)
class Change:
    number: int
    at: str
    by: str | None
    kind: str
    clock: int  # of the store, at its end
    undone_by: int | None
    details: dict[str, Any]

    @property
    def size(self) -> int:
        """The number of examples that it touched."""
        return sum(self.details.get(name, 0) for name in COUNTS)

    def __str__(self) -> str:
        by = f" by {self.by}" if self.by else ""
        return f"change {self.number} ({self.kind}{by}, {self.at})"


@dataclass(frozen=True)
class Replaced:
    """An example as it was until a change."""

    example: Example
    serial: int
    rank: int  # its first serial, by which it stands among the examples with the same input
    seen_at: Sequence[int]  # the clocks of the fits that saw it under an earlier serial
    labels: dict[str, int]  # the ids that its labels' names stood for
    until: int = 0


@dataclass(frozen=True)
class Step:
    """What one change did to one subject: an example's id, or the negative of a label's."""

    subject: int
    change: int
    was: int
    now: int
    before: Any  # a `Replaced`, or a label's row; None if there was none, or it was erased


@dataclass
class Entry:
    """A change that is being made. It is logged only if it touched something."""

    history: "History"
    number: int
    kind: str
    details: dict[str, Any] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    touched: bool = False

    def _record(self, subject: int, was: int, now: int | None, *cells: Any) -> None:
        self.touched = True
        cells = (subject, self.number, was, self.number if now is None else now, *cells)
        row = ", ".join("?" * len(cells)) + ", NULL" * (14 - len(cells))
        self.history.db.run(f"INSERT OR IGNORE INTO versions VALUES ({row})", *cells)

    def example(
        self, number: int, old: Replaced | None, remains: bool = True, now: int | None = None
    ) -> None:
        self.counts["removed" if not remains else "updated" if old else "added"] += 1
        is_new = not old and remains and now is None
        was = 0 if is_new else self.history.version(number)
        if not old:
            return self._record(number, was, now)
        notes = json.dumps([old.rank, old.seen_at, old.labels])
        schema = self.history.schema
        cells = codec.input_digest(schema, old.example), *codec.cells(schema, old.example)
        return self._record(
            number, was, now, old.serial, self.history.db.get("clock"), notes, *cells
        )

    def label(self, number: int, old: Sequence[Any] | None, now: int | None = None) -> None:
        self._record(-number, self.history.version(-number), now, None, None, json.dumps(old))

    def close(self, by: Author) -> int | None:
        if not self.touched:
            return None
        self.details |= {"confirms": by.terms.confirms} if by.terms.confirms else {}
        db, details = self.history.db, json.dumps(self.details | self.counts, ensure_ascii=False)
        cells = self.number, _time(), by.name, self.kind, db.get("clock"), details
        return db.run("INSERT INTO changes VALUES (?, ?, ?, ?, ?, NULL, ?)", *cells)


class History:
    """A customer's has only the changes to their examples, and only their part of those."""

    def __init__(self, db: Database, schema: Schema, tenant: str | None = None) -> None:
        self.db, self.schema, self._tenant = db, schema, tenant
        self._theirs = only_of(tenant, "subject")

    def _rows(self, query: str, *values: Any) -> list[Any]:
        return self.db.rows(query, *values) if self.db.has_history() else []

    def _checked(self, table: str, condition: str, *values: Any) -> list[Any]:
        if not self.db.has_history():
            return []
        return self.db.checked(table, f"{table}.*", condition, *values)

    def _changes(self, condition: str, *values: Any) -> list[Change]:
        if self._theirs:
            touching = f"SELECT DISTINCT change FROM versions {self._theirs}"
            condition = f"JOIN ({touching}) ON change = id {condition}"
        rows = self._checked("changes", condition, *values)
        try:
            changes = [Change(*row[:6], json.loads(row[6])) for row in rows]  # type: ignore[call-arg]
        except (TypeError, ValueError) as error:
            raise self.db.damaged("its log cannot be read") from error
        return [*map(self._their_part, changes)] if self._theirs else changes

    def _their_part(self, change: Change) -> Change:
        """Count only the customer's examples, and mark a change that touched more as `shared`."""
        counting = "SELECT count(*), count(serial) FROM versions {} WHERE change = ?"
        (everyone, _), (theirs, replaced) = (
            self.db.rows(counting.format(join), change.number)[0] for join in ("", self._theirs)
        )
        change = replace(change, details={k: v for k, v in change.details.items() if k != "pool"})
        if theirs == everyone:
            return change
        replaced = theirs if change.kind == "remove" else replaced
        counts = {"added": theirs - replaced}
        counts["updated" if "updated" in change.details else "removed"] = replaced
        details = {name: value for name, value in change.details.items() if name not in COUNTS}
        details |= {name: count for name, count in counts.items() if count}
        return replace(change, details=details | {"shared": True})

    @property
    def split(self) -> int:
        """The last change before the model had customers. Until then, an id could change hands."""
        return self.db.get("split", 0)

    @property
    def last(self) -> int:
        return next((row[0] or 0 for row in self._rows("SELECT max(id) FROM changes")), 0)

    def last_at(self, clock: int) -> int:
        """Give the last change that had been made at this clock, or 0."""
        touches = f"AND EXISTS (SELECT 1 FROM versions {self._theirs} WHERE change = id)"
        query = f"SELECT id FROM changes WHERE id > ? AND clock <= ? {touches * bool(self._theirs)}"
        rows = self._rows(
            f"{query} ORDER BY id DESC LIMIT 1", self.split if self._theirs else 0, clock
        )
        return rows[0][0] if rows else 0

    @property
    def identity(self) -> str:
        """Name the model by its data folder, which every `fit` and `save` names at random.

        So a model of any format has an identity, and nothing is written to give it one.
        """
        return self.db.path.parent.name.removeprefix("data-")

    def revision(self, named: str) -> str:
        """Give the identity and the present state, if this is the model that `named` stands for.

        A copied folder keeps its identity, but hands out the same ids to other examples. So a
        revision stands only for the models that have been in its state.
        """
        identity, *mark = named.split(".")
        with self.db.reading():
            if identity != self.identity or (mark and not self._has_been(mark)):
                raise OtherModel(
                    "The server has another model now, or a backup of it. Nothing was changed."
                )
            return ".".join(map(str, (identity, *self.db.mark())))

    def _has_been(self, mark: Sequence[str]) -> bool:
        valid = len(mark) == 2 and all(part.isdecimal() and len(part) < 19 for part in mark)
        return valid and self.db.has_been((int(mark[0]), int(mark[1])))

    def begin(self, kind: str) -> Entry:
        return Entry(self, self.last + 1, kind)

    def change(self, number: int) -> Change:
        for change in self._changes(f"WHERE id {AMONG}", json.dumps([number])):
            return change
        raise Unknown(f"There is no change {number}. `nearfit log` lists them.")

    def before(self, number: int | None, limit: int, example: int | None = None) -> list[Change]:
        """Give the changes below this number, newest first; or only those of one example."""
        of_one = f"AND id IN (SELECT change FROM versions WHERE subject = {int(example or 0)})"
        condition = f"WHERE id > ? AND id < ? {of_one * (example is not None)} ORDER BY id DESC"
        bounds = self.split if self._theirs else 0, min(number or 2**62, 2**62)
        return self._changes(f"{condition} LIMIT ?", *bounds, min(limit, 2**62))

    def latest_in_force(self) -> Change | None:
        """Give the change that a plain undo takes back: the last that stands and took none back."""
        no_undo = "(kind != 'undo' OR json_extract(details, '$.again'))"
        condition = f"WHERE undone_by ISNULL AND {no_undo} ORDER BY id DESC LIMIT 1"
        return next(iter(self._changes(condition)), None)

    def after(self, number: int, *kinds: str) -> list[Change]:
        return self._changes(
            f"WHERE id > ? AND kind {AMONG} ORDER BY id", number, json.dumps(kinds)
        )

    def mark_undone(self, number: int, by: int | None) -> None:
        self.db.run("UPDATE changes SET undone_by = ? WHERE id = ?", by, number)

    def _steps(self, condition: str, *values: Any) -> list[Step]:
        def step(subject: int, change: int, was: int, now: int, *rest: Any) -> Step:
            serial, until, notes, _, *cells = rest
            before = notes and json.loads(notes)
            if before and subject > 0:
                example = codec.example_from(self.schema, (subject, *cells))
                before = Replaced(example, serial, *before, until)  # type: ignore[call-arg]
            return Step(subject, change, was, now, before)

        try:
            rows = self._checked("versions", f"{self._theirs} {condition}", *values)
            return [step(*row) for row in rows]
        except (TypeError, ValueError) as error:
            raise self.db.damaged("its log cannot be read") from error

    def steps(self, change: int, limit: int = -1, subject: int | None = None) -> list[Step]:
        if subject:
            return self._steps("WHERE subject = ? AND change = ?", subject, change)
        return self._steps("WHERE change = ? ORDER BY versions.rowid LIMIT ?", change, limit)

    def kept_versions(self) -> list[Step]:
        """Give the steps that hold an earlier version of an example, newest first."""
        return self._steps("WHERE subject > 0 AND target NOTNULL ORDER BY change DESC")

    def next_step(self, step: Step) -> Step | None:
        query = "WHERE subject = ? AND change > ? ORDER BY change LIMIT 1"
        return next(iter(self._steps(query, step.subject, step.change)), None)

    def latest(self, subject: int) -> tuple[int, int]:
        """Give the last change that touched a subject, and the version that it left; or zeros."""
        query = f"SELECT change, now FROM versions {self._theirs} WHERE subject = ?"
        return next(iter(self._rows(f"{query} ORDER BY change DESC LIMIT 1", subject)), (0, 0))

    def version(self, subject: int) -> int:
        return self.latest(subject)[1]

    def check_version(self, example: int, version: int) -> None:
        last, now = self.latest(example)
        if now != version:
            since = f"since {self.change(last)}" if last else "as it was never changed"
            raise Conflict(
                f"Example {example} has version {now}, not {version}, {since}. Nothing was "
                "changed. Look at it again first."
            )

    def holding(self, ids: Iterable[int]) -> set[int]:
        """Give those of these examples of which a version is kept."""
        query = (
            f"SELECT subject FROM versions {self._theirs} WHERE subject {AMONG} AND target NOTNULL"
        )
        return {row[0] for row in self._rows(query, json.dumps(list(ids)))}

    def forerunners(self, ids: Sequence[int]) -> list[int]:
        """Give the examples that were taken back, and had an input or a key that these have had."""
        alike = " UNION ".join(
            f"SELECT subject FROM versions WHERE {name} IN (SELECT {name} FROM versions "
            f"WHERE subject {AMONG} AND {name} NOTNULL) AND {name} NOTNULL"
            for name in ("digest", "key")
        )
        given = set(ids)
        taken_back = "subject NOT IN (SELECT id FROM examples)"
        query = f"SELECT subject FROM ({alike}) {self._theirs} WHERE {taken_back}"
        return [row[0] for row in self._rows(query, *[json.dumps(ids)] * 2) if row[0] not in given]

    def keyed(self, keys: Sequence[str]) -> list[tuple[str, int]]:
        query = f"SELECT key, subject FROM versions {self._theirs} WHERE key {AMONG}"
        return self._rows(query, json.dumps(keys))

    def is_erased(self, example: int) -> bool:
        last = self.latest(example)[0]
        return bool(last) and self.change(last).kind == "remove"

    def erase(self, ids: Sequence[int]) -> None:
        """Only the numbers stay, which say that the examples were touched, and when."""
        blank = ", ".join(f"{name} = NULL" for name in ("notes", "digest", *codec.CELLS))
        self.db.run(f"UPDATE versions SET {blank} WHERE subject {AMONG}", json.dumps(ids))
        self.db.erased = True

    def gone_but_seen(self, change: int, clock: int) -> set[int]:
        """Give the examples of a change that had a version, since replaced, at this clock."""
        touched = "SELECT subject FROM versions WHERE change = ?1"
        query = f"SELECT subject FROM versions WHERE subject IN ({touched}) AND serial <= ?2"
        return {row[0] for row in self._rows(f"{query} AND until > ?2", change, clock)}

    def is_confirmed(self, example: int, output: str) -> bool:
        """Say whether a person has settled this version, or a later copy of its input."""
        copies = (
            "SELECT later.id FROM examples AS this JOIN examples AS later USING (digest) "
            "WHERE this.id = ? AND later.serial >= this.serial"
        )
        return any(self._confirms(number, output) for (number,) in self._rows(copies, example))

    def _confirms(self, example: int, output: str) -> bool:
        """Settling another output neither settles this one nor brings its doubt back."""
        version = self.version(example)
        while version:
            change = self.change(version)
            settled = change.details.get("confirms", change.kind == "confirm")
            if isinstance(settled, bool) or settled == output:
                return bool(settled)
            version = next((step.was for step in self.steps(version, subject=example)), 0)
        return False

    def _request(self, by: Author) -> tuple[bytes, bytes] | None:
        """Idempotency keys are each customer's own."""
        if not by.terms.digests or self._tenant is None:
            return by.terms.digests
        return codec.tenant_digest(self._tenant) + by.terms.digests[0], by.terms.digests[1]

    def replied(self, by: Author) -> dict[str, Any] | None:
        """Give the reply that this very request has had before. Refuse it if its terms fail."""
        if by.terms.model is not None:
            self.revision(by.terms.model)
        key, request = self._request(by) or (None, None)
        query = "SELECT request, reply FROM requests WHERE key = ?"
        for first, reply in self._rows(query, key) if key else ():
            if first != request:
                raise InputError(
                    "This Idempotency-Key was used for another request. Send a new one for each."
                )
            return json.loads(reply)
        if by.terms.example:
            self.check_version(*by.terms.example)
        return None

    def remember(self, by: Author, reply: dict[str, Any]) -> None:
        if digests := self._request(by):
            self.db.run("DELETE FROM requests WHERE at < ?", _time(REQUESTS_KEPT))
            cells = *digests, _time(), json.dumps(reply)
            self.db.run("INSERT INTO requests VALUES (?, ?, ?, ?)", *cells)
