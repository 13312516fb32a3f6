"""Score a model again and again, with more neighbours or with more time."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nearfit.api import evaluation
from nearfit.api.handle import ModelHandle
from nearfit.core import metrics
from nearfit.core.plan import Plan
from nearfit.core.predictions import Prediction
from nearfit.core.progress import progress
from nearfit.core.records import Example
from nearfit.model.estimator.local import K

NEIGHBOURS = (1, 4, 16, 64, 256)
BUDGETS = 5


def _score(metric: str, examples: Sequence[Example], answers: Sequence[Prediction]) -> float | None:
    gold, given = [e.target for e in examples], [a.target for a in answers]
    return metrics.score(metric, gold, [*map(evaluation.where_marked, gold, given)])


def by_neighbours(
    handle: ModelHandle, examples: Sequence[Example], metric: str
) -> dict[int, float | None]:
    """Give the local fit's score for each K, the model's own among them."""
    snapshot = handle.shared_snapshot()
    rows = max(1, len(snapshot.view.units))
    return {
        k: _score(
            metric, examples, evaluation.run(handle, examples, Plan("local", k, evidence=0)).answers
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


def _timed(handle: ModelHandle, examples: Sequence[Example], metric: str, budget: float) -> Timed:
    answers, times = [], []
    with progress("Timing", len(examples), "inputs") as bar:
        for example in examples:
            began = time.monotonic()
            answers += handle.predict_for([example], Plan(deadline=began + budget, evidence=0))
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


def by_budget(handle: ModelHandle, examples: Sequence[Example], metric: str) -> list[Timed]:
    """Try budgets from the time that the base takes to more than the slowest answers take."""
    least = _timed(handle, examples[:20], metric, 0).median
    free = _timed(handle, examples, metric, math.inf)
    steps = np.geomspace(least, 2 * max(least, free.slowest), BUDGETS)
    # The longest come first: the ladder learns a rung's cost only by climbing it.
    budgets = sorted({float(f"{step:.2g}") for step in steps}, reverse=True)
    return [free, *(_timed(handle, examples, metric, budget) for budget in budgets)][::-1]
