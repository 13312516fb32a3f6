"""Whether a fit is out of date: many examples are new to it, or some that it learnt are gone."""

from collections.abc import Iterable
from dataclasses import replace

from nearfit.model.base import Base
from nearfit.store.bases import BaseRecord, Renewal
from nearfit.store.examples import Store
from nearfit.store.folder import Folder
from nearfit.store.history import Author, Change

GROWTH, FEWEST_NEW = 0.3, 32  # the share and number of new examples at which a renewal is due
NOTABLE = 0.02  # of a fit's examples. To forget an undone change that is smaller is not worth it.
TAKING_AWAY = "remove", "withdraw", "undo"  # kinds of change


def is_due(store: Store, base: BaseRecord) -> bool:
    latest, clock = base.latest, store.clock
    mark = max(FEWEST_NEW, GROWTH * latest.examples)
    # The clock is quicker to read than a count, and is never behind it.
    grown = clock - latest.clock >= mark and store.count(latest.clock) >= mark
    return (grown or is_stale(base)) and clock >= store.postponement(latest.name)


def is_stale(base: BaseRecord) -> bool:
    """Say whether it has learnt from examples that are gone, in parts that are quick to fit."""
    return base.stale_from > (base.latest.change if base.fine_tuned else 0)


def postpone(store: Store, base: BaseRecord) -> int:
    """After a renewal has failed, wait as long for the next. Gives that many examples."""
    wait = max(FEWEST_NEW, int(GROWTH * store.count()))
    store.postpone(base.latest.name, store.clock + wait)
    return wait


def owes_much(fit: Renewal, undone: Change) -> bool:
    notable = fit.change == undone.number or undone.size >= NOTABLE * fit.examples
    return notable and undone.size > 0 and undone.clock <= fit.clock


def _has_learnt(store: Store, fit: Renewal, change: Change) -> bool:
    """Say whether a fit has learnt what a change took away."""
    if change.kind == "undo":
        return not fit.tuned and owes_much(fit, store.history.change(change.details["undoes"]))
    return "pool" in change.details or bool(store.history.gone_but_seen(change.number, fit.clock))


def _is_outdated(store: Store, renewal: Renewal) -> bool:
    """Say whether what it learnt was taken away while it was being fitted."""
    changes = store.history.after(renewal.change, *TAKING_AWAY)
    return any(_has_learnt(store, replace(renewal, tuned=False), change) for change in changes)


def after(store: Store, base: BaseRecord, changes: Iterable[Change]) -> BaseRecord:
    """Mark a base that has learnt what these changes took away. Or else drop such renewals."""
    for change in changes:
        if base.holds_traces and _has_learnt(store, base.own_fit, change):
            base = replace(base, stale_from=change.number)
        else:
            kept = [fit for fit in base.renewals if not _has_learnt(store, fit, change)]
            base = replace(base, renewals=kept)
    return base


def install_renewal(
    folder: Folder,
    store: Store,
    name: str,
    bases: Iterable[Base],
    fit: Renewal,
    by: Author | None = None,
) -> bool:
    """Put a renewal of the base `name` in use, unless it is out of date already. Says if it did.

    `bases` has each output's.
    """
    with folder.held() as current:
        record, *backups = current.bases()
        replaced = current is not store or record.name != name or record.latest.clock > fit.clock
        if replaced or _is_outdated(store, fit):
            return False
        with folder.new_fit(store, "renewal") as files:
            for place, base in enumerate(bases):
                base.write_renewed(files, place)
            fit = folder.sealed(replace(fit, tuned=bool(by)), files)
            earlier = [old for old in record.renewals[:1] if old.change >= record.stale_from]
            record = replace(record, renewals=[fit, *earlier])
            folder.put_in_use(store, [record, *backups], "tune", by)
    return True
