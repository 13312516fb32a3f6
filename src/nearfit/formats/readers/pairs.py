"""Lists of pairs, such as a dictionary: a source name and a target name on each line."""

import csv
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from nearfit.core.errors import InputError
from nearfit.formats.readers.containers.textfile import open_text, reading
from nearfit.formats.readers.options import ReadOptions
from nearfit.formats.readers.vectors import File

Pairs: TypeAlias = File | Iterable[Sequence[str]] | Mapping[str, str]

_SCORE = re.compile(r"-?\d+\.\d+")
_BOTH_QUOTED = re.compile(r'"([^"\t]+)"[ \t]"([^"\t]+)"')


def read_pairs(given: Pairs, encoding: str | None = None) -> tuple[str, list[tuple[str, str]]]:
    """Give the list's name for messages, and its distinct pairs in order."""
    if isinstance(given, str | os.PathLike):
        origin, pairs = str(given), list(_from_file(Path(given), encoding))
    else:
        items = given.items() if isinstance(given, Mapping) else given
        origin = "the list of pairs"
        pairs = [_from_value(item, number) for number, item in enumerate(items, 1)]
    if not pairs:
        raise InputError(f"There are no pairs in {origin}. Give a source and its target a line.")
    return origin, list(dict.fromkeys(pairs))


def read_words(path: Path, encoding: str | None = None) -> list[str]:
    """Give a file's lines that are not blank."""
    return [word for _, line in _lines(path, encoding) if (word := line.strip(" \t"))]


def _from_value(item: object, number: int) -> tuple[str, str]:
    parts = list(item) if isinstance(item, Iterable) and not isinstance(item, str) else []
    if len(parts) != 2 or not all(isinstance(part, str) for part in parts):
        raise InputError(f"Pair {number} is {item!r}. Give two strings: a source and its target.")
    return str(parts[0]), str(parts[1])


def _lines(path: Path, encoding: str | None) -> Iterator[tuple[str, str]]:
    with reading(path):
        yield from open_text(path, ReadOptions(encoding=encoding).encoding).placed()


def _from_file(path: Path, encoding: str | None) -> Iterator[tuple[str, str]]:
    is_csv = path.name.lower().removesuffix(".gz").endswith(".csv")
    for place, line in _lines(path, encoding):
        if not any(cells := _cells(line, is_csv)):
            continue
        if len(cells) == 3 and "\t" in line and _SCORE.fullmatch(cells[2]):
            cells.pop()  # An exported dictionary has a score.
        if len(cells) != 2 or not all(cells):
            raise InputError(
                f"{place} is not one source and one target: {line[:60]!r}. Put a tab "
                "between the two (or a comma, in a .csv file), and each pair on a line of its own."
            )
        yield cells[0], cells[1]


def _cells(line: str, is_csv: bool) -> list[str]:
    # R quotes both names. Any other quote is a word or part of one, and so is a no-break space.
    if not is_csv:
        cells = line.split("\t") if "\t" in line else re.split(" +", line.strip(" "))
        return [*both.groups()] if (both := _BOTH_QUOTED.fullmatch(line)) else _trimmed(cells)
    readings = []  # Only one of the usual delimiters may make two cells.
    for delimiter in ",;\t":
        with suppress(csv.Error):
            reader = csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True)
            readings += [row for row in map(_trimmed, reader) if len(row) in (0, 2)]
    return readings[0] if len(readings) == 1 else [line.strip(" ")]


def _trimmed(cells: list[str]) -> list[str]:
    cells = [cell.strip(" ") for cell in cells]
    return cells[: max((number for number, cell in enumerate(cells, 1) if cell), default=0)]
