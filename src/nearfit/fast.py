"""The method `fast`: answer from the words alone where that is safe, with no layer run."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from nearfit.arrays import Floats
from nearfit.encoders.encoder import WORDS, Item
from nearfit.estimators.local import Neighbours, local_fit, weighted_targets
from nearfit.estimators.settings import Settings
from nearfit.evidence import with_evidence
from nearfit.memory.points import Points, points_of
from nearfit.memory.units import Units
from nearfit.plan import Plan
from nearfit.predictions import Prediction
from nearfit.records import Input
from nearfit.state import State
from nearfit.tasks.columns import Columns

log = logging.getLogger("nearfit")

ON_WORDS = Settings(k=32, gamma=3.0, ridge=0.1)


@cache
def _warn_once(base: str, has_words: bool) -> None:
    log.warning(
        "`fast` answers as `single` does here, since %s",
        "no held-out examples have set its threshold. With 80 examples, `nearfit tune` sets it."
        if has_words
        else "this model has no quicker way to read its inputs.",
    )


def fit_on_words(
    stored: Units, columns: Columns, queries: Points
) -> tuple[Neighbours, Floats, Floats]:
    """Give the neighbours, the estimates, and what each query's margin is to be multiplied by."""
    near = local_fit(stored, queries, ON_WORDS)
    estimates = weighted_targets(stored, columns, near.units, near.weights)
    if columns.output.exclusive:
        return near, estimates, np.ones(len(estimates))
    # Far from all examples every estimate is small, which must not pass for a sure "no".
    totals = near.weights.sum(1).clip(1e-3)
    return near, estimates / totals[:, None], totals


def from_the_words(
    state: State, inputs: Sequence[Input], items: Sequence[Item], plan: Plan
) -> dict[int, Prediction]:
    """Answer those inputs for which the words' vectors out of context leave no doubt."""
    base, columns, settings = state.base, state.view.columns, state.settings
    if settings.margin is None:
        _warn_once(state.name, WORDS in base.features.shares)
    if settings.margin is None or not len(state.units()):
        return {}
    stored, calibration = state.units(WORDS), settings.words_calibration
    queries = base.features.only(WORDS).join(base.encoder.words(items))
    near, estimates, weights = fit_on_words(stored, columns, points_of(items, queries))
    if new := state.prototypes(WORDS):
        estimates = new.added(estimates, queries)
    safe = np.flatnonzero(weights * columns.margins(estimates, calibration) >= settings.margin)
    if not len(safe):
        return {}
    items, estimates = [items[number] for number in safe.tolist()], estimates[safe]
    answers = columns.answers(
        estimates, [inputs[number] for number in safe.tolist()], items, calibration
    )
    answers = with_evidence(state, answers, items, near.of(safe), estimates, plan.evidence)
    skipped = Prediction(base.output.task, no_answer="skipped")
    return {
        number: replace(answer, rung="words", base=skipped)
        for number, answer in zip(safe.tolist(), answers, strict=True)
        if (answer.score or 0) >= 1 - (plan.max_error or 1)
    }
