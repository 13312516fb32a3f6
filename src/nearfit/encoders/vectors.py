"""The encoder for users' own vectors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from nearfit.core.arrays import Floats, Weights
from nearfit.encoders.encoder import LAST, Blocks, Encoder, Item

ENOUGH = 20  # vectors to judge each coordinate's mean and spread by


@dataclass(frozen=True, eq=False)
class VectorEncoder(Encoder):
    """Standardises a vector and adds a constant coordinate, so that cosines see its length."""

    centre: Floats
    scale: Floats

    @classmethod
    def unscaled(cls, size: int, **fields: Any) -> Self:
        return cls(np.zeros(size, np.float32), np.ones(size, np.float32), **fields)

    def write(self, folder: Path) -> tuple[dict[str, Any], Weights]:
        return {}, {"centre": self.centre, "scale": self.scale}

    def items(self, inputs: Sequence[Any]) -> list[Item]:
        return [Item(vector=vector) for vector in inputs]

    def scaled_to(self, items: Sequence[Item]) -> Self:
        vectors = np.array([item.vector for item in items], dtype=np.float64)
        centre, spread = vectors.mean(0), vectors.std(0)
        if len(vectors) < ENOUGH or not spread.any():
            centre[:], spread[:] = 0, np.sqrt(np.mean(vectors**2)) or 1
        # A coordinate that hardly varies would be mostly noise once it is scaled up.
        spread = np.maximum(spread, 0.3 * np.median(spread[spread > 0])) * np.sqrt(len(spread))
        return replace(self, centre=centre.astype(np.float32), scale=spread.astype(np.float32))

    def encode(self, items: Sequence[Item], every: bool = True) -> Blocks:
        rows = np.full((len(items), len(self.centre) + 1), 0.5, np.float32)
        if items:
            with np.errstate(over="ignore"):
                standard = (np.array([item.vector for item in items]) - self.centre) / self.scale
            rows[:, :-1] = standard.clip(-1e6, 1e6)
        return {LAST: rows}
