"""Write rows to a file in the format that its name asks for, all or nothing."""

import csv
import gzip
import io
import json
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import IO, Any

from nearfit.core.errors import InputError, require
from nearfit.core.files import replacing
from nearfit.core.records import Schema, Span
from nearfit.formats.readers.cells import FORMULA, is_number
from nearfit.formats.readers.containers.excel import ESCAPED
from nearfit.formats.readers.formats import format_of
from nearfit.formats.readers.table import brief

_CELL_CHARACTERS = 32_767  # Excel's own limits
_SHEET_ROWS = 1_048_576
_TOKEN = re.compile(r"[^ \t\r\n]+")
_WORD = re.compile(r"\w+(?:[-'\u2019.,]\w+)*|\S")
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def output_format(path: Path, choices: Sequence[str]) -> str:
    name = "jsonl" if str(path) == "-" else format_of(path)
    if name not in choices or path.name.lower().endswith(".xlsx.gz"):
        suffixes = ", ".join(f".{choice}" for choice in choices)
        raise InputError(f"{path}: cannot write this format. End the name with one of {suffixes}.")
    return name


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    if str(path) == "-":
        yield path
        return
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"{path} cannot be written. Give a file's name, in a folder that exists.")
    try:
        with replacing(path) as draft:
            yield draft
    except OSError as error:
        raise InputError(f"{path} was not written: {error}. Check the folder and disk.") from error


@contextmanager
def text_output(path: Path) -> Iterator[IO[str]]:
    if str(path) == "-":
        yield sys.stdout
        return
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "wt", encoding="utf-8", errors="backslashreplace", newline="") as stream:
        yield stream


def to_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def write_jsonl(path: Path, rows: Iterable[Mapping[str, object]]) -> None:
    with text_output(path) as stream:
        stream.writelines(to_json(row) + "\n" for row in rows)


def write_json(path: Path, rows: Iterable[Mapping[str, object]]) -> None:
    with text_output(path) as stream:
        stream.write("[")
        stream.writelines(f"{',' * bool(n)}\n{to_json(row)}" for n, row in enumerate(rows))
        stream.write("\n]\n")


def write_conll(path: Path, schema: Schema, texts: Iterable[tuple[str, Any, bool]]) -> None:
    """Each text comes with its spans, and says whether spaces already part all its tokens."""
    if schema.task != "entities":
        raise InputError(f"CoNLL holds entities, not {schema.task}. Write .jsonl instead.")
    with text_output(path) as stream:
        for text, spans, tokenized in texts:
            stream.writelines(_tagged(text, spans, tokenized))
            stream.write("\n")


def _tagged(text: str, spans: Sequence[Span], tokenized: bool) -> Iterator[str]:
    cuts = [] if tokenized else [edge for span in spans for edge in (span.start, span.end)]
    rest = iter(spans)
    span, last = next(rest, None), None
    for start, end in pairwise([0, *cuts, len(text)]):
        for word in (_TOKEN if tokenized else _WORD).finditer(text, start, end):
            while span and span.end <= word.start():
                span = next(rest, None)
            if span and span.start < word.end():
                yield f"{word[0]}\t{'I' if span is last else 'B'}-{span.label}\n"
                last = span
            else:
                yield f"{word[0]}\tO\n"


def write_grid(path: Path, name: str, rows: Iterable[Sequence[object]]) -> None:
    """Write a header and its rows as csv, tsv or xlsx. Lists and objects become JSON."""
    flat = ([to_json(v) if isinstance(v, list | dict) else v for v in row] for row in rows)
    if name == "xlsx":
        _write_sheet(path, flat)
        return
    with text_output(path) as stream:
        writer = csv.writer(stream, delimiter="," if name == "csv" else "\t")
        writer.writerows(map(_escape_formula, row) for row in flat)


def _escape_formula(cell: object) -> Any:
    """Keep a spreadsheet from running a cell. The reader of tables undoes it."""
    risky = isinstance(cell, str) and FORMULA.match(cell) and not is_number(cell)
    return f"'{cell}" if risky else cell


def _write_sheet(path: Path, rows: Iterable[Sequence[object]]) -> None:
    openpyxl = require("openpyxl", "excel", "Writing Excel files")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("nearfit")

    def typed(value: object) -> Any:
        if isinstance(value, int) and abs(value) >= 10**15:
            value = str(value)  # Excel would round it.
        if not isinstance(value, str):
            return value
        if len(value) > _CELL_CHARACTERS or _NOT_IN_XML.search(value):
            raise InputError(
                f"Excel cannot hold the cell {brief(value)}: it has a control character, or over "
                f"{_CELL_CHARACTERS:,} characters. Write .csv or .jsonl instead."
            )
        value = re.sub(f"(?={ESCAPED.pattern})_", "_x005F_", value).replace("\r", "_x000D_")
        cell = openpyxl.cell.WriteOnlyCell(sheet, value)
        cell.data_type = "s"  # text, even if it begins like a formula
        return cell

    try:
        for number, row in enumerate(rows, 1):
            if number > _SHEET_ROWS:
                raise InputError(f"Excel holds {_SHEET_ROWS:,} rows. Write .csv or .jsonl instead.")
            sheet.append([typed(value) for value in row])
        sheet.close()
    except BaseException as error:
        with suppress(Exception):  # Left open, the sheet would print errors when it is collected.
            sheet.close()
            book.save(io.BytesIO())  # Only saving removes the library's temporary file.
        if type(error).__name__ == "SerialisationError":  # as lxml reports a full disk
            raise OSError(str(error)) from error
        raise
    # An archive that failed on the disk would fail again when it is collected.
    book.save(packed := io.BytesIO())
    path.write_bytes(packed.getbuffer())
