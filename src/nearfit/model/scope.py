"""A model as it is with only one customer's examples, or some of its examples or labels."""

import logging
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import replace

import numpy as np

from nearfit.core.errors import InputError
from nearfit.core.plan import Plan
from nearfit.model.memory.keys import units_of
from nearfit.model.memory.memory import View
from nearfit.model.snapshot import Snapshot
from nearfit.model.taxonomy import lineage

log = logging.getLogger("nearfit")

MOST_KEPT = 1000  # views. Together they hold little more than the whole memory does.


def of_tenant(snapshot: Snapshot, tenant: str) -> Snapshot:
    """Other customers' examples still shape the shared fits, but nothing of theirs is shown."""
    store = snapshot.store.for_tenant(tenant)

    def theirs() -> View:
        view = _with_examples(snapshot, store.matching({}, snapshot.view.clock))
        return _with_labels(snapshot, view, store.labels.read().ids.values())

    return replace(snapshot, store=store, view=_kept(snapshot.view, tenant, theirs))


def narrowed(snapshot: Snapshot, plan: Plan) -> Snapshot:
    def chosen() -> View:
        view = _with_examples(snapshot, _matching(snapshot, plan)) if plan.where else snapshot.view
        return _with_labels(snapshot, view, _named(snapshot, plan)) if plan.labels else view

    if not (plan.where or plan.labels):
        return snapshot
    return replace(snapshot, view=_kept(snapshot.view, (plan.where, plan.labels), chosen))


def _kept(whole: View, key: Hashable, make: Callable[[], View]) -> View:
    kept: dict[Hashable, View] = whole.derived("scopes", dict)
    if not (view := kept.get(key)):
        view, held = make(), sum(len(other.units.keys) for other in list(kept.values()))
        if held > len(whole.units.keys) or len(kept) >= MOST_KEPT:
            kept.clear()
        kept[key] = view
    return view


def _matching(snapshot: Snapshot, plan: Plan) -> list[int]:
    store, where = snapshot.store, dict(plan.where)
    if not (serials := store.matching(where, snapshot.view.clock)):
        for key in where.keys() - store.meta_keys():
            raise InputError(
                f"No example has {key!r} in its metadata. Check its spelling in `nearfit export`, "
                "or keep that column with --meta when you add examples."
            )
        log.warning("No example matches `where`, so the shared model answers alone.")
    return serials


def _with_examples(snapshot: Snapshot, serials: Sequence[int]) -> View:
    view = snapshot.view
    units = view.units.only(units_of(view.units.keys, serials))
    units = replace(units, hidden=np.flatnonzero(~snapshot.base.output.marked(units.values)))
    shared = view.units if view.shared is None else view.shared
    return View(view.clock, units, view.columns, view.totals, frozenset(serials), shared)


def _named(snapshot: Snapshot, plan: Plan) -> list[int]:
    if not snapshot.base.output.per_label:
        raise InputError("A model of scores has no labels to choose among. Leave out --labels.")
    ids = snapshot.view.columns.labels.ids
    for name in plan.labels:
        if name not in ids:
            snapshot.store.labels.existing(name)
    # An inner label of a taxonomy stands for all that lie under it.
    taxonomy, chosen = snapshot.view.columns.labels.taxonomy, set(plan.labels)
    return [number for name, number in ids.items() if chosen.intersection(lineage(taxonomy, name))]


def _with_labels(snapshot: Snapshot, view: View, wanted: Collection[int]) -> View:
    """The other labels count as removed. A class's examples go with it."""
    output, labels, units, among = snapshot.base.output, view.columns.labels, view.units, view.among
    wanted = set(wanted)
    ids = {name: number for name, number in labels.ids.items() if number in wanted}
    if len(ids) == len(labels.ids):
        return view
    merged = {old: new for old, new in labels.merged.items() if new in wanted}
    columns = snapshot.base.columns(replace(labels, ids=ids, merged=merged))
    if output.labels_inputs and output.exclusive:
        allowed = columns.among(np.ones(columns.count, bool), units.codes)
        units = units.only(np.flatnonzero(allowed & units.visible))
        among = frozenset(units.serials(np.arange(len(units.keys))).tolist())
    return View(view.clock, units, columns, view.totals, among, view.shared)
