"""The local fit: kernel ridge regression on each query's nearest units, solved exactly.

This is the tuning on neighbours of Sasaki et al. 2020, in a form that takes no gradient step.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearfit.core.arrays import Floats, Ints, softmax
from nearfit.model.memory.units import Units
from nearfit.model.tasks.columns import Columns

K, NAMES = 48, 16  # the examples and the labels' names in a fit; more gain under 0.1 points
GAMMA, RIDGE = 3.0, 0.3  # The kernel is exp(GAMMA * (cosine - 1)). One pair served every set.
FADE = 0.02  # the widest band of cosines in which the last neighbours fade out
FLOATS_AT_ONCE = 1 << 18  # of neighbours' vectors, so that they stay in the processor's cache
NOT_ASKED = -2.0
VOTERS, VOTE_TEMPERATURE = 32, 0.05  # They define the baseline `vote`.


@dataclass(frozen=True)
class Neighbours:
    units: Ints  # [Q, K], nearest first
    cosines: Floats
    weights: Floats

    def of(self, queries: Ints | list[int]) -> "Neighbours":
        return Neighbours(self.units[queries], self.cosines[queries], self.weights[queries])

    def first(self, count: int) -> "Neighbours":
        return Neighbours(self.units[:, :count], self.cosines[:, :count], self.weights[:, :count])

    def by_weight(self) -> "Neighbours":
        order = np.argsort(-self.weights, 1, kind="stable")
        return Neighbours(*(np.take_along_axis(values, order, 1) for values in vars(self).values()))

    def spread(self, asked: Ints, shares: Floats) -> "Neighbours":
        """Give a row to every query. Those that were not asked about have cosines of NOT_ASKED."""
        shape = len(shares), self.units.shape[1]
        whole = Neighbours(np.zeros(shape, int), np.full(shape, NOT_ASKED), np.zeros(shape))
        whole.units[asked], whole.cosines[asked] = self.units, self.cosines
        whole.weights[asked] = self.weights * shares[asked, None]
        return whole


class NearNames(NamedTuple):
    vectors: Floats  # [C, D]: of every label's name
    cosines: Floats  # [Q, N], nearest first
    columns: Ints


def ridge_weights(points: Floats, cosines: Floats, presence: Floats) -> Floats:
    """Solve (G + RIDGE / presence²) w = g, with the kernel G among the points and g to queries."""
    # points: [..., K, D], cosines: [..., K, R], presence: [..., K] -> [..., K, R]
    gram = np.exp(GAMMA * (points @ points.swapaxes(-1, -2) - 1))
    diagonal = np.arange(gram.shape[-1])
    gram[..., diagonal, diagonal] += RIDGE / np.maximum(presence, 1e-4) ** 2
    return np.linalg.solve(gram, np.exp(GAMMA * (cosines - 1)))


def _presence(cosines: Floats, k: int) -> Floats:
    """The first k fade out toward the next, so that a swap by rounding moves no answer."""
    if cosines.shape[1] <= k:
        return np.ones_like(cosines)
    margins = cosines[:, :k] - cosines[:, k, None]
    return np.minimum(margins / (margins[:, :1] / 4).clip(1e-5, FADE), 1)


def local_fit(
    stored: Units,
    columns: Columns,
    nearest: tuple[Floats, Ints],
    names: NearNames | None = None,
    k: int = K,
) -> tuple[Neighbours, Floats]:
    """Fit on the first `k` of each query's `nearest` units. Gives them, and the estimates [Q, C].

    A name is one more example of its label.
    """
    cosines, units = nearest
    count, used, presence = min(k, units.shape[1]), cosines[:, :k], _presence(cosines, k)
    if names:
        presence = np.concatenate([presence, _presence(names.cosines, NAMES)], 1)
        used, labels = np.concatenate([used, names.cosines[:, :NAMES]], 1), names.columns[:, :NAMES]
    weights, size = np.zeros_like(used), used.shape[1]
    step = max(1, FLOATS_AT_ONCE // max(1, size * max(size, stored.vectors.shape[1])))
    for part in (slice(start, start + step) for start in range(0, len(units), step)):
        points = stored.gather(units[part, :count])
        if names:
            points = np.concatenate([points, names.vectors[labels[part]]], 1)
        weights[part] = ridge_weights(points, used[part, :, None], presence[part])[..., 0]
    estimates = weighted_targets(stored, columns, units[:, :count], weights[:, :count])
    if names:
        estimates[np.arange(len(units))[:, None], labels] += weights[:, count:]
    of_units = np.zeros_like(cosines)
    of_units[:, :count] = weights[:, :count]
    return Neighbours(units, cosines, of_units), estimates


def vote(stored: Units, queries: Floats, k: int) -> Neighbours:
    cosines, units = stored.nearest(queries, k)
    return Neighbours(units, cosines, softmax(cosines / VOTE_TEMPERATURE))


def weighted_targets(stored: Units, columns: Columns, units: Ints, weights: Floats) -> Floats:
    return columns.weighted(stored.codes[units], weights * stored.values[units])
