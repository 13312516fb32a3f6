"""Score a model again and again, with more neighbours or with more time."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nearfit import metrics
from nearfit.api import evaluation
from nearfit.api.live import Live
from nearfit.estimators.local import K
from nearfit.plan import Plan
from nearfit.predictions import Prediction
from nearfit.progress import progress
from nearfit.records import Example

NEIGHBOURS = (1, 4, 16, 64, 256)
BUDGETS = 5


def _score(metric: str, examples: Sequence[Example], answers: Sequence[Prediction]) -> float | None:
    gold, given = [e.target for e in examples], [a.target for a in answers]
    return metrics.score(metric, gold, [*map(evaluation.where_marked, gold, given)])


def by_neighbours(live: Live, examples: Sequence[Example], metric: str) -> dict[int, float | None]:
    """Give the local fit's score for each K, the model's own among them."""
    state = live.state()
    rows = max(1, len(state.view.units))
    return {
        k: _score(
            metric, examples, evaluation.run(live, examples, Plan("local", k, evidence=0)).answers
        )
        for k in sorted({min(k, rows) for k in (*NEIGHBOURS, K)})
    }


@dataclass(frozen=True)
class Timed:
    """How the inputs fared, one at a time, under one budget. Times are in seconds."""

    budget: float
    score: float | None
    median: float
    slowest: float
    in_time: float
    stopped_early: float


def _timed(live: Live, examples: Sequence[Example], metric: str, budget: float) -> Timed:
    answers, times = [], []
    with progress("Timing", len(examples), "inputs") as bar:
        for example in examples:
            began = time.monotonic()
            answers += live.predict([example.input], Plan(deadline=began + budget, evidence=0))
            times.append(time.monotonic() - began)
            bar.update()
    return Timed(
        budget,
        _score(metric, examples, answers),
        median=float(np.median(times)),
        slowest=float(np.quantile(times, 0.99)),
        in_time=float(np.mean(np.array(times) <= budget)),
        stopped_early=float(np.mean([answer.stopped_early for answer in answers])),
    )


def by_budget(live: Live, examples: Sequence[Example], metric: str) -> list[Timed]:
    """Try budgets from the time that the base takes to more than the slowest answers take."""
    least = _timed(live, examples[:20], metric, 0).median
    free = _timed(live, examples, metric, math.inf)
    steps = np.geomspace(least, 2 * max(least, free.slowest), BUDGETS)
    # The longest come first: the ladder learns a rung's cost only by climbing it.
    budgets = sorted({float(f"{step:.2g}") for step in steps}, reverse=True)
    return [free, *(_timed(live, examples, metric, budget) for budget in budgets)][::-1]
