"""CSV and TSV files: which character parts the cells, and whether a quote is text."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, takewhile, tee
from typing import Any

from nearfit.core.errors import InputError
from nearfit.core.limits import MAX_LINE_CHARACTERS, MAX_TEXT_CHARACTERS
from nearfit.formats.readers.cells import GUARD, is_number
from nearfit.formats.readers.containers.grid import Line, grid_table
from nearfit.formats.readers.containers.textfile import Pipe, TextFile
from nearfit.formats.readers.exports import exported
from nearfit.formats.readers.names import (
    ANSWER_FIELDS,
    INPUT_FIELDS,
    asked_names,
    fold,
    known_names,
)
from nearfit.formats.readers.table import Request, Row, Table, log

DELIMITERS = "\t;|,"  # On a tie the first wins: texts and scores hold commas far more often.
_ONE_COLUMN = "\0"  # No line holds it.
_MOST_SEEN = 10_000  # short cells, kept to tell whether quotes hide a row
_QUOTED = re.compile(r'"(?:[^"]++|"")*+"')


def read_delimited(file: TextFile, request: Request, default: str) -> Table:
    """`default` is the delimiter that the file's name suggests."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    headed = _need_not_wait(file, request)
    head = file.head(1 if headed else 100)
    hint = re.fullmatch(r'"?sep=(.)"?\s*', head[0]) if head else None  # a first line for Excel
    delimiter = request.options.delimiter or (hint[1] if hint else _sniff(head, request, default))
    first = next((line for line in head if delimiter in line), "")
    padded = delimiter != " " and 0 < first.count(delimiter) == first.count(delimiter + " ")
    parser = _Parser(file, delimiter, padded)
    quoting = request.options.quoting
    if quoting is None and delimiter in ("\t", _ONE_COLUMN):
        lines = parser.guessing_late() if headed else parser.read(parser.guess_quoting())
    else:
        lines = parser.read(quoting)
    lines = islice(lines, bool(hint), None)
    table = grid_table(file.name, lines, request, ragged=delimiter == "\t", headed=headed)
    table.delimiter = delimiter
    answers = all(any(c.endswith(name) for c in table.columns) for name in ANSWER_FIELDS)
    if exported(table.columns) or answers:  # written by nearfit
        table.rows = (Row(p, {k: GUARD.sub("", c[k]) for k in c}) for p, c, _ in table.rows)
    return table


def header_cells(line: str, request: Request) -> list[str]:
    """Give a line's cells if they are short and one names a column of the model's, or else none."""
    cells = re.split(f"[{DELIMITERS}]", line.replace('"', ""))
    wanted = asked_names(request) | set(INPUT_FIELDS[request.schema.kind] if request.schema else ())
    short = all(len(cell.split()) <= 3 for cell in cells)
    return cells if short and any(fold(cell) in wanted for cell in cells) else []


def _need_not_wait(file: TextFile, request: Request) -> bool:
    """Say whether a pipe of inputs begins with a header that leaves nothing to guess."""
    if not isinstance(file, Pipe) or request.labelled or request.options.header is False:
        return False
    first = "".join(file.head(1)).strip("\r\n")
    cells = header_cells(first, request)
    clear = request.options.delimiter or len(set(first) & set(DELIMITERS)) < 2
    return bool(cells and clear) and not any(map(is_number, cells))


def _sniff(head: list[str], request: Request, default: str) -> str:
    """Choose the delimiter that gives the most rows the same number of cells."""
    known = known_names(request)
    lines = [line[:MAX_TEXT_CHARACTERS] for line in head if line.strip()]

    def merit(delimiter: str) -> tuple[bool, float]:
        rows = list(csv.reader(lines, delimiter=delimiter))
        if delimiter == "\t" and sum("\t" in line for line in lines) > 0.9 * len(lines):
            rows = [line.split("\t")[:2] for line in lines]  # Stray quotes must not count.
        widths = Counter(len(row) for row in rows if len(row) > 1)
        named = any(len(row) > 1 and {fold(cell) for cell in row} <= known for row in rows[:20])
        return named, max(widths.values(), default=0) / max(len(rows), 1)

    merits = {delimiter: merit(delimiter) for delimiter in DELIMITERS}
    best = max(merits, key=merits.__getitem__)
    named, share = merits[best]
    if not named and lines and fold(lines[0].replace('"', "")) in known:
        return _ONE_COLUMN
    return best if named or share >= 0.5 else default


