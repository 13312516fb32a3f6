"""The rows of some inputs, as points in the neighbours' space."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from nearfit.encoders.batches import Item
from nearfit.store.cache import ROW_BITS


@dataclass(frozen=True, eq=False)
class Points:
    keys: Tensor  # [N], rising: an input's serial, then the row's number in it
    vectors: Tensor  # [N, D], of unit length

    def serials(self, rows: Tensor) -> Tensor:
        return self.keys[rows] >> ROW_BITS

    def numbers(self) -> Tensor:
        return torch.arange(len(self.keys), device=self.keys.device)

    def gather(self, rows: Tensor, context: float = 0.0) -> Tensor:
        """Give the rows' vectors. With `context`, the words beside each have that share in it.

        At either end of a text, a word stands in for the one that is missing.
        """
        # [...] -> [..., D], or [..., 3 * D]
        if not context:
            found = self.vectors.index_select(0, rows.flatten())
            return found.view(*rows.shape, self.vectors.shape[1])
        own = rows[..., None]
        beside = (own + rows.new_tensor([-1, 0, 1])).clamp(0, len(self.keys) - 1)
        beside = beside.where(self.serials(beside) == self.serials(own), own)
        shares = self.vectors.new_tensor([context / 2, 1 - context, context / 2])
        return self.gather(beside).mul_(shares.sqrt()[:, None]).flatten(-2)


def rows_of(keys: Tensor, serials: Sequence[int]) -> Tensor:
    """Give the numbers of these inputs' rows."""
    firsts = keys.new_tensor(serials) << ROW_BITS
    starts = torch.searchsorted(keys, firsts)
    sizes = torch.searchsorted(keys, firsts + (1 << ROW_BITS)) - starts
    shifts = (starts - sizes.cumsum(0) + sizes).repeat_interleave(sizes)
    return shifts + torch.arange(len(shifts), device=keys.device)


def points_of(items: Sequence[Item], vectors: Tensor) -> Points:
    keys = [(serial << ROW_BITS) + n for serial, item in enumerate(items) for n in range(len(item))]
    return Points(torch.tensor(keys, dtype=torch.long, device=vectors.device), vectors)
