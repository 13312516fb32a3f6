"""A model as it is with only some of its examples, or of its labels."""

import logging
from dataclasses import replace

import numpy as np

from nearfit.core.errors import InputError
from nearfit.core.plan import Plan
from nearfit.model.memory.keys import units_of
from nearfit.model.memory.memory import View
from nearfit.model.snapshot import Snapshot
from nearfit.store.labels import Labels

log = logging.getLogger("nearfit")

MOST_KEPT = 1000  # views. Together they hold little more than the whole memory does.


def narrowed(snapshot: Snapshot, plan: Plan) -> Snapshot:
    if not (plan.where or plan.labels):
        return snapshot
    kept: dict[object, View] = snapshot.view.derived("scopes", dict)
    if not (view := kept.get(key := (plan.where, plan.labels))):
        view = _with_labels(
            snapshot, _matching(snapshot, plan) if plan.where else snapshot.view, plan
        )
        held = sum(len(own.units.keys) for own in list(kept.values()))
        if held > len(snapshot.view.units.keys) or len(kept) >= MOST_KEPT:
            kept.clear()
        kept[key] = view
    return replace(snapshot, view=view)


def _matching(snapshot: Snapshot, plan: Plan) -> View:
    store, view, where = snapshot.store, snapshot.view, dict(plan.where)
    if not (serials := store.matching(where, view.clock)):
        keys = store.meta_keys()
        for key in where.keys() - keys:
            raise InputError(
                f"No example has {key!r} in its metadata. Check its spelling in `nearfit export`, "
                "or keep that column with --meta when you add examples."
            )
        log.warning("No example matches `where`, so the shared model answers alone.")
    units = view.units.only(units_of(view.units.keys, serials))
    blank = np.flatnonzero(~snapshot.base.output.marked(units.values))
    units = replace(units, hidden=blank)
    return View(view.clock, units, view.columns, view.totals, frozenset(serials), view.units)


def _with_labels(snapshot: Snapshot, view: View, plan: Plan) -> View:
    """The other labels count as removed. A class's examples go with it."""
    if not plan.labels:
        return view
    output, labels, units, among = snapshot.base.output, view.columns.labels, view.units, view.among
    if not output.per_label:
        raise InputError("A model of scores has no labels to choose among. Leave out --labels.")
    for name in plan.labels:
        if name not in labels.ids:
            snapshot.store.labels.existing(name)
    ids = {name: number for name, number in labels.ids.items() if name in plan.labels}
    merged = {old: new for old, new in labels.merged.items() if new in ids.values()}
    columns = snapshot.base.columns(Labels(ids, labels.descriptions, merged))
    if output.labels_inputs and output.exclusive:
        own = columns.among(np.ones(columns.count, bool), units.codes)
        units = units.only(np.flatnonzero(own & units.visible))
        among = frozenset(units.serials(np.arange(len(units.keys))).tolist())
    return View(view.clock, units, columns, view.totals, among, view.shared)
