"""A token and its tag in each row. A blank row, or a new sentence number, begins a sentence."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise, takewhile
from numbers import Number

from nearfit.core.errors import InputError
from nearfit.core.limits import MAX_TEXT_CHARACTERS
from nearfit.formats.readers.cells import as_string, mark
from nearfit.formats.readers.names import INPUT_NAMES, TOKEN_NAMES, asked_labels, find_columns, fold
from nearfit.formats.readers.spans import TAG, UNKNOWN, are_tags, is_tag, spans_of_tags
from nearfit.formats.readers.table import Request, Row, Table, at, is_blank, is_empty, log
from nearfit.formats.readers.tenants import TenantReader

_WORDS = TOKEN_NAMES - {"text"}
_WHOLE = "(text|review|tweet|message|utterance|example|sample|seq|sequence)id"
_SENTENCE = re.compile(f"(sent|sentence|doc|document)(#|id|idx|index|no|nr|num|number)?|{_WHOLE}")


def convert(table: Table, request: Request) -> None:
    named = [column for column in table.columns if fold(column) in TOKEN_NAMES]
    # Inputs may come from a pipe, so those in a column of texts are not read ahead.
    likely = request.labelled or {*map(fold, named)} & _WORDS
    free = request.task in (None, "entities") and not (table.input_column or table.label_column)
    # A column that the user names may be one that a later dialect unpacks.
    absent = {fold(c) for c in request.options.inputs if not str(c).isdecimal()}
    absent -= {*map(fold, table.columns)}
    if not (table.tokenized or (likely and free and table.columns and not absent)):
        return
    head = [row for row in table.peek(1000) if not is_empty(row)]
    columns, options = table.columns[:50], request.options
    cells = {c: [_word(row.cells.get(c)) for row in head] for c in columns}
    tagged = [c for c in columns[not named :] if 2 * sum(map(is_tag, cells[c])) > len(head)]
    counters = [*takewhile(lambda c: all(w[-1:] in "0123456789" for w in cells[c]), columns[:-2])]
    chosen = [find_columns(table, column)[0] for column in options.inputs]
    token = [*chosen, *named, columns[len(counters)]][0]
    marks = [c for c in columns if _SENTENCE.fullmatch(fold(c)) and c != token]
    stated = any(re.match("sent(ence)?[#in]", fold(c)) and any(cells[c]) for c in marks)
    # A sentence's number stays or is left blank. A token's rises, and falls back at a new sentence.
    pairs = [(a, b) for a, b in pairwise(head) if not (b.after_gap or stated)]
    steps = {c: Counter(_step(a, b, c) for a, b in pairs) for c in counters}
    places = [c for c, seen in steps.items() if seen["falls"] and seen["rises"] > seen["stays"]]
    marks += [c for c, seen in steps.items() if seen["stays"] and c not in places]
    longer = sum(" " in word or word[:2] in ('["', "['") for word in cells.get(token, " "))
    # Beside only `sentence_id` and `word`, a label is a tag, and is refused if not written as one.
    bare = stated and named and not (chosen or {*map(fold, columns)} & INPUT_NAMES - _WORDS)
    shown = any(are_tags(cells[c]) for c in tagged) or (bare if request.labelled else marks)
    begun = [c for c in tagged if any(word.startswith("B-") for word in cells[c])]
    if not (table.tokenized or ((shown or begun) and 10 * longer < len(head))):
        return
    if not (table.tokenized or shown or stated or request.task):
        if not all(is_tag(word) for word in cells[begun[-1]]):
            return
        raise InputError(
            f"{table.name}: column {begun[-1]!r} could hold classes, or the tags of entities. Say "
            "which, with --task class or --task entities."
        )
    if len(chosen) > 1 or (options.label and len(asked_labels(request)) > 1):
        raise InputError(
            f"{table.name} has a token in each row. Give --text and --label once each."
        )
    usable = (*tagged, *map(str, range(2, len(columns) + 1)))
    asked = [c for c in asked_labels(request) if options.label or c in usable]
    tag = find_columns(table, asked[0])[0] if asked else _tag_column(tagged, cells)
    label = tag if asked else "entities"  # A model remembers the column only if it was chosen.
    if request.labelled and (len(columns) > 2 or not table.tokenized):
        log.info(f"{table.name}: tokens are in column {token!r}, tags in column {tag!r}.")
    if request.labelled and UNKNOWN in cells.get(tag, ()) and "O" not in cells[tag]:
        cause = f"column {tag!r} has the tag {UNKNOWN}, which means unknown, and no O"
        raise InputError(f"{table.name}: {cause}. Tag the words that are in no entity with O.")
    wanted = options.meta or options.id or options.time or not table.tokenized
    noted = [c for c in columns if request.labelled and wanted and c not in (token, tag)]
    tenant = TenantReader(table, request).column
    owners = [tenant] if tenant else []  # No sentence runs on into another customer's rows.

    def joined(sentence: list[Row]) -> Row:
        tags = [row.cells.get(tag) if request.labelled else "O" for row in sentence]
        known = (pair for pair in zip(sentence, map(str, tags), strict=True) if pair[1] != UNKNOWN)
        odd = (row for row, word in known if not TAG.fullmatch(word))
        with at(next(odd, sentence[0]).place):
            words = [as_string(row.cells.get(token), "a token") for row in sentence]
            more = {label: spans_of_tags(words, tags)} if request.labelled else {}
        notes = {c: _shared(sentence, c) for c in noted + owners}
        return Row(sentence[0].place, notes | more | {"text": " ".join(words)})

    rows = (Row(*row[:2]) for row in table.rows if not is_empty(row)) if stated else table.rows
    table.rows = map(joined, _sentences(rows, token, marks + owners, places))
    table.columns = tuple(dict.fromkeys((*table.columns, "text", label)))
    table.input_column, table.label_column, table.tokenized = "text", label, True
    table.task = "entities"


def _word(cell: object) -> str:
    return "" if is_blank(cell) else str(cell).strip() if isinstance(cell, str | Number) else " "


def _shared(sentence: list[Row], column: str) -> object:
    """Give a sentence's one value in a column, or else all that its tokens have."""
    cells = {word: row.cells[column] for row in sentence if (word := mark(row.cells.get(column)))}
    return cells.popitem()[1] if len(cells) == 1 else [*cells.values()] or None


