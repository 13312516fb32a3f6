"""The outputs of a table: the task of each, and a reader for its cells."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

from nearfit.core.errors import InputError
from nearfit.core.records import EmptyCell, TargetColumn, Targets, Task
from nearfit.formats.readers import plausibility, targets
from nearfit.formats.readers.cells import as_list
from nearfit.formats.readers.names import OUTPUTS, SPANS, fold
from nearfit.formats.readers.options import ReadOptions
from nearfit.formats.readers.parts import PartReader
from nearfit.formats.readers.table import (
    Cells,
    Fault,
    Layout,
    Request,
    Row,
    Table,
    at,
    is_blank,
    is_list,
    listing,
    log,
)


def target_reader(table: Table, layout: Layout, request: Request) -> targets.TargetReader:
    """Look at all the labels, to learn what each one means."""
    cells, texts = ([r.cells.get(c) for r in table.rows] for c in (layout.label, layout.inputs[0]))
    task = _task(table, layout, request, texts if layout.kind == "text" else [""], cells)
    reader = targets.TargetReader(task, request, cells, exported=bool(layout.task))
    if task == "entities" and fold(layout.label) not in SPANS and targets.are_names(texts, cells):
        reader.names, types = True, listing(sorted({*map(str, cells)}))
        log.info(f"{table.name} is read as names of the types {types}.")
    settled = request.separator or layout.task or request.task == "class"
    if task in ("class", "multilabel") and not settled and request.known is None:
        plausibility.joined_labels(table, layout.label)
    return reader


def _task(table: Table, layout: Layout, request: Request, texts: list, cells: list) -> Task:
    options, schema = request.options, request.schema
    task = options.task or layout.task
    widened = not options.task and task == "class" and schema and schema.task == "multilabel"
    if schema and task not in (None, schema.task) and not widened:
        raise InputError(f"{table.name}: the task is {task}, but the model's is {schema.task}.")
    task = request.task or task or ("multilabel" if options.label_separator else table.task)
    cells = cells if request.known is None else targets.as_words(cells, request.known)
    with at(f"{table.name}, column {listing([layout.label])}"):
        task = task or targets.infer_task(cells, fold(layout.label), texts, table.delimiter == ";")
    if request.known is not None and task not in ("class", "multilabel"):
        raise InputError(f"{table.name}: a taxonomy is for classes or label sets, not for {task}.")
    for flag, its_task in (("label_separator", "multilabel"), ("partial", "entities")):
        if getattr(options, flag) and task != its_task:
            raise InputError(f"--{flag.replace('_', '-')} is for the task {its_task}, not {task}.")
    if task == "entities" and layout.kind != "text":
        raise InputError(f"{table.name}: entities are found in one text, not in a {layout.kind}.")
    return task


class OutputsReader:
    """Makes a row's cells into the targets of several outputs."""

    task: Task = "several"

    def __init__(self, table: Table, layout: Layout, request: Request) -> None:
        if request.known is not None:
            raise InputError(f"{table.name}: a taxonomy is for a model with one output.")
        if request.options.partial or request.options.task:
            flag = "--partial" if request.options.partial else "--task"
            raise InputError(f"{flag} is for a model with one output. Leave it out.")
        self.parts = PartReader(table, request, OUTPUTS, layout.targets)
        self.readers: dict[str, targets.TargetReader] = {}
        self.empty_cells: dict[str, int] = {}  # by output, where they stand for no labels
        given = []
        for place, cells, _ in table.rows:
            with at(place):
                given.append(Row(place, self.parts.read(cells)))
        for name in layout.targets:
            rows = [row for row in given if not _says_nothing(row.cells.get(name))]
            with _of_output(name):
                self.readers[name] = _output_reader(
                    Table(table.name, (name,), rows, delimiter=table.delimiter),
                    layout,
                    request,
                    name,
                )
            # A column of lists can say "no labels" with []. One of names has only its empty cells.
            listed = any(is_list(as_list(row.cells[name])) for row in rows)
            if self.readers[name].task == "multilabel" and rows and not listed:
                self.empty_cells[name] = 0
        self.columns = tuple(TargetColumn(n, r.task, r.separator) for n, r in self.readers.items())
        self.only_sets = all(column.task == "multilabel" for column in self.columns)
        if (
            request.options.label_separator
            and not request.schema
            and not any(c.label_separator for c in self.columns)
        ):
            raise InputError(
                f"{table.name}: no output has {request.options.label_separator!r} in a cell. Check "
                "--label-separator, or say which holds sets, with --target COL:multilabel."
            )

    def read(self, cells: Cells) -> Targets:
        found: dict[str, Any] = {}
        for name, cell in self.parts.read(cells).items():
            reader = self.readers[name]
            if not (_says_nothing(cell) or (reader.task != "multilabel" and _is_empty_list(cell))):
                with _of_output(name):
                    found[name] = reader.read(cell, None, None)
            elif name in self.empty_cells:
                found[name] = EmptyCell()
                self.empty_cells[name] += 1
            elif isinstance(cell, EmptyCell) and reader.task == "multilabel":
                found[name] = cell
        if not found or (all(type(t) is EmptyCell for t in found.values()) and not self.only_sets):
            cause = f"none of the outputs {listing(self.readers)} has an answer"
            raise Fault(f"{cause}. Fill one in, or remove the row.")
        return Targets(found)

    def tell_of_empty_cells(self, table: Table, request: Request) -> None:
        kept = " A stored example keeps its labels, unless the cell is []." * bool(request.schema)
        for name, count in self.empty_cells.items():
            if count:
                log.info(
                    f"{table.name}: an empty {name!r} means no labels ({count:,} in all).{kept}"
                )


def _output_reader(
    table: Table, layout: Layout, request: Request, name: str
) -> targets.TargetReader:
    """`table` has the rows that say something about this output."""
    task, separator = cast(Task | None, layout.targets[name].kind), request.options.label_separator
    schema = request.schema and request.schema.of_output(name)
    cells = [row.cells[name] for row in table.rows]
    if not (task or schema):
        if not cells:
            cause = f"the output {name!r} is empty in every row"
            raise InputError(f"{table.name}: {cause}. Leave it out, or pass --task class.")
        chosen = any(part.kind == "multilabel" for part in layout.targets.values())
        parted = separator and not chosen and any(separator in c for c in cells if type(c) is str)
        task = "multilabel" if parted or any(map(_is_empty_list, cells)) else None
    if (schema.task if schema else task) != "multilabel":
        separator = None
    stated = task if layout.task else None  # by an export
    options = ReadOptions(task=None if stated else task, label_separator=separator)
    reader = target_reader(
        table, Layout("text", ("",), name, task=stated), Request(options, schema)
    )
    if reader.task == "entities":
        cause = f"the output {name!r} holds entities, which need a model of their own"
        raise InputError(f"{table.name}: {cause}. Leave it out, or pass --task class.")
    return reader


def _says_nothing(cell: object) -> bool:
    return is_blank(cell) or isinstance(cell, EmptyCell)


def _is_empty_list(cell: object) -> bool:
    return is_list(items := as_list(cell)) and not len(items)


@contextmanager
def _of_output(name: str) -> Iterator[None]:
    """Make a message about the only output into one about this output."""
    try:
        yield
    except (Fault, InputError) as error:
        said = re.sub(
            r"--task (\w+)", lambda task: f"--target {name + ':' + task[1]!r}", str(error)
        )
        raise type(error)(f"for {name!r}, {said}" if type(error) is Fault else said) from None
