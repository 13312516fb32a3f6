"""More pairs, guessed among the words that have none."""

import numpy as np

from nearfit.maps.hubness import NEIGHBOURS
from nearfit.maps.search import nearest
from nearfit.maps.space import Floats, Ids

# Vector files put frequent words first, and those have the best vectors.
WORDS = 10_000


def mutual_pairs(source: Floats, target: Floats) -> Ids:
    """[M, 2]: the rows of one shared space that are each other's first choice by CSLS."""
    forward, forward_cosines = nearest(source, target, NEIGHBOURS)
    back, back_cosines = nearest(target, source, NEIGHBOURS)

    def choice(ids: Ids, cosines: Floats, other_cosines: Floats) -> Ids:
        scores = cosines - other_cosines.mean(axis=1)[ids] / 2
        return ids[np.arange(len(ids)), scores.argmax(axis=1)]

    chosen = choice(forward, forward_cosines, back_cosines)
    returned = choice(back, back_cosines, forward_cosines)[chosen]
    mutual = np.flatnonzero(returned == np.arange(len(source)))
    return np.column_stack([mutual, chosen[mutual]])
