"""Let newer examples supersede the older ones that they contradict.

A fit weighs examples by their number, so it takes a correction for noise. What tells the two apart
is time: noise lies among its contemporaries, and a correction comes after what it contradicts.
One such example speaks for its near copies. Several that agree speak for their surroundings.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from nearfit.core.arrays import Floats, Ints, sigmoid
from nearfit.model.estimator.defaults import DRIFT
from nearfit.model.estimator.local import K, ridge_weights
from nearfit.model.tasks.columns import Columns

SEARCHED = 2 * K  # neighbours: a few corrections lie scattered among many older examples
CLOSEST = 8  # older examples, which give a neighbourhood its scale
COMPARED = 3 * CLOSEST  # neighbours, among which those are looked for
NEAR_COPY = (0.35, 0.6)  # on that scale, the distances between which a correction stops counting
SURE = 0.9  # the score that one correction gives, since people err too


@dataclass(frozen=True)
class Neighbourhood:
    """The neighbours of some queries, nearest first. Each array is [Q, K]."""

    distances: Floats  # 1 - cosine
    times: Floats
    codes: Ints  # [Q, K, W]
    values: Floats
    vectors: Callable[[int, Ints], Floats]  # of some of one query's neighbours
    # Their distances from a query with no whitening, which hides how examples of one label differ.
    plain_distances: Callable[[int, Floats], Floats | None]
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

    # One sentence's words are no separate witnesses, so a tagger's labels do not drift.
    drifts = columns.output.per_label and not columns.output.by_word
    for query, old, fellows in _candidates(around, keys, agreements) if drifts else ():
        terms = drift_terms(around, query, keys[query], old, fellows, columns)
        # Twice as steep, so that many unlikely drifts do not add up to a likely one.
        moved = sigmoid(2 * terms @ DRIFT) * agreements[query, old]
        estimates[query] += moved * (target(query, fellows[0]) - target(query, old))
        np.clip(estimates[query], 0, 1, out=estimates[query])
        shares[query, fellows] += moved / len(fellows)

    for query, neighbour, claim in _near_copies(around, keys, agreements) if near_copies else ():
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


def _near_copies(
    around: Neighbourhood, keys: Floats, agreements: Floats
) -> Iterator[tuple[int, int, float]]:
    """Yield each query, a correction that it is a near copy of, and how far; oldest first."""
    times, keys = around.times[:, :COMPARED], keys[:, :COMPARED]
    # [Q, CLOSEST, COMPARED]: whether a neighbour came before one of the closest, or beside it.
    older = times[:, None] < times[:, :CLOSEST, None]
    beside = (times[:, None] == times[:, :CLOSEST, None]) & (
        keys[:, None] != keys[:, :CLOSEST, None]
    )
    before = older.sum(2)
    later = np.interp(before / (before + beside.sum(2)).clip(1), (0.25, 0.5), (0, 1))
    later *= around.distances[:, :CLOSEST] < around.distances[:, -1:] * (1 + NEAR_COPY[1]) / 2
    for query in np.flatnonzero((later * (agreements[:, :CLOSEST] < SURE)).any(1)).tolist():
        plain = around.plain_distances(query, around.vectors(query, np.arange(times.shape[1])))
        distances = (around.distances[query, :COMPARED] if plain is None else plain).clip(0)
        distances = distances + 0.01 * distances.max() + 1e-9  # So rounding moves no ratio.
        nearest, claims = distances[times[query] >= 0].min(), []
        for neighbour in np.flatnonzero(later[query]).tolist():
            others = older[query, neighbour] | beside[query, neighbour]
            ratio = distances[neighbour] / np.sort(distances[others])[:CLOSEST].mean()
            # From the words alone, a near copy cannot be told. A doubt sends it to the encoder.
            claim = 1 - SURE**2 if plain is None else np.interp(ratio, NEAR_COPY, (1, 0))
            # An example that is twice as near is what the query is a copy of.
            claim *= np.interp(distances[neighbour] / nearest, (1.5, 2), (1, 0))
            claims.append((times[query, neighbour], -distances[neighbour], neighbour, claim))
        for *_, neighbour, claim in sorted(claims):
            if claim:
                yield query, neighbour, float(claim * later[query, neighbour])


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
                agreeing = keys[query] == key
                onset = times[query, leading[query] & later & agreeing].min()
                fellows = np.flatnonzero(agreeing & (times[query] >= onset))[:CLOSEST]
                candidates += [(query, int(olds[query]), fellows)] * (len(fellows) > 1)
    return candidates


def drift_terms(
    around: Neighbourhood, query: int, keys: Floats, old: int, fellows: Ints, columns: Columns
) -> Floats:
    """Give the signs that, at this query, the target of `old` has become that of the `fellows`."""
    distances, times = around.distances[query].clip(1e-4), around.times[query]
    onset, is_old, is_new = times[fellows].min(), keys == keys[old], keys == keys[fellows[0]]
    since, ranks = times >= onset, 1 / (CLOSEST / 2 + np.arange(len(times)))
    older, others = np.flatnonzero(~since)[:K], np.flatnonzero(since & ~is_new)[: 2 * CLOSEST]
    # What the older examples alone would have said of the newer ones.
    points = around.vectors(query, older)
    cosines = points @ around.vectors(query, np.append(fellows, others)).T
    weights = ridge_weights(points, cosines, np.ones(len(older), np.float32))
    of_fellows, of_others = weights[:, : len(fellows)], weights[:, len(fellows) :]
    leads = np.sort((is_old[older] * 1.0 - is_new[older]) @ of_fellows)
    best = ((keys[older] == np.unique(keys[older])[:, None]) @ of_others).max(0)
    surprises = best - ((keys[older, None] == keys[others]) * of_others).sum(0)
    rival = distances[np.append(np.flatnonzero(since & is_old), -1)[0]]
    was, now = (
        min([2 * CLOSEST, *(around.count_before(n, onset) for n in labels if n < columns.count)])
        for labels in columns.of(around.codes[query, [old, fellows[0]]]).tolist()
    )
    return np.array(
        [
            1,
            leads[-2:].mean(),  # how firmly they gave two of the fellows the old target
            np.log(
                max(distances[fellows[0]] / rival, 1 - SURE)
            ),  # whether that is still given, and nearer
            np.log(ranks[-1] + ranks @ (since & is_old)),  # and how often
            np.log(ranks[-1] + ranks @ (~since & is_old)),  # how many would be superseded
            np.log(ranks[-1] + ranks[others] @ surprises),  # whether contradictions are common
            np.log1p(
                2 * CLOSEST * min(1, now / max(was, 1))
            ),  # A new label takes no other's place.
        ]
    )
