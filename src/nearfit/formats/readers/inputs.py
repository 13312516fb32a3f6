"""Inputs to label: from a file, or from Python values."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from numbers import Number

import numpy as np
from numpy.typing import NDArray

from nearfit.core.records import Input, Schema
from nearfit.formats.readers import dialects
from nearfit.formats.readers.cells import FLOATS, PLAIN_NUMBER, as_float32, as_list, as_string
from nearfit.formats.readers.columns import choose_columns
from nearfit.formats.readers.containers.values import is_one_input, values_table
from nearfit.formats.readers.fields import RecordReader
from nearfit.formats.readers.formats import open_table
from nearfit.formats.readers.images import read_picture
from nearfit.formats.readers.names import (
    IMAGE_DATA,
    INPUT_FIELDS,
    INPUTS,
    RECORD,
    cell,
    fold,
    group_of,
)
from nearfit.formats.readers.options import ReadOptions
from nearfit.formats.readers.table import (
    Cells,
    Fault,
    Layout,
    Request,
    Table,
    at,
    brief,
    is_blank,
    is_list,
)

DEFAULTS = ReadOptions()


@dataclass(frozen=True, eq=False)
class InputRow:
    """An input, and the user's own cells from its row, in order."""

    input: Input
    columns: Cells
    tokenized: bool = False  # The text is the user's own tokens, joined by spaces.


def read_inputs(
    source: object, schema: Schema, options: ReadOptions = DEFAULTS
) -> Iterator[InputRow]:
    """Yield the inputs of a file, or of anything else that `read_examples` takes, in order."""
    request = Request(options, schema, labelled=False)
    return _input_rows(open_table(source, request), request)


def as_inputs(values: object, schema: Schema, *, paths: bool = True) -> list[Input]:
    """Check one input, or many. With `paths=False`, no value can make it open a file."""
    texts = [values] if isinstance(values, str) else values
    if schema.kind == "text" and type(texts) is list and all(type(text) is str for text in texts):
        with suppress(Fault):  # A fault is told below, with its place.
            return [as_string(text, "the text") for text in texts]
    request = Request(schema=schema, labelled=False, paths=paths)
    table = values_table([values] if is_one_input(values, schema) else values, request)
    return [row.input for row in _input_rows(table, request)]


def _input_rows(table: Table, request: Request) -> Iterator[InputRow]:
    dialects.convert(table, request)
    if not table.peek(1):
        return
    layout = choose_columns(table, request)
    reader = InputReader(table, layout, request)
    for place, cells, _ in table.rows:
        with at(place):
            value = reader.read(cells)
        if table.input_column == "input":
            cells = {INPUT_FIELDS[layout.kind][0]: cells["input"]}
        elif RECORD in cells and RECORD in table.ignored:  # Its members were made columns.
            cells = {c: cells[c] for c in cells if c == RECORD or group_of(c) != RECORD}
        yield InputRow(value, cells, table.tokenized or reader.tokenised)


class InputReader:
    """Makes a row's cells into an input. All vectors must be as wide as the first."""

    def __init__(self, table: Table, layout: Layout, request: Request) -> None:
        self.table, self.kind, self.columns = table, layout.kind, layout.inputs
        self.folder = table.folder if request.paths else None
        self.width = request.schema.width if request.schema else None
        self.tokenised = fold(self.columns[0]) in INPUTS[1]
        self.entities = request.schema is None or request.schema.task == "entities"
        self.records = (
            RecordReader(table, request, layout.fields) if self.kind == "record" else None
        )

    def read(self, cells: Cells) -> Input:
        if self.records:
            return self.records.read(cells)
        values = [cell(cells, column) for column in self.columns]
        if self.kind == "text":
            tokens = self.tokens(cells)
            return self._text(values[0] if tokens is None else " ".join(tokens))
        if self.kind == "pair":
            parts = values if len(values) == 2 else values[0]
            if isinstance(parts, set | frozenset) or not is_list(parts) or len(parts) != 2:
                raise Fault(f"the input should be a pair of texts, but is {brief(parts)}.")
            return self._text(parts[0]), self._text(parts[1])
        if self.kind == "vector":
            return self._vector(values if len(values) > 1 else values[0])
        if cells.get(IMAGE_DATA):
            return read_picture({"path": values[0], "bytes": cells[IMAGE_DATA]}, None)
        return read_picture(values[0], self.folder)

    def tokens(self, cells: Cells) -> list[str] | None:
        value = cell(cells, self.columns[0])
        value = as_list(value) if self.tokenised else value
        if not (is_list(value) and (self.tokenised or self.entities)):
            return None
        return [as_string(token, "a token") for token in value]

    def _text(self, value: object) -> str:
        # A table's cell may be a number or empty. Among bare values, that is a mistake.
        mistaken = value is None or (isinstance(value, Number) and not is_blank(value))
        if mistaken and self.table.input_column == "input":
            raise Fault(f"the text should be a string, but is {brief(value)}.")
        return as_string(value, "the text")

    def _vector(self, value: object) -> NDArray[np.float32]:
        parts = value
        if isinstance(value, str):
            inner = value.strip().strip("[]()").strip()
            # With spaces or semicolons between the numbers, a comma can only be a decimal one.
            spaced = ";" in inner or re.search(r"\d\s+[-+.\d]", inner)
            parts = re.split(r"[\s;]+" if spaced else ",", inner)
        if isinstance(parts, list):
            parts = [p.translate(PLAIN_NUMBER) if isinstance(p, str) else p for p in parts]
        vector = np.empty(0, dtype=np.float32)
        with suppress(ValueError, TypeError, OverflowError):
            vector = as_float32(parts)
        if vector.ndim != 1 or not vector.size or not np.isfinite(vector).all():
            raise Fault(f"the vector should be a list of {FLOATS}, but is {brief(value)}.")
        self.width = self.width or len(vector)
        if len(vector) != self.width:
            cause = f"the vector has {len(vector)} numbers, but the others have {self.width}"
            raise Fault(f"{cause}. Make all vectors with the same encoder.")
        return vector
