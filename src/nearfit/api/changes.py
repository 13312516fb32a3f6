"""The changes to a model's examples and labels. Each is logged in its own transaction.

Each gives a reply, in terms of JSON, which a request that is sent again gets too.
"""

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

from nearfit.api.handle import ModelHandle
from nearfit.core.errors import InputError, StoreError
from nearfit.core.predictions import Suspect
from nearfit.core.progress import progress
from nearfit.core.records import Example, as_a_persons, in_time_order, labels_of, teacher_of
from nearfit.formats.readers import plausibility
from nearfit.formats.readers.cells import as_string
from nearfit.formats.readers.table import at
from nearfit.store import codec
from nearfit.store import undo as undoing
from nearfit.store.bases import read_bases, write_bases
from nearfit.store.cache import Arrays
from nearfit.store.examples import Store
from nearfit.store.history import Author, Conflict, Entry
from nearfit.training.renewal import drop_renewals, holds_erased, holds_undone, is_due

log = logging.getLogger("nearfit")

Reply: TypeAlias = dict[str, Any]
# It gives its part of the reply, and the serials that are no more.
Work: TypeAlias = Callable[[Store, Entry], tuple[Reply, Sequence[int]]]
NOBODY = Author()
_IN_THE_BASE = "The base was trained since. It keeps what it learnt until a refit."
TAUGHT, WITHDRAWN = "teacher", "withdraw"  # kinds of change


def _change(handle: ModelHandle, kind: str, by: Author, work: Work) -> Reply:
    with handle.writing() as store:
        if (reply := store.history.replied(by)) is not None:
            return reply
        reply, serials = work(store, entry := store.history.begin(kind))
        reply["change"] = entry.close(by)
        store.history.remember(by, reply)
    for base in read_bases(store.db) if serials else ():
        handle.folder.cache(store, base).erase(serials)
    return reply


def _new_labels(names: Collection[str], known: Collection[str]) -> Reply:
    new = plausibility.resemblances([name for name in names if name not in known], known)
    return {"new_labels": new, "warnings": plausibility.of_new_labels(new)} if new else {}


def _not_outranked(
    store: Store, examples: Sequence[Example], known: Collection[str]
) -> list[Example]:
    twins = store.identical([example.input for example in examples], store.clock)
    return [
        example
        for number, example in enumerate(examples)
        if number not in twins and all(name in known for name in labels_of(example.target))
    ]


def _owned(store: Store, examples: Sequence[Example]) -> list[Example]:
    """A teacher's example may come back in an export. Whoever has corrected it makes it theirs."""
    marked = [number for number, example in enumerate(examples) if teacher_of(example)]
    twins, found = store.identical([examples[n].input for n in marked], store.clock), [*examples]
    overruled = 0
    for place, twin in twins.items():
        own = found[number := marked[place]]
        if not teacher_of(twin):
            found[number] = replace(as_a_persons(own), target=twin.target)
            overruled += twin.target != own.target
        elif twin.target != own.target:
            found[number] = as_a_persons(own)
    if overruled:
        log.warning("%d model-labelled rows took the answer that a person has stored.", overruled)
    return found


def add(
    handle: ModelHandle,
    examples: Sequence[Example],
    by: Author = NOBODY,
    check: Callable[[Store], Example | None] | None = None,
    kind: str = "add",
) -> Reply:
    """Store examples. They are encoded first, so that a failure leaves the model as it was.

    `check` runs in the transaction. It may refuse, or give a stored example that makes the change
    needless. With it, the reply has the first example's `version`.
    The kind "edit" goes by the examples' ids, and not by their keys. The kind TAUGHT leaves out
    the inputs that have been stored meanwhile, and the labels that have gone.
    """
    before, ready = handle.snapshot(), dict[int, Arrays]()
    order = in_time_order(before.store.schema, examples)
    examples = [examples[number] for number in order]
    # Most examples with known keys come back unchanged. The others are encoded afterwards.
    fresh = [n for n, e in enumerate(examples) if kind == "edit" or not before.store.has_key(e.key)]
    with progress("Encoding", len(fresh), "examples") as bar:
        encoded = list(before.base.encoded([examples[n].input for n in fresh], bar.update))

    def work(store: Store, entry: Entry) -> tuple[Reply, Sequence[int]]:
        if store.schema != before.store.schema:
            raise StoreError(f"The model in {handle.folder.path} was replaced. Try again.")
        if stored := check and check(store):
            version = store.history.version(stored.id)
            return {"ids": [stored.id], "added": 0, "updated": 0, "version": version}, ()
        same = store.clock == before.view.clock
        known = (before.view.columns.labels if same else store.labels.read()).ids
        kept = _owned(store, examples) if kind == "add" else examples
        kept = _not_outranked(store, kept, known) if kind == TAUGHT else kept
        if store is before.store and len(kept) == len(examples):
            ready.update(zip((store.clock + 1 + number for number in fresh), encoded, strict=True))
        names = dict.fromkeys(name for e in kept for name in labels_of(e.target))
        ids, replaced = store.add(kept, entry, by_id=kind == "edit")
        if len(ids) == len(order):
            ids = [number for _, number in sorted(zip(order, ids, strict=True))]
        counts = {name: entry.counts[name] for name in ("added", "updated")}
        counts |= {"version": store.history.version(ids[0])} if check and ids else {}
        return {"ids": ids, **counts, **_new_labels(names, known)}, replaced

    reply, record = _change(handle, kind, by, work), handle.record()
    due = is_due(before.store, record)
    if ready and record.name == before.name:
        soon = due and handle.renewer == handle.keep_up
        (before.memory.fill_cache if soon else before.memory.view)(max(ready), ready)
    if due:
        ready.clear()
        encoded.clear()
        before = None  # type: ignore[assignment]  # The renewal needs their memory.
        handle.renewer()
    return reply


