"""Turn the states of tokens into one vector for each unit, in NumPy or in torch."""

import numpy as np

from nearfit.core.arrays import Floats, Values, add_at, library, like, max_at
from nearfit.encoders.encoder import NO_UNIT
from nearfit.encoders.tokens import SECOND, Tokens

LOWEST = -1e30


def _weights(mode: str, tokens: Tokens) -> Floats:
    if mode == "cls":
        return tokens.leads
    if mode == "lasttoken":
        return tokens.positions == tokens.lengths.repeat(tokens.lengths) - 1
    return tokens.positions + 1 if mode == "weightedmean" else np.ones(len(tokens.ids))


class Pool:
    """Gathers over any number of batches. A pair's texts are pooled apart if `sides` is 2."""

    def __init__(self, mode: str, units: int, width: int, sides: int = 1) -> None:
        self._mode, self._sides = mode, sides
        # The first place takes the tokens that belong to no unit.
        self._counts = np.zeros(units * sides + 1, np.float32)
        self._total = np.zeros((len(self._counts), width), np.float32)
        if mode == "max":
            self._total[:] = LOWEST

    def add(self, states: Values, tokens: Tokens) -> None:
        places = tokens.units
        if self._sides == 2:
            places = np.maximum(2 * places + (tokens.marks & SECOND), NO_UNIT)
        places, weights = places - NO_UNIT, _weights(self._mode, tokens).astype(np.float32)
        self._total = like(self._total, states)
        np.add.at(self._counts, places, weights)
        if self._mode == "max":
            self._total = max_at(self._total, places, states)
        else:
            add_at(self._total, places, states, weights)

    def result(self) -> Values:
        total, counts = self._total[1:], self._counts[1:, None]
        if self._mode == "max":
            return library(total).where(like(counts > 0, total), total, 0)
        power = 0.5 if self._mode == "mean_sqrt_len_tokens" else 1
        return total / like(np.maximum(counts, 1) ** power, total)
