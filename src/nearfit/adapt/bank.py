"""The stored rows at one moment, and the search among them."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from nearfit.adapt.points import Points
from nearfit.index import SPARE, Index

FLOATS_AT_ONCE = {"cpu": 1 << 22, "cuda": 1 << 28}
ROWS_PER_CANDIDATE = 50  # A scan of this many rows costs about as much as one candidate.


@dataclass(frozen=True, eq=False)
class Bank(Points):
    codes: Tensor  # [N, W]
    values: Tensor  # [N]
    spans: Tensor  # [N, 2]
    hidden: Tensor  # the numbers of the rows that must not be found
    seen: int  # The base was fitted with the examples up to this serial.
    index: Index | None = None

    def __len__(self) -> int:
        return len(self.keys) - len(self.hidden)

    @cached_property
    def visible(self) -> Tensor:
        return torch.ones_like(self.keys, dtype=torch.bool).index_fill_(0, self.hidden, False)

    def nearest(self, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """Give the cosines and numbers of each query's nearest rows, nearest first: [Q, k]."""
        k = min(k, len(self))
        index = self.index
        if (
            index is None
            or not len(queries)
            or ROWS_PER_CANDIDATE * index.candidates(k) > len(self)
        ):
            return self._exact(queries, k)
        rows, usable = self._candidates(index, queries, k)
        step = max(1, FLOATS_AT_ONCE["cpu"] // 8 // (rows.shape[1] * queries.shape[1]))
        parts = zip(rows.split(step), queries[:, None].split(step), strict=True)
        cosines = torch.cat([own @ self.gather(near).mT for near, own in parts])[:, 0]
        cosines.masked_fill_(~usable, -math.inf)
        first = int(torch.searchsorted(self.keys, index.reach, right=True))
        if first < len(self.keys):  # The newest rows are not in the index yet.
            newest = self._exact(queries, min(k, len(self.keys) - first), first)
            cosines, rows = torch.cat([cosines, newest[0]], 1), torch.cat([rows, newest[1]], 1)
        cosines, best = cosines.topk(k)
        rows = rows.gather(1, best)
        if (short := ~usable[:, k - 1]).any():  # Much of what is near is removed or hidden.
            cosines[short], rows[short] = self._exact(queries[short], k)
        return cosines, rows

    def _candidates(self, index: Index, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """Give the index's best rows, and which may be used; those come first: [Q, k + SPARE]."""
        found = torch.from_numpy(index.search(queries.numpy(), k, torch.get_num_threads()))
        rows, usable = self._located(found[:, : k + SPARE].contiguous())
        if usable.all():
            return rows, usable
        rows, usable = self._located(found)
        order = usable.argsort(dim=1, descending=True, stable=True)[:, : k + SPARE]
        return rows.gather(1, order), usable.gather(1, order)

    def _located(self, keys: Tensor) -> tuple[Tensor, Tensor]:
        rows = torch.searchsorted(self.keys, keys).clamp_(max=len(self.keys) - 1)
        usable = self.keys[rows] == keys
        return rows, usable & self.visible[rows] if len(self.hidden) else usable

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
