"""What sets the seen labels apart from a vocabulary, such as being concrete nouns."""

import numpy as np

from nearfit.maps.space import Floats, Ids, unit

VOCABULARY = 20_000


def direction(labels: Floats, seen: Ids) -> Floats:
    """[1, E]: Fisher's discriminant of the seen labels against the first labels, for unit rows."""
    width = labels.shape[1]
    if len(seen) == len(labels):
        return np.zeros((1, width), np.float32)
    first = labels[:VOCABULARY]
    # The ridge is the mean eigenvalue: without it, the directions that hardly vary take over.
    spread = first.T @ first / len(first) + np.eye(width) / width
    return unit(np.linalg.solve(spread, labels[seen].mean(axis=0) - first.mean(axis=0))[None])
