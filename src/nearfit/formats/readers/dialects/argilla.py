"""Argilla: a record, or since version 2 a response to it, may have been discarded."""

from nearfit.formats.readers.cells import as_items, mark
from nearfit.formats.readers.table import Request, Row, Table


def convert(table: Table, request: Request) -> None:
    columns = [column for column in table.columns if column.endswith(".responses.status")]
    columns += ["status"] * ("annotation_agent" in table.columns)

    def is_discarded(row: Row) -> bool:
        return "discarded" in (mark(s) for c in columns for s in as_items(row.cells.get(c)))

    if request.labelled and columns:
        table.leave_out(lambda row: is_discarded(row) and "discarded")
