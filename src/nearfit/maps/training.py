"""From pairs and settings to the matrices of a map."""

from collections import deque

import numpy as np

from nearfit.maps import margin, reliability, self_learning
from nearfit.maps.chimeras import chimeras
from nearfit.maps.linear import CLOSED_FORMS, Matrices
from nearfit.maps.settings import Settings
from nearfit.maps.space import BLOCK, Floats, Ids, unit


def project(rows: Floats, matrix: Floats | None, *, reuse: bool = False) -> Floats:
    """The rows in the shared space, at unit length. `reuse` allows writing over them."""
    if matrix is None:
        return rows
    shape = (len(rows), matrix.shape[1])
    out = rows if reuse and rows.shape == shape else np.empty(shape, np.float32)
    for start in range(0, len(rows), BLOCK):
        unit(rows[start : start + BLOCK] @ matrix, out=out[start : start + BLOCK])
    return out


def train(source: Floats, target: Floats, pairs: Ids, settings: Settings) -> Matrices:
    """`pairs` [N, 2] holds a row of the source and a row of the target."""
    forward, back = _solve(source, target, pairs, settings)
    if not settings.self_learning:
        return forward, back
    guessed = self_learning.mutual_pairs(
        project(source[: self_learning.WORDS], forward),
        project(target[: self_learning.WORDS], back),
    )
    guessed = guessed[~np.isin(guessed[:, 0], pairs[:, 0])]
    return _solve(source, target, np.vstack([pairs, guessed]), settings)


def _solve(source: Floats, target: Floats, pairs: Ids, settings: Settings) -> Matrices:
    x = source[pairs[:, 0]]
    if not settings.reliability:
        return _solve_rows(x, target, pairs, settings)
    weights = reliability.weights(x, target[pairs[:, 1]])
    forward, back = _solve_rows(unit(x * weights), target, pairs, settings)
    return weights[:, None] * forward, back


def _solve_rows(x: Floats, target: Floats, pairs: Ids, settings: Settings) -> Matrices:
    if settings.chimeras:
        examples, labels = chimeras(x, pairs[:, 1], target, settings.chimeras, settings.meaning)
        x = np.vstack([x, examples])
        new_sources = pairs[:, 0].max() + 1 + np.arange(len(examples))
        pairs = np.vstack([pairs, np.column_stack([new_sources, labels])])
    if settings.method not in CLOSED_FORMS:
        return deque(margin.epochs(x, target, pairs, settings), maxlen=1)[0], None
    forward, back = CLOSED_FORMS[settings.method](x, target[pairs[:, 1]], settings.shrink)
    return forward.astype(np.float32), None if back is None else back.astype(np.float32)
