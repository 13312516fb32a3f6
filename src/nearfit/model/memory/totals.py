"""The sum of each label's vectors, kept up as units come and go."""

import numpy as np

from nearfit.core.arrays import Floats, Ints

UNITS_AT_ONCE = 1024


def with_units(totals: Floats, vectors: Floats, codes: Ints, units: Ints, sign: int = 1) -> Floats:
    """Give the totals with these units added, or taken out. Row n belongs to the code n."""
    # totals: [codes, D], vectors: [N, D], codes: [N, W], where a negative one is padding
    if not len(units):
        return totals
    totals = np.pad(totals, ((0, max(0, codes[units].max() + 1 - len(totals))), (0, 0)))
    members, places = np.nonzero(codes[units] >= 0)
    labels = codes[units[members], places]
    order = labels.argsort(kind="stable")
    for start in range(0, len(order), UNITS_AT_ONCE):
        part = order[start : start + UNITS_AT_ONCE]
        present, rows = np.unique(labels[part], return_inverse=True)
        members_of = np.zeros((len(present), len(part)))
        members_of[rows, np.arange(len(part))] = sign
        totals[present] += members_of @ vectors[units[members[part]]]
    return totals
