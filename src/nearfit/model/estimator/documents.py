"""Let a name that is found in one sentence of a document help in the others."""

from collections.abc import Sequence

import numpy as np

from nearfit.core.arrays import Floats
from nearfit.encoders.encoder import Item
from nearfit.encoders.sentences import sentence_starts

PULL = 10.0  # the odds that a word's other mentions give to their type
SURENESS = 4  # the power of a mention's probability by which it counts


def across_sentences(estimates: Floats, items: Sequence[Item]) -> Floats:
    """Draw each capitalised word toward the type that it has elsewhere in its text, in place."""
    first = 0
    for item in items:
        if sentence_starts(item.text):
            words = [item.text[start:end] for start, end in item.spans.tolist()]
            places = np.flatnonzero([word[0].isupper() and len(word) > 2 for word in words])
            names = [words[place].casefold() for place in places]
            estimates[first + places] = _drawn(estimates[first + places].clip(1e-6), names)
        first += len(item)
    return estimates


def _drawn(estimates: Floats, words: list[str]) -> Floats:
    # Column 0 is O; then come each type's B and I.
    kinds = np.column_stack([estimates[:, 0], estimates[:, 1::2] + estimates[:, 2::2]])
    kinds /= kinds.sum(1, keepdims=True)
    votes, groups = (
        kinds * kinds.max(1, keepdims=True) ** SURENESS,
        np.unique(words, return_inverse=True)[1],
    )
    sums = np.zeros_like(votes)
    np.add.at(sums, groups, votes)
    others = sums[groups] - votes
    odds = 1 + PULL * others / np.maximum(others.sum(1, keepdims=True), 1)
    odds /= (kinds * odds).sum(1, keepdims=True)
    return estimates * odds.repeat(2, 1)[:, 1:]
