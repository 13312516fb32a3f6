"""The tagger of Sasaki et al. 2020: a character CNN, two BiLSTM layers and a CRF.

It reads the word vectors of a frozen transformer, where theirs read ELMo's.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import rnn

from nearfit.encoders.batches import Item, send
from nearfit.tasks.crf import Crf
from nearfit.tasks.head import Head, HeadShape
from nearfit.tasks.output import Output

BYTES, BYTE_WIDTH, FILTERS, STATE = 24, 16, 128, 200
DROPOUT = 0.3


def _spellings(items: Sequence[Item], device: torch.device) -> Tensor:
    words = [item.text[a:b].encode() for item in items for a, b in item.spans.tolist()]
    padded = np.array(words, dtype=f"S{BYTES}").view(np.uint8).reshape(-1, BYTES)
    return send(padded.astype(np.int64), device)


class Tagger(Head):
    reads_in_order = True

    def __init__(self, width: int, shape: HeadShape) -> None:
        super().__init__(2 * STATE, shape)
        self.norm = nn.LayerNorm(width)
        self.bytes = nn.Embedding(256, BYTE_WIDTH, padding_idx=0)
        self.filters = nn.Conv1d(BYTE_WIDTH, FILTERS, 3, padding=1)
        self.lstms = nn.ModuleList(
            nn.LSTM(size, STATE, batch_first=True, bidirectional=True)
            for size in (width + FILTERS, 2 * STATE)
        )
        self.crf = Crf(len(shape.codes))
        nn.init.normal_(self.out.weight, std=0.02)
        nn.init.zeros_(self.out.bias)

    def _scored(self, rows: Tensor, items: Sequence[Item]) -> Iterator[tuple[Tensor, ...]]:
        """For sentences of like length: their row numbers and mask [B, L], and tag scores."""
        letters = self.filters(self.bytes(_spellings(items, rows.device)).mT).amax(2).relu()
        words = torch.cat([self.norm(rows), letters], 1)
        sizes = torch.tensor([len(item) for item in items])
        firsts, bands = sizes.cumsum(0) - sizes, sizes.clamp(min=64).log2().ceil()
        for band in bands[sizes > 0].unique():
            own = (bands == band) & (sizes > 0)
            steps = torch.arange(int(sizes[own].max()))
            real = steps < sizes[own, None]
            places = ((firsts[own, None] + steps) * real).to(rows.device)
            packed = rnn.pack_padded_sequence(words[places], sizes[own], True, enforce_sorted=False)
            for lstm in self.lstms:
                # An LSTM has no dropout here, and on a GPU takes gradients in this mode alone.
                dropped = packed._replace(data=F.dropout(packed.data, DROPOUT, self.training))
                packed = lstm.train()(dropped)[0]
            states = rnn.pad_packed_sequence(packed, batch_first=True)[0]
            yield places, real.to(rows.device), self.out(F.dropout(states, DROPOUT, self.training))

    def forward(self, rows: Tensor, items: Sequence[Item] = ()) -> Tensor:
        logits = rows.new_zeros(len(rows), self.out.out_features)
        for places, real, scores in self._scored(rows, items) if len(rows) else ():
            best = self.crf.best_scores(scores.double(), real)[real]
            logits[places[real]] = (best - best.amax(1, keepdim=True)).to(logits)
        return logits

    def training_losses(
        self, output: Output, rows: Tensor, items: Sequence[Item], targets: Tensor, smoothing: float
    ) -> Tensor:
        """Give each sentence's loss to its first word."""
        losses, tags = rows.new_zeros(len(rows)), targets.argmax(1)
        for places, real, scores in self._scored(rows, items):
            losses = losses.index_add(0, places[:, 0], self.crf.losses(scores, real, tags[places]))
        return losses

    def fit(self, output: Output, rows: Tensor, targets: Tensor, freedom: float) -> None:
        """Leave the weights to training: they have no quick first fit."""
