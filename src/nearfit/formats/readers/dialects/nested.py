"""Objects under `fields` and `targets`. Their members become columns, such as `fields.plan`."""

from collections.abc import Mapping

from nearfit.formats.readers.cells import as_list
from nearfit.formats.readers.exports import stated_kinds
from nearfit.formats.readers.names import OUTPUTS, RECORD, members
from nearfit.formats.readers.parts import is_wanted
from nearfit.formats.readers.table import Cells, Request, Row, Table


def convert(table: Table, request: Request) -> None:
    if is_wanted(table, request, RECORD):
        _spread(table, request, RECORD)
        if not request.records and (request.schema or request.options.inputs):
            _drop_prefix(table, RECORD)
    if request.labelled and (request.options.label or is_wanted(table, request, OUTPUTS)):
        _spread(table, request, OUTPUTS)
        names = {*members(table.columns, OUTPUTS), *stated_kinds(table, OUTPUTS)}
        if not request.several and (request.schema or request.options.label or len(names) == 1):
            _drop_prefix(table, OUTPUTS)


def _spread(table: Table, request: Request, group: str) -> None:
    def spread(cells: Cells) -> Cells:
        if not isinstance(inner := as_list(cells.get(group)), Mapping):
            return cells
        return {**cells, **{f"{group}.{name}": cell for name, cell in inner.items()}}

    if group in table.columns or not request.labelled:
        rows = (Row(place, spread(cells), gap) for place, cells, gap in table.rows)
        table.rows = list(rows) if request.labelled else rows  # Inputs stream.
        seen = table.peek(None if request.labelled else 1)
        table.columns = (*dict.fromkeys((*table.columns, *(c for r in seen for c in r.cells))),)
        if members(table.columns, group):
            table.ignored = {*table.ignored, group}


def _drop_prefix(table: Table, group: str) -> None:
    """One text, or one output, is a column like any other."""
    for name, column in members(table.columns, group).items():
        if name not in table.columns:
            table.fill(name, lambda cells, column=column: cells.get(column), "a record")  # type: ignore[misc]
            table.ignored = {*table.ignored, column}
