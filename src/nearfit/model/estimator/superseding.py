"""Let newer examples supersede the older ones that they contradict.

A fit weighs examples by their number, so it takes a correction for noise. What tells the two apart
is time: noise lies among its contemporaries, and a correction comes after what it contradicts.
One such example speaks for its near copies. Several that agree speak for their surroundings.
"""

from collections.abc import Iterator

import numpy as np

from nearfit.core.arrays import Floats, Ints, sigmoid
from nearfit.model.estimator.defaults import DRIFT, REACH
from nearfit.model.estimator.knowledge import Knowledge
from nearfit.model.estimator.local import K, Neighbours, ridge_weights
from nearfit.model.estimator.neighbourhood import SEARCHED, SHARED_TIME, Neighbourhood

CLOSEST = 8  # older examples, which give a neighbourhood its scale
COMPARED = 3 * CLOSEST  # neighbours, among which those are looked for
NEAR_COPY = (0.35, 0.6)  # on that scale, the distances between which a correction stops counting
SURE = 0.9  # the score that one correction gives, since people err too
NEGLIGIBLE = 1e-5  # a chance that moves no score


def supersede(
    estimates: Floats,
    known: Knowledge,
    queries: Floats,
    near: Neighbours,
    stored: Floats | None = None,
) -> Floats:
    """Move the estimates [Q, C] in place. Gives each neighbour's share in the result: [Q, K].

    If the queries are stored examples that are being checked, `stored` has their targets.
    """
    around, count = Neighbourhood.of(known, queries, near), near.units.shape[1]
    shares = np.zeros((len(queries), count + around.times.shape[1]), np.float32)
    if (around.times == around.times[:, :1]).all():
        return shares[:, :count]
    agreements, per_label = _agreements(estimates, around), known.columns.output.per_label

    for query, old, fellows in _candidates(around, agreements) if per_label else ():
        # Twice as steep, so that many unlikely drifts do not add up to a likely one.
        chance = sigmoid(2 * drift_terms(around, query, old, fellows) @ DRIFT)
        new = around.target(query, fellows[0])
        # An example that has the new target says itself that it is on their topic.
        if chance > NEGLIGIBLE and (stored is None or (stored[query] != new).any()):
            elsewhere = sigmoid(-2 * reach_terms(around, query, old, fellows) @ REACH)
            chance *= 1 - _filled(around, K) * elsewhere
        moved = chance * agreements[query, old]
        estimates[query] += moved * (new - around.target(query, old))
        np.clip(estimates[query], 0, 1, out=estimates[query])
        shares[query, around.places[query, fellows]] += moved / len(fellows)

    for query, neighbour, claim in _near_copies(around, agreements) if stored is None else ():
        change = around.target(query, neighbour) - estimates[query]
        gap = np.abs(change).max() if per_label else 1
        share = claim * max(0, 1 - (1 - SURE) / max(gap, 1e-9))
        estimates[query] += share * change
        shares[query] *= 1 - share
        shares[query, around.places[query, neighbour]] += share
    return shares[:, :count]


def _agreements(estimates: Floats, around: Neighbourhood) -> Floats:
    """Give the probability that the estimates give to each neighbour's target."""
    columns, labels = around.known.columns, around.labels
    if not columns.output.per_label:
        return np.zeros(around.times.shape)
    rows = np.arange(len(estimates))[:, None, None]
    real, labels = labels < columns.count, labels.clip(max=columns.count - 1)
    if columns.output.exclusive:
        return (estimates[rows, labels] * real)[..., 0]
    yes, no = np.log(estimates.clip(1e-9)), np.log((1 - estimates).clip(1e-9))
    return np.exp(no.sum(1, keepdims=True) + ((yes - no)[rows, labels] * real).sum(2))


def _near_copies(around: Neighbourhood, agreements: Floats) -> Iterator[tuple[int, int, float]]:
    """Yield each query, a correction that it is a near copy of, and how far; oldest first."""
    times, keys = around.times[:, :COMPARED], around.keys[:, :COMPARED]
    # [Q, CLOSEST, COMPARED]: whether a neighbour came before one of the closest, or beside it.
    older = times[:, None] < times[:, :CLOSEST, None]
    beside = (times[:, None] == times[:, :CLOSEST, None]) & (
        keys[:, None] != keys[:, :CLOSEST, None]
    )
    before = older.sum(2)
    later = np.interp(before / (before + beside.sum(2)).clip(1), (0.25, 0.5), (0, 1))
    later *= around.distances[:, :CLOSEST] < around.distances[:, -1:] * (1 + NEAR_COPY[1]) / 2
    for query in np.flatnonzero((later * (agreements[:, :CLOSEST] < SURE)).any(1)).tolist():
        plain = around.plain_distances(query, np.arange(times.shape[1]))
        distances = (around.distances[query, :COMPARED] if plain is None else plain).clip(0)
        distances = distances + 0.01 * distances.max() + 1e-9  # So rounding moves no ratio.
        nearest, claims = distances[times[query] > SHARED_TIME].min(), []
        for neighbour in np.flatnonzero(later[query]).tolist():
            others = older[query, neighbour] | beside[query, neighbour]
            ratio = distances[neighbour] / np.sort(distances[others])[:CLOSEST].mean()
            # From the words alone, a near copy cannot be told. A low score leaves it to `single`.
            claim = 1 - SURE**2 if plain is None else np.interp(ratio, NEAR_COPY, (1, 0))
            # An example that is twice as near is what the query is a copy of.
            claim *= np.interp(distances[neighbour] / nearest, (1.5, 2), (1, 0))
            claims.append((times[query, neighbour], -distances[neighbour], neighbour, claim))
        for *_, neighbour, claim in sorted(claims):
            if claim:
                yield query, neighbour, float(claim * later[query, neighbour])


