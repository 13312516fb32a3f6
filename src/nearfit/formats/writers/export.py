"""Write examples so that reading the file gives the same examples back."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from nearfit.core.errors import InputError
from nearfit.core.limits import MAX_LINE_CHARACTERS
from nearfit.core.records import (
    TARGET_FIELDS,
    TIME,
    Concept,
    Example,
    Picture,
    Schema,
    Taxonomy,
    input_json,
    target_json,
)
from nearfit.formats.readers.examples import table_examples
from nearfit.formats.readers.formats import file_table
from nearfit.formats.readers.images import data_url
from nearfit.formats.readers.names import (
    BATCH,
    IMAGE_DATA,
    INPUT_FIELDS,
    KINDS,
    NAMED_LABELS,
    OUTPUTS,
    PARTIAL,
    RECORD,
    TAXONOMY,
    TENANT_KEY,
)
from nearfit.formats.readers.table import Request
from nearfit.formats.writers import sinks
from nearfit.formats.writers.taxonomy import concept_records

_PART_CHARACTERS = MAX_LINE_CHARACTERS // 4  # of a taxonomy in one record, before CSV's quoting


def write_examples(
    path: str | os.PathLike[str],
    schema: Schema,
    examples: Iterable[Example],
    names: Mapping[str, str] = {},
    taxonomy: Mapping[str, Concept] = {},
) -> None:
    """Write the format that the suffix names, or refuse if that format would lose anything.

    `names` has the labels that were added by name, each with its description or "".
    """
    path = Path(path)
    name = sinks.output_format(path, ("jsonl", "json", "csv", "tsv", "xlsx", "conll"))
    with sinks.drafting(path) as draft:
        if name == "jsonl":
            sinks.write_jsonl(draft, _records(schema, examples, names, taxonomy))
            return
        examples = list(examples)
        records = list(_records(schema, examples, names, taxonomy))
        if name == "conll":
            sinks.write_conll(draft, schema, ((str(e.input), e.target, True) for e in examples))
        elif name == "json":
            sinks.write_json(draft, records)
        else:
            sinks.write_grid(draft, name, _grid(schema, records))
        if lost := _first_loss(draft, name, schema, records):
            raise InputError(f"{path}: .{name} would lose {lost}. Export to .jsonl instead.")


def _records(
    schema: Schema, examples: Iterable[Example], names: Mapping[str, str], taxonomy: Taxonomy
) -> Iterator[dict[str, Any]]:
    tenant = {TENANT_KEY: schema.tenant_column} if schema.tenant_column else {}
    parts = _taxonomy_parts(taxonomy)
    pending = {KINDS[group]: kinds for group, kinds in _kinds(schema).items()}
    pending |= ({NAMED_LABELS: dict(names)} if names else {}) | next(parts, {})
    for example in examples:
        yield _record(schema, example) | tenant | pending
        pending = {}
    if pending:
        yield dict.fromkeys(_fields(schema)) | tenant | pending
    yield from (dict.fromkeys(_fields(schema)) | tenant | part for part in parts)


def _kinds(schema: Schema) -> dict[str, dict[str, str]]:
    kinds: dict[str, dict[str, str]] = {
        RECORD: {field.name: field.kind for field in schema.fields},
        OUTPUTS: {column.name: column.task for column in schema.targets},
    }
    return {group: kinds[group] for group in kinds if kinds[group]}


def _taxonomy_parts(taxonomy: Taxonomy) -> Iterator[dict[str, Any]]:
    """Give a taxonomy as one field, or as several if a line could not hold it."""
    part, size = list[dict[str, Any]](), 0
    for record in concept_records(taxonomy):
        part.append(record)
        if (size := size + len(sinks.to_json(record))) > _PART_CHARACTERS:
            yield {TAXONOMY: part}
            part, size = [], 0
    if part:
        yield {TAXONOMY: part}


def _record(schema: Schema, example: Example) -> dict[str, Any]:
    record = {"id": example.id, **input_json(example.input)}
    record |= target_json(schema.task, example.target)
    record |= {"key": example.key, "meta": dict(example.meta)}
    if schema.time_column:  # In a column of its own, the time makes the next model dated too.
        record[TIME] = record["meta"].pop(TIME, None)
    if isinstance(example.input, Picture):
        record[IMAGE_DATA] = data_url(example.input)
    return record | ({BATCH: example.batch} if example.batch else {})


def _fields(schema: Schema) -> list[str]:
    fields = ["id", *INPUT_FIELDS[schema.kind], TARGET_FIELDS[schema.task], "key", "meta"]
    return fields + [TIME] * bool(schema.time_column) + [IMAGE_DATA] * (schema.kind == "image")


def _grid(schema: Schema, records: Sequence[Mapping[str, Any]]) -> Iterator[list[Any]]:
    """Each field of a record, and each output, has a column of its own."""
    optional = (PARTIAL, BATCH, TENANT_KEY, NAMED_LABELS, TAXONOMY, *KINDS.values())
    header = _fields(schema) + [c for c in optional if any(c in record for record in records)]
    kinds = _kinds(schema)
    columns = [(column, name) for column in header for name in kinds.get(column, [""])]
    yield [f"{column}.{name}" if name else column for column, name in columns]
    for record in records:
        cells = ((record.get(c) or {}).get(name) if name else record.get(c) for c, name in columns)
        yield [None if cell == {} else cell for cell in cells]


def _first_loss(
    path: Path, name: str, schema: Schema, records: Sequence[Mapping[str, object]]
) -> str | None:
    """Read a draft back, and name the first thing that did not survive."""
    if not records:
        return None
    if name == "conll" and (schema.tenant_column or NAMED_LABELS in records[0]):
        return "the customers" if schema.tenant_column else "the labels that were added by name"
    if name == "conll" and TAXONOMY in records[0]:
        return "the taxonomy"
    try:
        again = table_examples(file_table(path, Request()), Request())
    except InputError:
        return "examples that it cannot hold"
    copies = list(_records(schema, again.examples, again.names, again.taxonomy))
    shape = again.schema.kind, again.schema.task, again.schema.tenant_column, len(copies)
    if shape != (schema.kind, schema.task, schema.tenant_column, len(records)):
        return "the task or some examples"
    spared = ("id", BATCH) if name == "conll" else ("id",)
    for before, after in zip(records, copies, strict=True):
        if changed := [k for k in before if k not in spared and before[k] != after.get(k)]:
            if changed[0] == TAXONOMY:
                return "some of the taxonomy"
            what = "mark `partial`" if changed[0] == PARTIAL else f"exact {changed[0]}"
            return f"the {what} of example {before['id']}"
    return None
