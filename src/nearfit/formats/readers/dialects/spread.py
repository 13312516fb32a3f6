"""Labels spread over columns: a name in each, as Jira writes them, or 0 and 1 under each name."""

import json
import re

from nearfit.core.errors import InputError
from nearfit.formats.readers.cells import as_labels, mark
from nearfit.formats.readers.names import IDS, asked_labels, asked_names, find_columns, fold
from nearfit.formats.readers.table import Cells, Request, Table, listing

_BITS = {"", "0", "1"}


def convert(table: Table, request: Request) -> None:
    if not request.labelled or table.label_column:
        return
    options, here, asked = request.options, {*map(fold, table.columns)}, asked_labels(request)
    asked = asked if options.label or here.issuperset(map(fold, asked)) else ()
    default = [name for name in ("label", "labels", "tags", "categories") if name in here][:1]
    columns = list({c: c for name in asked or default for c in find_columns(table, name)})
    if len(columns) == 1 and default == ["labels"] and not options.label:  # as pandas repeats it
        columns += [c for c in table.columns if re.fullmatch(re.escape(columns[0]) + r"\.\d+", c)]
    said = options.label or len(columns) > 1 or here & {"label", "labels"}
    if request.task == "multilabel" and not said:
        free = (c for c in table.columns if fold(c) not in asked_names(request).union(IDS))
        columns = [c for c in free if not c.isdecimal() and {""} != _marks(table, c) <= _BITS]
    # Two columns called "label" may as well be two opinions.
    ambiguous = default == ["label"] and not (asked or request.task)
    if len(columns) > 1 and (ambiguous or request.task not in (None, "multilabel")):
        raise InputError(
            f"{table.name}: more than one column fits: {listing(columns)}. Choose one by its "
            "number with --label, or take them all with --task multilabel."
        )
    if len(columns) > 1:
        marked = all(_marks(table, column) <= _BITS for column in columns)

        def labels(cells: Cells) -> list[object]:
            if marked:
                return [column for column in columns if mark(cells.get(column)) == "1"]
            lists = (as_labels(cells.get(c), request.separator, request.known) for c in columns)
            return list({label: label for labels in lists for label in labels})

        # The model remembers this name, and with it the columns that the user chose.
        name = json.dumps(columns) if len(asked) > 1 else "labels" if marked else columns[0]
        table.columns = tuple(column for column in table.columns if column not in columns)
        table.fill(name, labels, "a row of labels")
        table.label_column, table.gathered, table.task = name, columns, "multilabel"


def _marks(table: Table, column: str) -> set[str]:
    return {mark(row.cells.get(column)) for row in table.rows}
