"""How far an answer can be trusted: its margin, and how near the memory comes to its input."""

from collections.abc import Sequence

import numpy as np

from nearfit.core.arrays import Floats
from nearfit.core.predictions import Prediction
from nearfit.encoders.encoder import Item
from nearfit.model.estimator.local import NOT_ASKED, Neighbours
from nearfit.model.snapshot import Snapshot

LEAST_RISK = 0.0025  # of being wrong, at which an answer has a margin of 1
VOTERS = 5  # whose scores show how far the neighbours are of one mind
SAMPLE, RARE = 256, 0.05


def margins(
    snapshot: Snapshot, answers: Sequence[Prediction], values: Floats, near: Neighbours | None
) -> list[float]:
    """From 0, for an answer that is surely wrong, to 1."""
    output = snapshot.base.output
    if output.per_label:
        risks = 1 - np.array([answer.score for answer in answers])
        return (np.log(risks.clip(LEAST_RISK, 1)) / np.log(LEAST_RISK)).tolist()
    if not near:
        return [0.0] * len(answers)
    stored = snapshot.view.units
    spread = snapshot.view.derived("spread", lambda: stored.values[stored.visible].std())
    apart = np.square(stored.values[near.units[:, :VOTERS]] - values).mean(1)
    return (1 / (1 + apart / max(spread**2, 1e-12))).tolist()


def unit_nearness(units: int, near: Neighbours | None) -> Floats:
    """Give each unit's cosine with the nearest stored one. A plain non-entity has 1."""
    if not near:
        return np.zeros(units)
    return np.where(near.cosines[:, 0] > NOT_ASKED, near.cosines[:, 0], 1)


def nearness(items: Sequence[Item], near: Neighbours | None) -> list[float]:
    """Give that of each input; of a text's words, the lowest."""
    cosines = unit_nearness(sum(map(len, items)), near)
    if len(cosines) == len(items) and all(map(len, items)):
        return cosines.tolist()
    ends = np.cumsum([*map(len, items)])
    return [float(of_text.min(initial=1)) for of_text in np.split(cosines, ends[:-1])]


def familiar_from(snapshot: Snapshot) -> float:
    """Give the nearness that all but one in twenty stored examples have to another."""
    return snapshot.view.derived("familiar", lambda: _familiar_from(snapshot))


def _familiar_from(snapshot: Snapshot) -> float:
    stored = snapshot.view.units
    units = np.flatnonzero(stored.visible)
    if snapshot.base.output.by_word:
        units = units[stored.codes[units, 0] > 0]
    if len(units) < 2:
        return 1.0
    units = units[:: len(units) // SAMPLE + 1]
    cosines, nearest = stored.nearest(stored.gather(units), 8)
    others: Floats = np.where(
        stored.serials(nearest) == stored.serials(units)[:, None], -1, cosines
    )
    return min(1.0, float(np.quantile(others.max(1), RARE)))
