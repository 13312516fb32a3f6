"""Entities, from character offsets or from one tag for each token."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

from nearfit.core.errors import InputError
from nearfit.core.records import Partial, Span
from nearfit.formats.readers.cells import as_string, is_number, mark
from nearfit.formats.readers.names import PARTIAL, fold
from nearfit.formats.readers.table import Fault, Request, Table, brief, is_list, log

TAG = re.compile(r"O|([BIESLUM])[-_](\S.*)", re.IGNORECASE)
UNKNOWN = "-"  # spaCy's tag for a token that may or may not be in an entity
COUNTING = (
    "Count offsets from 0 in characters, the end excluded; not in bytes, nor in UTF-16 units as "
    "JavaScript does."
)
_YES, _NO = {"1", "yes", "y"}, {"", "0", "no", "n"}
_BLANK = re.compile(r"\s|\\n")  # Label Studio spells out a line break.
_FORM = 'Give it as [start, end, label] or {"start": 0, "end": 4, "label": "LOC"}.'


def is_tag(word: str) -> bool:
    return word[:1].isupper() and TAG.fullmatch(word) is not None


def are_tags(words: Sequence[str]) -> bool:
    """Tell tags from classes that happen to look like them, such as O, or S-tier and B-tier."""
    tags = set(filter(is_tag, words))
    continued = any(f"B{tag[1:]}" in tags for tag in tags if tag[0] == "I")
    return continued or ("O" in tags and len(tags) > 1)


def partly_marked(table: Table, request: Request) -> list[bool]:
    column = next((name for name in table.columns if fold(name) == PARTIAL), PARTIAL)
    marks = [mark(row.cells.get(column)) for row in table.rows]
    odd = [row for row, word in zip(table.rows, marks, strict=True) if word not in _YES | _NO]
    if odd:
        cause = f"{column!r} is {brief(odd[0].cells[column])}"
        raise InputError(f"{odd[0].place}: {cause}. Write true or false, or rename the column.")
    if count := sum(partial := [word in _YES for word in marks]):
        log.info(f"{table.name}: by {column!r}, {count} examples are only partly marked.")
    return [request.options.partial or marked for marked in partial]


def spans_of_tags(tokens: Sequence[str], tags: Sequence[object]) -> tuple[Span, ...]:
    """Read IOB1, IOB2, BIOES or BILOU, for the text that has one space between tokens."""
    if len(tokens) != len(tags):
        raise Fault(f"there are {len(tokens)} tokens but {len(tags)} tags. Give one tag a token.")
    spans: list[Span] = []
    start, unfinished = 0, None
    for token, tag in zip(tokens, tags, strict=True):
        if not (match := TAG.fullmatch("O" if str(tag) == UNKNOWN else str(tag).strip())):
            raise Fault(
                f"{brief(tag)} is not an entity tag. A tag is O, or B-, I-, E- or S- and a type, "
                "such as B-LOC. Write the tags so, with names in place of numbers, name another "
                "column with --label, or pass --task class if these are classes."
            )
        end, prefix, label = start + len(token), match[0][0].upper(), match[2] or ""
        if label == unfinished and prefix in ("I", "M", "E", "L"):
            spans[-1] = Span(spans[-1].start, end, label)
        elif label:
            spans.append(Span(start, end, label))
        unfinished = label if prefix in ("B", "I", "M") else None
        start = end + 1
    return Partial(spans) if UNKNOWN in map(str, tags) else tuple(spans)


def cuts_word(text: str, *offsets: int) -> bool:
    # Only letters that have a case count: the scripts that are written without spaces have none.
    pairs = (text[max(offset - 1, 0) : offset + 1] for offset in offsets)
    return any(len(pair) == 2 and all(c.lower() != c.upper() for c in pair) for pair in pairs)


def read_spans(
    text: str, items: Sequence[object], tokens: list[str] | None, *, foreign: bool = False
) -> tuple[Span, ...]:
    """Check spans against their text, and give them in order, without spaces at their edges.

    `foreign` spans come from another tool, which may have counted something other than characters.
    """
    spans = sorted({_read_span(text, item, foreign) for item in items})
    cuts = (text[s.start - 1 : s.start].strip() or text[s.end : s.end + 1].strip() for s in spans)
    if tokens and any(cuts) and spans[-1].end <= len(tokens):
        raise Fault(
            "the offsets seem to count tokens. Count characters, with a space between tokens; or, "
            "if the last token is included, name the fields tokenized_text and ner."
        )
    for pair in pairwise(spans):
        if pair[1].start < pair[0].end:
            both = (f"{s.label} [{s.start}, {s.end}) {brief(text[s.start : s.end])}" for s in pair)
            raise Fault(f"the entities {' and '.join(both)} overlap. Keep one of the two.")
    return tuple(spans)


def _read_span(text: str, item: object, foreign: bool) -> Span:
    start, end, label, words = _parts(item)
    label = next(iter(label)) if is_list(label) and len(label) == 1 else label
    label = as_string(label, "an entity's label").strip()
    offsets = [as_string(n, "an offset") for n in (start, end) if is_number(n)]
    if not label or len(offsets) < 2 or not all(re.fullmatch(r"\d{1,9}", n) for n in offsets):
        raise Fault(f"{brief(item)} is not an entity. {_FORM}")
    start, end = map(int, offsets)
    covered = text[start:end]
    fault = ""
    if end > len(text):
        fault = f"ends too late: the text has {len(text)} characters"
    elif isinstance(words, str) and _BLANK.sub("", words) != _BLANK.sub("", covered):
        fault = f"should be {brief(words)}, but is {brief(covered)}"
    elif foreign and words is None and (meant := _in_other_units(text, start, end)):
        fault = f'is {brief(covered)}, but seems meant for {brief(meant)} (its "text" would tell)'
    if fault or not covered.strip():
        raise Fault(f"{label!r} at [{start}, {end}) {fault or 'covers no word'}. {COUNTING}")
    return Span(end - len(covered.lstrip()), start + len(covered.rstrip()), label)


def _in_other_units(text: str, start: int, end: int) -> str | None:
    """Where offsets cut a word, give the whole words that they mark in UTF-16 units or in bytes."""
    for encoding, size in (("utf-16-le", 2), ("utf-8", 1)) if cuts_word(text, start, end) else ():
        with suppress(UnicodeError):
            first, last = (
                len(text.encode(encoding)[: size * n].decode(encoding)) for n in (start, end)
            )
            if (words := text[first:last]) == words.strip() and not cuts_word(text, first, last):
                return words
    return None


def _parts(item: object) -> tuple[Any, Any, Any, Any]:
    """Give an entity's start, end and label, and its words if it states them."""
    if isinstance(item, list | tuple) and len(item) == 3:
        return item[0], item[1], item[2], None
    fields = item if isinstance(item, Mapping) else getattr(item, "__dict__", {})

    def first(*names: str) -> Any:
        return next((fields[name] for name in names if name in fields), None)

    start, end = first("start", "start_offset", "begin"), first("end", "end_offset")
    if is_list(both := first("span")) and len(both) == 2:
        start, end = both
    return start, end, first("label", "labels", "type", "entity", "tag"), first("text", "name")
