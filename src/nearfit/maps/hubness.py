"""Penalties for labels that are near to everything.

Both are measured against a bank of mapped source vectors that is fixed with the map, so that an
answer never depends on the other queries.
"""

import numpy as np

from nearfit.maps.search import TILE_QUERIES, nearest
from nearfit.maps.space import Floats

BANK = 20_000
NEIGHBOURS = 10
SHARPNESS = 20.0


def csls(labels: Floats, bank: Floats) -> Floats:
    """Half of each label's mean cosine with its nearest sources (Conneau et al. 2018).

    CSLS has a like term for the query, which changes no ranking.
    """
    return nearest(labels, bank, NEIGHBOURS)[1].mean(axis=1) / 2


def softmax(labels: Floats, bank: Floats) -> Floats:
    """The log of the inverted softmax's denominator, in units of cosine (Smith et al. 2017)."""
    penalty = np.empty(len(labels), np.float32)
    for start in range(0, len(labels), TILE_QUERIES):
        scores = (SHARPNESS * labels[start : start + TILE_QUERIES]) @ bank.T
        total = np.exp(scores, out=scores).sum(axis=1)
        penalty[start : start + TILE_QUERIES] = np.log(total) / SHARPNESS
    return penalty


PENALTIES = {"csls": csls, "softmax": softmax}
