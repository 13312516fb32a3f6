"""Let newer examples supersede the older ones that they contradict.

A fit weighs examples by their number, so it takes a correction for noise. What tells the two apart
is time: noise lies among its contemporaries, and a correction comes after what it contradicts.
One such example speaks for its near copies. Several that agree speak for their surroundings.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nearfit.arrays import Floats, Ints, sigmoid
from nearfit.estimators.local import K, ridge_weights
from nearfit.tasks.columns import Columns

SEARCHED = 2 * K  # neighbours: a few corrections lie scattered among many older examples
CLOSEST = 8  # older examples, which give a neighbourhood its scale
NEAR_COPY = (0.35, 0.6)  # on that scale, the distances between which a correction stops counting
SURE = 0.9  # the score that one correction gives, since people err too
# The log odds that a label's meaning has moved, by logistic regression on simulated streams:
# with and without drift, and with only the wrong answers corrected. `_drift` has the terms.
DRIFT = np.array([-14.2, 7.4, -4.3, 2.0, -0.5])


@dataclass(frozen=True)
class Neighbourhood:
    """The neighbours of some queries, nearest first. Each array is [Q, K]."""

    distances: Floats  # 1 - cosine
    times: Floats
    codes: Ints  # [Q, K, W]
    values: Floats
    vectors: Callable[[int, Ints], Floats]  # of some of one query's neighbours
    count_before: Callable[[int, float], float]  # of a column's examples, in the whole memory


def superseded(
    estimates: Floats, around: Neighbourhood, columns: Columns, near_copies: bool = True
) -> Floats:
    """Move the estimates [Q, C] in place. Gives each neighbour's share in the result: [Q, K]."""
    shares = np.zeros(around.times.shape, np.float32)
    if not around.times.size:
        return shares
    newer = around.times > around.times.min(1, keepdims=True)
    if not newer.any():
        return shares
    labels = columns.of(around.codes)
    agreements = _agreements(estimates, labels, around.values, columns)
    # Neighbours with one target have one key.
    keys = ((labels + np.pi) ** 0.5 * (labels < columns.count)).sum(2) * around.values

    def target(query: int, neighbour: int) -> Floats:
        place = query, slice(neighbour, neighbour + 1)
        return columns.dense(around.codes[place], around.values[place])[0]

    for query, old, fellows in (
        _candidates(around, keys, agreements) if columns.output.per_label else ()
    ):
        chance = _drift(
            around, query, keys[query], old, fellows, labels[query, fellows[0]], columns
        )
        moved = chance * agreements[query, old]
        estimates[query] += moved * (target(query, fellows[0]) - target(query, old))
        np.clip(estimates[query], 0, 1, out=estimates[query])
        shares[query, fellows] += moved / len(fellows)

    distances = around.distances + 0.01 * around.distances[:, -1:] + 1e-9  # Rounding is harmless.
    close = newer & (distances < 2 * distances[:, :1])
    close &= distances < NEAR_COPY[1] * distances[:, -1:]
    close[:, CLOSEST:] = False
    for query in (
        np.flatnonzero((close & (agreements < SURE)).any(1)).tolist() if near_copies else ()
    ):
        times, near = around.times[query], np.flatnonzero(close[query])
        for neighbour in near[np.lexsort((-near, times[near]))]:  # The newest has the last word.
            if claim := _near_copy(distances[query], times, keys[query], neighbour):
                change = target(query, neighbour) - estimates[query]
                gap = np.abs(change).max() if columns.output.per_label else 1
                share = claim * max(0, 1 - (1 - SURE) / max(gap, 1e-9))
                estimates[query] += share * change
                shares[query] *= 1 - share
                shares[query, neighbour] += share
    return shares


