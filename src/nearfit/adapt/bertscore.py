"""BERTScore F (Zhang et al. 2020): each token takes its best cosine among the other text's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from nearfit.adapt.bank import FLOATS_AT_ONCE
from nearfit.encoders.batches import Batch, Item, by_length
from nearfit.encoders.text import TextEncoder
from nearfit.tasks.network import TOKENS_AT_ONCE

DEPTH = 5 / 6  # The usual layers are 10 of 12 for RoBERTa and 5 of 6 for DistilBERT.


@dataclass(frozen=True, eq=False)
class Tokens:
    """The tokens of some texts, end to end."""

    states: Tensor  # [T, D], of unit length
    ids: Tensor  # [T]
    owners: Tensor  # [T]: the number of the text
    counted: Tensor  # [T]: False for special tokens, which can only be matched
    texts: int


@torch.no_grad()
def tokens_of(encoder: TextEncoder, items: Sequence[Item]) -> Tokens:
    device = encoder.body.embeddings.words.device
    windows = [window for item in items for window in item.windows]
    starts = np.cumsum([0, *(len(window.rows) for window in windows)]).tolist()
    states = torch.empty(starts[-1], encoder.width, device=device)
    layers = slice(round(DEPTH * len(encoder.layers)))
    for group in by_length(list(zip(windows, starts, strict=False)), TOKENS_AT_ONCE[device.type]):
        batch = Batch([group], device)
        places = np.concatenate([start + np.arange(len(window.rows)) for window, start in group])
        states[places] = F.normalize(encoder.run(encoder.embed(batch), batch, layers))
    ids = np.concatenate(
        [np.zeros(0, dtype=np.int64), *(window.tokens[:, 0] for window in windows)]
    )
    owners = np.repeat(np.arange(len(items)), [item.size for item in items])
    arrays = ids, owners, ~np.isin(ids, encoder.cutter.special)
    tensors = [torch.from_numpy(array).to(device) for array in arrays]
    return Tokens(states, tensors[0], tensors[1], tensors[2], len(items))


def rarities(stored: Tokens, vocabulary: int) -> Tensor:
    """Give each token id's idf among the stored texts."""
    pairs = torch.unique(stored.owners * vocabulary + stored.ids)
    counts = torch.bincount(pairs % vocabulary, minlength=vocabulary)
    return ((stored.texts + 1) / (counts + 1)).log()


def _shares(tokens: Tokens, idf: Tensor | None) -> Tensor:
    """Give each token's share in its text. Where idf is zero throughout, all count alike."""
    weights = tokens.counted * (1.0 if idf is None else idf[tokens.ids] + 1e-9)
    totals = weights.new_zeros(tokens.texts).index_add_(0, tokens.owners, weights)
    return weights / totals.clamp(min=1e-30)[tokens.owners]


def similarities(query: Tokens, stored: Tokens, idf: Tensor | None = None) -> Tensor:
    """Score one text against every stored text: [N]."""
    precision = query.states.new_zeros(stored.texts)
    best = query.states.new_full((len(stored.ids),), -math.inf)
    step = max(16, 4 * FLOATS_AT_ONCE[best.device.type] // len(stored.ids))
    for states, shares in zip(
        query.states.split(step), _shares(query, idf).split(step), strict=True
    ):
        cosines = stored.states @ states.T
        best = torch.maximum(best, cosines.amax(1))
        matched = cosines.new_full((stored.texts, len(states)), -1.0)
        matched.scatter_reduce_(0, stored.owners[:, None].expand_as(cosines), cosines, "amax")
        precision += matched @ shares
    recall = torch.zeros_like(precision).index_add_(0, stored.owners, best * _shares(stored, idf))
    return (2 * precision * recall / (precision + recall)).nan_to_num(0, 0, 0)


@dataclass(frozen=True)
class Match:
    """A word of one text and the word of another that is most like it, as character spans."""

    word: tuple[int, int]
    other: tuple[int, int]
    similarity: float


def matched_words(encoder: TextEncoder, text: str, other: str) -> list[Match]:
    """Pair up the words that are each other's best match."""
    items = encoder.items([text, other], by_word=True)
    words = []
    for item in items:
        rows = torch.from_numpy(np.concatenate([np.zeros(0, int), *(w.rows for w in item.windows)]))
        states = tokens_of(encoder, [item]).states.cpu()
        sums = torch.zeros(len(item) + 1, encoder.width).index_add_(0, rows + 1, states)
        words.append(F.normalize(sums[1:]))
    cosines = words[0] @ words[1].T
    if not cosines.numel():
        return []
    back = cosines.argmax(0).tolist()
    return [
        Match(
            tuple(items[0].spans[i].tolist()),
            tuple(items[1].spans[j].tolist()),
            float(cosines[i, j]),
        )
        for i, j in enumerate(cosines.argmax(1).tolist())
        if back[j] == i
    ]
