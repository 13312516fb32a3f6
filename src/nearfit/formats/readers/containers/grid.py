"""Find the header in rows of cells, as CSV files and sheets hold them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, dropwhile, islice
from typing import Any, NamedTuple

from nearfit.core.errors import InputError
from nearfit.formats.readers.cells import is_number
from nearfit.formats.readers.exports import exported
from nearfit.formats.readers.names import asked_names, distinct, fold, known_names, numbered
from nearfit.formats.readers.table import Request, Row, Table, brief, is_blank, listing, log

_SAMPLE_ROWS = 200
_TITLE_ROWS = 20


class Line(NamedTuple):
    place: str
    cells: Sequence[Any]

    @property
    def filled(self) -> list[Any]:
        return [cell for cell in self.cells if not is_blank(cell)]


def grid_table(
    name: str, lines: Iterable[Line], request: Request, *, ragged: bool, headed: bool = False
) -> Table:
    """`ragged` lets rows differ in length, where there is no header to say how long they are.

    `headed` promises that the first row is the header, so no other is read ahead.
    """
    rest = dropwhile(lambda line: not line.filled, lines)
    head = list(islice(rest, 1 if headed else _SAMPLE_ROWS))
    sample = [line for line in head if line.filled]
    if not sample:
        return Table(name, (), [])
    headed = headed or (request.options.header is None and _heads_export(sample[0].cells))
    header = sample[0] if headed else _find_header(sample, request)
    if header is None:
        width = max(len(line.cells) for line in sample) if ragged else len(sample[0].cells)
        columns = numbered(width)
        return Table(name, columns, _rows(chain(head, rest), columns, None, ragged))
    for line in sample[: sample.index(header)]:
        log.warning(f"{line.place}: skipped as a title above the header: {listing(line.filled)}")
    columns, body = distinct(header.cells), chain(head[head.index(header) + 1 :], rest)
    table = Table(name, columns, _rows(body, columns, header, ragged=False))
    if request.labelled and exported(columns):  # Of joined exports, a later one may have more.
        table.set_rows(table.rows)
    return table


def has_known_header(lines: Iterable[Line], request: Request) -> bool:
    sample = [line for line in islice(lines, _SAMPLE_ROWS) if line.filled]
    return any(_named(line, sample, request) for line in sample[:_TITLE_ROWS])


def _find_header(sample: list[Line], request: Request) -> Line | None:
    if request.options.header is False:
        return None
    top = sample[:_TITLE_ROWS]
    wide = [line for line in top if len(line.filled) > 1] or top
    for index, line in enumerate(top):
        named, filled = _named(line, sample, request), len(line.filled)
        under_titles = all(len(above.filled) < filled for above in top[:index])
        # One word is a title, unless it stands beside a frame's index, which has no name.
        spans = filled > 1 or line in wide or (len(line.cells) == 2 and not line.cells[0])
        if named and (under_titles or named == filled > 1) and spans:
            return line
    first = wide[0]
    below = sample[sample.index(first) + 1 :]
    if request.options.header:
        return first
    remembered = request.schema.input_columns if request.schema else ()
    counts_columns = list(first.cells) == [str(i) for i in range(len(first.cells))]
    if not counts_columns:
        cells = enumerate(first.cells)
        if any(is_number(c) or (not is_blank(c) and _recurs(first, i, below)) for i, c in cells):
            log.info(f"{first.place} is data, not a header (--header says otherwise).")
            return None
        if _stands_out(first, below):
            log.info(f"{first.place} is the header (--no-header says otherwise).")
            return first
        if remembered and all(name.isdecimal() for name in remembered):
            return None
    cause = f"{first.place} could be a header or data: {listing(first.cells)}"
    raise InputError(f"{cause}. Say which, with --header or --no-header.")


def _named(line: Line, sample: list[Line], request: Request) -> int:
    """Count a row's cells that are usual column names, and are not values of their column."""
    known, cells = known_names(request), enumerate(map(fold, line.cells))
    names = [name for index, name in cells if name in known and not _recurs(line, index, sample)]
    if len(names) == 1 and names[0] not in asked_names(request) | {"text", "label"}:
        # In `how are you?,question`, the known word is a label.
        return int(all(map(_could_be_name, line.filled)))
    return len(names)


def _could_be_name(cell: object) -> bool:
    return len(str(cell).split()) <= 3 and not str(cell).rstrip().endswith((".", "?", "!"))


def _recurs(line: Line, index: int, others: list[Line]) -> bool:
    cell = line.cells[index : index + 1]
    return any(o.cells[index : index + 1] == cell and o.cells != line.cells for o in others)


def _stands_out(line: Line, below: list[Line]) -> bool:
    """Say whether short names stand above a column of numbers, or of a few repeated values."""
    columns = ([o.cells[n] for o in below if len(o.cells) > n] for n in range(len(line.cells)))
    plain = (
        all(map(is_number, column)) or 3 * len(set(column)) <= len(column)
        for column in columns
        if column
    )
    return all(map(_could_be_name, line.filled)) and any(plain)


def _heads_export(cells: Sequence[object]) -> bool:
    return cells[0] in ("id", "ID", "Id") and exported(distinct(cells)) is not None


def _repeats(cells: Sequence[object], header: Sequence[object]) -> bool:
    """The header of a joined file may follow a byte-order mark, which keeps its quotes as text."""
    return cells[1:] == header[1:] and str(cells[0]).strip('\ufeff"') == str(header[0])


def _rows(
    lines: Iterable[Line], columns: tuple[str, ...], header: Line | None, ragged: bool
) -> Iterator[Row]:
    blanks: list[str] = []
    gap, of_export = False, exported(columns)
    for line in lines:
        place, cells = line
        if all(map(is_blank, cells)):
            # With one column, an empty row between others is a blank input.
            blanks += [place] * (len(columns) == 1)
            gap = True
            continue
        yield from (Row(blank, {columns[0]: ""}) for blank in blanks)
        if of_export and _heads_export(cells):
            columns = distinct(cells)
        elif header and len(columns) > 1 and _repeats(cells, header.cells):
            log.warning(f"{place}: skipped, as it repeats the header.")
        elif all(map(is_blank, cells[len(columns) :])):
            yield Row(place, dict(zip(columns, cells, strict=False)), gap)
        elif ragged:
            yield Row(place, dict(zip(numbered(len(cells)), cells, strict=True)), gap)
        else:
            raise InputError(
                f"{place} has {len(cells)} cells, but the table has {len(columns)} columns; the "
                f"last cell is {brief(line.filled[-1])}. Put quotes around a cell that holds the "
                "delimiter, or check --delimiter and --quoting."
            )
        blanks, gap = [], False
