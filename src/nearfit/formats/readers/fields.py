"""The fields of a record: which kind each one is, and what each cell means."""

import re
from collections.abc import Mapping, Sequence
from statistics import mean
from typing import Any, cast

from nearfit.core.errors import InputError
from nearfit.core.records import Field, FieldKind, Record
from nearfit.formats.readers.cells import NumberReader, as_string, is_number
from nearfit.formats.readers.names import RECORD
from nearfit.formats.readers.parts import PartReader
from nearfit.formats.readers.table import Cells, Fault, Part, Request, Table, brief, is_blank

FEW_VALUES, CATEGORY_WORDS, CATEGORY_CHARACTERS = 20, 3, 30
_NO_NUMBER = {"na", "n/a", "nan", "null"}  # as R, NumPy and databases write a gap
_AMOUNT = re.compile(r"[-+$€£¥₹\s]*\d[\d.,'’\s]*[$€£¥₹%]?")


def with_kinds(table: Table, request: Request, parts: Mapping[str, Part]) -> dict[str, Part]:
    """Take each field's kind from the model, or from the user, or else from its values."""
    known = {f.name: f.kind for f in request.schema.fields} if request.schema else {}

    def inferred(name: str, column: str | None) -> FieldKind:
        cells = (row.cells.get(column or "") for row in table.peek(None))
        if values := [cell for cell in cells if not _is_missing(cell)]:
            return _infer_kind(values)
        raise InputError(
            f"{table.name}: the field {name!r} is empty in every row. Leave it out, or say its "
            f"kind, as in --field {name + ':text'!r}."
        )

    return {
        name: Part(column, known.get(name) or kind or inferred(name, column))
        for name, (column, kind) in parts.items()
    }


def _infer_kind(values: Sequence[object]) -> FieldKind:
    words = [_category(str(value)) for value in values]
    different, numbers = {*words}, [word for word in words if is_number(word)]
    few, repeated = len(different) <= FEW_VALUES, 2 * len(different) <= len(words)
    # Most is enough, so that the odd bad cell is refused by its line.
    if 2 * len(numbers) > sum(word.lower() not in _NO_NUMBER for word in words):
        whole = all(number.lstrip("-").isdecimal() for number in numbers)
        codes = any(re.match(r"0\d", number) for number in numbers)
        return "category" if whole and (codes or (few and repeated)) else "number"
    # As texts, "1,200" and "$5" would lose their order. As numbers, they are refused by their line.
    if not repeated and 2 * sum(bool(_AMOUNT.fullmatch(word)) for word in words) > len(words):
        return "number"
    length = mean(len(word.split()) for word in different)
    short = length <= CATEGORY_WORDS and mean(map(len, different)) <= CATEGORY_CHARACTERS
    return "category" if short and (repeated or (few and length == 1)) else "text"


def _is_missing(cell: object) -> bool:
    return is_blank(cell) or type(cell).__name__ in ("NAType", "NaTType")  # of pandas


def _category(word: str) -> str:
    """Spell alike what a spreadsheet or a frame may have changed: 1.0 is 1, and TRUE is true."""
    if whole := re.fullmatch(r"(-?\d+)[.,]00?", word := word.strip()):
        return whole[1]
    return word.lower() if word in ("True", "TRUE", "False", "FALSE") else word


class RecordReader:
    """Makes a row's cells into a record."""

    def __init__(self, table: Table, request: Request, parts: Mapping[str, Part]) -> None:
        self.fields = tuple(Field(name, cast(FieldKind, kind)) for name, (_, kind) in parts.items())
        self.parts, self.kinds = PartReader(table, request, RECORD, parts), dict(parts)
        rows = table.peek(None if request.labelled else 1)
        self.numbers = {
            name: NumberReader("the number", [row.cells.get(column or "") for row in rows])
            for name, (column, kind) in parts.items()
            if kind == "number"
        }
        self.advice = "" if request.schema else ", or pass --field {!r}"

    def read(self, cells: Cells) -> Record:
        given = self.parts.read(cells).items()
        values = ((name, self._value(name, cell)) for name, cell in given if not _is_missing(cell))
        return Record((name, value) for name, value in values if value is not None)

    def _value(self, name: str, cell: Any) -> str | float | None:
        if name not in self.numbers:
            text = as_string(cell, f"the field {name!r}")
            return _category(text) if self.kinds[name].kind == "category" else text
        if (number := self.numbers[name].read(cell)) is not None:
            return number + 0.0  # -0.0 would be another input than 0.0.
        if isinstance(cell, str) and cell.strip().lower() in _NO_NUMBER:
            return None
        raise Fault(
            f"the field {name!r} holds numbers, but here it is {brief(cell)}. Write a plain "
            f"number, or leave it empty{self.advice.format(name + ':category')}."
        )
