"""Choose the words whose neighbours are worth looking up. Most are plainly in no entity."""

from collections.abc import Sequence

import numpy as np

from nearfit.core.arrays import Floats
from nearfit.encoders.encoder import Item
from nearfit.model.memory.units import Units

# Between each pair of values, the local fit comes to count in full. So rounding moves no answer.
CHANCES = (0.005, 0.01)  # the global fit's probability that a word is in an entity
COSINES = (0.3, 0.4)  # with a word of an entity that the global fit has not seen
FLOATS_AT_ONCE = 1 << 22


def _ramp(values: Floats, low: float, high: float) -> Floats:
    return ((values - low) / (high - low)).clip(0, 1)


def shares_by_prior(fitted: Floats) -> Floats:
    """Give the local fit's share for each word, by the global fit's estimates."""
    return _ramp(1 - fitted[:, 0], *CHANCES)


def unseen_entities(stored: Units) -> Floats:
    """Give the vectors of the entities' words that were added since the last renewal."""
    units = stored.unseen()
    return stored.vectors[units[stored.codes[units, 0] > 0]]


def shares(items: Sequence[Item], fitted: Floats, queries: Floats, unseen: Floats) -> Floats:
    """Give the local fit's share for each word. `unseen` has the vectors of `unseen_entities`."""
    parts = np.array_split(queries, len(queries) * len(unseen) // FLOATS_AT_ONCE + 1)
    nearest = np.concatenate([(part @ unseen.T).max(1, initial=0) for part in parts])
    searched, first = np.maximum(shares_by_prior(fitted), _ramp(nearest, *COSINES)), 0
    for item in filter(len, items):  # A text with no entity still shows evidence, for one word.
        words = slice(first, first := first + len(item))
        if not searched[words].any():
            searched[words.start + fitted[words, 0].round(4).argmin()] = 1e-9
    return searched


def blended(fitted: Floats, shares: Floats, searched: Floats) -> Floats:
    """Give all words' estimates. `searched` has those of the words whose share is not 0."""
    estimates, asked = fitted.astype(float), np.flatnonzero(shares)
    estimates[asked] += shares[asked, None] * (searched - fitted[asked])
    return estimates
