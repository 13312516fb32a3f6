"""Store examples, and change them."""

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

from nearfit.api import cautions, staleness, trials
from nearfit.api.handle import ModelHandle
from nearfit.api.renewing import keep_up
from nearfit.api.transactions import NOBODY, Reply, transaction
from nearfit.core.errors import InputError, StoreError
from nearfit.core.predictions import Suspect
from nearfit.core.progress import progress
from nearfit.core.records import (
    Example,
    Targets,
    as_a_persons,
    for_output,
    full_label,
    labels_of,
    parts_of,
    teacher_of,
)
from nearfit.store import codec
from nearfit.store.examples import Store
from nearfit.store.history import Author, Conflict

log = logging.getLogger("nearfit")

TAUGHT = "teacher"  # a kind of change


def add(
    handle: ModelHandle,
    examples: Sequence[Example],
    by: Author = NOBODY,
    check: Callable[[Store], Example | None] | None = None,
    kind: str = "add",
    *,
    random: bool = False,
    tests: bool = True,
) -> Reply:
    """Store examples. They are encoded first, so that a failure leaves the model as it was.

    `check` runs in the transaction. It may refuse, or give a stored example that makes the change
    needless. With it, the reply has the first example's `version`.
    The kind "edit" goes by the examples' ids, and not by their keys. The kind TAUGHT leaves out
    the answers that are stored already, and the labels that have gone.
    The model is tested on the examples, unless `tests` is off. `random` says that they were drawn
    at random.
    """
    snapshots = handle.snapshots(shared=True)
    snapshot = next(iter(snapshots.values()))
    before = snapshot.store.for_output("").for_tenant(handle.tenant)
    examples = [*map(before.with_tenant, examples)]
    twins = before.identical_to(examples)
    tested = () if not tests else range(len(examples)) if random else _news(before, examples, twins)
    news = {number: examples[number] for number in tested}
    # An input that is stored mostly comes back unchanged. If not, it is encoded afterwards.
    wanted = [n for n in range(len(examples)) if n not in twins or len(examples) == 1]
    with progress("Encoding", len(wanted), "examples") as bar:
        attempts, encoded = trials.test(snapshots, news)
        rest = [number for number in wanted if number not in encoded]
        bar.update(len(wanted) - len(rest))
        blocks = snapshot.base.encoded([examples[number].input for number in rest], bar.update)
        encoded |= zip(rest, blocks, strict=True)

    with transaction(handle, kind, by) as change:
        store = change.store
        if store.schema != before.schema:
            raise StoreError(f"The model in {handle.folder.path} was replaced. Try again.")
        labels = store.labels.read()
        known = labels.known
        twin, kept = check and check(store), examples
        if twin:
            kept = []
        elif kind != "edit":
            kept = _not_outranked(store, kept, known) if kind == TAUGHT else _claimed(store, kept)
        names = dict.fromkeys(name for example in kept for name in labels_of(example.target))
        for name in [name for name in names if labels.taxonomy and name not in known]:
            raise InputError(
                f"The label {name!r} is not in the taxonomy. `nearfit labels add` adds it."
            )
        stored = store.add(kept, change.entry, by_id=kind == "edit")
        change.gone = [old.serial for old in stored.replaced.values()]
        change.reply = {"ids": (ids := [twin.id] if twin else stored.ids)}
        # Another model has other ids for its labels.
        for output, tried in attempts.items() if store.is_same_model(before) else ():
            store.record_trials({ids[n]: a for n, a in tried.items()}, change.entry, random, output)
        change.reply |= {name: change.entry.counts[name] for name in ("added", "updated")}
        change.reply |= {"version": store.history.version(ids[0])} if check and ids else {}
        change.reply |= cautions.new_labels(names, known)
    warnings = change.reply.get("warnings", []) + cautions.of_disagreements(
        kept, stored.disagreements
    )
    warnings += cautions.of_overwritten(kept, stored.replaced) if kind == "add" else []

    record = handle.record()
    if store.is_same_model(before) and record.name == snapshot.name and len(kept) == len(examples):
        encoded = {stored.serials[n]: rows for n, rows in encoded.items() if n in stored.serials}
        is_due = (
            encoded and not handle.background and staleness.is_due(before.for_tenant(None), record)
        )
        for theirs in handle.outputs().values() if encoded else ():
            theirs.loader.take_in(snapshot, encoded, only_cache=bool(is_due))
    del encoded, snapshot, snapshots  # A renewal needs their room.
    keep_up(handle)
    return change.reply | ({"warnings": warnings} if warnings else {})


