"""The base's head, which turns an encoder's output into a task's columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nearfit.core.arrays import Floats, Values, Weights, prefixed, under
from nearfit.core.optimize import minimize
from nearfit.encoders.encoder import LAST, Item
from nearfit.encoders.layers import Layer, read_layers, through, write_layers
from nearfit.model.fields import Fields
from nearfit.model.tasks.output import Output

STEPS = 60
BIAS_STEP = 0.2  # The bias takes smaller steps, since its gradient is far steeper than a weight's.


@dataclass(frozen=True, eq=False)
class Head:
    codes: Sequence[int]  # what each column stands for
    layers: Sequence[Layer] = ()
    scale: float = 1.0  # the unit that scores are learnt in
    block: str = LAST  # that it reads
    fields: Fields = field(default_factory=Fields)  # as they were weighed when it was fitted

    @classmethod
    def read(cls, settings: dict[str, Any], weights: Weights) -> "Head":
        layers: Any = read_layers(settings["layers"], weights)
        fields = Fields.read(settings.get("fields"), under("fields", weights))
        return cls(**dict[str, Any](settings, layers=layers, fields=fields))

    def write(self) -> tuple[dict[str, Any], Weights]:
        layers, weights = write_layers(self.layers)
        fields, seen = self.fields.write()
        return vars(self) | {"layers": layers, "fields": fields}, weights | prefixed("fields", seen)

    def logits(self, blocks: dict[str, Values], items: Sequence[Item] = ()) -> Values:
        return through(self.layers, self.fields.weighed(blocks)[self.block]) * self.scale

    def fitted(self, output: Output, vectors: Floats, targets: Floats, penalty: float) -> "Head":
        """Fit one linear layer, at a cost of penalty * |weights|² / 2."""
        width, scale, mean = vectors.shape[1], 1.0, 0.0
        weight, bias = np.zeros((targets.shape[1], width), "f4"), np.zeros(targets.shape[1], "f4")
        if targets.size:
            centre = vectors.mean(0)
            spread = float(np.sqrt(np.square(vectors - centre).sum(1).mean()))
            spread = max(spread, 0.1 * float(np.linalg.norm(centre)) + 1e-9)
            if not output.per_label:
                mean, scale = float(targets.mean()), float(targets.std()) or 1.0
            given = np.full((len(vectors), width + 1), BIAS_STEP, np.float32)
            given[:, :-1] = (vectors - centre) / spread
            both = _regression(output, given, (targets - mean) / scale, penalty)
            weight = both[:, :-1] / spread
            bias = BIAS_STEP * both[:, -1] + mean / scale - weight @ centre
        layer = Layer("dense", {"weight": weight, "bias": bias})
        return replace(self, layers=[layer], scale=scale, fields=Fields())

    def reading(self, fields: Fields) -> "Head":
        """Say how the vectors that it was fitted to were made of a record's blocks."""
        return replace(self, fields=fields) if fields.fields else self

    def tried(self, output: Output, vectors: Floats, targets: Floats, penalty: float) -> float:
        """Fit to three units in four, and give the loss on the others."""
        out = np.random.default_rng(0).permutation(len(vectors)) % 4 == 0
        head = self.fitted(output, vectors[~out], targets[~out], penalty)
        return float(output.losses(head.logits({LAST: vectors[out]}), targets[out])[0].mean())


def _regression(output: Output, given: Floats, targets: Floats, penalty: float) -> Floats:
    shape = targets.shape[1], given.shape[1]

    def loss(flat: Floats) -> tuple[float, Floats]:
        losses, gradients = output.losses(given @ flat.reshape(shape).T.astype(np.float32), targets)
        total = losses.sum(dtype=np.float64) + penalty * (flat @ flat) / 2
        return total / len(given), ((gradients.T @ given).ravel() + penalty * flat) / len(given)

    return minimize(loss, np.zeros(shape).ravel(), STEPS).reshape(shape).astype(np.float32)
