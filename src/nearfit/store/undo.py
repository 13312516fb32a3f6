"""Take back a change, by restoring what it replaced. That is a change too."""

from collections.abc import Sequence
from dataclasses import replace

from nearfit.core.errors import InputError
from nearfit.core.records import Example, renamed, teacher_of
from nearfit.store import codec
from nearfit.store.bases import BaseRecord
from nearfit.store.examples import Store
from nearfit.store.history import Change, Conflict, Entry, Replaced, Step
from nearfit.store.labels import Row

OF_BASES = ("refit", "roll back", "tune", "undo")


def undo(store: Store, change: Change, entry: Entry) -> tuple[list[int], list[int]]:
    """Gives the serials that are no more, and the examples that stay as they were changed since."""
    history, replaced, kept = store.history, [], list[int]()
    if change.number <= history.split:
        raise Conflict(f"Change {change.number} came before the model had customers, so it stays.")
    if "shared" in change.details:
        raise Conflict(
            f"Change {change.number} touched more than one customer's examples. "
            "Only the model's owner can undo it."
        )
    if change.kind == "remove":
        raise Conflict(f"What {change} erased is gone for good. Name another change to undo.")
    steps = history.steps(change.number)
    # An example that stayed is back as this change left it, once the later change is undone.
    if change.undone_by and not _has_leftovers(store, change, steps):
        raise Conflict(
            f"Change {change.number} was undone by {history.change(change.undone_by)}. "
            "Undo that one to have it back."
        )
    # Along a chain of undos, the first change is undone and done again by turns.
    first = change.details.get("first", change.number)
    again = change.kind == "undo" and not change.details["again"]
    entry.details |= {"undoes": change.number, "first": first, "again": again}
    if "now_in_use" in change.details:
        _swap_back(store, change, entry)
    else:
        steps, kept = _standing(store, change, steps)
        labels = [step for step in steps if step.subject < 0]
        old = store.labels.rows()
        _revive_labels(store, change, labels)
        replaced = _restore(store, change, [step for step in steps if step.subject > 0], entry)
        _retire_labels(store, change, labels)
        for step in labels:
            entry.label(-step.subject, old.get(-step.subject), step.was)
    store.teachers.undo(first, again, entry.number)
    history.mark_undone(change.number, entry.number)
    if change.kind == "undo":
        history.mark_undone(change.details["undoes"], None)
    history.mark_undone(first, None if again else entry.number)
    return replaced, kept


def _blocked(store: Store, change: Change, subject: int, how: str = "touched") -> Conflict:
    what = f"example {subject}" if subject > 0 else "a label"
    last, version = store.history.latest(subject)
    last = version if version > change.number else last  # An undo may have brought that one back.
    later = store.history.change(last) if last else "a change that is not logged"
    return Conflict(
        f"Change {change.number} cannot be undone, since {later} {how} {what}. "
        + ("Nothing was changed." if how == "erased" else "Undo that one first.")
    )


def _has_leftovers(store: Store, change: Change, steps: Sequence[Step]) -> bool:
    undone = {step.subject for step in store.history.steps(change.undone_by or 0)}
    left = (step for step in steps if step.subject not in undone)
    return any(store.history.version(step.subject) == step.now for step in left)


def _standing(store: Store, change: Change, steps: Sequence[Step]) -> tuple[list[Step], list[int]]:
    """Give the steps that still stand, and the examples that a person has changed since."""
    history, standing, kept = store.history, [], []
    for step in steps:
        if (version := history.version(step.subject)) == step.now:
            standing.append(step)
        elif history.is_erased(step.subject):
            continue
        elif step.subject < 0 or (version and "label" in history.change(version).details):
            raise _blocked(store, change, step.subject)
        else:
            kept.append(step.subject)
    if not standing:
        raise _blocked(store, change, [*kept, steps[0].subject][0], "touched" if kept else "erased")
    return standing, [number for number in kept if store.find(number)]


def _revive_labels(store: Store, change: Change, steps: Sequence[Step]) -> None:
    rows, in_use = store.labels.rows(), store.labels.read().known
    store.db.tick()
    befores = {-step.subject: Row(*step.before or ()) for step in steps}
    for number, old in befores.items():
        other = in_use.get(old.name or "", number)
        if other != number and (
            befores.get(other, old).name == old.name
            or (not befores[other].name and store.labels.users(other))
        ):
            is_renamed = store.history.latest(-other)[0] > change.number
            taker = -other if is_renamed else max(store.labels.users(other), default=-other)
            raise _blocked(store, change, taker, f"gave the name {old.name!r} to")
    names = {n: now for n, old in befores.items() if (now := rows.get(n, Row()).name) and old.name}
    store.rename(
        {
            number: str(befores[number].name)
            for number, now in names.items()
            if now != befores[number].name
        }
    )
    for step in steps:
        old, now = befores[-step.subject], rows.get(-step.subject, Row()).name
        if not step.before:  # It was made by its name, and stays only as long as it is used.
            store.labels.put({-step.subject: Row(store.labels.name_of(-step.subject))})
        elif old.name is not None or now is None:
            store.labels.put({-step.subject: old})