def check_version(store: Store, number: int, version: int) -> None:
    store.history.check_version(store.by_id(number).id, version)


def confirm(handle: ModelHandle, number: int, version: int, by: Author) -> Reply:
    """Note that a person has checked an example, so that it is no suspect until it changes."""

    def work(store: Store, entry: Entry) -> tuple[Reply, Sequence[int]]:
        check_version(store, number, version)
        store.db.tick()
        entry.example(number, store.replaceable("id", number))
        store.set_meta(as_a_persons(store.by_id(number)))
        return {"ids": [number], "version": entry.number}, ()

    return _change(handle, "confirm", by, work)


def remove(
    handle: ModelHandle, ids: Sequence[int], keys: Sequence[str] = (), by: Author = NOBODY
) -> Reply:
    """Erase examples for good: from the log, the cache and the renewals too."""

    def work(store: Store, entry: Entry) -> tuple[Reply, Sequence[int]]:
        serials = store.remove([*ids, *store.ids_of(keys)], entry)
        drop_renewals(store, partial(holds_erased, store, erasure=entry.number))
        clocks = [base.clock for base in read_bases(store.db) if base.holds_traces]
        traces = {n for clock in clocks for n in store.history.gone_but_seen(entry.number, clock)}
        return {"in_base": len(traces)}, serials

    in_use = handle.record().latest.name
    reply = _change(handle, "remove", by, work)
    if handle.record().latest.name != in_use:
        handle.renewer()
    if reply["in_base"]:
        log.warning(
            "The base model was trained on %d of the removed examples, so they still live in "
            "its weights. `nearfit refit --no-backup` ends that.",
            reply["in_base"],
        )
    return reply


def undo(handle: ModelHandle, number: int | None, by: Author = NOBODY) -> Reply:
    def work(store: Store, entry: Entry) -> tuple[Reply, Sequence[int]]:
        if number is None and not store.history.last:
            raise InputError("There is nothing to undo: the model's log is empty.")
        change = store.history.change(store.history.last if number is None else number)
        serials = undoing.undo(store, change, entry)
        drop_renewals(store, lambda base, own: not own.tuned and holds_undone(base, own, change))
        base = read_bases(store.db)[0]
        if "now_in_use" in change.details:
            handle.folder.base_files(store, base)
        counts = {name: entry.counts[name] for name in ("added", "updated", "removed")}
        reply: Reply = {"undoes": change.number, **counts}
        if change.size and base.holds_traces and base.clock >= change.clock:
            reply["warnings"] = [_IN_THE_BASE]
        elif holds_undone(base, base.latest, change):
            reply["warnings"] = ["The model was tuned since. Tune it again, so that it forgets."]
        return reply, serials

    reply = _change(handle, "undo", by, work)
    if handle.record().renewals or reply["added"] or reply["updated"] or reply["removed"]:
        handle.renewer()
    return reply


