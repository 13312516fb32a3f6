"""Tables from values in memory: lists, mappings, arrays, frames and Hugging Face datasets."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, starmap
from typing import Any

import numpy as np

from nearfit.core.errors import InputError
from nearfit.core.records import Schema
from nearfit.formats.readers.cells import as_list, is_number
from nearfit.formats.readers.images import is_image
from nearfit.formats.readers.names import (
    INPUT_NAMES,
    KINDS,
    OUTPUTS,
    WHOLE_FIELDS,
    distinct,
    fold,
    numbered,
)
from nearfit.formats.readers.options import as_columns
from nearfit.formats.readers.table import (
    IN_MEMORY,
    Cells,
    Request,
    Row,
    Table,
    brief,
    is_list,
    listing,
)


def values_table(source: Any, request: Request) -> Table:
    if hasattr(source, "isna") and hasattr(source, "columns"):
        if any(name is not None and name not in source.columns for name in source.index.names):
            source = source.reset_index()
        columns, cells = distinct(source.columns), source.astype(object).where(source.notna(), None)
        records = (dict(zip(columns, row, strict=True)) for row in cells.to_numpy())
        return items_table("the frame", counted("the frame, row", records), request)
    if hasattr(source, "features") and hasattr(source, "column_names"):
        # Rows come as plain values only with no format. A transform of the user's is kept.
        if getattr(source, "format", {}).get("type") != "custom":
            source = source.with_format(None)
        return named_table("the data set", source, source.features or {}, request)
    if isinstance(source, Mapping):
        if any(hasattr(split, "features") for split in source.values()):
            raise InputError(f"The data set has the splits {listing(source)}. Pass one of them.")
        source = mapping_items(IN_MEMORY, source, request)
    return items_table(IN_MEMORY, counted("item", _sequence(source)), request)


def labelled_table(inputs: Any, labels: Any, request: Request) -> Table:
    """Set each label beside its input."""
    if is_one_input(inputs, request.schema):
        single = request.task not in ("multilabel", "entities")
        listed = single and (is_list(labels) or hasattr(labels, "columns")) and len(labels) == 1
        inputs, labels = [inputs], labels if listed else [labels]
    table = values_table(inputs, replace(request, labelled=False))
    rows, named = list(table.rows), _by_output(labels, request)
    targets = _targets(labels) if named is None else named
    if len(rows) != len(targets):
        raise InputError(
            f"There are {len(rows)} inputs but {len(targets)} labels. Give one for each."
        )
    table.set_rows(rows)
    each = iter(targets)
    table.fill("labels" if named is None else OUTPUTS, lambda _: next(each), "an input")
    table.label_column = "labels" if named is None else None
    return table


def _by_output(labels: Any, request: Request) -> list[Cells] | None:
    """Give each input's labels by the names of their outputs, if they are given in that way."""
    asked, first = as_columns(request.options.label), labels[:1] if type(labels) is list else []
    chosen = len(asked) == 1 and asked[0] in getattr(labels, "columns", ())
    # Under these two keys spaCy has the labels of one output.
    keyed = any(
        isinstance(x, Mapping) and not {"cats", "entities"} & {*x} for x in (labels, *first)
    )
    if not (request.several or chosen or (keyed and request.task != "entities")):
        return None
    if hasattr(labels, "isna"):
        labels = labels.reset_index(drop=True)
        named = getattr(labels, "ndim", 2) == 1 and not any(isinstance(x, Mapping) for x in labels)
        labels = labels.to_frame() if named and labels.name is not None else labels
    table = values_table(labels, Request(labelled=False))
    if table.input_column:
        raise InputError(
            "With several outputs, the labels say which output each is for. Give a dictionary for "
            "each input, such as {'queue': 'billing'}, or a frame with a column for each output."
        )
    inner = (cells.get(OUTPUTS, cells) for _, cells, _ in table.rows)
    return [cells if isinstance(cells, Mapping) else {OUTPUTS: cells} for cells in inner]


def is_one_input(value: Any, schema: Schema | None) -> bool:
    if isinstance(value, str | bytes | os.PathLike) or is_image(value):
        return True
    if schema and schema.kind == "record" and hasattr(value, "keys"):
        if hasattr(value, "isna"):  # A row of a frame is one record.
            return value.ndim == 1 and any(name in value.index for name in schema.input_columns)
        return not value or _is_one_record(value)
    if not (schema and is_list(value) and len(value)):
        return False
    if schema.kind == "pair":
        return len(value) == 2 and all(isinstance(part, str) for part in value)
    if schema.kind == "image":
        return isinstance(value, np.ndarray) and value.ndim == 3 and value.shape[2] in (3, 4)
    first = next(iter(value))
    return schema.kind == "vector" and is_number(first) and not isinstance(first, str)


def _is_one_record(mapping: Cells) -> bool:
    groups = (mapping[group] for group in KINDS if isinstance(mapping.get(group), Mapping))
    if any(not str(key).isdecimal() for group in groups for key in group):  # not a frame's rows
        return True
    return any(isinstance(cell, str) or not isinstance(cell, Iterable) for cell in mapping.values())


def named_table(name: str, rows: Iterable[Cells], features: Cells, request: Request) -> Table:
    """`features` describes the columns as Hugging Face does, in objects or in their JSON."""
    records = ({k: _named(v, features.get(k)) for k, v in cells.items()} for cells in rows)
    return items_table(name, counted(f"{name}, row", records), request)


