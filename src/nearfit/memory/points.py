"""The units of some inputs, as points in the neighbours' space."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass

import numpy as np

from nearfit.arrays import Floats, Ints, runs
from nearfit.store.cache import UNIT_BITS


@dataclass(frozen=True, eq=False)
class Points:
    keys: Ints  # [N], rising: an input's serial, then the unit's number in it
    vectors: Floats  # [N, D], of unit length

    def serials(self, units: Ints) -> Ints:
        return self.keys[units] >> UNIT_BITS

    def gather(self, units: Ints, context: float = 0.0) -> Floats:
        """Give the units' vectors. With `context`, the words beside each have that share in it.

        At either end of a text, a word stands in for the one that is missing.
        """
        # [...] -> [..., D], or [..., 3 * D]
        if not context:
            return self.vectors[units]
        own = units[..., None]
        beside = (own + np.array([-1, 0, 1])).clip(0, len(self.keys) - 1)
        found = self.vectors[np.where(self.serials(beside) == self.serials(own), beside, own)]
        found *= np.sqrt(np.array([context / 2, 1 - context, context / 2], "f4"))[:, None]
        return found.reshape(*units.shape, 3 * self.vectors.shape[1])


def units_of(keys: Ints, serials: Sequence[int]) -> Ints:
    """Give the numbers of these inputs' units."""
    firsts = np.array(serials, dtype=np.int64) << UNIT_BITS
    starts = keys.searchsorted(firsts)
    return runs(starts, keys.searchsorted(firsts + (1 << UNIT_BITS)) - starts)


def keys_of(serials: Sequence[int], sizes: Sequence[int]) -> Ints:
    return runs(np.array(serials, dtype=np.int64) << UNIT_BITS, np.array(sizes, dtype=np.int64))


def points_of(items: Sequence[Sized], vectors: Floats) -> Points:
    return Points(keys_of(range(len(items)), [*map(len, items)]), vectors)
