"""Turn a cell into plain data: a string, a number, a list or JSON."""

import ast
import json
import re
import warnings
from collections.abc import Mapping
from datetime import date, datetime, time
from numbers import Number
from typing import Any

import numpy as np

from nearfit.limits import MAX_JSON_DEPTH, MAX_TEXT_CHARACTERS
from nearfit.readers.table import Fault, brief, is_blank, is_list

NUMBER = re.compile(r"[-+−]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?")
SURROGATE = re.compile("[\ud800-\udfff]")
TOO_DEEP = f"the data is nested deeper than the limit of {MAX_JSON_DEPTH} levels. Flatten it."


def is_number(cell: Any) -> bool:
    if isinstance(cell, str):
        return NUMBER.fullmatch(cell.strip()) is not None
    return isinstance(cell, Number) and not isinstance(cell, bool) and not is_blank(cell)


def as_string(cell: Any, what: str) -> str:
    """Give a text, label or id as written. Spreadsheets hold some of them as numbers or dates."""
    if not isinstance(cell, str):
        if is_blank(cell):
            return ""
        if not isinstance(cell, Number | np.bool_ | date | time):
            raise Fault(f"{what} should be a string, but is {brief(cell)}.")
        cell = str(plain(cell)).removesuffix(".0")
    if len(cell) > MAX_TEXT_CHARACTERS:
        raise Fault(
            f"{what} has {len(cell):,} characters; the limit is {MAX_TEXT_CHARACTERS:,}. Split it."
        )
    if not cell.isascii() and (half := SURROGATE.search(cell)):
        raise Fault(
            f"{what} holds half of a character ({half[0]!a}), perhaps a cut emoji. Remove it."
        )
    return str(cell)


def as_list(cell: Any) -> Any:
    """Read a list that a table holds as JSON or as Python prints it. Leave other cells alone."""
    if not (isinstance(cell, str) and cell.lstrip().startswith("[")):
        return cell
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        if len(cell) > MAX_TEXT_CHARACTERS // 10:  # Python's own parser needs far more memory.
            return cell
    try:
        with warnings.catch_warnings(action="ignore"):
            value = ast.literal_eval(cell.strip())
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return cell
    # Python would join the strings of ['a' 'b'], which is how NumPy prints two labels.
    return value if repr(value).replace(" ", "") == cell.strip().replace(" ", "") else cell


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
