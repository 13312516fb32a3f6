"""BERTScore F (Zhang et al. 2020): each token takes its best cosine among the other text's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from nearfit.core import devices
from nearfit.encoders.encoder import Item
from nearfit.encoders.matching import token_states
from nearfit.encoders.text import TextEncoder

FLOATS_AT_ONCE = 1 << 24


@dataclass(frozen=True, eq=False)
class States:
    """The tokens of some texts, end to end."""

    states: Tensor  # [T, D], of unit length
    ids: Tensor  # [T]
    owners: Tensor  # [T]: the number of the text
    counted: Tensor  # [T]: False for special tokens, which can only be matched
    texts: int


def states_of(encoder: TextEncoder, items: Sequence[Item]) -> States:
    windows = [window.tokens[:, 0] for item in items for window in item.windows]
    ids = np.concatenate([np.zeros(0, np.int64), *windows])
    owners = np.arange(len(items)).repeat([sum(map(len, item.windows)) for item in items])
    arrays = token_states(encoder, items), ids, owners, ~np.isin(ids, encoder.windower.special)
    states, *rest = (torch.as_tensor(array, device=devices.gpu()) for array in arrays)
    return States(states, rest[0], rest[1], rest[2], len(items))


def rarities(stored: States, vocabulary: int) -> Tensor:
    """Give each token id's idf among the stored texts."""
    pairs = torch.unique(stored.owners * vocabulary + stored.ids)
    counts = torch.bincount(pairs % vocabulary, minlength=vocabulary)
    return ((stored.texts + 1) / (counts + 1)).log()


def _shares(tokens: States, idf: Tensor | None) -> Tensor:
    """Give each token's share in its text. Where idf is zero throughout, all count alike."""
    weights = tokens.counted * (1.0 if idf is None else idf[tokens.ids] + 1e-9)
    totals = weights.new_zeros(tokens.texts).index_add_(0, tokens.owners, weights)
    return weights / totals.clamp(min=1e-30)[tokens.owners]


def similarities(query: States, stored: States, idf: Tensor | None = None) -> Tensor:
    """Score one text against every stored text: [N]."""
    precision = query.states.new_zeros(stored.texts)
    best = query.states.new_full((len(stored.ids),), -math.inf)
    step = max(16, FLOATS_AT_ONCE // len(stored.ids))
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