def withdraw(handle: ModelHandle, teacher: str | None, by: Author = NOBODY) -> Reply:
    """Take back what one teacher labelled, or all of them. The log keeps the examples."""

    def work(store: Store, entry: Entry) -> tuple[Reply, Sequence[int]]:
        if not (ids := store.teachers.labelled(teacher)):
            whose = f"is labelled by {teacher!r}" if teacher else "is model-labelled"
            raise InputError(f"No example {whose}. `nearfit info` lists the teachers.")
        serials = store.take_out([*ids.values()], entry)
        store.teachers.forget(teacher)
        drop_renewals(store, partial(holds_erased, store, erasure=entry.number))
        reply: Reply = {"added": 0, "updated": 0, "removed": len(serials)}
        if (base := read_bases(store.db)[0]).holds_traces and base.clock >= min(serials):
            reply["warnings"] = [_IN_THE_BASE]
        return reply, serials

    reply = _change(handle, WITHDRAWN, by, work)
    handle.renewer()
    return reply


def roll_back(handle: ModelHandle, by: Author) -> Reply:
    def work(store: Store, entry: Entry) -> tuple[Reply, Sequence[int]]:
        bases = read_bases(store.db)
        if len(bases) < 2:
            raise InputError("There is no earlier base to go back to. A refit keeps one.")
        handle.folder.base_files(store, bases[1])
        write_bases(store.db, bases[::-1])
        undoing.record_swap(entry, *bases)
        return {}, ()

    reply = _change(handle, "roll back", by, work)
    handle.renewer()
    return reply


def _of_labels(handle: ModelHandle, kind: str, by: Author, work: Work) -> Reply:
    def logged(store: Store, entry: Entry) -> tuple[Reply, Sequence[int]]:
        old, done = store.labels.rows(), work(store, entry)
        for number, row in store.labels.rows().items():
            if row != old.get(number):
                entry.label(number, old.get(number))
        return done

    return _change(handle, kind, by, logged)


def describe(store: Store, name: str, description: str | None) -> None:
    if store.schema.kind != "text" or store.schema.task not in ("class", "multilabel"):
        raise InputError(
            "A label can be added by name alone to a model that gives single texts classes or "
            "label sets. Give this model an example of the label instead, with `nearfit add`."
        )
    description = description and _checked_text(description, "The description")
    store.labels.describe(label_name(name), description)


def add_label(
    handle: ModelHandle, name: str, description: str | None, by: Author = NOBODY
) -> Reply:
    def work(store: Store, entry: Entry) -> tuple[Reply, Sequence[int]]:
        known = store.labels.read().ids
        describe(store, name, description)
        entry.details["label"] = label_name(name)
        return _new_labels([label_name(name)], known), ()

    return _of_labels(handle, "add label", by, work)


def relabel(handle: ModelHandle, verb: str, name: str, new: str | None, by: Author) -> Reply:
    """The verb is "rename", "merge" or "remove"."""
    new = None if verb == "remove" else label_name(new or "")

    def work(store: Store, entry: Entry) -> tuple[Reply, Sequence[int]]:
        number, serials = store.labels.existing(name), []
        entry.details |= {"label": name} | ({"to": new} if new else {})
        if new == name:
            pass
        elif verb != "rename":
            if new:
                store.labels.existing(new)
            serials = store.retire(name, new, entry)
        elif new in store.labels.read().ids:
            raise InputError(
                f"The model already has the label {new!r}. To join the two, use "
                "`nearfit labels merge`."
            )
        else:
            store.rename(number, name, str(new))
        return {"removed": len(serials)}, serials

    return _of_labels(handle, f"{verb} label", by, work)


def edit(handle: ModelHandle, example: Example, version: int, by: Author) -> Reply:
    return add(
        handle, [example], by, lambda store: check_version(store, example.id, version), "edit"
    )


def accept(handle: ModelHandle, suspects: Sequence[Suspect], by: Author) -> Reply:
    """Give examples the answers that `check` suggests for them, as one change."""

    def unchanged(store: Store) -> None:
        labels = store.labels.read().ids.keys()
        for suspect in suspects:
            example, now = suspect.example, store.by_id(suspect.example.id)
            same = codec.alike(now, example) and (now.key, now.meta) == (example.key, example.meta)
            if not (same and labels >= {*labels_of(suspect.suggestion.target or ())}):
                raise Conflict(
                    f"Example {example.id} or a label has changed since it was checked. "
                    "Nothing was relabelled. Check again."
                )

    targets = ((suspect.example, suspect.suggestion.target) for suspect in suspects)
    relabelled = [
        replace(example, target=target) for example, target in targets if target is not None
    ]
    return add(handle, relabelled, by, unchanged, "edit")


def _checked_text(value: Any, what: str) -> str:
    if not isinstance(value, str) or not value.strip():
        raise InputError(f"{what} is {value!r}. Give a text that is not empty.")
    with at(what):
        return as_string(value, "it").strip()


def label_name(value: Any) -> str:
    return _checked_text(value, "The label's name")
