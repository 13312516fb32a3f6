"""Made-up examples for labels that have none (Lazaridou, Dinu and Baroni 2015)."""

import numpy as np

from nearfit.core.errors import require
from nearfit.maps.search import nearest
from nearfit.maps.space import Floats, Ids, unit

# Only the first unseen labels get one, or a large vocabulary would drown the real pairs.
MOST_CHIMERAS = 5000
BLOCK = 256


def chimeras(x: Floats, gold: Ids, target: Floats, k: int, meaning: bool) -> tuple[Floats, Ids]:
    """Source vectors and their unseen labels: each is the mean of the k nearest seen labels'.

    With `meaning`, a part counts as far as it agrees with the other parts in the source space.
    """
    sparse = require("scipy.sparse", "maps", "Fitting a map with chimeras")
    seen, place = np.unique(gold, return_inverse=True)
    members = sparse.csr_array((np.ones(len(x), np.float32), (place, np.arange(len(x)))))
    centroids = unit(members @ x)  # [seen, S]
    unseen = np.setdiff1d(np.arange(len(target)), seen)[:MOST_CHIMERAS]
    neighbours, _ = nearest(target[unseen], target[seen], k)
    examples = np.empty((len(unseen), x.shape[1]), np.float32)
    for start in range(0, len(unseen), BLOCK):
        parts = centroids[neighbours[start : start + BLOCK]]  # [BLOCK, k, S]
        if meaning:
            agreement = parts @ parts.sum(axis=1)[:, :, None] - 1  # Less the part's own cosine.
            # The floor leaves the plain mean where no two parts agree.
            parts = parts * np.maximum(agreement, 1e-3)
        examples[start : start + BLOCK] = parts.sum(axis=1)
    return unit(examples), unseen
