"""The layer stack that BERT, RoBERTa, DistilBERT, MPNet and XLM-R share.

nearfit runs it itself so that it can start from any layer, skip padding, and give
each input its own weight changes. Saved models then need no particular `transformers`.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nearfit.encoders.batches import Batch

# For a linear layer, each group's change to its weights: [G, out, in].
Deltas: TypeAlias = Mapping[nn.Module, Tensor]

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": F.gelu,
    "relu": F.relu,
    "tanh": torch.tanh,
}
CASES = 8  # marks that a token can have: its spelling, its part in a pair, or its text's length
DROPOUT = 0.1
BUCKETS, FARTHEST = 32, 128  # MPNet's relative positions


@dataclass(frozen=True)
class Architecture:
    vocabulary: int
    width: int
    inner_width: int
    depth: int
    heads: int
    positions: int
    segments: int
    epsilon: float
    activation: str
    relative: bool


class Linear(nn.Linear):
    def reset_parameters(self) -> None:
        """Leave the weights unset: they are always loaded or fitted."""
        # Laid out by input, they multiply a short text a third faster on a CPU.
        self.weight = nn.Parameter(self.weight.new_empty(self.in_features, self.out_features).T)

    def forward(self, states: Tensor, deltas: Deltas | None = None) -> Tensor:
        out = F.linear(states, self.weight, self.bias)
        if deltas and self in deltas:
            delta = deltas[self]
            grouped = states.view(len(delta), -1, self.in_features)
            out = out + torch.bmm(grouped, delta.mT).view_as(out)
        return out


def _table(rows: int, width: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(rows, width))


class Embeddings(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.words = _table(shape.vocabulary, shape.width)
        self.segments = _table(shape.segments, shape.width)
        self.cases = _table(CASES, shape.width)  # lets an uncased encoder learn from capitals
        self.positions = _table(shape.positions, shape.width)
        self.norm = nn.LayerNorm(shape.width, shape.epsilon)

    def forward(self, batch: Batch) -> Tensor:
        words, segments, cases = batch.tokens.unbind(1)
        states = (
            F.embedding(words, self.words)
            + F.embedding(segments.clamp(max=len(self.segments) - 1), self.segments)
            + F.embedding(cases, self.cases)
            + F.embedding(batch.positions, self.positions)
        )
        return F.dropout(self.norm(states), DROPOUT, self.training)


class Layer(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.heads, self.activation = shape.heads, ACTIVATIONS[shape.activation]
        self.qkv = Linear(shape.width, 3 * shape.width)
        self.mix = Linear(shape.width, shape.width)
        self.mix_norm = nn.LayerNorm(shape.width, shape.epsilon)
        self.up = Linear(shape.width, shape.inner_width)
        self.down = Linear(shape.inner_width, shape.width)
        self.down_norm = nn.LayerNorm(shape.width, shape.epsilon)

    def forward(
        self, states: Tensor, batch: Batch, bias: Tensor | None, deltas: Deltas | None = None
    ) -> Tensor:
        # states: [T, D] -> [T, D]
        qkv = batch.pad(self.qkv(states, deltas).float()).unflatten(2, (3, self.heads, -1))
        query, key, value = qkv.permute(2, 0, 3, 1, 4)  # each [W, H, L, D / H]
        with torch.autocast("cpu", enabled=False):  # It is slower in bfloat16.
            attended = F.scaled_dot_product_attention(query, key, value, bias).transpose(1, 2)
        change = self.mix(batch.pack(attended), deltas)
        states = self.mix_norm(states + F.dropout(change, DROPOUT, self.training))
        change = self.down(self.activation(self.up(states, deltas)), deltas)
        return self.down_norm(states + F.dropout(change, DROPOUT, self.training))


def _distance_buckets(length: int, device: torch.device) -> Tensor:
    """Bucket each pair of positions: exactly when near, by logarithm when far, a half each way."""
    steps = torch.arange(length, device=device)
    ahead = steps[None] - steps[:, None]
    distance, exact = ahead.abs(), BUCKETS // 4
    far = torch.log(distance.clamp(min=exact) / exact) / math.log(FARTHEST / exact) * exact
    bucket = torch.where(distance < exact, distance, (exact + far.long()).clamp(max=2 * exact - 1))
    return bucket + (ahead > 0) * 2 * exact


class Transformer(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.embeddings = Embeddings(shape)
        self.layers = nn.ModuleList(Layer(shape) for _ in range(shape.depth))
        self.distances = _table(BUCKETS, shape.heads) if shape.relative else None

    def attention_bias(self, batch: Batch) -> Tensor | None:
        mask = None if batch.mask is None else batch.mask[:, None]
        if self.distances is None:
            return mask
        buckets = _distance_buckets(batch.length, self.distances.device)
        bias = self.distances[buckets].permute(2, 0, 1)[None]  # [1, H, L, L]
        return bias if mask is None else bias.masked_fill(~mask, -math.inf)
