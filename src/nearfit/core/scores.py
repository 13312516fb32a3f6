"""An answer's score for every label. Of many labels, most share the lowest and take no room."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from nearfit.core.arrays import Floats, Ints


class Scores(NamedTuple):
    labels: Sequence[str]
    values: Floats
    columns: Ints | None = None  # of the values, if they are not those of all labels
    rest: float = 0.0  # the score of each other label

    @classmethod
    def of(cls, scores: dict[str, float]) -> "Scores":
        return cls(list(scores), np.array(list(scores.values())))

    def dense(self) -> Floats:
        if self.columns is None:
            return self.values
        values = np.full(len(self.labels), self.rest)
        values[self.columns] = self.values
        return values

    def sparse(self) -> "Scores":
        if self.columns is not None or not len(self.values):
            return self
        columns = np.flatnonzero(self.values > (rest := float(self.values.min()))).astype(np.int32)
        return Scores(self.labels, self.values[columns], columns, rest)

    def as_dict(self) -> dict[str, float]:
        return dict(zip(self.labels, self.dense().tolist(), strict=True))

    def top(self, count: int) -> dict[str, float]:
        """Give the highest, highest first."""
        listed = self.columns is not None and count <= len(self.values)
        values = self.values if listed else self.dense()
        best = np.argsort(-values, kind="stable")[:count]
        columns = best if self.columns is None or not listed else self.columns[best]
        return dict(zip((self.labels[n] for n in columns), values[best].tolist(), strict=True))

    def rank(self, columns: Collection[int]) -> float:
        """Give the place, from 1, of the best of these columns. Among equals it is the last."""
        values = self.dense()
        return float((values >= values[list(columns)].max()).sum()) if columns else np.inf
