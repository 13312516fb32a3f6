"""The changes that take something back: erasing, undoing and rolling back."""

from collections.abc import Sequence

from nearfit.api import staleness
from nearfit.api.description import gone_but_learnt
from nearfit.api.handle import ModelHandle
from nearfit.api.renewing import keep_up
from nearfit.api.transactions import NOBODY, Reply, transaction
from nearfit.core.errors import InputError
from nearfit.store import undo as undoing
from nearfit.store.examples import Store
from nearfit.store.history import COUNTS, Author, Unknown

_IN_THE_BASE = "The base was trained since. It keeps what it learnt until a refit."


def _listed(ids: Sequence[int]) -> str:
    shown = ", ".join(map(str, ids[:20])) + f" and {len(ids) - 20:,} more" * (len(ids) > 20)
    return f"example{'s' * (len(ids) > 1)} {shown}"


def remove(
    handle: ModelHandle,
    ids: Sequence[int],
    keys: Sequence[str] = (),
    by: Author = NOBODY,
    texts: Sequence[str] = (),
    copies: bool = False,
) -> Reply:
    """Erase examples: from the log, the cache and whatever is quick to fit again.

    `texts` names every example that has one, and every input of the pool.
    `copies` takes all with the same input along.
    """
    with transaction(handle, "remove", by) as change:
        store, history = change.store, change.store.history
        ids = [*ids, *store.ids_of(keys)]
        reaches_pool = store.tenant is None  # A customer does only through their own examples.
        unlabelled = store.pool.having(texts) if reaches_pool else set()
        for text in texts:
            now, earlier = store.holders([], [text])
            if not (now or text in unlabelled):
                logged = f" The log of {_listed(earlier)} has it; give that id." if earlier else ""
                raise Unknown(
                    f"No example has the text {text[:60]!r}. Nothing was removed.{logged}"
                )
            ids += now
        ids += store.twins_of(ids) if copies else []
        holders = [number for part in store.holders(ids, texts) for number in part]
        if pooled := store.pool.erase(ids, texts):
            change.entry.details["pool"], change.entry.touched = pooled, True
        change.gone = store.remove(ids, change.entry)
        left = sorted({*holders} - {step.subject for step in history.steps(change.entry.number)})
        in_use, *backups = store.bases()
        lasting = [b for b in (*[in_use] * in_use.fine_tuned, *backups) if b.holds_traces]
        traces = {n for b in lasting for n in history.gone_but_seen(change.entry.number, b.clock)}
        change.reply = {"erased": sorted({*ids}), "still_held_by": left, "in_base": len(traces)}
        warnings = [f"The same input is still in {_listed(left)}."] if left else []
        change.reply |= {"pool": pooled} if pooled and reaches_pool else {}
        if count := max(len(traces), pooled * any(base.pool for base in lasting)):
            which = "The fine-tuned base" if in_use in lasting else "The base kept for --roll-back"
            warnings.append(
                f"{which} was trained on {count:,} of the removed examples, so they still "
                "live in its weights. `nearfit refit --no-backup` ends that."
            )
        change.reply |= {"warnings": warnings} if warnings else {}
    keep_up(handle)
    return change.reply


def undo(handle: ModelHandle, number: int | None, by: Author = NOBODY) -> Reply:
    """With no number, take back the last change that stands. Undos are passed over."""
    with transaction(handle, "undo", by) as change:
        store, history = change.store, change.store.history
        if not (undone := history.latest_in_force() if number is None else history.change(number)):
            raise InputError("There is nothing to undo. To redo a change, name its undo.")
        change.gone, kept = undoing.undo(store, undone, change.entry)
        base = store.bases()[0]
        change.reply = {"undoes": undone.number} | {n: change.entry.counts[n] for n in COUNTS}
        warnings = []
        if kept:
            change.reply["kept"] = kept
            warnings.append(f"What was changed since stays as it is: {_listed(kept)}.")
        if "now_in_use" in undone.details:
            warnings += _of_the_base_in_use(handle, store)
        elif undone.size and base.holds_traces and base.clock >= undone.clock:
            forgotten = not base.fine_tuned and staleness.owes_much(base.own_fit, undone)
            warnings += [] if forgotten else [_IN_THE_BASE]
        elif base.latest.tuned and staleness.owes_much(base.latest, undone):
            warnings.append("The model was tuned since. Tune it again, so that it forgets.")
        change.reply |= {"warnings": warnings} if warnings else {}
    if not undone.details.keys() & {"now_in_use"} or staleness.is_stale(handle.record()):
        keep_up(handle)
    return change.reply


def withdraw(handle: ModelHandle, teacher: str | None, by: Author = NOBODY) -> Reply:
    """Take back what one teacher labelled, or all of them. The log keeps the examples."""
    with transaction(handle, "withdraw", by) as change:
        store = change.store
        labelled = store.by_serial(store.teachers.labelled(teacher))
        if not (ids := {serial: example.id for serial, example in labelled.items()}):
            whose = f"is labelled by {teacher!r}" if teacher else "is model-labelled"
            raise InputError(f"No example {whose}. `nearfit info` lists the teachers.")
        change.gone = store.take_out([*ids.values()], change.entry)
        if store.tenant is None:  # Its figures are everybody's.
            store.teachers.withdraw(teacher, change.entry.number)
        change.reply = {"added": 0, "updated": 0, "removed": len(change.gone)}
        if (base := store.bases()[0]).fine_tuned and base.clock >= min(ids):
            change.reply["warnings"] = [_IN_THE_BASE]
    keep_up(handle)
    return change.reply


def roll_back(handle: ModelHandle, by: Author) -> Reply:
    with transaction(handle, "roll back", by) as change:
        bases = change.store.bases()
        if len(bases) < 2:
            raise InputError("There is no earlier base to go back to. A refit keeps one.")
        change.store.set_bases(bases[::-1])
        undoing.record_swap(change.entry, *bases)
        if warnings := _of_the_base_in_use(handle, change.store):
            change.reply["warnings"] = warnings
    keep_up(handle)
    return change.reply


def _of_the_base_in_use(handle: ModelHandle, store: Store) -> list[str]:
    """Check the files of a base that has come back, and say what has come back with it."""
    handle.folder.base_files(store, base := store.bases()[0])
    if not (base.fine_tuned and (count := gone_but_learnt(store, base))):
        return []
    return [
        f"The base that is now in use was fine-tuned on {count:,} examples that have since been "
        "removed or changed, and may answer as they did. `nearfit refit --no-backup` ends that."
    ]
