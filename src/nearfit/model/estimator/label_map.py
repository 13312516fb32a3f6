"""Score a label through its vector, by a learned map (Lazaridou, Dinu and Baroni 2015).

A label's vector is the sum of its examples and its name. The map moves an input so that its own
label's vector ranks above the others. No label has a weight of its own, so one that is new, or
that has only a name, is scored like any other.
"""

from dataclasses import dataclass

import numpy as np

from nearfit.core.arrays import Floats, Ints, normalize, softmax
from nearfit.core.optimize import Adam

NAME_WEIGHT = 2.0  # in examples: a name is more typical of its label than one example is
SHARPNESS = 20.0  # turns cosines into logits; the usual value for sentence vectors
EPOCHS, MOST_STEPS = 3, 150  # Longer training fits the examples, and serves new labels worse.
BATCH = 128  # examples, which are ranked against twice as many random labels too

RATE = 1e-3  # Adam's usual one


@dataclass(frozen=True, eq=False)
class LabelMap:
    matrix: Floats  # [D, D], for the first D coordinates of a vector

    def __call__(self, vectors: Floats) -> Floats:
        return normalize(vectors[:, : len(self.matrix)] @ self.matrix)

    @classmethod
    def fitted(
        cls, vectors: Floats, labels: Ints, sums: Floats, random: np.random.Generator
    ) -> "LabelMap":
        """`labels` has the row of `sums` that each vector is part of. It starts as the identity."""
        # vectors: [N, D], labels: [N], sums: [C, D]
        matrix, directions = np.eye(vectors.shape[1], dtype=np.float32), normalize(sums)
        order = np.concatenate([random.permutation(len(vectors)) for _ in range(EPOCHS)])
        # A common label starts ahead, so that the map need not lean away from the rare ones.
        leads = np.log1p(np.bincount(labels, minlength=len(sums)), dtype=np.float32)
        adam, size = Adam(matrix), min(BATCH, len(vectors))
        for start in range(0, min(len(order), MOST_STEPS * BATCH), size):
            inputs, right = vectors[batch := order[start : start + size]], labels[batch]
            rivals = np.union1d(right, random.permutation(len(sums))[: 2 * BATCH])
            # An example is left out of its own label's vector, as a new input would be.
            without = normalize(sums[right] - inputs) * (np.abs(sums[right] - inputs) > 1e-6)
            mapped = inputs @ matrix
            lengths = np.linalg.norm(mapped, axis=1, keepdims=True).clip(1e-6)
            mapped /= lengths
            cells = np.arange(len(batch)), rivals.searchsorted(right)
            cosines = mapped @ directions[rivals].T
            cosines[cells] = (mapped * without).sum(1)
            chances = softmax(SHARPNESS * cosines + leads[rivals])
            pull, chances[cells] = 1 - chances[cells], 0
            gradient = chances @ directions[rivals] - pull[:, None] * without
            gradient -= mapped * (gradient * mapped).sum(1, keepdims=True)
            adam.step(inputs.T @ (gradient / lengths), RATE)
        return cls(matrix)
