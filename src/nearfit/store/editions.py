"""Put a taxonomy, or a new edition of it, in the store."""

from collections import Counter
from dataclasses import dataclass

from nearfit.core.errors import InputError
from nearfit.core.records import Taxonomy
from nearfit.store.examples import Store
from nearfit.store.labels import Labels, Row, concept_cell


@dataclass(frozen=True)
class Edition:
    """How a taxonomy differs from the model's. Labels go by their new names."""

    added: list[str]
    renamed: dict[str, str]  # labels with another name, or another path: by what they were
    moved: list[str]  # to another parent
    reworded: list[str]  # in their synonyms or description
    dropped: list[str]
    left_behind: dict[str, list[int]]  # the labels that it lacks, and the ids of their examples


def _successors(old: Labels, new: Taxonomy) -> dict[str, str]:
    """Give each old label the new one that it has become.

    They are matched by id, then by label, and then a path by its last part, if only it has that.
    """
    by_id = {concept.id: label for label, concept in new.items() if concept.id}
    matches = {label: by_id[c.id] for label, c in old.taxonomy.items() if c.id in by_id}
    taken = set(matches.values())
    matches |= {x: x for x in old.known if x in new and x not in matches and x not in taken}
    taken = set(matches.values())
    left = [
        {label: c.name for label, c in part.items() if label not in done and label.endswith(c.name)}
        for part, done in ((old.taxonomy, matches), (new, taken))
    ]
    before, after = (Counter(paths.values()) for paths in left)
    by_name = {name: x for x, name in left[1].items() if name and before[name] == after[name] == 1}
    return matches | {label: by_name[name] for label, name in left[0].items() if name in by_name}


def compare(store: Store, new: Taxonomy) -> tuple[Edition, dict[str, str]]:
    """Also gives each old label its successor."""
    old = store.labels.read()
    successors = _successors(old, new)
    for label in (old.known.keys() - successors.keys()) & set(successors.values()):
        if store.labels.users(old.known[label]):
            raise InputError(
                f"This edition drops {label!r}, which has examples, and gives its name to another "
                "label. Nothing was changed. Rename it or merge it first."
            )
    pairs = [(a, b, old.taxonomy[a], new[b]) for a, b in successors.items() if a in old.taxonomy]
    outside = [label for label in old.known if label not in successors]
    users = {label: store.labels.users(old.known[label]) for label in outside}
    kept = {b for _, b, _, _ in pairs}
    edition = Edition(
        added=[label for label in new if label not in kept],
        renamed={a: b if a != b else now.name for a, b, was, now in pairs if was.name != now.name},
        moved=[
            b
            for _, b, was, now in pairs
            if successors.get(was.parent or "", was.parent) != now.parent
        ],
        reworded=[
            b
            for _, b, was, now in pairs
            if (was.synonyms, was.description) != (now.synonyms, now.description)
        ],
        dropped=[label for label in outside if label in old.taxonomy],
        left_behind={label: ids for label, ids in users.items() if ids},
    )
    return edition, successors


def install(store: Store, new: Taxonomy) -> Edition:
    """A dropped label that has examples stays, outside the taxonomy. Call it in a transaction."""
    edition, successors = compare(store, new)
    old, table = store.labels.read(), store.labels
    dropped = {old.known[label]: Row() for label in edition.dropped}
    for label in edition.left_behind.keys() & old.taxonomy.keys():
        concept = old.taxonomy[label]
        dropped[old.known[label]] = Row(label, concept.description or concept.name)
    table.put(dropped)
    store.rename({old.known[label]: now for label, now in successors.items() if label != now})
    ids, before = table.ensure(new), table.rows()
    rows = {ids[x]: Row(x, c.description, None, concept_cell(c, ids)) for x, c in new.items()}
    table.put({number: row for number, row in rows.items() if row != before[number]})
    return edition
