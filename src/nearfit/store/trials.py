"""What the model would have answered for an input, just before a person labelled it.

A trial keeps that answer and no verdict. It is judged by the label that its input has now, so it
follows corrections, and counts only while its change stands and its input is stored. The table is
made with the first trial.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from nearfit.core.records import Target, Targets, labels_of, relabelled, renamed
from nearfit.store import codec
from nearfit.store.database import AMONG, Database
from nearfit.store.labels import LabelTable
from nearfit.store.tenants import only_of

_TABLE = """
CREATE TABLE trials (
    example INTEGER NOT NULL,
    change INTEGER NOT NULL,
    digest BLOB NOT NULL,
    random INTEGER NOT NULL,
    answer TEXT NOT NULL,
    max_errors TEXT NOT NULL,
    output TEXT NOT NULL
);
CREATE INDEX trials_by_input ON trials (digest);
CREATE INDEX trials_by_sample ON trials (random)
"""
_STANDING = "JOIN changes ON changes.id = change WHERE undone_by ISNULL AND output = ?"
_TARGET = "SELECT target FROM examples WHERE digest = trials.digest ORDER BY serial DESC LIMIT 1"


@dataclass(frozen=True)
class Attempt:
    """An answer whose labels are spelt as their ids, which outlast a rename or a merge."""

    answer: Target
    max_errors: Sequence[float]  # under which it would have been given


@dataclass(frozen=True)
class Trial:
    change: int
    at: str
    answer: Target | None  # None for a class that has been removed
    target: Target
    max_errors: Sequence[float]


class TrialTable:
    def __init__(self, db: Database, labels: LabelTable, tenant: str | None, output: str) -> None:
        self._db, self._labels, self._theirs = db, labels, only_of(tenant, "example")
        self._output = output

    def _exists(self) -> bool:
        return bool(self._db.value("SELECT 1 FROM sqlite_master WHERE name = 'trials'"))

    def record(self, example: int, change: int, attempt: Attempt, random: bool) -> bool:
        """Say whether that was news. An input keeps its first answer, also if it is drawn later."""
        for statement in () if self._exists() else _TABLE.split(";"):
            self._db.run(statement)
        digest = self._db.value("SELECT digest FROM examples WHERE id = ?", example)
        query = f"SELECT random, answer, max_errors FROM trials {_STANDING} AND digest = ?"
        earlier = self._db.rows(query, self._output, digest)
        if any(was_random >= random for was_random, *_ in earlier):
            return False
        cells = codec.target_cell(attempt.answer), json.dumps(attempt.max_errors)
        row = example, change, digest, random, *(earlier[0][1:] if earlier else cells)
        self._db.run("INSERT INTO trials VALUES (?, ?, ?, ?, ?, ?, ?)", *row, self._output)
        return True

    def latest(self, random: bool, limit: int) -> list[Trial]:
        """Give those of the random sample, or the others, oldest first and in today's labels."""
        query = (
            f"SELECT change, at, answer, ({_TARGET}) AS target, max_errors "
            f"FROM trials {self._theirs} {_STANDING} AND random = ? AND target NOTNULL "
            "ORDER BY trials.rowid DESC LIMIT ?"
        )
        rows = self._db.rows(query, self._output, random, limit) if self._exists() else []
        name_of = cache(self._labels.name_of)

        @cache
        def answer_of(cell: str) -> Target | None:
            answer = codec.target_from(cell)
            names = {number: name_of(int(number)) for number in labels_of(answer)}
            for number in (number for number, name in names.items() if not name):
                if (rest := relabelled(answer, number, None)) is None:
                    return None
                answer = rest
            return renamed(answer, {number: name for number, name in names.items() if name})

        def target_of(cell: str) -> Target | None:
            target = codec.target_from(cell)
            return target.get(self._output) if isinstance(target, Targets) else target

        try:
            return [
                Trial(change, at, answer_of(answer), target, json.loads(max_errors))
                for change, at, answer, cell, max_errors in reversed(rows)
                if (target := target_of(cell)) is not None
            ]
        except (TypeError, ValueError) as error:
            raise self._db.damaged("its past answers cannot be read") from error

    def erase(self, ids: Sequence[int]) -> None:
        if self._exists():
            self._db.run(f"DELETE FROM trials WHERE example {AMONG}", json.dumps(ids))

    def clear(self) -> None:
        if self._exists():
            self._db.run("DELETE FROM trials")
