"""Targets: which task a column of them sets, and what each cell means."""

import re
from collections.abc import Container, Mapping, Sequence
from numbers import Integral
from typing import Any

from nearfit.core.limits import MAX_LABELS
from nearfit.core.records import Partial, Span, Target, Task
from nearfit.formats.readers.cells import (
    NumberReader,
    as_items,
    as_labels,
    as_list,
    as_string,
    is_number,
)
from nearfit.formats.readers.names import SPANS
from nearfit.formats.readers.spans import TAG, UNKNOWN, are_tags, is_tag, read_spans, spans_of_tags
from nearfit.formats.readers.table import Fault, Request, brief, is_blank, is_list, listing

LONGEST_NAME, USUAL_NAME = 10, 3  # words


def _is_span(part: Any) -> bool:
    return isinstance(part, Mapping | Span) or is_list(part)


def infer_task(cells: Sequence[object], column: str, texts: list[Any], decimal_comma: bool) -> Task:
    values = [_unwrap(cell) for cell in cells if not is_blank(cell)]
    tagged = map(_tags, values[:200])
    if any(UNKNOWN in tags or ("O" in tags and are_tags(tags)) for tags in tagged):
        return "entities"
    lists = [value for value in values if is_list(value)]
    if 2 * len(lists) > len(values) or any(map(is_list, cells)):
        return _task_of_lists(lists, column, texts if is_list(as_list(texts[0])) else [])
    numbers = [value for value in values if is_number(value)]
    if 2 * len(numbers) <= len(values):
        return "class"
    # 8.0 is not written as a whole number.
    fractions = [value for value in numbers if not str(value).strip().lstrip("-+−").isdecimal()]
    named = column.endswith(("score", "rating", "grade"))
    different = {str(number).strip() for number in numbers}
    if not fractions:
        return "score" if named and len(different) > 2 else "class"
    if different <= {"0.0", "1.0"} and not named:  # as a frame holds 0 and 1 beside a gap
        return "class"
    commas = [value for value in fractions if "," in str(value)]
    if commas and not (decimal_comma or named or column == "value"):
        raise Fault(
            f"{brief(commas[0])} could be a score with a decimal comma, or two labels. "
            "Say which, with --task score or --label-separator ,"
        )
    return "score"


def as_words(cells: Sequence[object], known: Container[str]) -> list[object]:
    """Put a word in place of each code of a taxonomy, lest it pass for a score or a tag."""
    return ["code" if is_number(c) or (isinstance(c, str) and c in known) else c for c in cells]


def _task_of_lists(lists: list[Any], column: str, tokens: list[Any]) -> Task:
    parts = [part for value in lists for part in value]
    spans = any(map(_is_span, parts))
    aligned = [len(as_items(sentence)) for sentence in tokens] == [*map(len, lists)]
    numbered = aligned and (column == "tags" or all(map(is_number, parts)))
    tags = numbered or column == "nertags" or all(TAG.fullmatch(str(part)) for part in parts)
    if spans or (tokens and tags) or (column in SPANS[:4] and not parts):
        return "entities"
    if column == "labels" or any(len(value) > 1 for value in lists):
        return "multilabel"
    if any(len(value) == 0 for value in lists):
        raise Fault(
            "some rows have no label, and none has more than one. Remove those rows, or pass "
            "--task multilabel if no label is a right answer."
        )
    return "class"


def _unwrap(cell: object) -> Any:
    """Give the list in a cell, if it holds one. spaCy puts entities under a key."""
    cell = as_list(cell)
    return cell.get("entities", cell) if isinstance(cell, Mapping) else cell


def _tags(cell: object) -> list[str]:
    """Give a tag for each word, if a cell holds those: in a list, or as `O B-LOC`."""
    parts = re.split("[ ,]+", cell.strip()) if isinstance(cell, str) else as_items(cell)
    known = [part for part in parts if str(part) != UNKNOWN]
    return parts if known and all(isinstance(tag, str) and is_tag(tag) for tag in known) else []


