"""Use unlabelled inputs: move each vector toward those of them that lie near it.

Inputs with one label mostly lie together, so this draws them closer, and draws a name or a lone
example into their midst. No label is guessed, so none is favoured, and no correction can outdate
it. This is query expansion (Chum et al. 2007) with diffusion (Zhou et al. 2003).
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from nearfit.core.arrays import Floats, Ints, normalize, top
from nearfit.core.progress import progress
from nearfit.core.records import Input
from nearfit.encoders.encoder import LAST, Blocks

NEIGHBOURS, ROUNDS = 16, 3
MOST_PULL, HALF_PULL = 3.0, 32  # against 1 for the vector itself; half with this many a label
FEWEST_A_LABEL = 4  # With fewer, an input's neighbours mostly have other labels.
HUB_SHARE = 0.5  # of its mean cosine with its neighbours, which an input's cosines lose, as in CSLS
ROWS_AT_ONCE = 512


@dataclass(frozen=True, eq=False)
class Pool:
    """The inputs, encoded. A fit keeps them, so that a renewal encodes none."""

    ids: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    block: Floats = field(default_factory=lambda: np.zeros((0, 0), np.float32))

    def of(
        self, inputs: Mapping[int, Input], encode: Callable[[Sequence[Input]], Blocks]
    ) -> "Pool":
        """Give the pool of these inputs, by id, encoding those that are missing."""
        rows = dict(zip(self.ids.tolist(), self.block, strict=True))
        missing = [number for number in inputs if number not in rows]
        with progress("Encoding", len(missing), "inputs of the pool") as bar:
            for start in range(0, len(missing), ROWS_AT_ONCE):
                part = missing[start : start + ROWS_AT_ONCE]
                rows |= zip(part, encode([inputs[number] for number in part])[LAST], strict=True)
                bar.update(len(part))
        return Pool(np.array([*inputs]), np.stack([rows[n] for n in inputs])) if inputs else Pool()

    def can_teach(self, labels: int, examples: int) -> bool:
        return len(self.ids) > max(FEWEST_A_LABEL * labels, examples, NEIGHBOURS + 1)


@dataclass(frozen=True, eq=False)
class Smoothing:
    points: Floats  # [P, D]: the pool's unit vectors
    handicaps: Floats  # [P]
    pulls: Floats  # [P, D]: the same, smoothed, and as long as they are strong

    @classmethod
    def fitted(cls, points: Floats, labels: int) -> "Smoothing":
        strength = MOST_PULL * len(points) / (len(points) + HALF_PULL * labels)
        parts = np.array_split(points, len(points) // ROWS_AT_ONCE + 1)
        nearest = np.concatenate([top(part @ points.T, NEIGHBOURS + 1)[0] for part in parts])
        start = cls(points, HUB_SHARE * nearest[:, 1:].mean(1), points)
        rows, weights = start._neighbours(points, among_them=True)
        smoothed = points
        for _ in range(ROUNDS):
            smoothed = normalize(points + 2 * strength * _summed(smoothed, rows, weights))
        return replace(start, pulls=strength * smoothed)

    def _neighbours(self, vectors: Floats, among_them: bool = False) -> tuple[Ints, Floats]:
        """The weights fade out toward the last, so that a swap by rounding moves no answer."""
        parts = np.array_split(vectors, len(vectors) // ROWS_AT_ONCE + 1)
        count = NEIGHBOURS + 1 + among_them
        nearest = (top(part @ self.points.T - self.handicaps, count) for part in parts)
        ranks, rows = (np.concatenate(x)[:, int(among_them) :] for x in zip(*nearest, strict=True))
        weights, rows = ranks[:, :-1] - ranks[:, -1:], rows[:, :-1]
        cosines = ranks[:, :-1] + self.handicaps[rows]  # What is far from all is hardly moved.
        return rows, cosines.clip(0) * weights / (weights.sum(1, keepdims=True) + 1e-3)

    def __call__(self, vectors: Floats) -> Floats:
        return normalize(vectors + _summed(self.pulls, *self._neighbours(vectors)))


def _summed(vectors: Floats, rows: Ints, weights: Floats) -> Floats:
    total = np.zeros((len(rows), vectors.shape[1]), np.float32)
    for column, weight in zip(rows.T, weights.T, strict=True):
        total += weight[:, None] * vectors[column]
    return total
