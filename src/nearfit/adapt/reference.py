"""The published method (Sasaki et al. 2020), kept plain so that it can serve as an oracle."""

import copy
import time
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from nearfit.adapt.bertscore import rarities, similarities, tokens_of
from nearfit.encoders.batches import Item
from nearfit.encoders.text import TextEncoder
from nearfit.errors import InputError
from nearfit.records import Example
from nearfit.tasks.columns import Columns
from nearfit.tasks.network import Network
from nearfit.tasks.training import Recipe, accumulate, lessons_of

RECIPE = Recipe(epochs=1, batch=32, rate=1e-5, smoothing=0.0, masking=0.0, rough=False)


class Reference:
    def __init__(self, network: Network, examples: Mapping[int, Example], columns: Columns) -> None:
        if not isinstance(network.encoder, TextEncoder):
            raise InputError("The methods paper and full compare words, so they need a text model.")
        self._network, self._encoder, self._columns = network, network.encoder, columns
        self.examples = list(examples.values())
        items = network.items([example.input for example in self.examples])
        self._lessons = lessons_of(columns, items, [example.target for example in self.examples])
        self._tokens = tokens_of(self._encoder, items)
        self.usual_k = 500 if network.output.by_word else 1000

    def nearest(self, item: Item, k: int, idf: bool) -> tuple[Tensor, Tensor]:
        """Give the BERTScores and the numbers of the examples most like an input."""
        weights = rarities(self._tokens, self._encoder.shape.vocabulary) if idf else None
        scores = similarities(tokens_of(self._encoder, [item]), self._tokens, weights)
        ranked = scores.sort(descending=True, stable=True)
        return ranked.values[:k], ranked.indices[:k]

    def pooled(self, picks: Sequence[Tensor], k: int) -> list[int]:
        """Give the examples that are picked most often."""
        counts = torch.cat(list(picks)).bincount()
        return (
            counts.sort(descending=True, stable=True)
            .indices[: min(k, int(counts.count_nonzero()))]
            .tolist()
        )

    def tuned(self, numbers: Sequence[int], deadline: float) -> tuple[Network, bool]:
        """Fine-tune a copy for one epoch. Also says whether the deadline cut that short."""
        shared = {id(self._encoder.cutter): self._encoder.cutter}
        network = copy.deepcopy(self._network, shared)
        optimiser = torch.optim.Adam(
            network.trainable.requires_grad_().parameters(), lr=RECIPE.rate, fused=True
        )
        lessons = [self._lessons[n] for n in sorted(numbers) if len(self._lessons[n].item)]
        random, step = np.random.default_rng(0), 0.0
        for batch in RECIPE.steps(network, lessons, random):
            if (began := time.monotonic()) + step > deadline:
                return network, True
            with torch.enable_grad():
                accumulate(network, self._columns, batch, random, RECIPE)
            optimiser.step()
            optimiser.zero_grad()
            step = time.monotonic() - began
        return network, False
