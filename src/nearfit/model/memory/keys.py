"""A unit's key is its input's serial, and then its number in that input."""

from collections.abc import Sequence

import numpy as np

from nearfit.core.arrays import Ints, runs
from nearfit.store.cache import UNIT_BITS


def units_of(keys: Ints, serials: Sequence[int]) -> Ints:
    """Give the numbers of these inputs' units."""
    firsts = np.array(serials, dtype=np.int64) << UNIT_BITS
    starts = keys.searchsorted(firsts)
    return runs(starts, keys.searchsorted(firsts + (1 << UNIT_BITS)) - starts)


def keys_of(serials: Sequence[int], sizes: Sequence[int]) -> Ints:
    return runs(np.array(serials, dtype=np.int64) << UNIT_BITS, np.array(sizes, dtype=np.int64))