def _step(before: Row, row: Row, column: str) -> str:
    old, new = ((len(number := mark(r.cells.get(column))), number) for r in (before, row))
    return "stays" if new in (old, (0, "")) else "rises" if new > old else "falls"


def _tag_column(tagged: list[str], cells: dict[str, list[str]]) -> str:
    """Take the last column of tags, unless it only marks entities within those before it."""
    if len(tagged) > 1 and not {"B-NP", "I-NP", "B-VP"} & set(cells[tagged[-2]]):  # not chunks
        outer, inner = ({n for n, tag in enumerate(cells[c]) if tag != "O"} for c in tagged[-2:])
        return tagged[-2 if inner < outer else -1]
    return [*cells, *tagged][-1]


def _sentences(rows: Iterable[Row], token: str, marks: list, places: list) -> Iterator[list[Row]]:
    sentence, size, last = list[Row](), 0, dict[str, str]()
    for row in rows:
        words = {column: _word(row.cells.get(column)).removesuffix(".0") for column in marks}
        now = last | {column: word for column, word in words.items() if word}
        anew = sentence and any(_step(sentence[-1], row, c) != "rises" for c in places)
        if ((empty := is_empty(row)) or row.after_gap or now != last or anew) and sentence:
            yield sentence
            sentence, size = [], 0
        sentence += [row] * (not empty)
        size, last = size + len(str(row.cells.get(token))) + 1, now
        if size > MAX_TEXT_CHARACTERS + 1:
            limit = f"the sentence passes the limit of {MAX_TEXT_CHARACTERS:,} characters"
            raise InputError(f"{sentence[0].place}: {limit}. Put a blank line after each sentence.")
    yield from [sentence] * bool(sentence)
