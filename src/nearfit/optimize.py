"""L-BFGS for small convex fits. SciPy's would add half again to the light install."""

from collections import deque
from collections.abc import Callable

import numpy as np

from nearfit.arrays import Floats

HISTORY, HALVINGS = 10, 20


def minimize(loss: Callable[[Floats], tuple[float, Floats]], point: Floats, steps: int) -> Floats:
    """Descend from `point`. `loss` gives its value and its gradient."""
    value, slope = loss(point)
    history: deque[tuple[Floats, Floats, float]] = deque(maxlen=HISTORY)
    for _ in range(steps):
        direction, shares = -slope, []
        for move, change, curvature in reversed(history):
            shares.append(move @ direction / curvature)
            direction = direction - shares[-1] * change
        if history:
            direction = direction * history[-1][2] / (history[-1][1] @ history[-1][1])
        for (move, change, curvature), share in zip(history, shares[::-1], strict=True):
            direction = direction + (share - change @ direction / curvature) * move
        if -(slope @ direction) < 1e-10:
            break
        for _ in range(HALVINGS):
            new_value, new_slope = loss(point + direction)
            if new_value <= value + 1e-4 * (slope @ direction):
                break
            direction = direction / 2
        else:
            break
        if (curvature := float(np.dot(direction, new_slope - slope))) > 1e-12:
            history.append((direction, new_slope - slope, curvature))
        point, value, slope = point + direction, new_value, new_slope
    return point
