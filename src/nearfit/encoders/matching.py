"""Compare texts token by token, in the inner layer that BERTScore reads."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nearfit.core import devices
from nearfit.core.arrays import Floats, normalize, to_numpy
from nearfit.encoders.encoder import Item
from nearfit.encoders.pooling import Pool
from nearfit.encoders.text import TextEncoder
from nearfit.encoders.tokens import Tokens, by_length, place

LAYER = 5  # sixths. BERTScore's usual layers are 10 of 12 for RoBERTa and 5 of 6 for DistilBERT.


@devices.or_on_cpu
def token_states(encoder: TextEncoder, items: Sequence[Item]) -> Floats:
    """Give a state of unit length for every token of the items, in order."""
    windows = [window for item in items for window in item.windows]
    starts, runner = np.cumsum([0, *map(len, windows)]).tolist(), encoder.backbone.runner()
    states = np.empty((starts[-1], encoder.backbone.width), np.float32)
    for group in by_length(list(zip(windows, starts, strict=False)), runner.tokens_at_once):
        places = np.concatenate([start + np.arange(len(window)) for window, start in group])
        states[places] = normalize(to_numpy(runner.states(Tokens(group), [LAYER])))
    return states


@dataclass(frozen=True)
class Match:
    """A word of one text and the word of another that is most like it, as character spans."""

    word: tuple[int, int]
    other: tuple[int, int]
    similarity: float


def matched_words(encoder: TextEncoder, text: str, other: str) -> list[Match]:
    """Pair up the words that are each other's best match."""
    items, words = encoder.windower.by_word([text, other]), []
    if not all(items):
        return []
    for item in items:
        pool = Pool("mean", len(item), encoder.backbone.width)
        pool.add(token_states(encoder, [item]), Tokens(place([item])))
        words.append(normalize(pool.result()))
    cosines, (ours, theirs) = words[0] @ words[1].T, (item.spans.tolist() for item in items)
    back = cosines.argmax(0)
    return [
        Match(tuple(ours[i]), tuple(theirs[j]), float(cosines[i, j]))
        for i, j in enumerate(cosines.argmax(1).tolist())
        if back[j] == i
    ]
