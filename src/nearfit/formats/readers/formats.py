"""Tell a file's format, and hand the file to that format's reader."""

import os
import re
import stat
from collections.abc import Callable
from functools import partial
from pathlib import Path

from nearfit.core.errors import InputError
from nearfit.formats.readers import images
from nearfit.formats.readers.containers import (
    arrays,
    conll,
    delimited,
    documents,
    excel,
    folders,
    lines,
)
from nearfit.formats.readers.containers.textfile import TextFile, open_text, reading
from nearfit.formats.readers.containers.values import values_table
from nearfit.formats.readers.names import fold
from nearfit.formats.readers.table import Request, Row, Table

_BINARY: dict[str, Callable[[Path, Request], Table]] = {
    "xlsx": excel.read_excel,
    "parquet": arrays.read_parquet,
    "npy": arrays.read_npy,
    "zip": folders.read_folder,
}
_TEXT: dict[str, Callable[[TextFile, Request], Table]] = {
    "csv": partial(delimited.read_delimited, default=","),
    "tsv": partial(delimited.read_delimited, default="\t"),
    "jsonl": documents.read_jsonl,
    "json": documents.read_json,
    "yaml": documents.read_yaml,
    "conll": conll.read_conll,
    "fasttext": lines.read_fasttext,
    "label-first": lines.read_label_first,
    "lines": lines.read_lines,
}
_OTHER_SUFFIXES = {"ndjson": "jsonl", "tab": "tsv", "xlsm": "xlsx", "pq": "parquet", "yml": "yaml"}
_OTHER_SUFFIXES |= dict.fromkeys(("conllu", "iob", "iob2", "bio"), "conll")
_UNREAD = dict.fromkeys(("xls", "ods", "numbers", "pkl", "pickle"), "Save it as CSV or .xlsx.")
_UNREAD |= dict.fromkeys(("bz2", "xz", "zst", "7z", "tar", "tgz"), "Unpack it first.")
_UNREAD["ann"] = "Give the folder that holds it and its text."
_UNREAD["spacy"] = "Save each doc.to_json() of the DocBin as a line of a .jsonl file."


def format_of(path: Path) -> str:
    """Give the format that a file's name suggests, or else its suffix."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix[1:]
    return _OTHER_SUFFIXES.get(suffix, suffix)


def open_table(source: object, request: Request) -> Table:
    if not isinstance(source, str | os.PathLike):
        return values_table(source, request)
    if not request.paths:
        raise InputError("Expected a list of examples, but got a string. No file is opened here.")
    if not os.fspath(source):
        raise InputError("The path is empty. Give a file, or - for standard input.")
    return file_table(Path(source), request)


def file_table(path: Path, request: Request) -> Table:
    with reading(path):
        table = _read(path, request)
        table.peek(1)
    table.folder = path.parent
    return table


def _read(path: Path, request: Request) -> Table:
    if str(path) != "-" and path.is_dir():
        return folders.read_folder(path, request)
    name = request.options.format or format_of(path)
    if name in _BINARY:
        if not stat.S_ISREG(path.stat().st_mode) or path.suffix.lower() == ".gz":
            raise InputError(f"{path}: {name} is read only from a plain file. Save it as one.")
        return _BINARY[name](path, request)
    if name in _UNREAD:
        raise InputError(f"{path}: .{name} is not read. {_UNREAD[name]}")
    if f".{name}" in images.SUFFIXES:
        return Table(str(path), ("image",), [Row(str(path), {"image": path.name})], "image")
    file = open_text(path, request.options.encoding)
    return _TEXT[request.options.format or _sniff(file, name, request)](file, request)


def _sniff(file: TextFile, suffix: str, request: Request) -> str:
    # One line, so that a pipe of inputs is answered without waiting for more.
    first = "".join(file.head(1)).strip()
    if suffix == "json" or (suffix == "jsonl" and re.match(r"\[(\s*\{|$)", first)):
        more = len([line for line in file.head(2) if line.strip()]) > 1
        return "jsonl" if more and documents.is_json(first) else "json"
    if suffix in ("jsonl", "yaml", "conll"):
        return suffix
    if re.fullmatch(r"nlu:|version: [\"']?[23]\.\d[\"']?", first):  # Rasa's, as from a pipe
        return "yaml"
    if first.startswith("## intent:"):
        raise InputError(f"{file.name} is Rasa's old Markdown. Convert it: rasa data convert nlu.")
    if suffix == "csv" and not re.match(r"__label__[^\s,;]+\s", first):
        return suffix
    if first.startswith("{") and documents.is_json(first):
        return "jsonl"
    if first in ("[", "{") or re.match(r'\[\s*\{\s*"|\{\s*"', first):
        return "json"
    return _sniff_plain(file, first, suffix, request)


def _sniff_plain(file: TextFile, first: str, suffix: str, request: Request) -> str:
    options, schema = request.options, request.schema
    if request.taxonomy:  # a table, or else paths
        headed = "label" in map(fold, delimited.header_cells(first, request))
        return "tsv" if headed or suffix == "tsv" else "lines"
    if first.startswith("__label__") or (request.labelled and lines.FASTTEXT_LABEL.search(first)):
        return "fasttext"
    is_conll = partial(conll.looks_like_conll, expected=request.task == "entities")
    may_wait = request.labelled or file.path.is_file() or is_conll([first])
    may_be_tagged = may_wait and request.task in (None, "entities") and not options.delimiter
    if may_be_tagged and is_conll(file.head(100)):
        return "conll"
    # Only a model of single inputs can take plain lines.
    wide = request.labelled or schema is None or schema.kind == "pair" or suffix == "tsv"
    told = options.inputs or options.delimiter or options.header
    headed = len(delimited.header_cells(first, request)) > (not request.records)
    return "tsv" if wide or told or headed else "lines"
