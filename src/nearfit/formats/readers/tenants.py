"""Whose each row is, for a model that keeps its customers apart."""

from collections.abc import Mapping
from typing import Any

from nearfit.core.errors import InputError
from nearfit.core.records import tenant_name
from nearfit.formats.readers.cells import as_list, as_string, plain
from nearfit.formats.readers.names import TENANT_KEY, cell, find_columns, fold, only_column
from nearfit.formats.readers.options import Column
from nearfit.formats.readers.table import Cells, Fault, Request, Row, Table, at, brief, listing


class TenantReader:
    """A customer is named in a column, or under a key in the column `meta`, as in an export."""

    def __init__(self, table: Table, request: Request) -> None:
        asked, schema = request.options.tenant, request.schema
        remembered, stated = schema.tenant_column if schema else None, _stated_key(table, request)
        if schema and not remembered and (asked is not None or stated):
            cause = f"{table.name} is the export of" if asked is None else "--tenant is for"
            raise InputError(
                f"{cause} a model that keeps customers apart, and this one does not. Convert it "
                "with `nearfit refit --tenant COL`."
            )
        self.column = None if stated and asked is None else _column(table, asked, remembered)
        self.source = self.column or (stated or remembered if asked is None else str(asked))
        self.key = remembered or self.source  # in each example's metadata
        self.exported = bool(stated) and asked is None  # Each record then states its own key.
        self.required = bool(self.column or stated or asked is not None)

    def name(self, row: Row) -> str | None:
        with at(row.place):
            return tenant_name(self.read(row.cells).get(self.key or ""))

    def read(self, cells: Cells) -> dict[str, Any]:
        """Give the metadata that names the row's customer. It is empty if the file names none."""
        if not (self.key and self.source):
            return {}
        stated = cells.get(TENANT_KEY) if self.exported else None
        values = _inside(cells, str(stated or self.source))
        if self.column and (value := cell(cells, self.column, needed=False)) is not None:
            values.append(tenant_name(plain(value)) or value)
        names = {tenant_name(plain(value)) for value in values}
        if None in names or (self.required and not names):
            cause = f"{self.source!r} names no customer"
            cause += f": it is {brief(values[-1])}" if values else ""
            raise Fault(f"{cause}. Give a name or a whole number, or remove the row.")
        if len(names) > 1:
            raise Fault(f"the row names the customers {listing(values)}. Keep one.")
        as_string(next(iter(names), None), "the customer")
        return {self.key: plain(values[0])} if values else {}


def _stated_key(table: Table, request: Request) -> str | None:
    """Give the key that names the customers of an export, even if columns were added to it."""
    if not (request.labelled and {"id", "key", "meta", TENANT_KEY} <= {*table.columns}):
        return None
    keys = (row.cells.get(TENANT_KEY) for row in table.peek(None))
    return next((key for key in keys if key and isinstance(key, str)), None)


def _column(table: Table, asked: Column | None, remembered: str | None) -> str | None:
    if (wanted := remembered if asked is None else asked) is None:
        return None
    absent = fold(wanted) not in map(fold, table.columns)
    if absent and (asked is None or any(_inside(row.cells, str(asked)) for row in table.peek(1))):
        return None
    return only_column(table, find_columns(table, wanted), "its number")


def _inside(cells: Cells, key: str) -> list[Any]:
    meta = as_list(cell(cells, "meta", needed=False))
    if not isinstance(meta, Mapping):
        return []
    return [meta[key]] if key in meta else [v for k, v in meta.items() if fold(k) == fold(key)]
