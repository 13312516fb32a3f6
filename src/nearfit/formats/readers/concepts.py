"""A taxonomy's labels from rows, and the checks that make them a tree."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from nearfit.core import limits
from nearfit.core.errors import InputError
from nearfit.core.records import Concept
from nearfit.formats.readers.cells import as_items, as_string
from nearfit.formats.readers.names import by_fold
from nearfit.formats.readers.table import Fault, Table, brief, is_empty, listing

COLUMNS = ("label", "name", "synonyms", "description", "parent", "id")
SYNONYM_SEPARATOR = "|"


class Entry(NamedTuple):
    place: str
    label: str
    concept: Concept


def table_entries(table: Table) -> Iterator[Entry]:
    # Objects of one file may spell a name in different ways, so a field can have several columns.
    spellings = by_fold(table.columns)
    if "label" not in spellings or table.input_column:
        raise InputError(
            f"{table.name} has no column 'label'; its columns are {listing(table.columns)}. "
            f"Name a taxonomy's columns in its first row, from {', '.join(COLUMNS)}."
        )
    fields = {column: name for name in COLUMNS for column in spellings.get(name, ())}
    for row in table.rows:
        if is_empty(row):
            continue
        values: dict[str, Any] = {}
        try:
            for column in fields.keys() & row.cells.keys():
                if (name := fields[column]) in values:
                    raise Fault(f"there are two columns for {name!r}. Keep one.")
                values[name] = row.cells[column]
            yield Entry(row.place, _text(values.get("label"), "the label"), _concept(values))
        except Fault as fault:
            raise InputError(f"{row.place}: {fault}") from None


def _concept(values: dict[str, Any]) -> Concept:
    synonyms = as_items(values.get("synonyms"), SYNONYM_SEPARATOR)
    return Concept(
        _text(values.get("name"), "the name"),
        tuple(filter(None, (_text(synonym, "a synonym") for synonym in synonyms))),
        as_string(values.get("description"), "the description"),
        _text(values.get("parent"), "the parent") or None,
        _text(values.get("id"), "the id") or None,
    )


def _text(cell: object, what: str) -> str:
    return "" if cell is None else as_string(cell, what).lstrip("\ufeff").strip()


def check_size(place: str, count: int) -> None:
    if count > limits.MAX_LABELS:
        cause = f"there are more labels than the limit of {limits.MAX_LABELS:,}"
        raise InputError(f"{place}: {cause}. Leave out some branches.")


def as_taxonomy(entries: Iterable[Entry]) -> dict[str, Concept]:
    """Give the labels in order, or raise InputError at the first that is bad."""
    taxonomy, places, id_places = dict[str, Concept](), dict[str, str](), dict[str, str]()
    for place, label, concept in entries:
        if not label:
            raise InputError(f"{place}: the label is empty. Fill it in, or remove the row.")
        if label in places:
            cause = f"the label {brief(label)} is also at {places[label]}"
            raise InputError(f"{place}: {cause}. Give each label once.")
        if concept.id in id_places:
            cause = f"the id {brief(concept.id)} is also at {id_places[concept.id]}"
            raise InputError(f"{place}: {cause}. Give each label its own id.")
        taxonomy[label], places[label] = concept, place
        if concept.id:
            id_places[concept.id] = place
        check_size(place, len(taxonomy))
    for label, concept in taxonomy.items():
        if concept.parent and concept.parent not in taxonomy:
            # A frame writes 12 as 12.0 in a column that has gaps, as the parents have.
            if (whole := concept.parent.removesuffix(".0")) not in taxonomy:
                cause = f"the parent {brief(concept.parent)} is not one of the labels"
                raise InputError(f"{places[label]}: {cause}. Add it, or correct it.")
            taxonomy[label] = replace(concept, parent=whole)
    _check_cycles(taxonomy, places)
    return taxonomy


def _check_cycles(taxonomy: dict[str, Concept], places: dict[str, str]) -> None:
    reached_from: dict[str, str] = {}
    for start in taxonomy:
        label: str | None = start
        chain = []
        while label and label not in reached_from:
            reached_from[label] = start
            chain.append(label)
            label = taxonomy[label].parent
        if chain and label and reached_from[label] == start:
            cycle = listing([*chain[chain.index(label) :], label])
            raise InputError(f"{places[label]}: the parents form a cycle: {cycle}. Change one.")
