"""CoNLL files: a token on each line, in columns, and a blank line after each sentence."""

import re
from collections.abc import Iterator
from itertools import chain, starmap

from nearfit.core.errors import InputError
from nearfit.formats.readers.containers.textfile import TextFile
from nearfit.formats.readers.names import TOKEN_NAMES, distinct, fold, numbered
from nearfit.formats.readers.spans import TAG, are_tags, is_tag
from nearfit.formats.readers.table import Request, Row, Table, listing

# A `#` is also a token, so only these forms are comments.
_COMMENT = re.compile(r"# ?[\w.-]+(?: \w+)? = |# (?:id|newdoc|newpar)\b|# .* [a-z]{2,}$")
_BARRED = re.compile(r"(?:(?>\S+\|(?:O|[BI]-[^\s|]+)(?: +|$)))++")  # spaCy's `to|O Oslo|B-LOC`
# Where words are numbered: any comment, a contraction of the next words (2-3), an ellipsis (3.1).
_NO_WORD = re.compile(r"#|\d+[-.]\d+\s")
_IN_MISC = re.compile(r"(?:^|[\t|])(?:name|ner?)=([^|\s]+)(?!.*\t)", re.IGNORECASE)


def looks_like_conll(head: list[str], *, expected: bool) -> bool:
    """Where entities are `expected`, any tag that begins one is enough."""
    rows = [_fields(line, True) for line in head if line.strip() and not _COMMENT.match(line)]
    rows = [row for row in rows if not row[0].startswith("#") or is_tag(row[-1])]
    tags = [list(filter(is_tag, row[1:])) for row in rows if " " not in row[0]]
    if sum(map(bool, tags)) < 0.6 * len(rows) or len({len(row) for row in rows}) > 3:
        return False
    words = [tag for row in tags for tag in row]
    begun = expected and any(word.startswith("B-") for word in words)
    return begun or are_tags(words) or ("O" in words and any(map(str.isspace, head)))


def read_conll(file: TextFile, request: Request) -> Table:
    head = [_fields(line) for line in file.head(100) if line.strip() and not _NO_WORD.match(line)]
    counted = bool(head) and all(len(row) > 2 and row[0].isdecimal() for row in head)
    # A treebank with no entities must not pass for sentences that have none.
    misc = counted and len(head[0]) == 10 and any(map(_IN_MISC.search, file.lines()))
    lines = _lines(file, counted, misc)
    first = next(lines, ("", [], False))
    if (header := request.options.header) is None:
        named = len(first[1]) > 1 and not TOKEN_NAMES.isdisjoint(map(fold, first[1]))
        header = named and not any(map(TAG.fullmatch, first[1][1:]))
    columns = distinct(first[1]) if header else numbered(len(first[1]))

    def row(place: str, fields: list[str], after_gap: bool) -> Row:
        if len(fields) != len(columns):
            cause = f"{len(fields)} columns ({listing(fields)}), but the first has {len(columns)}"
            raise InputError(f"{place} has {cause}. Part them by tabs if a token holds a space.")
        return Row(place, dict(zip(columns, fields, strict=True)), after_gap)

    rows = starmap(row, chain([first], lines) if columns and not header else lines)
    return Table(file.name, columns, rows, tokenized=True)


def _lines(file: TextFile, counted: bool, misc: bool) -> Iterator[tuple[str, list[str], bool]]:
    gap = True
    for place, line in file.placed():
        if not line.strip() or line.lstrip("\ufeff \t").startswith("-DOCSTART-"):
            gap = True
        elif _BARRED.fullmatch(line):
            words = enumerate(word.split("|") for word in line.split())
            yield from (
                (place, [parts[0] or "|", parts[-1]], not number) for number, parts in words
            )
        elif not (_NO_WORD.match(line) if counted else gap and _COMMENT.match(line)):
            yield place, _fields(line, misc), gap
            gap = False


def _fields(line: str, misc: bool = False) -> list[str]:
    # Not str.split(), which would also split at a token that is a no-break space.
    # After Label Studio's two fillers, the rest of the line is the tag, whose type may hold spaces.
    most = 3 if line.partition(" ")[2].startswith("-X- _ ") else -1
    parts = line.rstrip(" \t\r\n").split("\t" if "\t" in line else " ", most)
    fields = [""] * line.startswith("\t") + [part.strip(" ") or " " for part in parts if part]
    if misc and len(fields) == 10 and ("=" in fields[9] or fields[9] == "_"):
        fields[9] = match[1] if (match := _IN_MISC.search(fields[9])) else "O"
    return fields
