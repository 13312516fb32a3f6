"""The local fit: kernel ridge regression on each query's nearest units, solved exactly.

This is the tuning on neighbours of Sasaki et al. 2020, in a form that takes no gradient step.
"""

from collections.abc import Sequence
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
    names: "Neighbours | None" = None  # the same for the labels' texts

    @classmethod
    def joined(cls, parts: Sequence["Neighbours"]) -> "Neighbours":
        if len(parts) == 1:
            return parts[0]
        arrays = zip(*((part.units, part.cosines, part.weights) for part in parts), strict=True)
        units, cosines, weights = map(np.concatenate, arrays)
        names = [part.names for part in parts if part.names]
        return cls(units, cosines, weights, cls.joined(names) if names else None)

    def of(self, queries: Ints | list[int]) -> "Neighbours":
        names = self.names and self.names.of(queries)
        return Neighbours(self.units[queries], self.cosines[queries], self.weights[queries], names)

    def first(self, count: int) -> "Neighbours":
        units, cosines, weights = (
            part[:, :count] for part in (self.units, self.cosines, self.weights)
        )
        return Neighbours(units, cosines, weights, self.names)

    def by_weight(self) -> "Neighbours":
        order = np.arange(len(self.units))[:, None], np.argsort(-self.weights, 1, kind="stable")
        return Neighbours(self.units[order], self.cosines[order], self.weights[order], self.names)

    def spread(self, asked: Ints, shares: Floats) -> "Neighbours":
        """Give a row to every query. Those that were not asked about have cosines of NOT_ASKED."""
        shape = len(shares), self.units.shape[1]
        whole = Neighbours(np.zeros(shape, int), np.full(shape, NOT_ASKED), np.zeros(shape))
        whole.units[asked], whole.cosines[asked] = self.units, self.cosines
        whole.weights[asked] = self.weights * shares[asked, None]
        return whole


class NearNames(NamedTuple):
    vectors: Floats  # [T, D]: of every text that stands for a label
    cosines: Floats  # [Q, N], nearest first
    rows: Ints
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
        used, rows = np.concatenate([used, names.cosines[:, :NAMES]], 1), names.rows[:, :NAMES]
    weights, size = np.zeros_like(used), used.shape[1]
    step = max(1, FLOATS_AT_ONCE // max(1, size * max(size, stored.vectors.shape[1])))
    for part in (slice(start, start + step) for start in range(0, len(units), step)):
        points = stored.gather(units[part, :count])
        if names:
            points = np.concatenate([points, names.vectors[rows[part]]], 1)
        weights[part] = ridge_weights(points, used[part, :, None], presence[part])[..., 0]
    estimates = weighted_targets(stored, columns, units[:, :count], weights[:, :count])
    of_names = None
    if names:
        places = np.arange(len(units))[:, None], names.columns[:, :NAMES]
        np.add.at(estimates, places, weights[:, count:])
        of_names = Neighbours(rows, used[:, count:], weights[:, count:])
    of_units = np.zeros_like(cosines)
    of_units[:, :count] = weights[:, :count]
    return Neighbours(units, cosines, of_units, of_names), estimates


def vote(stored: Units, queries: Floats, k: int) -> Neighbours:
    cosines, units = stored.nearest(queries, k)
    return Neighbours(units, cosines, softmax(cosines / VOTE_TEMPERATURE))


def weighted_targets(stored: Units, columns: Columns, units: Ints, weights: Floats) -> Floats:
    return columns.weighted(stored.codes[units], weights * stored.values[units])