@dataclass
class _Parser:
    file: TextFile
    delimiter: str
    padded: bool  # A space follows each delimiter.

    def read(self, quoting: str | None) -> Iterator[Line]:
        return self._by_line(quoting) if quoting in ("none", "line") else self._quoted(not quoting)

    def guessing_late(self) -> Iterator[Line]:
        """The guess takes every line, but those before the first quote do not depend on it."""
        done = 0
        for done, line in enumerate(takewhile(lambda line: '"' not in line, self.file.lines()), 1):
            yield Line(self.file.place(done), self._split(line))
        if next(islice(self.file.lines(), done, None), None):
            place = self.file.place(done + 1)
            log.info(f"{place} has a quote, so answers wait for the input's end (see --quoting).")
            yield from islice(self.read(self.guess_quoting()), done, None)

    def guess_quoting(self) -> str:
        """Give "csv", "none", or "line" if cells are quoted but none runs past its line."""
        if not any('"' in line for line in self.file.lines()):
            return "none"
        with suppress(InputError):
            records = self._records(self.file.lines())
            spanning = [
                self._looks_merged(part, cells) for _, part, cells in records if len(part) > 1
            ]
            if spanning and not any(spanning):
                return "csv"
            if spanning:
                log.warning(
                    f"{self.file.name}: quotes could join lines into one row, but each line is "
                    "read as a row of its own. If cells hold line breaks, pass --quoting csv."
                )
        cells = (cell for line in self.file.lines() if '"' in line for cell in self._split(line))
        wrapped = Counter(bool(_QUOTED.fullmatch(cell)) for cell in cells if '"' in cell)
        lines = (line for line in self.file.lines() if self.delimiter in line)
        widths = {(len(self._split(line)), len(self._unquote(line) or ())) for line in lines}
        # Most quotes wrap a cell, or the rows are of one length only if they do.
        if wrapped[True] > wrapped[False] or len({quoted for _, quoted in widths}) == 1 < len(
            widths
        ):
            return "line"
        log.info(f"{self.file.name}: quotes are read as text (--quoting csv says otherwise).")
        return "none"

    def _quoted(self, wary: bool) -> Iterator[Line]:
        """Two stray quotes join the rows between them, whose labels other rows are seen to have."""
        seen, hidden = set[tuple[int, str]](), dict[tuple[int, str], str]()
        for place, lines, cells in self._records(self.file.lines(last=True)):
            if wary and len(seen) < _MOST_SEEN:
                seen.update((n, cell) for n, cell in enumerate(cells) if 0 < len(cell) < 100)
            if wary and len(lines) > 1 and self._looks_merged(lines, cells):
                hidden.update(dict.fromkeys(self._hidden_cells(lines, cells), place))
            yield Line(place, cells)
        if places := [place for cell, place in hidden.items() if cell in seen]:
            raise InputError(
                f"{places[0]}: quotes join several lines into one row, though each could be a row "
                "of its own. Pass --quoting none if quotes are text here, and else --quoting csv."
            )

    def _hidden_cells(self, lines: list[str], cells: list[str]) -> Iterator[tuple[int, str]]:
        """Give what would be the first and last cells of rows, if the quotes were text."""
        if len(cells[0].splitlines()) < 2:
            yield from ((0, self._split(line)[0]) for line in lines[1:])
        if len(cells[-1].splitlines()) < 2:
            yield from ((len(cells) - 1, self._split(line)[-1]) for line in lines[:-1])

    def _by_line(self, quoting: str | None) -> Iterator[Line]:
        first, odd = "", 0
        for place, line in self.file.placed():
            cells = self._unquote(line) if quoting == "line" and '"' in line else self._split(line)
            if cells is None:
                first, odd = first or place, odd + 1
            yield Line(place, cells or self._split(line))
        if odd:
            log.warning(
                f"{first}: the quotes do not pair up as in other rows ({odd} in all), so such a "
                "row's quotes are kept as text. --quoting none keeps them in all rows."
            )

    def _records(self, source: Iterable[str]) -> Iterator[tuple[str, list[str], list[str]]]:
        """Yield each row's place, lines and cells."""
        lines, parsed = tee(source)
        reader, done = self._reader(parsed), 0
        try:
            for cells in reader:
                yield self.file.place(done + 1), [*islice(lines, reader.line_num - done)], cells
                done = reader.line_num
        except csv.Error as error:
            raise InputError(
                f"{self.file.place(done + 1)}: a quote opens a cell, but does not close at the "
                f'cell\'s end ({error}). Write a quote inside quotes as "", or pass '
                "--quoting none if quotes are text in this file."
            ) from None

    def _reader(self, rows: Iterable[str]) -> Any:
        return csv.reader(rows, delimiter=self.delimiter, skipinitialspace=self.padded, strict=True)

    def _unquote(self, line: str) -> list[str] | None:
        with suppress(csv.Error):
            return next(self._reader([line]))
        return None

    def _split(self, line: str) -> list[str]:
        cells = line.rstrip("\r\n").split(self.delimiter)
        return [cell.lstrip(" ") for cell in cells] if self.padded else cells

    def _looks_merged(self, lines: list[str], cells: list[str]) -> bool:
        """Say whether each line of a row that spans several has the cells of a whole row."""
        # In prose a space follows a comma; after a delimiter, it is rare.
        prose = "\0" if self.padded or self.delimiter == "\t" else self.delimiter + " "
        counts = (line.count(self.delimiter) - line.count(prose) for line in lines if line.strip())
        return min(counts) >= len(cells) - 1 > 0
