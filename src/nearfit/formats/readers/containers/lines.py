"""Files with one input on each line: bare, after its label, or with fastText's labels."""

import re

from nearfit.core.errors import InputError
from nearfit.formats.readers.containers.textfile import TextFile
from nearfit.formats.readers.table import Request, Row, Table

FASTTEXT_LABEL = re.compile(r"(?<!\S)\ufeff?__label__(\S+)\s*")


def read_lines(file: TextFile, request: Request) -> Table:
    rows = (Row(place, {"input": line}) for place, line in file.placed())
    return Table(file.name, ("input",), rows, "input")


def read_fasttext(file: TextFile, request: Request) -> Table:
    def row(place: str, line: str) -> Row:
        if not (labels := FASTTEXT_LABEL.findall(line)) and request.labelled:
            raise InputError(f"{place} has no label. Begin it with __label__NAME, or drop it.")
        return Row(place, {"text": FASTTEXT_LABEL.sub("", line).strip(), "label": labels})

    rows = (row(place, line) for place, line in file.placed() if line.strip())
    return Table(file.name, ("text", "label"), rows, "text", "label")


def read_label_first(file: TextFile, request: Request) -> Table:
    parts = ((place, line.strip().split(maxsplit=1)) for place, line in file.placed())
    rows = (Row(p, dict(zip(("label", "text"), pair, strict=False))) for p, pair in parts if pair)
    return Table(file.name, ("label", "text"), rows, "text", "label")
