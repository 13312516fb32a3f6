"""Labelled examples, from any source."""

import json
import re
from collections.abc import Container, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from nearfit.core.errors import InputError
from nearfit.core.records import TIME, Concept, Example, Partial, Schema, for_output, tenant_name
from nearfit.formats.readers import dialects, exports, plausibility
from nearfit.formats.readers.cells import as_list, as_string, plain
from nearfit.formats.readers.columns import choose_columns
from nearfit.formats.readers.containers.values import labelled_table
from nearfit.formats.readers.formats import open_table
from nearfit.formats.readers.inputs import DEFAULTS, InputReader
from nearfit.formats.readers.names import (
    IMAGE_DATA,
    INPUT_FIELDS,
    OUTPUTS,
    PARTIAL,
    RECORD,
    cell,
    fold,
    group_of,
)
from nearfit.formats.readers.options import ReadOptions
from nearfit.formats.readers.outputs import OutputsReader, target_reader
from nearfit.formats.readers.spans import partly_marked
from nearfit.formats.readers.table import (
    Cells,
    Fault,
    Request,
    Table,
    at,
    brief,
    is_blank,
    listing,
    log,
)
from nearfit.formats.readers.tenants import TenantReader
from nearfit.formats.readers.times import read_time


class Dataset(NamedTuple):
    schema: Schema
    examples: list[Example]
    names: dict[str, str]  # of an export: the labels that were added by name, and descriptions
    taxonomy: dict[str, Concept]  # of an export


def read_examples(
    source: object,
    labels: object = None,
    options: ReadOptions = DEFAULTS,
    schema: Schema | None = None,
    *,
    paths: bool = True,
    known: Container[str] | None = None,
) -> tuple[Schema, list[Example]]:
    """Give the schema and the examples of `read_dataset`."""
    return read_dataset(source, labels, options, schema, paths=paths, known=known)[:2]


def read_dataset(
    source: object,
    labels: object = None,
    options: ReadOptions = DEFAULTS,
    schema: Schema | None = None,
    *,
    paths: bool = True,
    known: Container[str] | None = None,
) -> Dataset:
    """Read every example, or raise InputError at the first that is bad.

    With a model's `schema`, the examples are checked against it, and it is given back as it is.
    With `paths=False`, no value can make it open a file.
    With `known`, the labels of a taxonomy, any other label is refused.
    """
    request = Request(options, schema, paths=paths, known=known)
    alone = labels is None
    table = open_table(source, request) if alone else labelled_table(source, labels, request)
    dataset = table_examples(table, request)
    if schema is None:
        _report(table, dataset.schema, dataset.examples, request)
    return dataset._replace(schema=schema or dataset.schema)


def table_examples(table: Table, request: Request) -> Dataset:
    dialects.convert(table, request)
    if not table.peek(1):
        raise InputError(f"There are no examples in {table.name}. Give at least one.")
    tenants, names, taxonomy = TenantReader(table, request), {}, {}
    if (layout := choose_columns(table, request)).task:
        names, taxonomy = exports.named_labels(table.peek(None)), exports.taxonomy(table.peek(None))
        table.rows = [row for row in table.rows if not exports.holds_only_names(row, layout)]
    else:
        plausibility.row_of_totals(table, layout)
    rows, inputs = table.peek(None), InputReader(table, layout, request)
    reader = (OutputsReader if layout.targets else target_reader)(table, layout, request)
    task = reader.task
    partial = partly_marked(table, request) if task == "entities" else [False] * len(rows)
    dated = layout.time or (request.schema and request.schema.time_column)
    # Metadata keeps the spelling that the model knows, by which `where` finds it.
    known = {fold(name): name for name in request.schema.meta_columns} if request.schema else {}
    meta_names = {c: known.get(fold(c), c) for c in layout.meta if c != tenants.column}
    examples, places = [], dict[tuple[str | None, str], str]()
    for (place, cells, _), partly in zip(rows, partial, strict=True):
        with at(place):
            value, tokens = inputs.read(cells), inputs.tokens(cells) if task == "entities" else None
            if any(map(is_blank, value if isinstance(value, tuple) else [value])):
                raise Fault("the text is empty. Fill it in, or remove the row.")
            if inputs.records and not len(value):  # type: ignore[arg-type]
                raise Fault("all the fields are empty. Fill one in, or remove the row.")
            target: Any = (
                reader.read(cells)
                if isinstance(reader, OutputsReader)
                else reader.read(cell(cells, layout.label), value, tokens)
            )
            key = as_string(cell(cells, layout.key, needed=False), "the id").strip()
            if table.delimiter and re.fullmatch(r"\d+\.0", key):  # as a data frame writes 12
                key = key[:-2]
            tenant = tenants.read(cells)
            owned = tenant_name(tenant.get(tenants.key or "")), key
            if key and owned in places:
                raise Fault(f"the id {key!r} is also at {places[owned]}. Give each its own id.")
            places[owned], target = place, Partial(target) if partly else target
            meta = _meta(cells, meta_names) | tenant
            meta = _with_time(meta, cell(cells, layout.time, needed=False)) if dated else meta
            examples.append(Example(value, target, key or None, meta))
    if layout.task:
        examples = exports.as_stored(rows, examples)
    else:
        for one in reader.readers.values() if isinstance(reader, OutputsReader) else [reader]:
            plausibility.alike_labels(table.name, sorted(one.spellings))
        plausibility.odd_examples((row.place for row in rows), examples)
    columns = (
        INPUT_FIELDS[layout.kind] if table.input_column else (*layout.fields,) or layout.inputs
    )
    kept = (*layout.meta, tenants.key) if tenants.key else layout.meta
    roles = columns, layout.label, layout.key, tuple(dict.fromkeys(kept)), request.separator
    schema = Schema(layout.kind, task, *roles, inputs.width, layout.time, tenants.key)
    if inputs.records:
        schema = replace(schema, fields=inputs.records.fields)
    if isinstance(reader, OutputsReader):
        schema = replace(schema, label_column=None, label_separator=None, targets=reader.columns)
        reader.tell_of_empty_cells(table, request)
    return Dataset(schema, examples, names, taxonomy)