def _news(store: Store, examples: Sequence[Example], stored: Collection[int]) -> list[int]:
    """Give the places of those that say what no person has said. Some have `stored` inputs."""
    news, again = {*range(len(examples))} - {*stored}, [*stored]
    for output in store.schema.outputs:
        twins = store.for_output(output).identical_to([examples[number] for number in again])
        for place, example in for_output(output, (examples[number] for number in again)).items():
            if not (twin := twins.get(place)) or teacher_of(twin) or twin.target != example.target:
                news.add(again[place])
    return sorted(news)


def _not_outranked(
    store: Store, examples: Sequence[Example], known: Collection[str]
) -> list[Example]:
    """Keep of each example the outputs that its input has no answer for, if their labels stay."""
    parts: list[dict[str, Any]] = [{} for _ in examples]
    for output in store.schema.outputs:
        twins = store.for_output(output).identical_to(examples)
        for number, example in for_output(output, examples).items():
            labels = (full_label(output, name) for name in labels_of(example.target))
            if number not in twins and all(label in known for label in labels):
                parts[number][output] = example.target
    kept = ((example, own) for example, own in zip(examples, parts, strict=True) if own)
    return [replace(example, target=own.get("", Targets(own))) for example, own in kept]


def _claimed(store: Store, examples: Sequence[Example]) -> list[Example]:
    """A teacher's example may come back in an export. Whoever has corrected it makes it theirs."""
    marked = {number: example for number, example in enumerate(examples) if teacher_of(example)}
    twins = {
        output: store.for_output(output).identical_to([*marked.values()])
        for output in store.schema.outputs
    }
    examples, overruled = [*examples], 0
    for place, (number, example) in enumerate(marked.items()):
        given = parts_of(example.target)
        stored = {output: twin for output in given if (twin := twins[output].get(place))}
        theirs = {output: twin.target for output, twin in stored.items() if not teacher_of(twin)}
        changed = {output for output, twin in stored.items() if twin.target != given[output]}
        overruled += bool(changed & theirs.keys())
        if changed - theirs.keys() or len(theirs) == len(given):
            example, parts = as_a_persons(example), {x: given[x] for x in changed} | theirs
        else:
            parts = {output: target for output, target in given.items() if output not in theirs}
        examples[number] = replace(example, target=parts.get("", Targets(parts)))
    if overruled:
        log.warning("%d model-labelled rows took the answer that a person has stored.", overruled)
    return examples


def check_version(store: Store, number: int, version: int) -> None:
    store.history.check_version(store.by_id(number).id, version)


def confirm(handle: ModelHandle, number: int, version: int, by: Author) -> Reply:
    """Note that a person has checked an example, so that it is no suspect until it changes."""
    example, snapshots = as_a_persons(handle.store().by_id(number)), handle.snapshots(shared=True)
    attempts, _ = trials.test(snapshots, {number: example})
    with transaction(handle, "confirm", by) as change:
        check_version(change.store, number, version)
        change.store.confirm(as_a_persons(change.store.by_id(number)), change.entry)
        for output, tried in attempts.items():
            if change.store.is_same_model(snapshots[output].store):
                change.store.record_trials(tried, change.entry, False, output)
        change.reply = {"ids": [number], "version": change.entry.number}
    return change.reply


def edit(handle: ModelHandle, example: Example, version: int, by: Author) -> Reply:
    return add(
        handle, [example], by, lambda store: check_version(store, example.id, version), "edit"
    )


def accept(handle: ModelHandle, suspects: Sequence[Suspect], by: Author) -> Reply:
    """Give examples the answers that `check` suggests for them, as one change."""

    def unchanged(store: Store) -> None:
        for suspect in suspects:
            theirs = store.for_output(suspect.output)
            labels = theirs.labels.read().known.keys()
            example, now = suspect.example, theirs.by_id(suspect.example.id)
            same = codec.alike(now, example) and (now.key, now.meta) == (example.key, example.meta)
            if not (same and labels >= {*labels_of(suspect.suggestion.target or ())}):
                raise Conflict(
                    f"Example {example.id} or a label has changed since it was checked. "
                    "Nothing was relabelled. Check again."
                )

    relabelled: dict[int, Example] = {}
    for suspect in suspects:
        if (target := suspect.suggestion.target) is not None:
            if suspect.output:  # Another of its outputs may be in doubt too.
                other: Any = relabelled.get(suspect.example.id)
                target = Targets({**(other.target if other else {}), suspect.output: target})
            relabelled[suspect.example.id] = replace(suspect.example, target=target)
    # The labels are the model's own, so they test nothing.
    return add(handle, [*relabelled.values()], by, unchanged, "edit", tests=False)
