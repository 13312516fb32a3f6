"""The space in which neighbours are found: an encoder's blocks, each whitened, and joined."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from nearfit.core.arrays import Floats, Ints, Weights, normalize
from nearfit.encoders.encoder import LAST, Blocks
from nearfit.model.fields import Fields
from nearfit.model.pool import Pool, Smoothing

FEWEST_UNITS = 6
MOST_MEAN = 0.5  # the squared length of the vectors' mean, as a share of their variance


def whitening(vectors: Floats, groups: Ints, shrink: float) -> Floats:
    """Give the map that plays down the ways in which units with one target differ."""
    # vectors: [U, D], groups: [U] -> [D, D]
    identity = np.eye(vectors.shape[1], dtype=np.float32)
    if len(vectors) < FEWEST_UNITS or not vectors.any():
        return identity
    vectors, sizes = normalize(vectors), np.bincount(groups)
    sums = np.add.reduceat(vectors[groups.argsort(kind="stable")], sizes.cumsum() - sizes)
    scatter = vectors - (sums / sizes[:, None]).astype(np.float32)[groups]
    values, axes = np.linalg.eigh((scatter.T @ scatter).astype(np.float64))
    relative = values.clip(0) / max(values.mean(), 1e-6)
    matrix = ((axes / np.sqrt(relative + shrink)) @ axes.T).astype(np.float32)
    return matrix @ widening(vectors @ matrix)


def widening(vectors: Floats) -> Floats:
    """Open the narrow cone that some encoders put all inputs in, where every cosine is near 1."""
    mean = vectors.mean(0)
    ratio = MOST_MEAN * float(vectors.var(0, ddof=1).sum()) / max(float(mean @ mean), 1e-12)
    axis, identity = normalize(mean), np.eye(len(mean), dtype=np.float32)
    return identity - (1 - math.sqrt(min(1, max(ratio, 1e-3)))) * np.outer(axis, axis)


@dataclass(frozen=True, eq=False)
class Features:
    maps: Weights  # by block
    shares: dict[str, float]  # of each block in a cosine, in the order in which they are joined
    fields: Fields = field(default_factory=Fields)  # A record's values are not whitened.
    smoothing: Smoothing | None = None  # of the last layer, by a pool

    @classmethod
    def fitted(
        cls, blocks: Blocks, groups: Ints, shrink: float, shares: dict[str, float], fields: Fields
    ) -> "Features":
        shares = {name: share for name, share in shares.items() if share and name in blocks}
        blocks, end = fields.weighed(blocks), -fields.width or None
        maps = {name: whitening(blocks[name][:, :end], groups, shrink) for name in shares}
        shares = {name: share / sum(shares.values()) for name, share in shares.items()}
        return cls(maps, shares, fields)

    def with_pool(self, pool: Pool, labels: int) -> "Features":
        points = self.only(LAST).join({LAST: pool.block})
        return replace(self, smoothing=Smoothing.fitted(points, labels))

    def tail(self, name: str) -> tuple[int, float]:
        """Give the first coordinate and the share of the block that is joined last."""
        return self.width - self.width_of(name), self.shares[name]

    @property
    def width(self) -> int:
        return sum(map(self.width_of, self.maps))

    def width_of(self, name: str) -> int:
        return int(self.maps[name].shape[1]) + self.fields.width

    def only(self, name: str) -> "Features":
        return Features({name: self.maps[name]}, {name: 1.0}, self.fields, self.smoothing)

    def join(self, blocks: Blocks) -> Floats:
        """Give a vector of unit length for each unit."""
        blocks = self.fields.weighed({name: blocks[name] for name in self.shares})
        parts = {name: _mapped(blocks[name], self.maps[name]) for name in self.shares}
        if self.smoothing and LAST in parts:
            parts[LAST] = self.smoothing(parts[LAST])
        return np.concatenate([parts[n] * math.sqrt(share) for n, share in self.shares.items()], 1)

    def last_layer(self, vectors: Floats) -> Floats:
        """Get back each unit's direction in the encoder's output. A pool's pull stays."""
        return self.only(LAST).unwhitened(vectors)

    @cached_property
    def _inverses(self) -> Weights:
        return {
            n: np.linalg.inv(m.astype(np.float64)).astype(np.float32) for n, m in self.maps.items()
        }

    def unwhitened(self, vectors: Floats) -> Floats:
        """Give joined vectors as they would be with no whitening."""
        parts, first = [], 0
        for name, share in self.shares.items():
            part = vectors[:, first : (first := first + self.width_of(name))]
            parts.append(_mapped(part, self._inverses[name]) * math.sqrt(share))
        return np.concatenate(parts, 1)


def _mapped(vectors: Floats, matrix: Floats) -> Floats:
    """Give unit vectors. Coordinates beyond the matrix's keep their share of the length."""
    first, rest = vectors[:, : len(matrix)], vectors[:, len(matrix) :]
    mapped = normalize(first @ matrix)
    if not rest.shape[1]:
        return mapped
    mapped *= np.linalg.norm(first, axis=1, keepdims=True)
    return normalize(np.concatenate([mapped, rest], 1))
