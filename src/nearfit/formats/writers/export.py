"""Write examples so that reading the file gives the same examples back."""

import os
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from nearfit.core.errors import InputError
from nearfit.core.records import (
    TARGET_FIELDS,
    TIME,
    Example,
    Partial,
    Picture,
    Schema,
    input_json,
    target_json,
)
from nearfit.formats.readers.examples import table_examples
from nearfit.formats.readers.formats import file_table
from nearfit.formats.readers.images import data_url
from nearfit.formats.readers.names import IMAGE_DATA, INPUT_FIELDS, PARTIAL
from nearfit.formats.readers.table import Request
from nearfit.formats.writers import sinks


def write_examples(
    path: str | os.PathLike[str], schema: Schema, examples: Iterable[Example]
) -> None:
    """Write the format that the suffix names, or refuse if that format would lose anything."""
    path = Path(path)
    name = sinks.output_format(path, ("jsonl", "json", "csv", "tsv", "xlsx", "conll"))
    with sinks.drafting(path) as draft:
        if name == "jsonl":
            sinks.write_jsonl(draft, (_record(schema, example) for example in examples))
            return
        examples = list(examples)
        if name == "conll":
            sinks.write_conll(draft, schema, ((str(e.input), e.target, True) for e in examples))
        else:
            _write_records(draft, name, schema, examples)
        if lost := _first_loss(draft, schema, examples):
            raise InputError(f"{path}: .{name} would lose {lost}. Export to .jsonl instead.")


def _record(schema: Schema, example: Example) -> dict[str, Any]:
    record = {"id": example.id, **input_json(example.input)}
    record |= target_json(schema.task, example.target)
    record |= {"key": example.key, "meta": dict(example.meta)}
    if schema.time_column:  # In a column of its own, the time makes the next model dated too.
        record[TIME] = record["meta"].pop(TIME, None)
    if isinstance(example.input, Picture):
        record[IMAGE_DATA] = data_url(example.input)
    return record


def _write_records(path: Path, name: str, schema: Schema, examples: Sequence[Example]) -> None:
    records = (_record(schema, example) for example in examples)
    if name == "json":
        sinks.write_json(path, records)
        return
    header = ["id", *INPUT_FIELDS[schema.kind], TARGET_FIELDS[schema.task], "key", "meta"]
    header += [TIME] * bool(schema.time_column)
    header += [IMAGE_DATA] * (schema.kind == "image")
    header += [PARTIAL] * any(isinstance(example.target, Partial) for example in examples)
    rows = ([None if record.get(c) == {} else record.get(c) for c in header] for record in records)
    sinks.write_grid(path, name, chain([header], rows))


def _first_loss(path: Path, schema: Schema, examples: Sequence[Example]) -> str | None:
    """Read a draft back, and name the first thing that did not survive."""
    if not examples:
        return None
    try:
        found, again = table_examples(file_table(path, Request()), Request())
    except InputError:
        return "examples that it cannot hold"
    if (found.kind, found.task, len(again)) != (schema.kind, schema.task, len(examples)):
        return "the task or some examples"
    for example, copy in zip(examples, again, strict=True):
        before, after = _record(schema, example), _record(schema, copy)
        if changed := [key for key in before if key != "id" and before[key] != after.get(key)]:
            what = "mark `partial`" if changed[0] == PARTIAL else f"exact {changed[0]}"
            return f"the {what} of example {example.id}"
    return None
