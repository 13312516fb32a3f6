"""Group units by k-means, so that finding every unit's neighbours takes linear time."""

from collections.abc import Iterator

import numpy as np

from nearfit.core.arrays import Floats, Ints, normalize

CELL, POOL = 128, 6000  # units in a usual cell, and that its units are compared with
MOST_CELLS, TRAINED_ON, ROUNDS = 4096, 32, 4  # The second is in units for each cell.
UNITS_AT_ONCE = 4096


def _owners(vectors: Floats, units: Ints, centres: Floats) -> Ints:
    parts = np.array_split(units, len(units) // UNITS_AT_ONCE + 1)
    return np.concatenate([(vectors[part] @ centres.T).argmax(1) for part in parts])


def k_means(vectors: Floats, units: Ints) -> tuple[Floats, Ints]:
    """Give the cells' centres, and the cell of each of these units."""
    count = min(MOST_CELLS, len(units) // CELL)
    sample = np.random.default_rng(0).permutation(units)[: TRAINED_ON * count]
    centres = vectors[sample[:count]]
    for _ in range(ROUNDS):
        np.add.at(centres, _owners(vectors, sample, centres), vectors[sample])
        centres = normalize(centres)
    return centres, _owners(vectors, units, centres)


def cells(vectors: Floats, units: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Yield each of these units once, in groups, with the units of the cells nearest to them."""
    if len(units) <= POOL:
        yield units, units
        return
    centres, owners = k_means(vectors, units)
    sizes = np.bincount(owners, minlength=len(centres))
    members = np.split(units[owners.argsort(kind="stable")], sizes.cumsum()[:-1])
    for cell in np.flatnonzero(sizes):
        # Copies of one word can fill a cell far beyond the usual.
        for group in np.array_split(members[cell], sizes[cell] // POOL + 1):
            cosines = vectors[group] @ centres.T
            nearness = (cosines - cosines.max(1, keepdims=True)).max(0) + cosines.mean(0)
            others = np.argsort(-nearness)
            others = others[others != cell]
            others = others[: sizes[others].cumsum().searchsorted(POOL) + 1]
            pool = np.concatenate([group, *(members[other] for other in others)])
            yield group, pool[: len(group) + POOL]