def _agreements(estimates: Floats, labels: Ints, values: Floats, columns: Columns) -> Floats:
    """Give the probability that the estimates give to each neighbour's target."""
    if not columns.output.per_label:
        return np.zeros(values.shape)
    rows = np.arange(len(estimates))[:, None, None]
    real, labels = labels < columns.count, labels.clip(max=columns.count - 1)
    if columns.output.exclusive:
        return (estimates[rows, labels] * real)[..., 0]
    yes, no = np.log(estimates.clip(1e-9)), np.log((1 - estimates).clip(1e-9))
    return np.exp(no.sum(1, keepdims=True) + ((yes - no)[rows, labels] * real).sum(2))


def _near_copy(distances: Floats, times: Floats, keys: Floats, neighbour: int) -> float:
    """Say how far a neighbour is a correction of which the query is a near copy, from 0 to 1."""
    older = times < times[neighbour]
    against = (times == times[neighbour]) & (keys != keys[neighbour])
    first = np.flatnonzero(older | against)[: 2 * CLOSEST]
    is_later = np.interp(older[first].mean(), (0.25, 0.5), (0, 1))
    scale = distances[first[:CLOSEST]].mean()
    # An example that is twice as near is what the query is a copy of.
    is_nearest = np.interp(distances[neighbour] / distances[times >= 0][0], (1.5, 2), (1, 0))
    return float(is_later * is_nearest * np.interp(distances[neighbour] / scale, NEAR_COPY, (1, 0)))


def _candidates(
    around: Neighbourhood, keys: Floats, agreements: Floats
) -> list[tuple[int, int, Ints]]:
    """List each query whose answer may have moved: a neighbour that has that answer, and the
    neighbours that agree on another, of which one is newer than every nearer one with the first.
    """
    rows, times, candidates = np.arange(len(keys)), around.times, []
    likeliest = agreements.argmax(1)
    second = np.where(keys == keys[rows, likeliest][:, None], -1, agreements).argmax(1)
    for olds in (likeliest, second):
        same = keys == keys[rows, olds][:, None]
        same &= agreements[rows, olds][:, None] > 1 - SURE
        latest = np.maximum.accumulate(np.where(same, times, -np.inf), 1)
        leading = ~same & (times > np.maximum(latest, times[rows, same.argmax(1)][:, None]))
        for query in np.flatnonzero(leading.any(1) & (same.sum(1) > 1)).tolist():
            ordered = np.sort(times[query, same[query]][:CLOSEST])
            later = times[query] > ordered[(len(ordered) - 1) * 2 // 3]
            for key in set(keys[query, leading[query] & later].tolist()):
                fellows = np.flatnonzero(later & (keys[query] == key))[:CLOSEST]
                candidates += [(query, int(olds[query]), fellows)] * (len(fellows) > 1)
    return candidates


def _drift(
    around: Neighbourhood,
    query: int,
    keys: Floats,
    old: int,
    fellows: Ints,
    labels: Ints,
    columns: Columns,
) -> float:
    """Give the chance that the target of `old` has become that of the `fellows`, at this query."""
    distances, times = around.distances[query].clip(1e-4), around.times[query]
    onset, is_old, is_new = times[fellows].min(), keys == keys[old], keys == keys[fellows[0]]
    older = np.flatnonzero(times < onset)[:K]
    points = around.vectors(query, older)
    weights = ridge_weights(points, points @ around.vectors(query, fellows).T, np.ones(len(older)))
    leads = np.sort((is_old[older] * 1.0 - is_new[older]) @ weights)
    since = times >= onset
    rival = distances[np.append(np.flatnonzero(since & is_old), -1)[0]]
    counts = [around.count_before(c, onset) for c in labels.tolist() if c < columns.count]
    terms = [
        1,
        leads[-2:].mean(),  # how firmly the older examples gave two of them the old target
        np.log(distances[fellows[0]] / rival),  # whether the old target is still given, nearer
        np.log1p(min([2.5 * CLOSEST, *counts])),  # A new label takes nothing over: it sits beside.
        np.log(0.02 + (1 / (4 + np.flatnonzero(since & ~is_new))).sum()),  # other new ones nearby
    ]
    return float(sigmoid(DRIFT @ terms))
