"""Warnings about examples that can be read, but may not be what their author meant."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from nearfit.readers.cells import as_list
from nearfit.readers.spans import COUNTING
from nearfit.readers.table import brief, is_list, listing, log
from nearfit.records import Example, Span, labels_of

_FAILED_FORMULAS = {"#N/A", "#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#ERROR!"}


def joined_labels(name: str, cells: Sequence[Any]) -> None:
    """Warn if the parts of some label are also parts of others, as in red#big and big#red."""
    labels = {cell for cell in cells if isinstance(cell, str)}
    labels = {label for label in labels if not is_list(as_list(label))}
    for separator in sorted(set(",;|#+/") & set("".join(labels))):
        parts = {label: {part.strip() for part in label.split(separator)} for label in labels}
        sets = Counter(frozenset(found) for found in parts.values())
        for label in sorted(label for label in labels if len(parts[label]) > 1):
            if sets[frozenset(parts[label])] > 1 or parts[label] & labels:
                log.warning(
                    "%s: labels such as %s look like several joined by %r, but are read as one. "
                    "To split them, pass --label-separator %r.",
                    *(name, brief(label), separator, separator),
                )
                return


def alike_labels(name: str, labels: Iterable[str]) -> None:
    alike: dict[str, list[str]] = {}
    for label in dict.fromkeys(labels):
        seen = re.sub(r"[\s\u00ad\u200b\ufeff]+", "", unicodedata.normalize("NFKC", label))
        alike.setdefault(seen.casefold(), []).append(label)
    for group in alike.values():
        if len(group) > 1:
            same = len({label.strip() for label in group}) == 1
            outcome = "read as one" if same else "kept apart; make them alike if they are one"
            log.warning(
                "%s: the labels %s differ only in case, spaces or Unicode form. They are %s.",
                *(name, listing(group), outcome),
            )


def odd_examples(places: Iterable[str], examples: Iterable[Example]) -> None:
    """Warn once of each kind of oddity, at its first place."""
    failed: list[tuple[str, str]] = []
    cut: list[tuple[str, str]] = []
    for place, example in zip(places, examples, strict=True):
        text = example.input if isinstance(example.input, str) else ""
        failed += [(place, v) for v in (text, *labels_of(example.target)) if v in _FAILED_FORMULAS]
        for span in example.target if isinstance(example.target, tuple) else ():
            if isinstance(span, Span) and (_in_word(text, span.start) or _in_word(text, span.end)):
                cut.append((place, brief(text[span.start : span.end])))
    if failed:
        log.warning(
            "%s: %s is how a spreadsheet shows a formula that failed (%d in all), but is read as "
            "it stands. Correct or remove such rows.",
            *(*failed[0], len(failed)),
        )
    if cut:
        log.warning(
            "%s: the entity %s begins or ends inside a word (%d in all). %s",
            *(*cut[0], len(cut), COUNTING),
        )


def _in_word(text: str, offset: int) -> bool:
    # Only letters that have a case count: the scripts that are written without spaces have none.
    around = text[max(offset - 1, 0) : offset + 1]
    return len(around) == 2 and all(letter.lower() != letter.upper() for letter in around)
