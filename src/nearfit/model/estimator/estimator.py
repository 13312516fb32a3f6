"""The estimator, for every task: search, fit locally, rank, and let corrections supersede."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from nearfit.core import threads
from nearfit.core.arrays import Floats, Ints
from nearfit.model.estimator.knowledge import Knowledge
from nearfit.model.estimator.local import K, Neighbours, local_fit
from nearfit.model.estimator.neighbourhood import SEARCHED
from nearfit.model.estimator.ranking import LEAST, SHORTLIST, Priors, Signals, signals
from nearfit.model.estimator.settings import Scorer
from nearfit.model.estimator.superseding import supersede

T = TypeVar("T")

QUERIES_AT_ONCE = 256
MOST_SMOOTHING = 0.12  # of a sure score. The default weights rest on other data than these few.
FEWEST_TO_SPLIT = 16  # queries for each thread


def in_blocks(count: int, work: Callable[[Ints], T]) -> Sequence[T]:
    """Work on the numbers up to `count`, a block at a time, in as many threads as pay."""
    parts = max(-(-count // QUERIES_AT_ONCE), 1)
    if count >= 2 * FEWEST_TO_SPLIT:  # Each thread gets as many blocks.
        parts = min(parts + -parts % threads.count(), count // FEWEST_TO_SPLIT)
    if parts == 1:
        return [work(np.arange(count))]
    return threads.in_parallel(work, np.array_split(np.arange(count), parts))


def measured(
    known: Knowledge, queries: Floats, priors: Priors, k: int = K
) -> tuple[Signals, Neighbours]:
    """Give the signals for some queries, and their neighbours."""
    nearest = known.units.nearest(queries, max(k + 1, SEARCHED))
    names = known.nearest_names(queries, SHORTLIST + 1)
    near, local = local_fit(known.units, known.columns, nearest, names, k)
    return signals(known, queries, priors, near, local, names), near


def estimate(
    known: Knowledge, queries: Floats, priors: Priors, scorer: Scorer, k: int = K
) -> tuple[Floats, Neighbours]:
    """Give the probabilities or numbers [U, C], and each neighbour's part in them."""

    def of_block(block: Ints) -> tuple[Floats, Neighbours]:
        measures, near = measured(known, queries[block], priors.of(block), k)
        estimates = measures.estimates(known.columns.output, scorer.weights, scorer.familiar)
        estimates = never_certain(estimates, known)
        shares = supersede(estimates, known, queries[block], near)
        parts = known.say * near.weights * (1 - shares.sum(1, keepdims=True)) + shares
        return estimates, replace(near, weights=parts).first(k)

    estimates, near = zip(*in_blocks(len(queries), of_block), strict=True)
    return np.concatenate(estimates) if estimates[1:] else estimates[0], Neighbours.joined(near)


def never_certain(estimates: Floats, known: Knowledge) -> Floats:
    """By Laplace's rule, n examples and names cannot support a score above (n + 1) / (n + 2).

    And any label that has no example may mean more than its name says.
    """
    output, count = known.columns.output, len(known.memory) + known.columns.count
    if not output.per_label:
        return estimates
    # The fourth power leaves alone the scores that are far from 1.
    tops = estimates.max(1, keepdims=True, initial=0) if output.exclusive else estimates
    even = 1 / known.columns.count if output.exclusive else 0.5
    unseen = LEAST * np.count_nonzero(known.counts == 0) * known.columns.count * output.exclusive
    smoothing = min(MOST_SMOOTHING, (2 + float(unseen)) / (count + 2))
    return estimates + smoothing * tops**4 * (even - estimates)
