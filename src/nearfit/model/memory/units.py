"""The stored examples' units at one moment, and the search among them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from nearfit.core import devices, threads
from nearfit.core.arrays import Floats, Ints, Values, like, top
from nearfit.model.memory.index import SPARE, Index
from nearfit.model.memory.keys import keys_of
from nearfit.model.memory.quantized import MOST_QUERIES, Quantized
from nearfit.store.cache import UNIT_BITS
from nearfit.store.timeline import Timeline

FLOATS_AT_ONCE, FLOATS_ON_GPU = 1 << 22, 1 << 28
UNITS_PER_CANDIDATE = 140  # A scan of this many units costs about as much as one candidate.


@dataclass(frozen=True, eq=False)
class Units:
    keys: Ints  # [N], rising
    vectors: Floats  # [N, D], of unit length
    codes: Ints  # [N, W]
    values: Floats  # [N]
    spans: Ints  # [N, 2]
    hidden: Ints  # the numbers of the units that must not be found
    seen: int = 0  # The examples up to this serial were there at the last fit or renewal.
    timeline: Timeline = field(default_factory=Timeline)
    index: Index | None = None
    on_gpu: Values = None  # a copy of the vectors
    quantized: Callable[[], Quantized | None] = lambda: None  # a copy of the oldest vectors
    first_coordinate: int = 0  # of these vectors in that copy
    gain: float = 1.0  # that brings the vectors to unit length
    # [R, 3], rising: a serial that an undo wrote, the example's first one, and 1 if it was seen
    restored: Ints = field(default_factory=lambda: np.zeros((0, 3), np.int64))

    def __len__(self) -> int:
        return len(self.keys) - len(self.hidden)

    @cached_property
    def visible(self) -> Ints:
        visible = np.ones(len(self.keys), dtype=bool)
        visible[self.hidden] = False
        return visible

    def serials(self, units: Ints) -> Ints:
        return self.keys[units] >> UNIT_BITS

    def _restored(self, serials: Ints, column: int) -> Ints:
        rows = self.restored[
            self.restored[:, 0].searchsorted(serials).clip(max=len(self.restored) - 1)
        ]
        return np.where(rows[..., 0] == serials, rows[..., column], 0)

    def times(self, units: Ints) -> Floats:
        first = serials = self.serials(units)
        if len(self.restored):
            first = np.where(ranks := self._restored(serials, 1), ranks, serials)
        return self.timeline.of(serials, first)

    def unseen(self) -> Ints:
        units = np.arange(self.keys.searchsorted(keys_of([self.seen + 1], [1])[0]), len(self.keys))
        units = units[self.visible[units]]
        return units[self._restored(self.serials(units), 2) == 0] if len(self.restored) else units

    def only(self, units: Ints) -> "Units":
        """Give a copy of some units, with none of them hidden."""
        arrays = {
            n: getattr(self, n)[units] for n in ("keys", "vectors", "codes", "values", "spans")
        }
        return Units(
            **arrays,
            hidden=self.hidden[:0],
            seen=self.seen,
            timeline=self.timeline,
            restored=self.restored,
        )

    def placed(self, vectors: Floats) -> "Units":
        """Give the same units in another space."""
        on_gpu = None if self.on_gpu is None else like(vectors, self.on_gpu)
        return replace(self, vectors=vectors, index=None, on_gpu=on_gpu, quantized=lambda: None)

    def narrowed(self, first: int, share: float) -> "Units":
        """Give the same units by their last coordinates, which have this share in a cosine."""
        on_gpu = None if self.on_gpu is None else self.on_gpu[:, first:]
        narrow = replace(self, vectors=self.vectors[:, first:], index=None, on_gpu=on_gpu)
        return replace(narrow, first_coordinate=first, gain=share**-0.5)

    def gather(self, units: Ints) -> Floats:
        vectors = self.vectors[units]
        return vectors if self.gain == 1 else np.multiply(vectors, self.gain, out=vectors)

    def nearest(self, queries: Floats, k: int) -> tuple[Floats, Ints]:
        """Give the cosines and numbers of each query's nearest units, nearest first: [Q, k]."""
        k, index = min(k, len(self)), self.index
        queries = queries * self.gain
        if index and len(queries) and UNITS_PER_CANDIDATE * index.candidates(k) <= len(self):
            return self._through_index(index, queries, k)
        if 0 < len(queries) <= MOST_QUERIES and (copy := self.quantized()) and k < copy.size:
            candidates = copy.candidates(queries, self.first_coordinate, k, self.hidden)
            newest = copy.size + np.flatnonzero(self.visible[copy.size :])
            if (
                len(candidates) + len(newest) < len(self) / 4
            ):  # Otherwise, bytes cannot tell them apart.
                candidates = np.concatenate([candidates, newest])
                cosines, best = top(queries @ self.vectors[candidates].T, k)
                return cosines, candidates[best]
        return self._scan(queries, k)

    def _through_index(self, index: Index, queries: Floats, k: int) -> tuple[Floats, Ints]:
        units, usable = self._candidates(index, queries, k)
        pairs = zip(units, queries, strict=True)
        cosines = np.where(usable, [self.vectors[row] @ query for row, query in pairs], -np.inf)
        parts = [(cosines, units)]
        first = int(self.keys.searchsorted(index.reach, "right"))
        if first < len(self.keys):  # The newest units are not in the index yet.
            parts.append(self._scan(queries, min(k, len(self.keys) - first), first))
        cosines, units = _best(parts, k)
        if (short := ~usable[:, k - 1]).any():  # Much of what is near is removed or hidden.
            cosines[short], units[short] = self._scan(queries[short], k)
        return cosines, units

    def _candidates(self, index: Index, queries: Floats, k: int) -> tuple[Ints, Ints]:
        """Give the index's best units, and which may be used; those come first: [Q, k + SPARE]."""
        keys = index.search(queries, k, threads.count())
        units, usable = self._located(keys[:, : k + SPARE])
        if usable.all():
            return units, usable
        units, usable = self._located(keys)
        order = np.argsort(~usable, 1, kind="stable")[:, : k + SPARE]
        return np.take_along_axis(units, order, 1), np.take_along_axis(usable, order, 1)

    def _located(self, keys: Ints) -> tuple[Ints, Ints]:
        units = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        usable = self.keys[units] == keys
        return units, usable & self.visible[units] if len(self.hidden) else usable

    @devices.or_on_cpu
    def _scan(self, queries: Floats, k: int, first: int = 0) -> tuple[Floats, Ints]:
        """Compare with every unit from `first` on."""
        vectors, floats = self.vectors, FLOATS_AT_ONCE
        if self.on_gpu is not None and devices.gpu():
            vectors, floats = self.on_gpu, FLOATS_ON_GPU
        step, sent, parts = max(k, 1, floats // max(1, len(queries))), like(queries, vectors), []
        for start in range(first, max(len(vectors), 1), step):
            block = sent @ vectors[start : start + step].T
            if len(self.hidden):
                block[:, like(~self.visible[start : start + step], block)] = -np.inf
            cosines, units = top(block, min(k, block.shape[1]))
            parts.append((cosines, units + start))
        return _best(parts, k) if parts[1:] else parts[0]


def _best(parts: list[tuple[Floats, Ints]], k: int) -> tuple[Floats, Ints]:
    cosines, units = (np.concatenate(arrays, 1) for arrays in zip(*parts, strict=True))
    cosines, best = top(cosines, k)
    return cosines, np.take_along_axis(units, best, 1)
