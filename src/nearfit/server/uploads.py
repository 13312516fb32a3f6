"""The files that a person gives the review page."""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from nearfit.core.errors import InputError
from nearfit.core.records import Picture, Schema, input_json
from nearfit.formats.readers import ReadOptions, read_inputs
from nearfit.formats.readers.formats import file_table, format_of
from nearfit.formats.readers.images import read_picture
from nearfit.formats.readers.table import Request, at
from nearfit.report.pictures import thumbnail
from nearfit.server.limits import MAX_FILE_INPUTS
from nearfit.store.codec import digest
from nearfit.store.scratch import Scratch

# None of these can name another file, as a table of images or an archive can.
TABLES = ("csv", "tsv", "xlsx")
FILE_FORMATS = ("txt", *TABLES, "jsonl", "json", "parquet", "conll", "npy")
BINARY = ("xlsx", "parquet", "npy")
PREVIEW_SIDE = 480  # pixels
ROWS_SHOWN, COLUMNS_SHOWN, CHARACTERS_SHOWN = 3, 50, 80
_UNCLEAR = re.compile("--(header|text|vector)")  # The page asks, where the command names a flag.
_ABOUT_A_FLAG = re.compile(r"(?<=\. )(?:(?!\. ).)*\s--[a-z].*")
_INSTEAD = "Save the inputs alone in a file, one on each line, and load that."
_FOR_RECORDS = "Give the file a header that names the model's fields, and load it again."
ENCODINGS = {
    "utf-16": "Unicode (UTF-16)",
    "cp1252": "Western European (Windows)",
    "mac-roman": "Western European (Mac)",
    "cp1250": "Central European",
    "cp1257": "Baltic",
    "cp1251": "Cyrillic",
    "cp1253": "Greek",
    "cp1254": "Turkish",
    "cp1255": "Hebrew",
    "cp1256": "Arabic",
    "cp874": "Thai",
    "cp932": "Japanese",
    "cp949": "Korean",
    "gb18030": "Chinese, simplified",
    "cp950": "Chinese, traditional",
}


def picture(name: str, data: bytes) -> dict[str, Any]:
    """Check a picture. Give its digest, and a preview that every browser can show."""
    with at("The picture"):
        checked = read_picture(Picture(name, data), None)
    return {
        "digest": digest(checked).hex(),
        "name": name,
        "preview": thumbnail(checked, PREVIEW_SIDE),
    }


@contextmanager
def _as_file(name: str, suffix: str, data: bytes, instead: str) -> Iterator[Path]:
    with Scratch() as folder:
        (path := Path(folder, f"inputs.{suffix}")).write_bytes(data)
        try:
            yield path
        except InputError as error:
            message = _ABOUT_A_FLAG.sub(instead, str(error))
            raise InputError(message.replace(str(path), name)) from None


def _text(data: bytes, encoding: str) -> str | None:
    """Any even number of bytes is UTF-16 of a sort, so that needs its byte-order mark."""
    if encoding == "utf-16" and not data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        return None
    with suppress(UnicodeError):
        return None if "\0" in (text := data.decode(encoding)) else text
    return None


def _readings(data: bytes) -> list[dict[str, str]]:
    """Give each encoding that fits, with the words around the first letter that tells."""
    readings = []
    for encoding, name in ENCODINGS.items():
        if text := _text(data, encoding):
            telling = re.search(r"[^\0-\x7f]", text)
            start = max(0, (telling.start() if telling else 0) - CHARACTERS_SHOWN // 4)
            sample = text[start : start + CHARACTERS_SHOWN // 2]
            readings.append({"encoding": encoding, "name": name, "sample": sample})
    return readings


def _first_rows(path: Path, encoding: str | None) -> list[list[str]]:
    options = ReadOptions(header=False, encoding=encoding)
    rows = file_table(path, Request(options, labelled=False)).peek(ROWS_SHOWN)
    cells = (list(row.cells.values())[:COLUMNS_SHOWN] for row in rows)
    return [["" if cell is None else str(cell)[:CHARACTERS_SHOWN] for cell in row] for row in cells]


def inputs(
    schema: Schema,
    name: str,
    data: bytes,
    columns: list[int],
    header: bool | None,
    encoding: str | None,
) -> dict[str, Any]:
    """Read a file as `nearfit predict` would.

    For a text that is not UTF-8, give its `readings`; for an unclear table, its first `rows`.
    `lacking` names the fields that no record has.
    """
    kind, suffix = schema.kind, format_of(Path(name)) or "txt"
    if kind == "image":
        raise InputError("This model takes images. Choose the image files themselves.")
    if suffix not in FILE_FORMATS or name.lower().endswith(".gz"):
        raise InputError(f"{name} cannot be loaded here. Choose a .{', .'.join(FILE_FORMATS)}.")
    unreadable = suffix not in BINARY and not encoding and _text(data, "utf-8") is None
    if unreadable and (readings := _readings(data)):
        return {"readings": readings}
    how: dict[str, Any] = {"vector" if kind == "vector" else "text": columns, "header": header}
    how["encoding"] = encoding
    with _as_file(name, suffix, data, _FOR_RECORDS if schema.fields else _INSTEAD) as path:
        try:
            rows = list(islice(read_inputs(path, schema, ReadOptions(**how)), MAX_FILE_INPUTS + 1))
        except InputError as error:
            with suppress(InputError):
                unclear = header is None and not schema.fields and _UNCLEAR.search(str(error))
                if unclear and (first := _first_rows(path, encoding)):
                    return {"rows": first, "may_have_header": suffix in TABLES}
            raise
    if len(rows) > MAX_FILE_INPUTS:
        raise InputError(f"{name} has more than the limit of {MAX_FILE_INPUTS:,} inputs. Split it.")
    key = {"vector": "vector", "record": "fields"}.get(kind)
    values: list[Any] = [input_json(row.input)[key] if key else row.input for row in rows]
    lacking = [f.name for f in schema.fields if not any(f.name in value for value in values)]
    return {"inputs": values} | ({"lacking": lacking} if lacking else {})
