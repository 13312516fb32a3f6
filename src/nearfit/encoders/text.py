"""The encoder for texts and pairs of texts."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional as F

from nearfit.encoders.batches import Batch, Item
from nearfit.encoders.encoder import Encoder
from nearfit.encoders.transformer import Architecture, Deltas, Transformer
from nearfit.encoders.windows import Cutter

DEFAULT = "sentence-transformers/all-MiniLM-L6-v2"
TOKENIZER = "tokenizer.json"


class TextEncoder(Encoder):
    def __init__(self, shape: Architecture, tokenizer: Tokenizer, apart: bool = False) -> None:
        super().__init__()
        self.shape, self.width = shape, shape.width
        self.body = Transformer(shape)
        self.cutter = Cutter(tokenizer, shape.positions, apart)
        self._mask = tokenizer.token_to_id("[MASK]") or tokenizer.token_to_id("<mask>")

    @classmethod
    def read(cls, folder: Path, settings: dict[str, Any]) -> "TextEncoder":
        shape = Architecture(**{key: value for key, value in settings.items() if key != "apart"})
        return cls(shape, Tokenizer.from_file(str(folder / TOKENIZER)), bool(settings.get("apart")))

    def write(self, folder: Path) -> dict[str, Any]:
        (folder / TOKENIZER).write_text(self.cutter.tokenizer.to_str(), encoding="utf-8")
        return asdict(self.shape) | {"apart": self.cutter.apart}

    @property
    def layers(self) -> Sequence[nn.Module]:
        return list(self.body.layers)

    def items(self, inputs: Sequence[Any], by_word: bool) -> list[Item]:
        return self.cutter.items(inputs, by_word)

    def embed(self, batch: Batch) -> Tensor:
        return self.body.embeddings(batch)

    def run(
        self,
        states: Tensor,
        batch: Batch,
        layers: slice = slice(None),
        deltas: Deltas | None = None,
    ) -> Tensor:
        bias = self.body.attention_bias(batch)
        for layer in self.layers[layers]:
            states = layer(states, batch, bias, deltas)
        return states

    def vocabulary_states(self, batch: Batch) -> Tensor:
        return F.embedding(batch.tokens[:, 0], self.body.embeddings.words)

    def mask(self, batch: Batch, share: float) -> None:
        """Hide a random share of the tokens, so that training leans on no single word."""
        words = batch.tokens[:, 0]
        hidden = torch.rand(len(words), device=words.device) < share
        if self._mask is not None:
            words.masked_fill_(hidden & (batch.positions > 0), self._mask)
