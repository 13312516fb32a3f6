"""A linear-chain conditional random field (Lafferty et al. 2001), by forward and backward."""

import numpy as np

from nearfit.core.arrays import Floats, Ints, softmax


def marginals(logits: Floats, sentences: Ints, transitions: Floats) -> tuple[Floats, Floats]:
    """Give each word's probabilities, and the expected count of each transition."""
    # logits: [U, C]; sentences: [U], a number for each; transitions: [C, C] -> [U, C], [C, C]
    starts = np.flatnonzero(np.diff(sentences, prepend=-1))
    sizes = np.diff(starts, append=len(sentences))
    order = np.argsort(-sizes)
    # All sentences advance together: these are their second words, their third, and so on.
    counts = np.searchsorted(-sizes[order], -np.arange(1, sizes.max(initial=0)))
    starts = starts[order]
    steps = [starts[:count] + step for step, count in enumerate(counts.tolist(), 1)]
    emissions, moves = (
        softmax(logits.astype(np.float64)) + 1e-30,
        np.exp(transitions, dtype=np.float64),
    )
    forward, backward = emissions.copy(), np.ones_like(emissions)
    for words in steps:
        reached = forward[words - 1] @ moves * emissions[words]
        forward[words] = reached / reached.sum(1, keepdims=True)
    for words in steps[::-1]:
        reached = (backward[words] * emissions[words]) @ moves.T
        backward[words - 1] = reached / reached.sum(1, keepdims=True)
    both, later = forward * backward, np.concatenate([starts[:0], *steps])
    both /= both.sum(1, keepdims=True)
    before = forward[later - 1]
    return both.astype(np.float32), moves * (before.T @ (both[later] / (before @ moves)))
