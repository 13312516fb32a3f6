"""Whose each row is, for a model that keeps its customers apart."""

from collections.abc import Mapping
from typing import Any

from nearfit.core.records import tenant_name
from nearfit.formats.readers.cells import as_list, as_string, plain
from nearfit.formats.readers.names import TENANT_KEY, cell, find_columns, fold
from nearfit.formats.readers.table import Cells, Fault, Request, Table, brief, listing, refusal


class TenantReader:
    """A customer is named in a column, or under a key in the column `meta`, as in an export."""

    def __init__(self, table: Table, request: Request) -> None:
        asked, schema = request.options.tenant, request.schema
        self.exported = request.labelled and {"id", "key", "meta", TENANT_KEY} <= {*table.columns}
        keys = (row.cells.get(TENANT_KEY) for row in (table.rows if self.exported else ()))
        stated = next((key for key in keys if key and isinstance(key, str)), None)
        remembered = schema.tenant_column if schema else None
        if schema and not remembered and (asked is not None or stated):
            cause = f"{table.name} is of a model that keeps customers apart"
            cause = cause if asked is None else "--tenant is for a model that keeps customers apart"
            raise refusal(f"{cause}, and this one does not. Convert it: nearfit refit --tenant COL")
        self.source, self.column = stated or remembered, None
        if asked is not None:
            self.source, self.exported = str(asked), False
        wanted = remembered if asked is None else asked
        present = fold(wanted) in map(fold, table.columns)
        in_meta = not present and any(_inside(r.cells, str(asked)) for r in table.peek(1))
        if wanted is not None and (present or (asked is not None and not in_meta)):
            self.source, *others = find_columns(table, wanted)
            self.column = self.source
            if others:
                cause = f"more than one column fits: {listing([self.column, *others])}"
                raise refusal(f"{table.name}: {cause}. Choose one by its number with --tenant.")
        self.key = remembered or self.source  # in each example's metadata
        self.required = bool(self.column or stated or asked is not None)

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


def _inside(cells: Cells, key: str) -> list[Any]:
    meta = as_list(cell(cells, "meta", needed=False))
    if not isinstance(meta, Mapping):
        return []
    return [meta[key]] if key in meta else [v for k, v in meta.items() if fold(k) == fold(key)]
