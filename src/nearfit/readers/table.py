"""The one shape that every source is brought to: named columns, and rows that know their place."""

import logging
import math
import reprlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nearfit.errors import InputError, NearfitError
from nearfit.limits import MAX_UNPACKED_BYTES
from nearfit.readers.options import ReadOptions
from nearfit.records import Schema

log = logging.getLogger("nearfit")

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 60
brief = _brief.repr


class Row(NamedTuple):
    place: str  # such as "train.csv, line 7"
    cells: Mapping[str, Any]


@dataclass(frozen=True)
class Request:
    """What the caller wants of a source."""

    options: ReadOptions = field(default_factory=ReadOptions)
    schema: Schema | None = None
    labelled: bool = True
    paths: bool = True  # whether a path may be opened

    @property
    def of_entities(self) -> bool:
        return (self.options.task or (self.schema and self.schema.task)) == "entities"


@dataclass
class Table:
    name: str
    columns: tuple[str, ...]
    rows: Iterable[Row]
    # Set where the format itself says which column is the input and which the label.
    input_column: str | None = None
    label_column: str | None = None
    folder: Path = Path()  # where relative image paths start
    decimal_comma: bool = False
    tokenized: bool = False
    ignored: Collection[str] = ()  # columns that have a role only if the user gives them one

    def peek(self, count: int) -> list[Row]:
        """Give the first rows, and leave them in `rows`."""
        rest = iter(self.rows)
        head = list(islice(rest, count))
        self.rows = chain(head, rest)
        return head


class Fault(Exception):
    """A bad value. The code that knows its row turns it into an InputError, with `at`."""


@contextmanager
def at(place: str) -> Iterator[None]:
    try:
        yield
    except Fault as fault:
        raise InputError(f"{place}: {fault}") from None


@contextmanager
def damaged(name: str, what: str) -> Iterator[None]:
    """Report a parsing library's failure. On a broken file they raise errors of any type."""
    try:
        yield
    except (NearfitError, Fault):
        raise
    except Exception as error:
        raise InputError(
            f"{name} is damaged, or is not {what} ({error}). Save or copy it again."
        ) from error


def check_unpacked(name: str, size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{name} unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes. "
            "Unpack it, save it as CSV or JSON Lines, or split it."
        )


def is_blank(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell or cell.isspace()
    return cell is None or (isinstance(cell, float | np.floating) and math.isnan(cell))


def is_list(cell: Any) -> bool:
    if isinstance(cell, np.ndarray):
        return cell.ndim > 0
    return isinstance(cell, list | tuple | set | frozenset)


def listing(names: Iterable[Any], most: int = 12) -> str:
    shown = [brief(name) for name in islice(names, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")
