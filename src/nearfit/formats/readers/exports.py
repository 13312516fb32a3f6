"""nearfit's own export: its fields, and its ids, batches and labels with no example."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain

from nearfit.core.errors import InputError
from nearfit.core.records import TARGET_FIELDS, TIME, Concept, Example
from nearfit.formats.readers.cells import as_list, as_string, is_number, mark
from nearfit.formats.readers.concepts import Entry, as_taxonomy, table_entries
from nearfit.formats.readers.names import (
    BATCH,
    IMAGE_DATA,
    INPUT_FIELDS,
    KINDS,
    NAMED_LABELS,
    PARTIAL,
    TAXONOMY,
    TENANT_KEY,
    fold,
    group_of,
)
from nearfit.formats.readers.table import Fault, Layout, Row, Table, at, brief, is_blank

_MARKS = {BATCH, TENANT_KEY, NAMED_LABELS, TAXONOMY, *KINDS.values()}
_OPTIONAL = {*_MARKS, IMAGE_DATA, PARTIAL, TIME}
_ALL = chain(("id", "key", "meta"), *INPUT_FIELDS.values(), TARGET_FIELDS.values(), _OPTIONAL)
FIELDS = {fold(name): name for name in _ALL}


def exported(columns: Sequence[str]) -> Layout | None:
    """Recognise an export's columns, in any case. One that has a mark may have gained others."""
    present = {FIELDS.get(fold(c), group_of(c)) for c in columns if not c.isdecimal()}
    required = (present & {*FIELDS.values()} if present & _MARKS else present) - _OPTIONAL
    time = TIME if TIME in present else None
    for kind, inputs in INPUT_FIELDS.items():
        for task, label in TARGET_FIELDS.items():
            if required == {"id", *inputs, label, "key", "meta"}:
                return Layout(kind, inputs, label, "key", ("meta",), time, task)
    return None


def respell(table: Table) -> None:
    """Give an export's columns the names that they were written with."""
    names = {column: FIELDS.get(fold(column), column) for column in table.columns}
    if len({*names.values()}) == len(names) and (*names.values(),) != table.columns:
        table.set_rows(Row(p, {names[k]: cells[k] for k in cells}) for p, cells, _ in table.rows)


def named_labels(rows: Sequence[Row]) -> dict[str, str]:
    """Give each label's description. Joined exports may name labels in several records."""
    names: dict[str, str] = {}
    for row in rows:
        if is_blank(described := as_list(row.cells.get(NAMED_LABELS))):
            continue
        with at(row.place):
            if not isinstance(described, Mapping) or any(map(is_blank, described)):
                form = '{"a label": "its description"}'
                raise Fault(f"{NAMED_LABELS!r} is {brief(described)}. Write it as {form}.")
            for label, description in described.items():
                name = as_string(label, "a label").strip()
                names[name] = as_string(description, "a description") or names.get(name, "")
    return names


def stated_kinds(table: Table, group: str) -> dict[str, str]:
    """Give the kinds of an export's fields, or the tasks of its outputs."""
    column, kinds = KINDS[group], dict[str, str]()
    for place, cells, _ in table.peek(None) if column in table.columns else ():
        if is_blank(stated := as_list(cells.get(column))):
            continue
        if not (isinstance(stated, Mapping) and all(isinstance(k, str) for k in stated.values())):
            raise InputError(f"{place}: {column!r} is {brief(stated)}. Give a kind for each name.")
        for name, kind in stated.items():
            if kinds.setdefault(name, kind) != kind:
                cause = f"{name!r} is {kind} here, but {kinds[name]} above"
                raise InputError(f"{place}: {cause}. Join only exports that are alike.")
    return kinds


def taxonomy(rows: Sequence[Row]) -> dict[str, Concept]:
    """Join the parts of a taxonomy. Joined exports may each hold the same labels."""
    entries: dict[tuple[str, Concept], Entry] = {}
    for place, cells, _ in rows:
        if is_blank(records := as_list(cells.get(TAXONOMY))) or records == []:
            continue
        if not (isinstance(records, list) and all(isinstance(r, Mapping) for r in records)):
            form = '[{"label": "a label", "name": "its name"}]'
            raise InputError(f"{place}: {TAXONOMY!r} is {brief(records)}. Write it as {form}.")
        table = Table(f"{place}, {TAXONOMY}", (), [])
        table.set_rows(Row(f"{table.name} item {n}", r) for n, r in enumerate(records, 1))
        for entry in table_entries(table):
            entries.setdefault((entry.label, entry.concept), entry)
    return as_taxonomy(entries.values())


def holds_only_names(row: Row, layout: Layout) -> bool:
    blank = all(is_blank(row.cells.get(column)) for column in (*layout.inputs, *layout.labels))
    marks = NAMED_LABELS, TAXONOMY, *KINDS.values()
    return blank and not all(is_blank(row.cells.get(column)) for column in marks)


def as_stored(rows: Sequence[Row], examples: Sequence[Example]) -> list[Example]:
    """Give the examples their batches, and their ids if each has one of its own."""
    ids = [_whole(row.cells.get("id")) for row in rows]
    keeps_ids = all(ids) and len(set(ids)) == len(ids)
    stored = []
    for row, example, number in zip(rows, examples, ids, strict=True):
        with at(row.place):
            if (batch := _whole(row.cells.get(BATCH))) is None:
                raise Fault(f"{BATCH!r} is {brief(row.cells[BATCH])}. Give a whole number.")
        stored.append(replace(example, id=number if keeps_ids and number else 0, batch=batch))
    return stored


def _whole(cell: object) -> int | None:
    word = mark(cell) or "0"
    number = float(word) if word.isascii() and "," not in word and is_number(word) else -1.0
    return int(number) if 0 <= number < 2**53 and number.is_integer() else None
