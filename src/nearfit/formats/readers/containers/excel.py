"""Excel workbooks."""

import io
import re
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from nearfit.core.errors import InputError, require
from nearfit.formats.readers.containers.grid import Line, grid_table, has_known_header
from nearfit.formats.readers.containers.textfile import members
from nearfit.formats.readers.names import fold
from nearfit.formats.readers.table import Request, Table, damaged, listing, log

ESCAPED = re.compile("_x([0-9A-Fa-f]{4})_")  # how a workbook holds a line break, for example
_UNESCAPE = partial(ESCAPED.sub, lambda code: chr(int(code[1], 16)))
_WHAT = "an .xlsx workbook"
_FAR = 200  # empty columns, past which a cell is no part of the table


def read_excel(path: Path, request: Request) -> Table:
    openpyxl = require("openpyxl", "excel", "Reading Excel files")
    members(path, _WHAT)
    # It warns of styles and extensions that it would lose on saving.
    with damaged(path, _WHAT), warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    sheet = _choose_sheet(path, book.worksheets, request)
    return grid_table(str(path), _lines(path, sheet), request, ragged=True)


def _choose_sheet(path: Path, sheets: list[Any], request: Request) -> Any:
    titles = listing(sheet.title for sheet in sheets)
    if (wanted := request.options.sheet) is not None:
        by_number = {str(number): sheet for number, sheet in enumerate(sheets, 1)}
        choices = by_number | {fold(sheet.title): sheet for sheet in sheets}
        if fold(wanted) not in choices:
            raise InputError(f"{path} has no sheet {wanted!r}. Its sheets are {titles}.")
        return choices[fold(wanted)]
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    filled = [sheet for sheet in visible if any(line.filled for line in _lines(path, sheet))]
    if not filled:
        raise InputError(f"{path} is empty.")
    if len(filled) == 1:
        return filled[0]
    tables = [sheet for sheet in filled if has_known_header(_lines(path, sheet), request)]
    if len(tables) != 1:
        raise InputError(f"{path} has the sheets {titles}. Choose one with --sheet.")
    log.warning(f"{path}: read only {tables[0].title!r} of the sheets {titles}; see --sheet.")
    return tables[0]


def _lines(path: Path, sheet: Any) -> Iterator[Line]:
    sheet.reset_dimensions()  # Some programs state too small a size, which would hide rows.
    width, strays = 0, []
    with damaged(path, _WHAT):
        for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
            for index in (i for i, value in enumerate(values) if value not in (None, "")):
                if index < width + _FAR:
                    width = max(width, index + 1)
                else:
                    strays.append(f"row {number}, column {index + 1}")
            cells = ["" if value is None else value for value in values[:width]]
            cells = [_UNESCAPE(cell) if isinstance(cell, str) else cell for cell in cells]
            yield Line(f"{path}, row {number}", cells + [""] * (width - len(cells)))
    if strays:
        log.warning(
            f"{path}: left out the cells far from the table ({len(strays)}), as in {strays[0]}."
        )