def _candidates(around: Neighbourhood, agreements: Floats) -> list[tuple[int, int, Ints]]:
    """List each query whose answer may have moved: a neighbour that has that answer, and the
    neighbours that agree on another, of which one is newer than every nearer one with the first.
    """
    rows, keys, times, candidates = np.arange(len(agreements)), around.keys, around.times, []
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
                fellows = np.flatnonzero(agreeing & (times[query] >= onset))
                fellows = (
                    around.one_of_each_example(query, fellows)[:CLOSEST]
                    if fellows[1:].size
                    else fellows
                )
                candidates += [(query, int(olds[query]), fellows)] * (len(fellows) > 1)
    return candidates


def drift_terms(around: Neighbourhood, query: int, old: int, fellows: Ints) -> Floats:
    """Give the signs that, at this query, the target of `old` has become that of the `fellows`."""
    distances, times, keys = (
        around.distances[query].clip(1e-4),
        around.times[query],
        around.keys[query],
    )
    onset, is_old, is_new = times[fellows].min(), keys == keys[old], keys == keys[fellows[0]]
    since, ranks = times >= onset, 1 / (CLOSEST / 2 + np.arange(len(times)))
    older, others = np.flatnonzero(~since)[:K], np.flatnonzero(since & ~is_new)[: 2 * CLOSEST]
    # What the older examples alone would have said of the newer ones.
    points, newer = around.vectors(query, older), around.vectors(query, np.append(fellows, others))
    cosines = points @ newer.T
    weights = ridge_weights(points, cosines, np.ones(len(older), np.float32))
    of_fellows, of_others = weights[:, : len(fellows)], weights[:, len(fellows) :]
    leads = np.sort((is_old[older] * 1.0 - is_new[older]) @ of_fellows)
    best = ((keys[older] == np.unique(keys[older])[:, None]) @ of_others).max(0)
    surprises = best - ((keys[older, None] == keys[others]) * of_others).sum(0)
    rival = distances[np.append(np.flatnonzero(since & is_old), -1)[0]]
    was, now = (min(2 * CLOSEST, around.count_before(query, n, onset)) for n in (old, fellows[0]))
    signs = (
        1,
        leads[-2:].mean(),  # how firmly they gave two of the fellows the old target
        np.log(max(distances[fellows[0]] / rival, 1 - SURE)),  # whether it is still given nearer
        np.log(ranks[-1] + ranks @ (since & is_old)),  # and how often
        np.log(ranks[-1] + ranks @ (~since & is_old)),  # how many would be superseded
        np.log(ranks[-1] + ranks[others] @ surprises),  # whether contradictions are common
        np.log1p(2 * CLOSEST * min(1, now / max(was, 1))),  # A new label takes no other's place.
    )
    topic = _filled(around, SEARCHED) * _topic_terms(newer[: len(fellows)], points)
    return np.append(signs, topic)


def _filled(around: Neighbourhood, size: int) -> float:
    """A memory that does not fill one neighbourhood shows little of where its topics end."""
    return min(1, around.times.shape[1] / size)


def _topic_terms(fellows: Floats, older: Floats) -> Floats:
    """Give the signs that the fellows are on a topic of their own, which widens their label.

    Those of a topic that has moved lie among the older examples, as one of these does.
    """
    # fellows: [F, D], older: [K, D] -> [2]
    count, between = len(fellows), 1 - fellows @ older.T
    apart = (1 - fellows @ fellows.T).sum() / (count * count - count)
    # From each fellow's nearest older example, the distance to the next.
    spacing = np.sort(1 - older[between.argmin(1)] @ older.T, 1)[:, :2].max(1).mean()
    closest = np.sort(between, 1)[:, : CLOSEST // 2]
    lengths = np.array([[apart, closest.mean()], [closest[:, 0].mean(), spacing]])
    logs = np.log(lengths.clip(0) + 1e-3)
    return (logs[:, 0] - logs[:, 1]).clip(-1, 1)


def reach_terms(around: Neighbourhood, query: int, old: int, fellows: Ints) -> Floats:
    """Give the signs that the query is on the fellows' topic, and not another of the old label's.

    On their topic, it lies among them as they do among each other.
    """
    keys, times, count = around.keys[query], around.times[query], len(fellows)
    olds = np.flatnonzero((keys == keys[old]) & (times < times[fellows].min()))
    points = around.plain_points(query, np.append(fellows, olds))
    distances = (1 - points[: count + 1] @ points[1:].T).clip(1e-4)
    to_fellows, to_olds = distances[0, :count], distances[0, count:]
    apart = distances[1:, :count].sum() / (count * count - count)
    nearer = 1 + int(np.count_nonzero(to_olds < to_fellows.min()))
    return np.log([np.e, to_fellows.mean() / apart, to_fellows.mean() / to_olds.mean(), nearer])
