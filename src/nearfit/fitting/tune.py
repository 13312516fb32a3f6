"""Choose a fitted model's settings again, the gradient rungs included."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from nearfit.arrays import Floats
from nearfit.encoders.encoder import Blocks
from nearfit.errors import has_torch
from nearfit.estimators.settings import Settings
from nearfit.fitting.margin import with_margin
from nearfit.fitting.selection import HeldOut, best_of, fit_settings
from nearfit.memory.points import units_of
from nearfit.plan import Plan
from nearfit.predict import estimate
from nearfit.progress import progress
from nearfit.records import Example
from nearfit.state import State

RATES = (0.03, 0.1)
MOST_FOR_STEPS = 200  # examples that the gradient rungs are tried on


def _held_out(state: State, examples: Sequence[Example]) -> tuple[HeldOut, Blocks]:
    encoder, columns = state.base.encoder, state.view.columns
    blocks = encoder.encode(items := encoder.items([example.input for example in examples]))
    base = columns.from_head(state.base.head.logits(blocks, items))
    targets = columns.targets([example.target for example in examples], items)
    return HeldOut(examples, items, columns, base, targets), blocks


def tune(state: State, examples: Sequence[Example], aside: Sequence[int]) -> Settings:
    """Judge by `examples`, with the stored ones whose serials are `aside` out of the memory."""
    stored, old, features = state.view.units, state.settings, state.base.features
    stored = replace(stored, hidden=np.union1d(stored.hidden, units_of(stored.keys, aside)))
    state = replace(state, view=replace(state.view, units=stored))
    (held, blocks), usual = _held_out(state, examples), Settings.usual(state.base.output)
    usual = replace(usual, mix=old.mix, reach=old.reach, base_calibration=old.base_calibration)
    # The mix concerns only the neighbours that the base has seen, and is kept if they are few.
    seen = np.count_nonzero(stored.serials(stored.visible) <= stored.seen) > len(stored) / 2
    queries = features.join(blocks)
    settings, estimates = fit_settings(held, stored, queries, usual, mixes=bool(seen))
    settings = held.settle(estimates, settings)
    if state.base.tunable and has_torch():
        sample = examples[:: math.ceil(len(examples) / MOST_FOR_STEPS)]
        settings = _with_steps(replace(state, settings=settings), *_held_out(state, sample))
    if settings.rung != "local":
        estimates = estimate(replace(state, settings=settings), held.items, blocks, Plan())[
            1
        ].values
        settings = held.settle(estimates, settings)
    return with_margin(held, stored, features, queries, estimates, settings)


def _with_steps(state: State, held: HeldOut, blocks: Blocks) -> Settings:
    @cache
    def losses(choice: tuple[str, float]) -> Floats:
        trial = replace(state, settings=replace(state.settings, rung=choice[0], rate=choice[1]))
        found = held.losses(estimate(trial, held.items, blocks, Plan())[1].values)
        bar.update()
        return found

    choice = ("local", state.settings.rate)
    with progress("Trying gradient steps", 1 + 2 * len(RATES), "trials") as bar:
        for rung in ("top", "all"):
            choice = best_of(choice, [(rung, rate) for rate in RATES], losses)
    return replace(state.settings, rung=choice[0], rate=choice[1])
