"""Choose the ladder's settings on held-out examples.

A setting leaves its usual value only for one that is better by more than chance would explain.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from nearfit.adapt.bank import Bank
from nearfit.adapt.engine import answers
from nearfit.adapt.local import Neighbours, blend, weigh
from nearfit.adapt.points import points_of
from nearfit.adapt.settings import Settings
from nearfit.encoders.batches import Item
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
CONTEXT = 0.4
RISK_POINTS = 100


@dataclass(frozen=True)
class Jury:
    """Held-out examples, and what the base says of them."""

    examples: Sequence[Example]
    items: Sequence[Item]
    columns: Columns
    base: Tensor  # [R, C]
    targets: Tensor  # [R, C]

    def losses(self, estimates: Tensor) -> Tensor:
        """Give each example's loss, once the estimates are calibrated."""
        output, estimates, targets = self.columns.output, estimates.cpu(), self.targets.cpu()
        logits = output.logits(estimates, output.calibrate(estimates, targets, output.usual))
        owners = torch.arange(len(self.items)).repeat_interleave(
            torch.tensor([*map(len, self.items)])
        )
        return torch.zeros(len(self.items)).index_add_(0, owners, output.losses(logits, targets))

    def calibration(self, estimates: Tensor, start: Calibration) -> Calibration:
        output, estimates, targets = self.columns.output, estimates.cpu(), self.targets.cpu()
        fitted = output.calibrate(estimates, targets, start)
        return output.decide(estimates, targets, fitted, list(self.columns.labels.ids.values()))

    def settle(self, estimates: Tensor, settings: Settings) -> Settings:
        """Calibrate the final estimates, and record how often answers of each score are wrong."""
        output = self.columns.output
        calibration = self.calibration(estimates, output.usual)
        inputs = [example.input for example in self.examples]
        found = answers(
            self.columns, output.calibrated(estimates, calibration), inputs, self.items, calibration
        )
        judged = zip(found, self.examples, strict=True)
        ranked = sorted((-a.score, a.target != e.target) for a, e in judged if a.score is not None)
        # Counting one error more makes the rate hold for new inputs, on average.
        errors = (np.cumsum([wrong for _, wrong in ranked]) + 1) / (np.arange(len(ranked)) + 2)
        risks, lowest = [], math.inf
        for (score, _), error in zip(ranked[::-1], errors[::-1].tolist(), strict=True):
            if error < lowest * (1 - 1 / RISK_POINTS):
                risks.append((-score, lowest := error))
        return replace(settings, calibration=calibration, risks=risks)


def best_of(usual: T, others: Iterable[T], losses: Callable[[T], Tensor]) -> T:
    best, least, reference = usual, 0.0, losses(usual)
    for other in others:
        changes = losses(other) - reference
        change, error = float(changes.mean()), float(changes.std()) / math.sqrt(len(changes))
        if change < least and change < -CONVINCING * error:
            best, least = other, change
    return best


def fit_settings(
    jury: Jury, bank: Bank, queries: Tensor, start: Settings, mixes: bool = True
) -> tuple[Settings, Tensor]:
    """Choose the local fit's settings. Gives them, and the jury's estimates under them."""
    if jury.columns.output.by_word:
        # A strong tagger's rows hold their context already, and reading it again takes time.
        weak = jury.calibration(jury.base, Calibration()).cut < Calibration.cut
        start = replace(start, context=CONTEXT * weak)
    points = points_of(jury.items, queries)
    placed = points.gather(points.numbers(), start.context)
    ks = [k for k in KS if start.k / 2 <= k <= 2 * start.k]
    found = [bank.nearest(part, max(ks) + 1) for part in queries.split(256)]
    cosines, rows = map(torch.cat, zip(*found, strict=True))

    @cache
    def near(k: int, gamma: float, ridge: float) -> Neighbours:
        return weigh(bank, placed, cosines, rows, replace(start, k=k, gamma=gamma, ridge=ridge))

    def estimates(k: int, gamma: float, ridge: float, mix: float, reach: float) -> Tensor:
        settings = replace(start, gamma=gamma, mix=mix, reach=reach)
        return blend(bank, jury.columns, near(k, gamma, ridge), jury.base, settings)

    @cache
    def losses(
        k: int, gamma: float, ridge: float, mix: float, reach: float = start.reach
    ) -> Tensor:
        return jury.losses(estimates(k, gamma, ridge, mix, reach))

    # The kernel is judged alone, since it must serve when the base has gone stale.
    kernel = best_of(
        (start.gamma, start.ridge), KERNELS, lambda kernel: losses(start.k, *kernel, 1.0)
    )
    k = best_of(start.k, ks, lambda k: losses(k, *kernel, 1.0))
    mix, reach = start.mix, start.reach
    if mixes:
        usual = 0.0 if len(jury.examples) >= ENOUGH_TO_DOUBT else mix
        mix = best_of(usual, MIXES, lambda mix: losses(k, *kernel, mix))
    if reach and len(jury.examples) >= ENOUGH_TO_DOUBT:
        reach = best_of(reach, REACHES, lambda reach: losses(k, *kernel, mix, reach))
    chosen = replace(start, k=k, gamma=kernel[0], ridge=kernel[1], mix=mix, reach=reach)
    return chosen, estimates(k, *kernel, mix, reach)
