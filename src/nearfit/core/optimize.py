"""L-BFGS for small convex fits, and Adam, so that the light install can renew a model.

SciPy has the first, but would add 143 MB to that install's 267, and 45 MB and 0.4 s to every
process that imports it. torch has the second, and is what that install leaves out.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

from nearfit.core.arrays import Floats

HISTORY, HALVINGS = 10, 20


def minimize(loss: Callable[[Floats], tuple[float, Floats]], point: Floats, steps: int) -> Floats:
    """Descend from `point`. `loss` gives its value and its gradient."""
    value, gradient = loss(point)
    history: deque[tuple[Floats, Floats, float]] = deque(maxlen=HISTORY)
    for _ in range(steps):
        direction, shares = -gradient, []
        for move, change, curvature in reversed(history):
            shares.append(move @ direction / curvature)
            direction = direction - shares[-1] * change
        if history:
            direction = direction * history[-1][2] / (history[-1][1] @ history[-1][1])
        for (move, change, curvature), share in zip(history, shares[::-1], strict=True):
            direction = direction + (share - change @ direction / curvature) * move
        if -(gradient @ direction) < 1e-10:
            break
        for _ in range(HALVINGS):
            new_value, new_gradient = loss(point + direction)
            if new_value <= value + 1e-4 * (gradient @ direction):
                break
            direction = direction / 2
        else:
            break
        if (curvature := float(np.dot(direction, new_gradient - gradient))) > 1e-12:
            history.append((direction, new_gradient - gradient, curvature))
        point, value, gradient = point + direction, new_value, new_gradient
    return point


class Adam:
    """Kingma and Ba 2015. It changes the weights in place."""

    def __init__(self, weights: Floats) -> None:
        self._weights, self._steps = weights, 0
        self._mean, self._square = np.zeros_like(weights), np.zeros_like(weights)

    def step(self, gradient: Floats, rate: float) -> None:
        """It uses `gradient` as its working space."""
        self._steps += 1
        self._mean += 0.1 * (gradient - self._mean)
        gradient *= gradient
        gradient -= self._square
        gradient *= 0.01
        self._square += gradient
        np.sqrt(self._square, out=gradient)
        gradient += 1e-8
        np.divide(self._mean, gradient, out=gradient)
        gradient *= rate * (1 - 0.99**self._steps) ** 0.5 / (1 - 0.9**self._steps)
        self._weights -= gradient
