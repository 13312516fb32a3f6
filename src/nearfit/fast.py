"""The method `fast`: answer from the words alone where that is safe, with no layer run."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nearfit.encoders.encoder import WORDS, Item
from nearfit.estimators.local import local_fit, weighted_targets
from nearfit.evidence import with_evidence
from nearfit.memory.points import points_of
from nearfit.plan import Plan
from nearfit.predictions import Prediction
from nearfit.records import Input
from nearfit.state import State


def from_the_words(
    state: State, inputs: Sequence[Input], items: Sequence[Item], plan: Plan
) -> dict[int, Prediction]:
    """Answer those inputs for which the words' vectors out of context leave no doubt."""
    base, columns, settings = state.base, state.view.columns, state.settings
    if settings.margin is None or WORDS not in base.features.shares or not len(state.units()):
        return {}
    stored, calibration = state.units(WORDS), settings.words_calibration
    queries = base.features.only(WORDS).join(base.encoder.words(items))
    near = local_fit(stored, points_of(items, queries), settings.for_words())
    estimates = weighted_targets(stored, columns, near.units, near.weights)
    if new := state.prototypes(WORDS):
        estimates = new.added(estimates, queries)
    safe = np.flatnonzero(columns.margins(estimates, calibration) >= settings.margin)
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
