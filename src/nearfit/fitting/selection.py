"""Choose the estimators' settings on held-out examples.

A setting leaves its usual value only for one that is better by more than chance would explain.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TypeVar

import numpy as np

from nearfit.arrays import Floats
from nearfit.encoders.encoder import Item
from nearfit.estimators.local import QUERIES_AT_ONCE, Neighbours, mix, weigh
from nearfit.estimators.settings import Settings
from nearfit.memory.units import Units
from nearfit.predictions import Prediction
from nearfit.records import Example
from nearfit.tasks.columns import Columns
from nearfit.tasks.output import Calibration

T = TypeVar("T")

CONVINCING = 1.5  # standard errors
KS = (24, 48, 96, 192)
KERNELS = ((1.5, 0.05), (1.5, 0.3), (1.5, 2.0), (5.0, 0.1), (5.0, 1.0), (20.0, 0.1))
MIXES = (0.0, 0.3, 0.55, 0.8, 0.95)
REACHES = (0.7, 0.5)  # A base that has one keeps its say far from all examples.
ENOUGH_TO_DOUBT = 200  # held-out examples, with which the neighbours must prove their worth
RISK_POINTS = 100


@dataclass(frozen=True)
class HeldOut:
    """Held-out examples, and what the base and the global fit say of them."""

    examples: Sequence[Example]
    items: Sequence[Item]
    columns: Columns
    base: Floats  # [U, C]
    targets: Floats  # [U, C]
    shares: Floats | None = None  # [U]: of the local fit, if it is not run for all

    def losses(self, estimates: Floats) -> Floats:
        """Give each example's loss, once the estimates are calibrated."""
        output = self.columns.output
        logits = output.logits(estimates, output.calibrate(estimates, self.targets, output.usual))
        owners = np.arange(len(self.items)).repeat([*map(len, self.items)])
        return np.bincount(owners, output.losses(logits, self.targets)[0], len(self.items))

    def calibration(self, estimates: Floats, start: Calibration) -> Calibration:
        output, ids = self.columns.output, list(self.columns.labels.ids.values())
        fitted = output.calibrate(estimates, self.targets, start)
        return output.decide(estimates, self.targets, fitted, ids)

    def answers(self, estimates: Floats, calibration: Calibration) -> list[Prediction]:
        inputs = [example.input for example in self.examples]
        return self.columns.answers(estimates, inputs, self.items, calibration)

    def settle(self, estimates: Floats, settings: Settings) -> Settings:
        """Calibrate the final estimates, and record how often answers of each score are wrong."""
        calibration = self.calibration(estimates, self.columns.output.usual)
        return replace(settings, calibration=calibration, risks=self.risks(estimates, calibration))

    def risks(self, estimates: Floats, calibration: Calibration) -> list[tuple[float, float]]:
        judged = zip(self.answers(estimates, calibration), self.examples, strict=True)
        ranked = sorted((-a.score, a.target != e.target) for a, e in judged if a.score is not None)
        # Counting one error more makes the rate hold for new inputs, on average.
        errors = (np.cumsum([wrong for _, wrong in ranked]) + 1) / (np.arange(len(ranked)) + 2)
        risks, lowest = [], math.inf
        for (score, _), error in zip(ranked[::-1], errors[::-1].tolist(), strict=True):
            if error < lowest * (1 - 1 / RISK_POINTS):
                risks.append((-score, lowest := error))
        return risks


def best_of(usual: T, others: Iterable[T], losses: Callable[[T], Floats]) -> T:
    best, least, reference = usual, 0.0, losses(usual)
    for other in others:
        changes = losses(other) - reference
        change, error = changes.mean(), changes.std() / math.sqrt(max(1, len(changes) - 1))
        if change < least and change < -CONVINCING * error:
            best, least = other, change
    return best


def fit_settings(
    held: HeldOut, stored: Units, queries: Floats, start: Settings
) -> tuple[Settings, Floats]:
    """Choose the local fit's settings. Gives them, and the held-out estimates under them."""
    shares = np.ones(len(queries), np.float32) if held.shares is None else held.shares
    asked, base = np.flatnonzero(shares), held.base[shares > 0]
    queries = queries[asked]
    ks = [k for k in KS if start.k / 2 <= k <= 2 * start.k]
    parts = np.array_split(queries, len(queries) // QUERIES_AT_ONCE + 1)
    found = [stored.nearest(part, max(ks) + 1) for part in parts]
    cosines, units = map(np.concatenate, zip(*found, strict=True))

    @cache
    def near(k: int, gamma: float, ridge: float) -> Neighbours:
        return weigh(stored, queries, cosines, units, replace(start, k=k, gamma=gamma, ridge=ridge))

    def estimates(k: int, gamma: float, ridge: float, share: float, reach: float) -> Floats:
        settings = replace(start, gamma=gamma, mix=share, reach=reach)
        mixed, whole = (
            mix(stored, held.columns, near(k, gamma, ridge), base, settings),
            held.base.copy(),
        )
        whole[asked] += shares[asked, None] * (mixed - base)
        return whole

    @cache
    def losses(
        k: int, gamma: float, ridge: float, share: float, reach: float = start.reach
    ) -> Floats:
        return held.losses(estimates(k, gamma, ridge, share, reach))

    # The kernel is judged alone, since it must serve when the base has gone stale.
    kernel = best_of(
        (start.gamma, start.ridge), KERNELS, lambda kernel: losses(start.k, *kernel, 1.0)
    )
    k = best_of(start.k, ks, lambda k: losses(k, *kernel, 1.0))
    usual, reach = 0.0 if len(held.examples) >= ENOUGH_TO_DOUBT else start.mix, start.reach
    share = best_of(usual, MIXES, lambda share: losses(k, *kernel, share))
    if reach and len(held.examples) >= ENOUGH_TO_DOUBT:
        reach = best_of(reach, REACHES, lambda reach: losses(k, *kernel, share, reach))
    chosen = replace(start, k=k, gamma=kernel[0], ridge=kernel[1], mix=share, reach=reach)
    return chosen, estimates(k, *kernel, share, reach)
