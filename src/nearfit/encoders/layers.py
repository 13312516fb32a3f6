"""The small layers that follow pooling, in an encoder or a head, in NumPy or in torch."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nearfit.core.arrays import Values, Weights, library, like, normalize, prefixed, under


def _erf(values: Values) -> Values:
    if isinstance(values, np.ndarray):
        return np.vectorize(math.erf, otypes=[values.dtype])(values)
    return values.erf()


def _sigmoid(values: Values) -> Values:
    return (1 + library(values).tanh(values / 2)) / 2


ACTIVATIONS: dict[str, Callable[[Values], Values]] = {
    "identity": lambda values: values,
    "tanh": lambda values: library(values).tanh(values),
    "relu": lambda values: values.clip(0),
    "gelu": lambda values: values * (1 + _erf(values / math.sqrt(2))) / 2,
    "sigmoid": _sigmoid,
    "silu": lambda values: values * _sigmoid(values),
}


@dataclass(frozen=True, eq=False)
class Layer:
    kind: str  # dense, layer_norm, normalize or truncate
    weights: dict[str, Values] = field(default_factory=dict)  # weight, bias, residual
    activation: str = "identity"
    epsilon: float = 1e-5
    width: int | None = None  # to truncate to

    def __call__(self, rows: Values) -> Values:
        weights = {name: like(values, rows) for name, values in self.weights.items()}
        if self.kind == "truncate":
            return rows[:, : self.width]
        if self.kind == "normalize":
            return normalize(rows)
        if self.kind == "layer_norm":
            rows = rows - rows.mean(1)[:, None]
            rows = rows / ((rows * rows).mean(1)[:, None] + self.epsilon) ** 0.5
            return rows * weights["weight"] + weights.get("bias", 0)
        output = ACTIVATIONS[self.activation](rows @ weights["weight"].T + weights.get("bias", 0))
        return output + rows @ weights["residual"].T if "residual" in weights else output


def through(layers: Sequence[Layer], rows: Values) -> Values:
    for layer in layers:
        rows = layer(rows)
    return rows


def write_layers(layers: Sequence[Layer]) -> tuple[list[dict[str, Any]], Weights]:
    settings = [{k: v for k, v in vars(layer).items() if k != "weights"} for layer in layers]
    parts = (prefixed(str(number), layer.weights) for number, layer in enumerate(layers))
    return settings, {name: values for part in parts for name, values in part.items()}


def read_layers(settings: Sequence[dict[str, Any]], weights: Weights) -> tuple[Layer, ...]:
    return tuple(
        Layer(weights=under(str(n), weights), **fields) for n, fields in enumerate(settings)
    )
