"""The tagger of Sasaki et al. 2020: a character CNN, two BiLSTM layers and a CRF.

It reads the word vectors of a frozen transformer, where theirs read ELMo's.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import rnn

from nearfit.core import devices
from nearfit.core.arrays import Floats, Values, Weights, like, to_numpy
from nearfit.encoders.encoder import LAST, Item
from nearfit.model.estimator.head import Head
from nearfit.model.tagger.crf import Crf
from nearfit.model.tasks.output import Output

BYTES, BYTE_WIDTH, FILTERS, STATE = 24, 16, 128, 200
DROPOUT = 0.3


def _spellings(items: Sequence[Item], device: torch.device) -> Tensor:
    words = [item.text[a:b].encode() for item in items for a, b in item.spans.tolist()]
    padded = np.array(words, dtype=f"S{BYTES}").view(np.uint8).reshape(-1, BYTES)
    return torch.as_tensor(padded.astype(np.int64), device=device)


class Tagger(nn.Module):
    def __init__(self, width: int, codes: Sequence[int]) -> None:
        super().__init__()
        self.codes, self.out = codes, nn.Linear(2 * STATE, len(codes))
        self.norm = nn.LayerNorm(width)
        self.bytes = nn.Embedding(256, BYTE_WIDTH, padding_idx=0)
        self.filters = nn.Conv1d(BYTE_WIDTH, FILTERS, 3, padding=1)
        self.lstms = nn.ModuleList(
            nn.LSTM(size, STATE, batch_first=True, bidirectional=True)
            for size in (width + FILTERS, 2 * STATE)
        )
        self.crf = Crf(len(codes))
        nn.init.normal_(self.out.weight, std=0.02)
        nn.init.zeros_(self.out.bias)

    def _scored(self, vectors: Tensor, items: Sequence[Item]) -> Iterator[tuple[Tensor, ...]]:
        """For sentences of like length: their words' numbers and mask [B, L], and tag scores."""
        letters = self.filters(self.bytes(_spellings(items, vectors.device)).mT).amax(2).relu()
        words = torch.cat([self.norm(vectors), letters], 1)
        sizes = torch.tensor([len(item) for item in items])
        firsts, bands = sizes.cumsum(0) - sizes, sizes.clamp(min=64).log2().ceil()
        for band in bands[sizes > 0].unique():
            chosen = (bands == band) & (sizes > 0)
            steps = torch.arange(int(sizes[chosen].max()))
            real = steps < sizes[chosen, None]
            places = ((firsts[chosen, None] + steps) * real).to(vectors.device)
            packed = rnn.pack_padded_sequence(
                words[places], sizes[chosen], True, enforce_sorted=False
            )
            for lstm in self.lstms:
                # An LSTM has no dropout here, and on a GPU takes gradients in this mode alone.
                dropped = packed._replace(data=F.dropout(packed.data, DROPOUT, self.training))
                packed = lstm.train()(dropped)[0]
            states = rnn.pad_packed_sequence(packed, batch_first=True)[0]
            yield (
                places,
                real.to(vectors.device),
                self.out(F.dropout(states, DROPOUT, self.training)),
            )

    def forward(self, blocks: dict[str, Tensor], items: Sequence[Item]) -> Tensor:
        vectors = blocks[LAST]
        logits = vectors.new_zeros(len(vectors), self.out.out_features)
        for places, real, scores in self._scored(vectors, items) if len(vectors) else ():
            best = self.crf.best_scores(scores.double(), real)[real]
            logits[places[real]] = (best - best.amax(1, keepdim=True)).to(logits)
        return logits

    def objective(
        self, output: Output, blocks: dict[str, Tensor], items: Sequence[Item], targets: Floats
    ) -> Tensor:
        """Give each sentence's loss to its first word."""
        words = blocks[LAST]
        losses, tags = words.new_zeros(len(words)), like(targets.argmax(1), words)
        for places, real, scores in self._scored(words, items):
            losses = losses.index_add(0, places[:, 0], self.crf.losses(scores, real, tags[places]))
        return losses

    def trained(self) -> "TaggerHead":
        return TaggerHead(self.codes, module=self)


@dataclass(frozen=True, eq=False)
class TaggerHead(Head):
    module: Any = None

    @classmethod
    def untrained(cls, width: int, codes: Sequence[int], seed: int = 0) -> "TaggerHead":
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            return Tagger(width, codes).to(devices.gpu() or "cpu").eval().trained()

    @classmethod
    def read(cls, settings: dict[str, Any], weights: Weights) -> "TaggerHead":
        head = cls.untrained(len(weights["norm.weight"]), settings["codes"])
        head.module.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        return head

    def write(self) -> tuple[dict[str, Any], Weights]:
        return {"codes": self.codes}, {k: to_numpy(v) for k, v in self.module.state_dict().items()}

    @torch.no_grad()
    def logits(self, blocks: dict[str, Values], items: Sequence[Item] = ()) -> Floats:
        return to_numpy(self.module({LAST: like(blocks[LAST], self.module.out.weight)}, items))

    def fitted(self, output: Output, vectors: Floats, targets: Floats, penalty: float) -> Head:
        """Leave the weights to training: they have no quick first fit."""
        return self
