"""Train the global fit, in NumPy, so that every install can renew it."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nearfit.core.arrays import Floats, Ints, Weights
from nearfit.core.optimize import Adam
from nearfit.core.progress import progress
from nearfit.encoders.encoder import HEAD
from nearfit.encoders.ngrams import ngrams
from nearfit.model.estimator.crf import marginals
from nearfit.model.estimator.global_fit import (
    DILATIONS,
    TRANSITION_STEP,
    Batch,
    GlobalFit,
    sentences_of,
)
from nearfit.model.fields import Fields
from nearfit.model.tasks.columns import all_codes
from nearfit.training.corpus import Corpus

WIDTH, WIDTH_FOR_WORDS = 256, 160  # of the hidden layer. A tagger has three more such layers.
TABLE_WIDTH = 64  # of those, the coordinates that n-grams add to
MOST_NGRAMS, SAMPLE_UNITS = 100_000, 5_000
RATE = 2e-3
TABLE_RATE, TABLE_RATE_FOR_WORDS = 0.3, 0.1
BATCH_SIZES, EPOCHS = (16, 512), (3, 40)  # the bounds of each; more units take fewer epochs


class Trainer:
    """Adam, and Adagrad for the table. The schedule depends only on the number of units."""

    def __init__(self, corpus: Corpus, numbers: Sequence[int], fields: Fields) -> None:
        """`numbers` are all the examples that it will be taught."""
        self._corpus, self._output, self._random = corpus, corpus.output, corpus.random
        self._fields, self._blocks = fields, fields.weighed(corpus.blocks)
        inputs, by_word = fields.wording([e.input for e in corpus.examples]), corpus.output.by_word
        self._ngrams = ngrams(inputs, corpus.items, by_word)
        self._sentences = sentences_of(inputs, corpus.items, by_word)
        units = corpus.units(numbers)
        self._size = int(np.clip(2 * math.sqrt(len(units)), *BATCH_SIZES))
        self._epochs = round(float(np.clip(900 / math.sqrt(len(units)), *EPOCHS)))
        blocks = [name for name in self._blocks if name != HEAD]
        codes = np.array(all_codes(self._output, corpus.columns.labels))
        used = np.isin(np.arange(len(codes)), corpus.columns.of(corpus.codes[units]))
        self._columns = np.flatnonzero(used | by_word)  # A label with no example needs none.
        self._fit = GlobalFit(codes[self._columns].tolist(), blocks, {})
        self._fit.weights.update(self._untrained(units))
        # The fewer the words, the more they must be thinned. A few coordinates cannot be spared.
        most = np.clip(0.7 - 0.15 * math.log10(len(units) / 1000), 0.3, 0.7) if by_word else 0.35
        dense = float(most) * min(1, len(self._fit.weights["in"]) / 768)
        self._dropped = {"dense": dense, "hidden": 0.25, "ngrams": 0.35}

    def _targets(self, units: Ints) -> Floats:
        return self._corpus.targets(units)[:, self._columns]

    def _untrained(self, units: Ints) -> Weights:
        blocks, output, fit = self._blocks, self._output, self._fit
        sample = self._random.permutation(units)[:SAMPLE_UNITS]
        dense = np.concatenate([blocks[n][sample] for n in fit.blocks], 1, dtype=np.float32)
        spread, targets = dense.std(0), self._targets(sample)
        # Each block has a scale of its own. A coordinate that hardly varies is mostly noise.
        edges = np.cumsum([blocks[name].shape[1] for name in fit.blocks])[:-1]
        floors = [part.clip(0.3 * part.mean() + 1e-6) for part in np.split(spread, edges)]
        known, counts = np.unique(self._ngrams.of(units).numbers, return_counts=True)
        known = np.sort(known[np.argsort(-counts, kind="stable")[:MOST_NGRAMS]])
        width, columns = WIDTH_FOR_WORDS if output.by_word else WIDTH, targets.shape[1]

        def layer(name: str, rows: int, columns: int, gain: float) -> Weights:
            matrix = self._random.normal(0, gain / math.sqrt(rows), (rows, columns))
            return {name: matrix, f"{name}.bias": np.zeros(columns)}

        weights = layer("in", dense.shape[1], width, 1.0) | layer("out", width, columns, 0.1)
        weights |= {"centre": dense.mean(0), "gain": 1 / np.concatenate(floors)}
        weights |= {"table": np.zeros((len(known), TABLE_WIDTH)), "scale": np.array([0.0, 1.0])}
        if output.per_label:
            weights["out.bias"] = np.log(targets.mean(0) + 1e-3)
        else:
            weights["scale"] = np.array([targets.mean(), targets.std() or 1])
        for step in DILATIONS if output.by_word else ():
            weights |= layer(f"near{step}", 3 * width, width, 0.5)
            weights["transitions"] = np.zeros((columns, columns))
        return {name: array.astype(np.float32) for name, array in weights.items()} | {
            "ngrams": known
        }

    def fitted(self) -> GlobalFit:
        weights = {
            name: array.copy() for name, array in self._fit.weights.items() if name != "table"
        }
        return replace(
            self._fit, weights=weights | {"table": self._fit.weights["table"].astype("f2")}
        )

    def finish(self, late: Sequence[int], taught: Sequence[int]) -> None:
        """Teach the held-out examples last, among as many of the others."""
        self.teach([*late, *self._random.permutation(taught)[: len(late)]], late=True)

    def teach(self, numbers: Sequence[int], late: bool = False) -> None:
        epochs, pace = ((self._epochs + 1) // 2, 0.25) if late else (self._epochs, 1.0)
        weights, units = self._fit.weights, self._corpus.units(numbers)
        sentences = np.split(units, np.flatnonzero(np.diff(self._sentences[units])) + 1)
        count = min(len(sentences), max(1, len(units) // self._size))
        steps = [
            part
            for _ in range(epochs)
            for part in np.array_split(self._random.permutation(len(sentences)), count)
        ]
        table_rate = TABLE_RATE_FOR_WORDS if self._output.by_word else TABLE_RATE
        optimisers: dict[str, Adam] = {}
        squares = np.full(len(weights["table"]), (0.01 / self._size) ** 2, np.float32)
        with progress("Learning from the examples", len(steps), "steps") as bar:
            for done, part in enumerate(steps):
                gradients, rows, table = self._gradients(
                    np.concatenate([sentences[n] for n in part])
                )
                share = pace * min(10 * (done + 1), (len(steps) - done) / 0.9) / len(steps)
                for name, gradient in gradients.items():
                    if not done:
                        optimisers[name] = Adam(weights[name])
                    optimisers[name].step(gradient, RATE * min(share, pace))
                squares[rows] += np.square(table).mean(1)
                step = table_rate * min(share, pace) / np.sqrt(squares[rows])
                weights["table"][rows] -= step[:, None] * table
                bar.update()

    def _dropout(self, part: str, shape: tuple[int, ...]) -> Floats:
        dropped = int(256 * self._dropped[part])
        kept = self._random.integers(0, 256, shape, np.uint8) >= dropped
        return kept * np.float32(256 / (256 - dropped))

    def _gradients(self, units: Ints) -> tuple[Weights, Ints, Floats]:
        """Give the gradient of the mean loss over these units."""
        fit, targets, sentences = self._fit, self._targets(units), self._sentences[units]
        batch = Batch(fit.standardised(self._blocks, units), self._ngrams.of(units), sentences)
        (logits, backward), more = fit.forward(batch, self._dropout), {}
        if self._output.by_word:
            transitions = TRANSITION_STEP * fit.weights["transitions"]
            # A word that is not marked may have any tag.
            barred = (targets == 0) & targets.any(1, keepdims=True)
            (expected, moves), (wanted, right) = (
                marginals(scores, sentences, transitions)
                for scores in (logits, logits - 1e4 * barred)
            )
            gradients = expected - wanted
            more = {"transitions": (TRANSITION_STEP * (moves - right) / len(units)).astype("f4")}
        else:
            mean, spread = fit.weights["scale"]
            gradients = self._output.losses(logits, (targets - mean) / spread)[1]
        dense, rows, table = backward((gradients / len(units)).astype(np.float32))
        return dense | more, rows, table