def _named(value: Any, feature: Any) -> Any:
    """Put a ClassLabel's names in place of numbers. A number with no name marks a missing label."""
    feature = feature[0] if isinstance(feature, list) else feature
    notes = feature if isinstance(feature, dict) else getattr(feature, "__dict__", {})
    if not isinstance(names := notes.get("names"), list):
        return _named(value, notes["feature"]) if "feature" in notes else value
    if is_list(value := value.tolist() if hasattr(value, "tolist") else value):
        return [_named(part, feature) for part in value]
    return names[int(value)] if is_number(value) and 0 <= int(value) < len(names) else None


def _sequence(values: Any) -> Iterable[Any]:
    if hasattr(values, "isna"):  # a pandas column, whose missing values are of several types
        return values.astype(object).where(values.notna(), float("nan")).tolist()
    if hasattr(values, "detach"):  # a tensor
        values = values.detach().cpu().double().numpy() if values.ndim > 1 else values.tolist()
    elif hasattr(values, "toarray"):  # a sparse matrix
        values = values.toarray()
    elif hasattr(values, "to_pylist"):  # Arrow
        values = values.to_pylist()
    unordered = isinstance(values, set | frozenset | Mapping)
    scalar = isinstance(values, str | bytes) or getattr(values, "ndim", 1) == 0
    if unordered or scalar or not isinstance(values, Iterable):
        raise InputError(f"Expected a list of values, but got {brief(values)}.")
    return values


def _targets(labels: Any) -> list[Any]:
    if hasattr(labels, "column_name"):  # a column of a Hugging Face data set
        feature = (labels.source.features or {}).get(labels.column_name)
        return [_named(value, feature) for value in labels]
    if getattr(labels, "ndim", 1) != 2:
        return list(_sequence(labels))
    matrix = np.asarray(labels if hasattr(labels, "columns") else _sequence(labels))
    if matrix.shape[1] == 1 or not np.isin(matrix, (0, 1)).all():
        return (matrix[:, 0] if matrix.shape[1] == 1 else matrix).tolist()
    names = list(getattr(labels, "columns", range(matrix.shape[1])))
    return [[names[index] for index in np.flatnonzero(row)] for row in matrix]


def counted(place: str, items: Iterable[object]) -> Iterator[tuple[str, Any]]:
    return ((f"{place} {number}", item) for number, item in enumerate(items, 1))


def items_table(name: str, items: Iterable[tuple[str, Any]], request: Request) -> Table:
    """`items` gives each item's place with it. The first shows what they all are."""
    if (first := next(rest := iter(items), None)) is None:
        return Table(name, (), [])
    items, like = chain([first], rest), first[1]
    if request.records and hasattr(like, "isna"):  # rows of a frame
        items, like = ((place, dict(item)) for place, item in items), dict(like)
    named = isinstance(like, Mapping) and ("bytes" not in like or request.records)
    # With no labels, a list is a pair or a vector, unless it has notes beside its text.
    parted = request.labelled or request.options.inputs or request.records
    listed = isinstance(like, list | tuple) and (parted or any(type(c) is dict for c in like[1:2]))
    if not (named or listed):
        return Table(name, ("input",), (Row(p, {"input": value}) for p, value in items), "input")

    def row(place: str, item: object) -> Row:
        if named and isinstance(item, Mapping):
            return Row(place, {str(key): value for key, value in item.items()})
        if listed and isinstance(item, list | tuple) and len(item) == len(like):
            return Row(place, dict(zip(numbered(len(like)), item, strict=True)))
        wanted = "named fields" if named else f"{len(like)} values"
        raise InputError(f"{place} is {brief(item)}, but should have {wanted} like the first.")

    # Examples are all held anyway, and some may have fields that the first lacks. Inputs stream.
    table = Table(name, (), starmap(row, items))
    seen = table.peek(None if request.labelled else 1)
    table.columns = tuple(dict.fromkeys(column for row in seen for column in row.cells))
    return table


def mapping_items(name: str, mapping: Mapping[Any, Any], request: Request) -> list[Any]:
    """Read a mapping as lists of names, as columns, as records by their ids, or as one record."""
    values = list(mapping.values())
    # One example's list of tokens or numbers is no column.
    cells = (mapping[key] for key in ("tokens", "vector") if is_list(mapping.get(key)))
    if WHOLE_FIELDS & mapping.keys() or any(not any(map(is_list, cell)) for cell in cells):
        return [mapping]
    if _is_one_record(mapping):
        return [mapping]
    if _holds_names(mapping, request):
        return [{"text": text, "label": key} for key, names in mapping.items() for text in names]
    if values and all(isinstance(value, Mapping) for value in values):
        if not all(str(key).isdecimal() for key in values[0]):
            return [{"id": key, **value} for key, value in mapping.items()]
        # As pandas writes a frame: each column maps row numbers to cells.
        rows = dict.fromkeys(row for value in values for row in value)
        return [{key: value.get(row) for key, value in mapping.items()} for row in rows]
    if not values or not all(map(is_list, values)):
        return [mapping]
    if len({len(value) for value in values}) > 1:
        sizes = ", ".join(f"{key!r} has {len(value)}" for key, value in mapping.items())
        raise InputError(f"{name}: the columns must be of one length, but {sizes}.")
    return [dict(zip(mapping, row, strict=True)) for row in zip(*values, strict=True)]


def _holds_names(mapping: Mapping[Any, Any], request: Request) -> bool:
    """Say whether it has a list of names under each type of entity."""
    schema, lists = request.schema, all(map(is_list, mapping.values()))
    if not (request.labelled and request.task == "entities" and lists):
        return False
    asked = *request.options.inputs, *(schema.input_columns if schema else ())
    if {*map(fold, asked), *INPUT_NAMES} & {*map(fold, mapping)}:
        return False
    cells = (cell for names in mapping.values() for cell in names)
    return all(isinstance(cell, str) and not is_list(as_list(cell)) for cell in cells)
