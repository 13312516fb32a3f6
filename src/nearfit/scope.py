"""A model as it is with only some of its examples, or of its labels."""

import logging
from dataclasses import replace

import numpy as np

from nearfit.errors import InputError
from nearfit.memory.keeper import View
from nearfit.memory.points import units_of
from nearfit.plan import Plan
from nearfit.state import State
from nearfit.store.labels import Labels

log = logging.getLogger("nearfit")

MOST_KEPT = 1000  # views. Together they hold little more than the whole memory does.


def narrowed(state: State, plan: Plan) -> State:
    if not (plan.where or plan.labels):
        return state
    kept: dict[object, View] = state.view.derived("scopes", dict)
    if not (view := kept.get(key := (plan.where, plan.labels))):
        view = _with_labels(state, _matching(state, plan) if plan.where else state.view, plan)
        held = sum(len(own.units.keys) for own in list(kept.values()))
        if held > len(state.view.units.keys) or len(kept) >= MOST_KEPT:
            kept.clear()
        kept[key] = view
    return replace(state, view=view)


def _matching(state: State, plan: Plan) -> View:
    store, view, where = state.store, state.view, dict(plan.where)
    if not (serials := store.matching(where, view.clock)):
        keys = store.meta_keys()
        for key in where.keys() - keys:
            raise InputError(
                f"No example has {key!r} in its metadata. Check its spelling in `nearfit export`, "
                "or keep that column with --meta when you add examples."
            )
        log.warning("No example matches `where`, so the shared model answers alone.")
    units = view.units.only(units_of(view.units.keys, serials))
    blank = np.flatnonzero(~state.base.output.marked(units.values))
    units = replace(units, hidden=blank)
    return View(view.clock, units, view.columns, view.totals, frozenset(serials), view.units)


def _with_labels(state: State, view: View, plan: Plan) -> View:
    """The other labels count as removed. A class's examples go with it."""
    if not plan.labels:
        return view
    output, labels, units, among = state.base.output, view.columns.labels, view.units, view.among
    if not output.per_label:
        raise InputError("A model of scores has no labels to choose among. Leave out --labels.")
    for name in plan.labels:
        if name not in labels.ids:
            state.store.labels.existing(name)
    ids = {name: number for name, number in labels.ids.items() if name in plan.labels}
    merged = {old: new for old, new in labels.merged.items() if new in ids.values()}
    columns = state.base.columns(Labels(ids, labels.descriptions, merged))
    if output.labels_inputs and output.exclusive:
        own = columns.among(np.ones(columns.count, bool), units.codes)
        units = units.only(np.flatnonzero(own & units.visible))
        among = frozenset(units.serials(np.arange(len(units.keys))).tolist())
    return View(view.clock, units, columns, view.totals, among, view.shared)
