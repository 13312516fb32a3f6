"""The published method (Sasaki et al. 2020), kept plain so that it can serve as an oracle."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from nearfit.core.plan import Plan
from nearfit.core.predictions import Evidence, Prediction
from nearfit.core.records import Example, Input
from nearfit.encoders.encoder import Item
from nearfit.encoders.text import TextEncoder
from nearfit.model.estimator.head import Head
from nearfit.model.tasks.columns import Columns
from nearfit.model.tasks.output import Calibration
from nearfit.training.finetuning.loop import Recipe, accumulate, labelled
from nearfit.training.finetuning.network import Network
from nearfit.training.paper.bertscore import rarities, similarities, states_of

RECIPE = Recipe(epochs=1, batch=32, rate=1e-5, smoothing=0.0, masking=0.0)


class Paper:
    def __init__(
        self, encoder: TextEncoder, head: Head, examples: Mapping[int, Example], columns: Columns
    ) -> None:
        self._network = Network(columns.output, encoder, head)
        self._encoder, self._columns, self._examples = encoder, columns, list(examples.values())
        items = encoder.items([example.input for example in self._examples])
        self._labelled = labelled(columns, items, [example.target for example in self._examples])
        self._stored = states_of(encoder, items)

    def answers(
        self, inputs: Sequence[Input], calibration: Calibration, plan: Plan
    ) -> Iterator[Prediction]:
        items, columns = self._encoder.items(inputs), self._columns
        k = plan.k or (500 if columns.output.by_word else 1000)
        nearest = [self._nearest(item, k, plan.idf) for item in items]
        if plan.method == "full":  # One copy for all, on the examples that are picked most often.
            counts = torch.cat([numbers for _, numbers in nearest]).bincount()
            ranked = counts.sort(descending=True, stable=True).indices
            taught = ranked[: min(k, int(counts.count_nonzero()))].tolist()
            tuned, late = self._tuned(taught, plan.deadline)
        for value, item, (scores, numbers) in zip(inputs, items, nearest, strict=True):
            if plan.method == "paper":
                taught = numbers.tolist()
                tuned, late = self._tuned(taught, plan.deadline)
            base, answer = (
                columns.answers(columns.from_head(n.logits([item])), [value], [item], calibration)[
                    0
                ]
                for n in (self._network, tuned)
            )
            shown = zip(scores[: plan.evidence].tolist(), numbers.tolist(), strict=False)
            evidence = tuple(
                Evidence(self._examples[n], answer.task, score, (n in taught) / len(taught))
                for score, n in shown
            )
            yield replace(
                answer, base=base, evidence=evidence, rung=plan.method, stopped_early=late
            )

    def _nearest(self, item: Item, k: int, idf: bool) -> tuple[Tensor, Tensor]:
        """Give the BERTScores and the numbers of the examples most like an input."""
        vocabulary = self._encoder.backbone.tokenizer.get_vocab_size()
        weights = rarities(self._stored, vocabulary) if idf else None
        scores = similarities(states_of(self._encoder, [item]), self._stored, weights)
        ranked = scores.sort(descending=True, stable=True)
        return ranked.values[:k], ranked.indices[:k]

    @torch.enable_grad()
    def _tuned(self, numbers: Sequence[int], deadline: float) -> tuple[Network, bool]:
        """Fine-tune a copy for one epoch. Also says whether the deadline cut that short."""
        network = self._network.copy(self._network.parameters())
        optimiser = torch.optim.Adam(network.parameters(), lr=RECIPE.rate, fused=True)
        examples = [self._labelled[n] for n in sorted(numbers) if len(self._labelled[n].item)]
        random, step = np.random.default_rng(0), 0.0
        for batch in RECIPE.steps(network, examples, random):
            if (began := time.monotonic()) + step > deadline:
                return network, True
            accumulate(network, self._columns, batch, random, RECIPE)
            optimiser.step()
            optimiser.zero_grad()
            step = time.monotonic() - began
        return network, False
