"""Examples that can be read, but may not be what their author meant."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from nearfit.core.errors import InputError
from nearfit.core.records import Example, Span, labels_of, relabelled
from nearfit.formats.readers.cells import as_items, as_list, mark
from nearfit.formats.readers.names import fold
from nearfit.formats.readers.spans import COUNTING, cuts_word
from nearfit.formats.readers.table import Layout, Table, brief, grouped, is_list, listing, log

_UNSEEN, _WHOLE = re.compile(r"[\s\u00ad\u200b\ufeff]+"), re.compile(r"([^=]+=)?-?\d+\.0")
MOST_COMPARISONS = 100_000  # of new labels with known ones, letter by letter
_FAILED_FORMULAS = {"#N/A", "#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#ERROR!"}
_IN_NAMES = "/+ "
_SEPARATORS = "\n\t,;|#" + _IN_NAMES
_TOTAL = re.compile(r"(?:(?:grand |sub)?totals?|sum|summe|gesamt)\s*:?((?: [-+]?\d\S*)*)(?: rows)?")


def row_of_totals(table: Table, layout: Layout) -> None:
    """Leave out a last row that counts the others. Any other total might be an example."""
    *others, last = table.peek(None)
    total = _TOTAL.fullmatch(" ".join(filter(None, map(mark, last.cells.values()))))
    if not (total and others) or table.input_column:
        return
    labels = {mark(row.cells.get(layout.labels[0])) for row in others}
    if set(total[1].split()) == {str(len(others))}:
        table.leave_out(lambda row: row is last and "that counts the other rows")
    elif mark(last.cells.get(layout.labels[0])) not in labels:
        raise InputError(f"{last.place} looks like a total. Remove it, or move it up to learn it.")


def joined_labels(table: Table, column: str) -> None:
    """Refuse labels that are made of other labels, such as `red big` beside `red` and `big`."""
    cells = ((row.cells.get(column), row.place) for row in reversed(table.peek(None)))
    places = {cell.strip(): place for cell, place in cells if isinstance(cell, str)}
    labels = {label for label in places if not is_list(as_list(label))}
    for separator in (s for s in _SEPARATORS if any(s in label for label in labels)):
        parts = {label: tuple(as_items(label, separator)) for label in labels}
        orders = Counter(map(frozenset, set(parts.values())))
        # One name often holds another, as `very good` holds `good`. So all its parts must be names.
        enough = all if separator in _IN_NAMES and fold(column) != "tags" else any
        for label in sorted(label for label in labels if len(parts[label]) > 1):
            if orders[frozenset(parts[label])] > 1 or enough(p in labels for p in parts[label]):
                raise InputError(
                    f"{places[label]}: {brief(label)} could be one label or several. To split it, "
                    f"pass --label-separator {separator!r}. To keep it whole, pass --task class, "
                    'or write each set of labels as a list such as ["a"].'
                )


def _bare(label: str) -> str:
    return _UNSEEN.sub("", unicodedata.normalize("NFKC", label)).casefold()


def _whole(label: str) -> str:
    return label[:-2] if label.endswith(".0") and _WHOLE.fullmatch(label) else label


def resemblances(new: Sequence[str], known: Collection[str]) -> dict[str, list[str]]:
    """Give each new label the known ones that it may be a slip for."""

    def plain(label: str) -> str:
        return _whole(_bare(label))

    too_many, wanted = len(new) * len(known) > MOST_COMPARISONS, {*map(plain, new)}
    compared = (label for label in known if not too_many or plain(label) in wanted)
    spelt = grouped(compared if new else (), plain)

    def alike(name: str) -> list[str]:
        if name in spelt or too_many:
            return spelt.get(name, [])
        output = name[: name.find("=") + 1]  # which all the labels of one output begin with
        own, others = name[len(output) :], [o[len(output) :] for o in spelt if o.startswith(output)]
        cut_short = [other for other in others if len(own) > 3 and other.startswith(own)]
        nearest = difflib.get_close_matches(own, others, 2, 0.75) or cut_short[:2]
        close = [output + other for other in nearest]
        # Labels that are numbered differ by design.
        digits = re.findall(r"\d+", name)
        return [label for c in close if re.findall(r"\d+", c) == digits for label in spelt[c]]

    return {name: alike(plain(name)) for name in new}


def of_new_labels(new: Mapping[str, Sequence[str]]) -> list[str]:
    meant = {name: " or ".join(map(brief, alike)) for name, alike in new.items() if alike}
    warnings = [
        f"The label {brief(name)} is new. Did you mean {guess}?" for name, guess in meant.items()
    ]
    others = [name for name in new if name not in meant]
    return warnings + [f"New label{'s' * (len(others) > 1)}: {listing(others)}."] * bool(others)


def whole_numbers_alike(examples: list[Example], known: Collection[str] = ()) -> list[Example]:
    """Read 1.0 as 1 where both occur, as when a column has passed through a data frame."""
    names = {name for example in examples for name in labels_of(example.target)}
    preferred = {_whole(name): name for name in (*sorted(names, key=len, reverse=True), *known)}
    for name in sorted(names - {*known}):
        if (same := preferred[_whole(name)]) != name:
            log.warning(f"The label {brief(name)} is read as {brief(same)}.")
            examples = [replace(e, target=relabelled(e.target, name, same)) for e in examples]  # type: ignore[arg-type]
    return examples


def alike_labels(name: str, labels: Iterable[str]) -> None:
    for group in grouped(labels, _bare).values():
        if len(group) > 1:
            same = len({label.strip() for label in group}) == 1
            outcome = "read as one" if same else "kept apart; make them alike if they are one"
            cause = f"the labels {listing(group)} differ only in case, spaces or Unicode form"
            log.warning(f"{name}: {cause}. They are {outcome}.")


def odd_examples(places: Iterable[str], examples: Iterable[Example]) -> None:
    """Tell of each kind of oddity once, at its first place."""
    failed, spans = [], []
    for place, example in zip(places, examples, strict=True):
        text = example.input if isinstance(example.input, str) else ""
        failed += [(place, v) for v in (text, *labels_of(example.target)) if v in _FAILED_FORMULAS]
        parts = example.target if isinstance(example.target, tuple) else ()
        spans += [(place, text, span) for span in parts if isinstance(span, Span)]
    for place, value in failed[:1]:
        log.warning(
            f"{place}: {value} may be a failed formula ({len(failed)} in all), but is read as is."
        )
    cut = [(place, text, s) for place, text, s in spans if cuts_word(text, s.start, s.end)]
    for place, text, span in cut[:1]:
        cause = f"{place}: the entity {brief(text[span.start : span.end])} is cut inside a word"
        short = sum(not cuts_word(text, s.start, s.end + 1) for _, text, s in cut)
        if short > max(len(spans) / 2, 2):
            raise InputError(f"{cause}, and most entities end one letter early. {COUNTING}")
        log.warning(f"{cause} ({len(cut)} in all), and is learnt so.")
