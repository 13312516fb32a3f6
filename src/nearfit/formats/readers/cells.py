"""Turn a cell into plain data: a string, a number, a list or JSON."""

import ast
import json
import math
import re
import warnings
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from datetime import date, datetime, time
from numbers import Number
from typing import Any

import numpy as np

from nearfit.core.limits import MAX_JSON_DEPTH, MAX_TEXT_CHARACTERS
from nearfit.formats.readers.table import Fault, brief, is_blank, is_list

NUMBER = re.compile(r"[-+−]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?")
PLAIN_NUMBER = str.maketrans("−,", "-.")
SURROGATE = re.compile("[\ud800-\udfff]")
FORMULA = re.compile(r"'*\s*[-=+@]")
GUARD = re.compile(f"^'(?={FORMULA.pattern})")  # keeps a spreadsheet from running a cell
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 is a thousand, or a little over 1
_MOST_PIECES = 20  # into which a separator may cut one known label
_OPENING = re.compile(r"""\s*(?:\[|[({]['"])""")
_ITEM = re.compile(r"""('(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?|[\w.}\]])(\s+(?=[-\w'"{\[]))?""")
FLOATS = "finite numbers, the largest from 1e-37 to 1e38 in size"
TOO_DEEP = f"the data is nested deeper than the limit of {MAX_JSON_DEPTH} levels. Flatten it."


def is_number(cell: object) -> bool:
    if isinstance(cell, str):
        return NUMBER.fullmatch(cell.strip()) is not None
    return isinstance(cell, Number) and not isinstance(cell, bool) and not is_blank(cell)


class NumberReader:
    """Reads a column of numbers. Those that can be read in only one way show its decimal mark."""

    def __init__(self, what: str, cells: Iterable[object]) -> None:
        self.what, self.marks = what, set[str]()
        for cell in cells:
            self._note(cell)

    def _note(self, cell: object) -> None:
        if isinstance(cell, str) and is_number(cell) and not _THOUSANDS.fullmatch(cell.strip()):
            self.marks |= {*cell} & {*".,"}

    def read(self, cell: Any) -> float | None:
        """Give None for anything but a finite number."""
        number = cell
        if isinstance(cell, str) and is_number(cell):
            self._note(cell)
            number = cell.strip().translate(PLAIN_NUMBER)
            if _THOUSANDS.fullmatch(cell.strip()) and (self.marks or {"."}) != {cell.strip()[-4]}:
                raise Fault(
                    f"{self.what} {cell!r} could have a decimal mark or a thousands separator. "
                    f"Write all {self.what.split()[-1]}s with a decimal point and no separator."
                )
        with suppress(OverflowError, TypeError):
            if is_number(cell) and math.isfinite(value := float(number)):
                return value
        return None


def as_string(cell: object, what: str) -> str:
    """Give a text, label or id as written. Spreadsheets hold some of them as numbers or dates."""
    if not isinstance(cell, str):
        if is_blank(cell):
            return ""
        if not isinstance(cell, Number | np.bool_ | date | time):
            raise Fault(f"{what} should be a string, but is {brief(cell)}.")
        cell = str(plain(cell)).removesuffix(".0")
    if len(cell) > MAX_TEXT_CHARACTERS:
        raise Fault(f"{what} passes the limit of {MAX_TEXT_CHARACTERS:,} characters. Split it.")
    if not cell.isascii() and (half := SURROGATE.search(cell)):
        raise Fault(f"{what} holds half of a character ({half[0]!a}), as of an emoji. Remove it.")
    return str(cell)


def as_list(cell: object) -> Any:
    """Read a list or object in a cell, as JSON, Python or NumPy write it. Leave other cells."""
    if not (isinstance(cell, str) and _OPENING.match(cell)):
        return cell
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    if len(cell) <= MAX_TEXT_CHARACTERS // 10:  # Python's own parser needs far more memory.
        # NumPy prints no commas, and Python would join the strings of ['a' 'b'].
        source = _ITEM.sub(lambda item: item[1] + "," * bool(item[2]), cell.strip())
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            if isinstance(value := ast.literal_eval(source), list | tuple | set | dict):
                return value
    return cell


def as_items(cell: object, separator: str | None = None) -> list[Any]:
    """Give the items of a cell that may hold none, one or several."""
    if isinstance(cell := as_list(cell), str) and separator:
        return [part.strip() for part in cell.split(separator) if part.strip()]
    return list(cell) if is_list(cell) else [cell] * (not is_blank(cell))


def as_labels(cell: object, separator: str | None, known: Container[str] | None) -> list[Any]:
    """Like `as_items`, but a known label stays whole though it holds the separator."""
    if known is None or not (separator and isinstance(cell := as_list(cell), str)):
        return as_items(cell, separator)
    pieces, labels, start = cell.split(separator), [], 0
    while start < len(pieces):
        ends = range(min(start + _MOST_PIECES, len(pieces)), start, -1)
        end = next((e for e in ends if separator.join(pieces[start:e]).strip() in known), start + 1)
        labels.append(separator.join(pieces[start:end]).strip())
        start = end
    return list(filter(None, labels))


def mark(cell: object) -> str:
    """Give a cell as a bare word, with true and false as 1 and 0."""
    word = "" if is_blank(cell) else str(cell).strip().lower().removesuffix(".0")
    return {"true": "1", "false": "0"}.get(word, word)


def as_float32(values: object) -> Any:
    """Give one vector or many. One that is too small to keep its direction becomes NaN."""
    exact = np.asarray(values, np.float64)
    top = np.abs(exact).max(axis=-1, keepdims=True, initial=0)
    with np.errstate(over="ignore"):
        return np.where((top > 0) & (top < 1e-37), np.nan, exact).astype(np.float32)


def plain(value: Any, depth: int = 0) -> Any:
    """Give a value in the types of JSON."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str | int):
        return value
    if isinstance(value, Mapping) or is_list(value):
        if depth >= MAX_JSON_DEPTH:
            raise Fault(TOO_DEEP)
        if isinstance(value, Mapping):
            return {str(key): plain(item, depth + 1) for key, item in value.items()}
        return [plain(item, depth + 1) for item in value]
    if is_blank(value):
        return None
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, bytes):
        return f"<{len(value)} bytes>"
    return value if isinstance(value, float) and np.isfinite(value) else str(value)