def _retire_labels(store: Store, change: Change, steps: Sequence[Step]) -> None:
    for step in steps:
        if step.before and step.before[0] is None:
            if users := store.labels.users(-step.subject):
                raise _blocked(store, change, users[-1], "gave its label to")
            store.labels.put({-step.subject: Row(*step.before)})


def _in_todays_names(store: Store, change: Change, old: Replaced) -> Example:
    names = {}
    for name, number in old.labels.items():
        if not (today := store.labels.name_of(number)):
            raise _blocked(store, change, -number, "removed")
        names[name] = today
    return replace(old.example, target=renamed(old.example.target, names))


def _rank_beside(old: Replaced, twin: Replaced) -> int:
    """A person's example stays ahead of a teacher's, whichever came first."""
    if bool(teacher_of(old.example)) == bool(teacher_of(twin.example)):
        return old.rank
    return min(old.rank, twin.rank - 1) if teacher_of(old.example) else max(old.rank, twin.rank + 1)


def _restore(store: Store, change: Change, steps: Sequence[Step], entry: Entry) -> list[int]:
    """A version comes back under a new serial, and is told apart from new ones by its rank."""
    bases, coming, replaced = store.bases(), {}, []
    fits = {fit.clock for base in bases for fit in base.folders}
    fits |= {fit.seen for base in bases for fit in base.renewals}
    clock = store.clock

    def again(old: Replaced, example: Example) -> None:
        seen = [fit for fit in fits if old.serial <= fit < old.until or fit in old.seen_at]
        coming[example.id] = replace(old, example=example, seen_at=sorted(seen))

    for step in steps:
        now, old = store.replaceable("id", step.subject), step.before
        entry.example(step.subject, now, bool(old), step.was)
        example = old and _in_todays_names(store, change, old)
        if now and old and now.rank == old.rank and codec.alike(now.example, example):
            store.set_meta(example)
            continue
        if now:
            replaced.append(store.delete(now, clock))
        if old:
            again(old, example)
    for old in list(coming.values()):
        if holder := store.replaceable("key", codec.key_cell(store.schema, old.example)):
            raise _blocked(store, change, holder.example.id, "gave its key to")
        for twin in store.twins(old.example):  # The later ones must stay ahead of it.
            coming[old.example.id] = old = replace(old, rank=_rank_beside(old, twin))
            if twin.rank > old.rank:
                replaced.append(store.delete(twin, clock))
                again(replace(twin, until=clock), twin.example)
    ordered = sorted(coming.values(), key=lambda old: old.rank)
    for serial, old in enumerate(ordered, store.db.tick(len(ordered))):
        store.restore(old, serial)
    return replaced


def record_swap(entry: Entry, old: BaseRecord, new: BaseRecord) -> None:
    """Log that another base, or another renewal of the same one, is in use."""
    names = (b.logged_name if old.name != new.name else b.latest.name for b in (old, new))
    entry.details |= dict(zip(("was_in_use", "now_in_use"), names, strict=True))
    entry.touched = True


def _swap_back(store: Store, change: Change, entry: Entry) -> None:
    old, new = change.details["was_in_use"], change.details["now_in_use"]
    base, *backups = store.bases()
    fits = {fit.name: fit for fit in (base.own_fit, *base.renewals)}
    if base.logged_name == new and [backup.logged_name for backup in backups] == [old]:
        bases = [*backups, base]
    elif base.latest.name == new and old in fits:
        bases = [replace(base, renewals=[fits[old], base.latest]), *backups]
    else:
        later = store.history.after(change.number, *OF_BASES)
        swaps = [c for c in later if "now_in_use" in c.details and not c.undone_by]
        if swaps and (swaps[-1].kind != "undo" or swaps[-1].details["again"]):
            raise Conflict(
                f"Change {change.number} cannot be undone, since {swaps[-1]} came after."
            )
        raise InputError(
            f"Change {change.number} cannot be undone: what it replaced was not kept, or has "
            "been renewed since. `nearfit refit` trains a new base."
        )
    store.set_bases(bases)
    record_swap(entry, base, bases[0])
