"""The sum of each label's vectors, kept up as units come and go."""

from dataclasses import dataclass

import numpy as np

from nearfit.core.arrays import Floats, Ints

UNITS_AT_ONCE = 1024


@dataclass(frozen=True, eq=False)
class Totals:
    """Only the labels that have had a unit take room."""

    codes: Ints  # rising
    sums: Floats  # [codes, D]

    @classmethod
    def empty(cls, width: int) -> "Totals":
        return cls(np.zeros(0, np.int64), np.zeros((0, width)))

    def with_units(self, vectors: Floats, codes: Ints, units: Ints, sign: int = 1) -> "Totals":
        """Give the totals with these units added, or taken out."""
        # vectors: [N, D], codes: [N, W], where a negative one is padding
        if not len(units):
            return self
        members, places = np.nonzero(codes[units] >= 0)
        known = np.union1d(self.codes, labels := codes[units[members], places])
        sums = np.zeros((len(known), self.sums.shape[1]))
        sums[known.searchsorted(self.codes)] = self.sums
        order = labels.argsort(kind="stable")
        for start in range(0, len(order), UNITS_AT_ONCE):
            part = order[start : start + UNITS_AT_ONCE]
            present, rows = np.unique(labels[part], return_inverse=True)
            members_of = np.zeros((len(present), len(part)))
            members_of[rows, np.arange(len(part))] = sign
            sums[known.searchsorted(present)] += members_of @ vectors[units[members[part]]]
        return Totals(known, sums)
