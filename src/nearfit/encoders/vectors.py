"""The encoder for users' own vectors."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from nearfit.encoders.batches import Batch, Item, single_token
from nearfit.encoders.encoder import Encoder

ENOUGH = 20  # vectors to judge each coordinate's mean and spread by


class VectorEncoder(Encoder):
    """Standardises a vector and adds a constant coordinate, so that cosines see its length."""

    centre: Tensor
    scale: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.width = size + 1
        self.register_buffer("centre", torch.zeros(size))
        self.register_buffer("scale", torch.ones(size))

    @classmethod
    def read(cls, folder: Path, settings: dict[str, Any]) -> "VectorEncoder":
        return cls(settings["size"])

    def write(self, folder: Path) -> dict[str, Any]:
        return {"size": self.width - 1}

    def items(self, inputs: Sequence[Any], by_word: bool) -> list[Item]:
        return [single_token(vector) for vector in inputs]

    def observe(self, items: Sequence[Item]) -> None:
        vectors = np.concatenate([item.windows[0].tokens for item in items]).astype(np.float64)
        centre, spread = vectors.mean(0), vectors.std(0)
        if len(vectors) < ENOUGH or not spread.any():
            centre[:], spread[:] = 0, np.sqrt(np.mean(vectors**2)) or 1
        # A coordinate that hardly varies would be mostly noise once it is scaled up.
        spread = np.maximum(spread, 0.3 * np.median(spread[spread > 0]))
        self.centre.copy_(torch.from_numpy(centre))
        self.scale.copy_(torch.from_numpy(spread * np.sqrt(len(spread))))

    def embed(self, batch: Batch) -> Tensor:
        standard = ((batch.tokens - self.centre) / self.scale).clamp(-1e6, 1e6)
        return F.pad(standard, (0, 1), value=0.5)
