"""Find out whether gradient steps gain anything over the local fit."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from nearfit.arrays import Floats
from nearfit.estimators.settings import Settings
from nearfit.fitting.renewal import Renewing
from nearfit.fitting.selection import HeldOut, best_of
from nearfit.memory.points import units_of
from nearfit.plan import Plan
from nearfit.predict import estimate
from nearfit.progress import progress
from nearfit.state import State

RATES = (0.03, 0.1)
MOST_FOR_STEPS = 200  # examples that the gradient rungs are tried on


def with_steps(
    state: State, renewing: Renewing, held: Sequence[int], aside: Sequence[int]
) -> Settings:
    """Judge by the examples `held`, with those `aside` out of the memory."""
    stored, corpus, settings = state.view.units, renewing.corpus, renewing.choice.settings
    hidden = np.union1d(stored.hidden, units_of(stored.keys, [renewing.serials[n] for n in aside]))
    base = replace(state.base, global_fit=renewing.choice.interim())
    units, columns = (
        replace(stored, hidden=hidden, seen=renewing.clock),
        base.columns(corpus.columns.labels),
    )
    state = replace(state, base=base, view=replace(state.view, units=units, columns=columns))

    def judged(numbers: Sequence[int], rung: str, rate: float) -> tuple[HeldOut, Floats]:
        own, blocks = corpus.held_out(base.head, numbers)
        items = base.encoder.items(inputs := [example.input for example in own.examples])
        trial = replace(state, settings=replace(settings, rung=rung, rate=rate))
        return own, estimate(trial, inputs, items, blocks, Plan())[1].values

    @cache
    def losses(choice: tuple[str, float]) -> Floats:
        own, estimates = judged(held[:: math.ceil(len(held) / MOST_FOR_STEPS)], *choice)
        bar.update()
        return own.losses(estimates)

    choice = ("local", Settings.rate)
    with progress("Trying gradient steps", 1 + 2 * len(RATES), "trials") as bar:
        for rung in ("top", "all"):
            choice = best_of(choice, [(rung, rate) for rate in RATES], losses)
    settings = replace(settings, rung=choice[0], rate=choice[1])
    if choice[0] == "local":
        return settings
    own, estimates = judged(held, *choice)
    return own.settle(estimates, settings)