def are_names(texts: Sequence[Any], cells: Sequence[Any]) -> bool:
    """Tell bare names and their types from tags, from damaged lists, and from texts' classes."""
    if not all(isinstance(value, str) and value.strip() for value in (*texts, *cells)):
        return False
    words = sorted(len(text.split()) for text in texts)
    short = words[-1] <= LONGEST_NAME and words[(len(words) - 1) // 2] <= USUAL_NAME
    return short and not any(
        all(map(is_tag, cell.split())) or re.search(r"[][{}]|^\W|^\d+\W", cell)
        for cell in {cell.strip() for cell in cells}
    )


class TargetReader:
    """Makes cells into targets, and notes each way that a label was spelt."""

    def __init__(self, task: Task, request: Request, cells: list[Any], exported: bool) -> None:
        self.task, self.exported = task, exported
        self.separator, self.known = request.separator, request.known
        self.spellings = set[str]()
        self.names = False  # whether each text is a name, and each cell its type
        # One label that looks like a list, among others that do not, is just a name.
        self.listed = task == "class" and not exported and all(map(is_list, map(as_list, cells)))
        self.scores = NumberReader("the score", cells if task == "score" else ())

    def read(self, cell: Any, text: Any, tokens: list[str] | None) -> Target:
        plain: Any = {"class": self._class, "multilabel": self._labels, "score": self._score}
        target = plain[self.task](cell) if self.task in plain else self._spans(cell, text, tokens)
        if len(self.spellings) > MAX_LABELS:
            limit = f"by here there are more different labels than the limit of {MAX_LABELS:,}"
            raise Fault(f"{limit}. Check --label, and pass --task score for amounts.")
        return target

    def _name(self, cell: object) -> str:
        # Where labels come first, joined files leave a byte-order mark before one.
        if (spelling := as_string(cell, "the label").lstrip("\ufeff")).strip():
            if self.known is not None and spelling.strip() not in self.known:
                raise Fault(
                    f"the label {brief(spelling.strip())} is not in the taxonomy. Correct it, or "
                    "add it with `nearfit labels import` or `nearfit labels add`."
                    + " If it is several labels, pass --label-separator."
                    * bool(not self.separator and re.search("[,;|#]", spelling))
                )
            self.spellings.add(spelling)
        return spelling.strip()

    def _class(self, cell: Any) -> str:
        cell = as_list(cell) if self.listed else cell
        if is_list(cell) and any(map(_is_span, cell)):
            raise Fault(
                "these are entities, but the model gives classes. Fit with --task entities."
            )
        if is_list(cell) and len(cell) > 1:
            cause = f"there are {len(cell)} labels ({listing(cell)}), but a class model takes one"
            raise Fault(f"{cause}. Keep one, or fit with --task multilabel.")
        cell = next(iter(cell), None) if is_list(cell) else cell
        if not (name := self._name(cell)):
            raise Fault(
                "the label is empty. Fill it in or remove the row; if no label is a right "
                "answer, fit with --task multilabel."
            )
        return name

    def _labels(self, cell: Any) -> tuple[str, ...]:
        if isinstance(as_list(cell), str) and re.match(r"\s*\[\s*['\"]", cell):
            raise Fault(f'{brief(cell)} is not a valid list. Write it as ["a", "b"].')
        names = [self._name(part) for part in as_labels(cell, self.separator, self.known)]
        if len(names) > len(set(names)) and set(names) <= {"0", "1", "True", "False"}:
            raise Fault(
                f"{brief(cell)} marks labels by their position. Give the labels' names, or in "
                "Python pass all the rows as one 2-D array."
            )
        return tuple(sorted(set(names) - {""}))

    def _score(self, cell: Any) -> float:
        if (score := self.scores.read(cell)) is not None:
            return score
        raise Fault(
            f"the score {brief(cell)} is not a number. Correct it or remove the row; if these "
            "are names of classes, fit with --task class."
        )

    def _spans(self, cell: Any, text: str, tokens: list[str] | None) -> tuple[Span, ...]:
        items = () if is_blank(cell) else _tags(cell) or _unwrap(cell)
        if self.names:
            items = [[0, len(text), cell.strip()]]
        if not is_list(items):
            raise Fault(
                f'the entities should be a list such as [[0, 4, "LOC"]], but are {brief(cell)}. '
                f"In a list of names, every row has a type, and a name of up to {LONGEST_NAME} "
                f"words; half of them, of up to {USUAL_NAME}."
            )
        if len(items) and all(isinstance(item, str | Integral) for item in items):
            items = spans_of_tags(text.split(" ") if tokens is None else tokens, items)
        spans = read_spans(text, items, tokens, foreign=not self.exported)
        self.spellings.update(span.label for span in spans)
        return Partial(spans) if isinstance(items, Partial) else spans
