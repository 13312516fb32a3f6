"""What nearfit's own export holds besides its examples: ids, batches and labels with no example."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from nearfit.core.records import Example
from nearfit.formats.readers.cells import as_list, as_string
from nearfit.formats.readers.columns import Layout
from nearfit.formats.readers.names import BATCH, NAMED_LABELS
from nearfit.formats.readers.table import Fault, Row, at, brief, is_blank

_WHOLE = re.compile(r"([0-9]{1,15})(?:\.0)?")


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


def holds_only_names(row: Row, layout: Layout) -> bool:
    blank = all(is_blank(row.cells.get(column)) for column in (*layout.inputs, layout.label))
    return blank and not is_blank(row.cells.get(NAMED_LABELS))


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
    whole = _WHOLE.fullmatch("0" if is_blank(cell) else str(cell).strip())
    return int(whole[1]) if whole else None
