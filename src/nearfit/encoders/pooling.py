"""Turn the states of tokens into one vector for each row."""

import torch
from torch import Tensor
from torch.nn import functional as F

from nearfit.encoders.batches import NO_ROW, Batch

SECOND, SHARED = 1, 2  # marks on a pair's tokens: of the second text, and found in both
OVERLAP = 1.5  # the weight, in a pair's row, of the share of tokens that are found in both
LENGTH = 0.05  # the weight, in a scored text's row, of the square root of its number of tokens


class Pool:
    """The mean state of each row, gathered over any number of batches."""

    def __init__(self, rows: int, width: int, device: torch.device) -> None:
        # The first place takes the tokens that belong to no row.
        self._sums = torch.zeros(rows + 1, width, device=device)
        self._counts = torch.zeros(rows + 1, device=device)

    def add(self, states: Tensor, batch: Batch) -> "Pool":
        return self._add(states, batch.rows)

    def _add(self, states: Tensor, rows: Tensor) -> "Pool":
        places = rows - NO_ROW
        self._sums.index_add_(0, places, states)
        self._counts.index_add_(0, places, torch.ones_like(places, dtype=states.dtype))
        return self

    @property
    def filled(self) -> Tensor:
        return self._counts[1:] > 0

    def mean(self) -> Tensor:
        return self._sums[1:] / self._counts[1:, None].clamp(min=1)


class LeadPool(Pool):
    """Takes a row's first token in each window, and no other."""

    def add(self, states: Tensor, batch: Batch) -> Pool:
        return self._add(states, batch.leads)


class LengthPool(Pool):
    """Says how long a text is too. A mean hides that, and a grade often follows it."""

    def __init__(self, rows: int, width: int, device: torch.device) -> None:
        super().__init__(rows, width + 1, device)

    def add(self, states: Tensor, batch: Batch) -> Pool:
        # Windows are even and marked with their number, so in any one these average to the length.
        lengths = (2 * batch.positions + 1) * (batch.tokens[:, 2] + 1)
        return super().add(torch.cat([lengths[:, None], states], 1), batch)

    def mean(self) -> Tensor:
        means = super().mean()  # Length takes one place.
        return torch.cat([LENGTH * means[:, :1].detach().sqrt(), F.normalize(means[:, 2:])], 1)


class PairPool(Pool):
    """Says how a pair's texts differ too. A mean over both would give only their topic."""

    def __init__(self, rows: int, width: int, device: torch.device) -> None:
        super().__init__(2 * rows, width + 1, device)

    def add(self, states: Tensor, batch: Batch) -> Pool:
        marks = batch.tokens[:, 2]
        sides = (2 * batch.rows + (marks & SECOND)).clamp(min=NO_ROW)
        return self._add(torch.cat([(marks[:, None] & SHARED) > 0, states], 1), sides)

    @property
    def filled(self) -> Tensor:
        return super().filled.view(-1, 2).any(1)

    def mean(self) -> Tensor:
        texts = super().mean().unflatten(0, (-1, 2))  # [R, 2, 1 + D]
        # The larger of two is their mean plus half their distance. Overlap takes two places.
        rows = F.normalize(texts[..., 1:], dim=2).amax(1)
        return torch.cat([OVERLAP * texts[..., 0], rows[:, 2:]], 1)
