"""The map refitted near each query: a kernel ridge on the nearest pairs' residuals."""

import numpy as np

from nearfit.maps.search import nearest
from nearfit.maps.space import Floats

NEIGHBOURS = 32
SHARPNESS = 3.0
SHRINK = 1.0
BLOCK = 256


def correction(queries: Floats, mapped: Floats, truth: Floats) -> Floats:
    """What the map misses near each query, from the pairs' mapped sources and their labels."""
    # queries: [Q, E]; mapped, truth: [N, E]; unit rows -> [Q, E]
    residuals = truth - mapped * np.mean(np.einsum("ij,ij->i", mapped, truth))
    ids, cosines = nearest(queries, mapped, NEIGHBOURS)
    ridge = SHRINK * np.eye(ids.shape[1], dtype=np.float32)
    missed = np.empty_like(queries)
    for start in range(0, len(queries), BLOCK):
        block = slice(start, start + BLOCK)
        near = mapped[ids[block]]  # [BLOCK, K, E]
        kernel = np.exp(SHARPNESS * (near @ near.transpose(0, 2, 1) - 1))
        query_kernel = np.exp(SHARPNESS * (cosines[block] - 1))
        weights = np.linalg.solve(kernel + ridge, query_kernel[:, :, None])  # [BLOCK, K, 1]
        missed[block] = (weights.transpose(0, 2, 1) @ residuals[ids[block]])[:, 0]
    return missed
