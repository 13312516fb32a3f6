"""The global fit: a small network over the cached blocks of the whole memory.

One hidden layer reads the blocks and the n-grams. For words, dilated convolutions (Strubell et
al. 2017) and a CRF then read the sentence in order.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from nearfit.core.arrays import Floats, Ints, Weights
from nearfit.core.records import Input
from nearfit.encoders.encoder import Blocks, Item
from nearfit.encoders.ngrams import Sparse, ngrams
from nearfit.encoders.sentences import sentence_numbers
from nearfit.model.estimator.crf import marginals
from nearfit.model.tasks.output import Output

DILATIONS = (1, 2, 4)
TYPICAL_NGRAMS = 24  # A text that has more is scaled down.
TRANSITION_STEP = 10.0  # The transitions learn this much faster than other weights.
UNITS_AT_ONCE = 4096

# Gives the factors by which a part of the network is thinned in training: (part, shape).
Dropout = Callable[[str, tuple[int, ...]], Floats | np.float32]


@dataclass(frozen=True)
class Batch:
    """What the network reads of some units."""

    dense: Floats  # [U, D], standardised
    ngrams: Sparse
    sentences: Ints  # [U]


def sentences_of(inputs: Sequence[Input], items: Sequence[Item], by_word: bool) -> Ints:
    """Give each unit a number that only the others of its sentence have."""
    if not by_word:
        return np.arange(len(items))
    numbers = [
        sentence_numbers(str(text), item.spans) for text, item in zip(inputs, items, strict=True)
    ]
    firsts = np.cumsum([0, *(of_text.max(initial=0) + 1 for of_text in numbers)])
    return np.concatenate([firsts[:0], *map(np.add, numbers, firsts)])


@dataclass(frozen=True, eq=False)
class GlobalFit:
    codes: Sequence[int]  # what each column stands for
    blocks: Sequence[str]  # that it reads
    weights: Weights

    def standardised(self, blocks: Blocks, units: Ints) -> Floats:
        dense = np.concatenate([blocks[name][units] for name in self.blocks], 1, dtype=np.float32)
        dense -= self.weights["centre"]
        dense *= self.weights["gain"]
        return dense

    def estimate(
        self, output: Output, blocks: Blocks, inputs: Sequence[Input], items: Sequence[Item]
    ) -> Floats:
        grams = ngrams(inputs, items, output.by_word)
        sentences, reach = sentences_of(inputs, items, output.by_word), sum(DILATIONS)
        logits = np.empty((len(sentences), len(self.codes)), np.float32)
        for start in range(0, len(sentences), UNITS_AT_ONCE):
            units = np.arange(
                max(0, start - reach), min(len(logits), start + UNITS_AT_ONCE + reach)
            )
            batch = Batch(self.standardised(blocks, units), grams.of(units), sentences[units])
            part = self.forward(batch)[0][start - units[0] :]
            logits[start : start + UNITS_AT_ONCE] = part[:UNITS_AT_ONCE]
        if output.by_word:
            return marginals(logits, sentences, TRANSITION_STEP * self.weights["transitions"])[0]
        mean, spread = self.weights["scale"]
        return output.activate(logits) * spread + mean

    def forward(
        self, batch: Batch, dropout: Dropout = lambda *_: np.float32(1)
    ) -> tuple[Floats, Callable[[Floats], tuple[Weights, Ints, Floats]]]:
        """Give the logits, and a function from their gradients to those of the weights.

        That also gives the rows of the n-grams' table that were read, and their gradients.
        """
        weights, dense = self.weights, batch.dense * dropout("dense", batch.dense.shape)
        rows, owners, shares = self._looked_up(batch.ngrams)
        shares = (shares * dropout("ngrams", shares.shape))[:, None]
        hidden, narrow = dense @ weights["in"] + weights["in.bias"], weights["table"].shape[1]
        units, firsts = np.unique(owners, return_index=True)
        hidden[units, :narrow] += np.add.reduceat(weights["table"][rows] * shares, firsts)
        first = (hidden > 0) * dropout("hidden", hidden.shape)
        hidden, layers, width = hidden * first, [], hidden.shape[1]
        for step in DILATIONS if "transitions" in weights else ():
            same = (batch.sentences[step:] == batch.sentences[:-step])[:, None]
            three: Floats = np.zeros((len(hidden), 3, width), np.float32)
            three[:, 0] = hidden
            three[step:, 1], three[:-step, 2] = hidden[:-step] * same, hidden[step:] * same
            three = three.reshape(len(hidden), 3 * width)
            change = three @ weights[f"near{step}"] + weights[f"near{step}.bias"]
            gate = (change > 0) * dropout("hidden", change.shape)
            hidden = hidden + change * gate
            layers.append((step, same, three, gate))

        def backward(gradients: Floats) -> tuple[Weights, Ints, Floats]:
            by_name = {"out": hidden.T @ gradients, "out.bias": gradients.sum(0)}
            gradients = gradients @ weights["out"].T
            for step, same, three, gate in layers[::-1]:
                name, gated = f"near{step}", gradients * gate
                by_name |= {name: three.T @ gated, f"{name}.bias": gated.sum(0)}
                parts = (gated @ weights[name].T).reshape(len(gradients), 3, width)
                gradients += parts[:, 0]
                gradients[:-step] += parts[step:, 1] * same
                gradients[step:] += parts[:-step, 2] * same
            gradients *= first
            order = rows.argsort()
            read, starts = np.unique(rows[order], return_index=True)
            table = np.add.reduceat(gradients[owners[order], :narrow] * shares[order], starts)
            return by_name | {"in": dense.T @ gradients, "in.bias": gradients.sum(0)}, read, table

        return hidden @ weights["out"] + weights["out.bias"], backward

    def _looked_up(self, grams: Sparse) -> tuple[Ints, Ints, Floats]:
        """Give the table's row, the unit and the share of each n-gram that is known."""
        known, sizes = self.weights["ngrams"], np.diff(grams.starts)
        rows, owners = known.searchsorted(grams.numbers), np.arange(len(sizes)).repeat(sizes)
        listed = known.take(rows, mode="clip") == grams.numbers if len(known) else rows < 0
        shares = np.sqrt(TYPICAL_NGRAMS / np.maximum(sizes, TYPICAL_NGRAMS), dtype=np.float32)
        return rows[listed], owners[listed], shares[owners[listed]]
