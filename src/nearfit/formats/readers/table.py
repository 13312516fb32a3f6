"""The one shape that every source is brought to: named columns, and rows that know their place."""

import logging
import math
import reprlib
from collections import Counter
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nearfit.core.errors import InputError, NearfitError
from nearfit.core.limits import MAX_UNPACKED_BYTES
from nearfit.core.records import Kind, Schema, Task
from nearfit.formats.readers.options import ReadOptions

Cells: TypeAlias = Mapping[str, Any]

IN_MEMORY = "the data"  # the name of a table of Python's own lists and dictionaries

log = logging.getLogger("nearfit")
_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 60
brief = _brief.repr


class Row(NamedTuple):
    place: str  # such as "train.csv, line 7"
    cells: Cells
    after_gap: bool = False  # whether a blank row stood before it


class Part(NamedTuple):
    """A field of a record, or one of several outputs."""

    column: str | None  # None if the table lacks it
    kind: str | None  # A field's kind or an output's task. None until it is known.


class Layout(NamedTuple):
    """The role of each column."""

    kind: Kind
    inputs: tuple[str, ...]
    label: str = ""
    key: str | None = None
    meta: tuple[str, ...] = ()
    time: str | None = None
    task: Task | None = None  # set for nearfit's own export, whose columns state it
    fields: Mapping[str, Part] = {}
    targets: Mapping[str, Part] = {}

    @property
    def labels(self) -> tuple[str, ...]:
        """The columns of all outputs."""
        return tuple(filter(None, (part.column for part in self.targets.values()))) or (self.label,)


@dataclass(frozen=True)
class Request:
    """What the caller wants of a source."""

    options: ReadOptions = field(default_factory=ReadOptions)
    schema: Schema | None = None
    labelled: bool = True
    paths: bool = True  # whether a path may be opened
    known: Container[str] | None = None  # the labels of a taxonomy, if examples must use those
    taxonomy: bool = False  # whether the source is itself one

    def __post_init__(self) -> None:
        object.__setattr__(self, "options", self.options.suited(self.schema))

    @property
    def records(self) -> bool:
        return bool(self.options.fields or (self.schema and self.schema.fields))

    @property
    def several(self) -> bool:
        return bool(self.options.targets or (self.schema and self.schema.targets))

    @property
    def task(self) -> Task | None:
        return self.options.task or (self.schema.task if self.schema else None)

    @property
    def separator(self) -> str | None:
        return self.options.label_separator or (self.schema and self.schema.label_separator) or None


@dataclass
class Table:
    name: str
    columns: tuple[str, ...]
    rows: Iterable[Row]
    # Set where the format itself says which column is the input, which the label, and the task.
    input_column: str | None = None
    label_column: str | None = None
    task: Task | None = None
    folder: Path = Path()  # where relative image paths start
    delimiter: str | None = None  # of a file whose cells are all strings
    tokenized: bool = False
    ignored: Collection[str] = ()  # columns that have a role only if the user gives them one
    gathered: Collection[str] = ()  # the columns that the label column was made of

    def peek(self, count: int | None) -> list[Row]:
        """Give the first rows, or all. They stay in `rows`."""
        head = list(islice(rest := iter(self.rows), count))
        self.rows = self.rows if isinstance(self.rows, list) else chain(head, rest)
        return head

    def set_rows(self, rows: Iterable[Row]) -> None:
        """Take these rows, and every column that one of them has."""
        self.rows = list(rows)
        self.columns = tuple(dict.fromkeys(column for row in self.rows for column in row.cells))

    def fill(self, column: str, make: Callable[[Cells], Any], what: str) -> None:
        """Compute a column from each row's cells. `what` is what a row has to be."""

        def filled(row: Row) -> Row:
            with damaged(row.place, what):
                return Row(row.place, {**row.cells, column: make(row.cells)})

        rows = map(filled, self.rows)
        self.rows = list(rows) if isinstance(self.rows, list) else rows  # Inputs stream.
        self.columns = tuple(dict.fromkeys((*self.columns, column)))

    def suggest(self, column: str, request: Request, task: Task | None = None) -> None:
        """Say where the labels are, unless the user has."""
        if not request.options.label and self.label_column in (None, column):
            self.label_column, self.task = column, task

    def leave_out(self, why: Callable[[Row], object], advice: str = "") -> None:
        """Drop the rows for which there is a reason, with a count of each reason."""
        judged = [(row, why(row)) for row in self.rows]
        self.rows = [row for row, reason in judged if not reason]
        if counts := Counter(reason for _, reason in judged if reason):
            first = next(row.place for row, reason in judged if reason)
            told = ", ".join(f"{count:,} {reason}" for reason, count in counts.items())
            log.warning(f"{self.name}: left out {told}; the first at {first}.{advice}")


class Fault(Exception):
    """A bad value. The code that knows its row turns it into an InputError, with `at`."""


@contextmanager
def at(place: str) -> Iterator[None]:
    try:
        yield
    except Fault as fault:
        raise InputError(f"{place}: {fault}") from None


@contextmanager
def damaged(name: object, what: str) -> Iterator[None]:
    """Like `at`, and for a parser's failure too. On a broken file that can be of any type."""
    try:
        with at(str(name)):
            yield
    except NearfitError:
        raise
    except Exception as error:
        cause = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise InputError(f"{name} is damaged, or is not {what} ({cause}). Mend it.") from error


def check_unpacked(name: object, size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        limit = f"the limit of {MAX_UNPACKED_BYTES:,} bytes"
        raise InputError(f"{name} unpacks to more than {limit}. Unpack it, or save it as CSV.")


def is_blank(cell: object) -> bool:
    if isinstance(cell, str):
        return not cell or cell.isspace()
    return cell is None or (isinstance(cell, float | np.floating) and math.isnan(cell))


def is_empty(row: Row) -> bool:
    return all(map(is_blank, row.cells.values()))


def is_list(cell: object) -> bool:
    array = isinstance(cell, np.ndarray) and cell.ndim > 0
    return array or isinstance(cell, list | tuple | set | frozenset)


def grouped(items: Iterable[object], key: Callable[[Any], str]) -> dict[str, list[Any]]:
    groups: dict[str, list[Any]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def listing(names: Iterable[object], most: int = 12) -> str:
    shown = [brief(name) for name in islice(names, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")
