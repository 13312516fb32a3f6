"""The stored rows at one moment, and the search among them."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from nearfit.index import Index
from nearfit.store.cache import ROW_BITS

FLOATS_AT_ONCE = {"cpu": 1 << 22, "cuda": 1 << 28}
SPARE = 32  # candidates asked of the index beyond those wanted, which are then ranked exactly


@dataclass(frozen=True, eq=False)
class Bank:
    keys: Tensor  # [N], rising: an example's serial, then the row's number in it
    vectors: Tensor  # [N, D], of unit length
    codes: Tensor  # [N, W]
    values: Tensor  # [N]
    spans: Tensor  # [N, 2]
    hidden: Tensor  # the numbers of the rows that must not be found
    seen: int  # The base was fitted with the examples up to this serial.
    index: Index | None = None

    def __len__(self) -> int:
        return len(self.keys) - len(self.hidden)

    def serials(self, rows: Tensor) -> Tensor:
        return self.keys[rows] >> ROW_BITS

    @cached_property
    def visible(self) -> Tensor:
        return torch.ones_like(self.keys, dtype=torch.bool).index_fill_(0, self.hidden, False)

    def nearest(self, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """Give the cosines and numbers of each query's nearest rows, nearest first: [Q, k]."""
        k = min(k, len(self))
        if self.index is None or 50 * k > len(self):
            return self._exact(queries, k)
        found = torch.from_numpy(self.index.search(queries.numpy(), k + SPARE))
        rows = torch.searchsorted(self.keys, found).clamp_(max=len(self.keys) - 1)
        usable = self.keys[rows] == found
        if len(self.hidden):
            usable &= self.visible[rows]
        cosines = (self.gather(rows) @ queries[..., None])[..., 0].masked_fill_(~usable, -math.inf)
        # The newest rows are not in the index yet.
        first = int(torch.searchsorted(self.keys, self.index.reach, right=True))
        newest = self._exact(queries, min(k, len(self.keys) - first), first)
        cosines, best = torch.cat([cosines, newest[0]], 1).topk(k)
        rows = torch.cat([rows, newest[1]], 1).gather(1, best)
        if (short := usable.sum(1) < k).any():  # Much of what is near has been removed.
            cosines[short], rows[short] = self._exact(queries[short], k)
        return cosines, rows

    def gather(self, rows: Tensor) -> Tensor:
        # [Q, K] -> [Q, K, D]
        return self.vectors.index_select(0, rows.flatten()).view(*rows.shape, self.vectors.shape[1])

    def _exact(self, queries: Tensor, k: int, first: int = 0) -> tuple[Tensor, Tensor]:
        step = max(k, 1, FLOATS_AT_ONCE[queries.device.type] // max(1, len(queries)))
        cosines, rows = [queries[:, :0]], [queries[:, :0].long()]
        for start in range(first, len(self.keys), step):
            block = queries @ self.vectors[start : start + step].T
            if len(self.hidden):
                block.masked_fill_(~self.visible[start : start + step], -math.inf)
            top = block.topk(min(k, block.shape[1]))
            cosines.append(top.values)
            rows.append(top.indices + start)
        if len(rows) <= 2:
            return cosines[-1], rows[-1]
        top = torch.cat(cosines, 1).topk(k)
        return top.values, torch.cat(rows, 1).gather(1, top.indices)