def _meta(cells: Cells, names: Mapping[str, str]) -> dict[str, Any]:
    values = {name: cell(cells, column, needed=False) for column, name in names.items()}
    meta = {name: value for name, value in values.items() if not is_blank(value)}
    for name in [name for name in meta if fold(name) == "meta"]:
        if isinstance(whole := as_list(meta[name]), Mapping):
            del meta[name]
            meta |= whole
    if meta:  # One level is left for the object that holds it in an export.
        meta = plain(meta, depth=1)
        as_string(json.dumps(meta, ensure_ascii=False), "the metadata")
    return meta


def _with_time(meta: dict[str, Any], cell: object) -> dict[str, Any]:
    """The time may be in its own column, or in the metadata as a listing shows it."""
    times = {read_time(cell), read_time(meta.pop(TIME, None))} - {None}
    if len(times) > 1:
        raise Fault(f"the time differs from {TIME!r} in the metadata. Rename that, or drop it.")
    return meta | {TIME: times.pop()} if times else meta


def _report(table: Table, schema: Schema, examples: list[Example], request: Request) -> None:
    used = {*schema.input_columns, schema.label_column, schema.key_column, *schema.meta_columns}
    used |= {c for c in table.columns if (fold(c), schema.task) == (PARTIAL, "entities")}
    used |= {*exports.FIELDS.values()} if exports.exported(table.columns) else set()
    used |= {
        *schema.outputs,
        schema.time_column,
        IMAGE_DATA,
        *({RECORD, OUTPUTS} & {*table.ignored}),
    }
    names = (c if group_of(c) == c else c.partition(".")[2] for c in table.columns)
    unused = [name for name in dict.fromkeys(names) if name not in used]
    outputs = ", ".join(f"{brief(column.name)} ({column.task})" for column in schema.targets)
    fields = ", ".join(f"{brief(field.name)} ({field.kind})" for field in schema.fields)
    parts = [f"outputs {outputs}" if outputs else f"task {schema.task}"]
    parts.append(f"fields {fields}" if fields else f"{schema.kind} input")
    if not table.input_column:
        parts[1] += f" from {listing(schema.input_columns, 4)}" * (not fields)
        labelled = listing(table.gathered or [schema.label_column], 40)
        parts += [f"labels from {labelled}"] * (not outputs)
        parts += [f"ids from {schema.key_column!r}"] * any(e.key for e in examples)
        parts += [f"times from {schema.time_column!r}"] * bool(schema.time_column)
        parts += [f"customers from {schema.tenant_column!r}"] * bool(schema.tenant_column)
        parts += [f"not used: {listing(unused, 6)}"] * bool(unused)
    count = f"{len(examples):,} example" + "s" * (len(examples) != 1)
    log.info(f"Read {count} from {table.name}: {'; '.join(parts)}.")
    labels = {str(example.target) for example in examples if schema.task == "class"}
    inferred = not request.options.task and request.known is None
    if inferred and _is_scale(labels):
        log.info("The labels are whole numbers, read as classes. For a scale: --task score.")
    for name in (c.name for c in schema.targets if c.task == "class"):
        labels = {str(example.target) for example in for_output(name, examples).values()}
        if not request.options.parts(OUTPUTS).get(name) and _is_scale(labels):
            advice = f"For a scale: --target {name + ':score'!r}"
            log.info(f"{name!r} holds whole numbers, read as classes. {advice}.")


def _is_scale(labels: set[str]) -> bool:
    return len(labels) > 2 and all(re.fullmatch(r"-?\d{1,3}", label) for label in labels)
