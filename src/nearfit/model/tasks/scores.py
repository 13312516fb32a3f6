"""A number for an input: a grade on a scale, or any real amount."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nearfit.core.arrays import Floats, Ints
from nearfit.core.predictions import Prediction
from nearfit.core.records import Input
from nearfit.encoders.encoder import Item
from nearfit.model.tasks.output import Calibration, Output, Terms
from nearfit.store.labels import Labels

MOST_STRETCH = 1.25


class Scores(Output):
    task = "score"
    exclusive = False
    leading, per_label = 1, 0
    head_penalty = 0.5

    def codes(self, target: Any, spans: Ints, ids: Mapping[str, int]) -> list[list[int]]:
        return [[0]]

    def values(self, target: Any, codes: list[list[int]]) -> list[float]:
        return [target]

    def scale(self, sizes: Ints, values: Floats) -> Sequence[float]:
        if not len(values):
            return ()
        return float(values.min()), float(values.max()), float((values == values.round()).all())

    def activate(self, logits: Floats) -> Floats:
        return logits

    def losses(self, logits: Floats, targets: Floats) -> tuple[Floats, Floats]:
        return np.square(logits - targets).sum(1) / 2, logits - targets

    def terms(self, estimates: Floats, floor: float) -> Terms:
        return 0, estimates, 1

    def calibrate(self, estimates: Floats, targets: Floats) -> Calibration:
        return Calibration()

    def decide(
        self, estimates: Floats, targets: Floats, calibration: Calibration, ids: Sequence[int]
    ) -> Calibration:
        """Stretch grades to the spread of real ones: least squares avoids a scale's ends."""
        if (targets != targets.round()).any() or not estimates.std() > 0:
            return calibration
        stretch = float((targets.std() / estimates.std()).clip(1, MOST_STRETCH))
        return replace(calibration, power=stretch, bias=(1 - stretch) * float(estimates.mean()))

    def certainty(self, probabilities: Floats) -> Floats:
        return np.zeros(len(probabilities))

    def misfits(self, probabilities: Floats, targets: Floats) -> Floats:
        return np.abs(probabilities - targets)[:, 0]

    def suspicions(self, misfits: Floats) -> Floats:
        """Give the chance that ten typical errors are all smaller, where that is over a half."""
        typical = max(1e-30, math.sqrt(2 * np.square(misfits).mean()))
        chances = np.array([math.erf(misfit / typical) ** 10 for misfit in misfits.tolist()])
        return chances * (chances > 0.5)

    def answers(
        self,
        probabilities: Floats,
        inputs: Sequence[Input],
        items: Sequence[Item],
        labels: Labels,
        calibration: Calibration,
    ) -> list[Prediction]:
        numbers = probabilities[:, 0]
        if calibration.scale:
            lowest, highest, whole = calibration.scale
            # Adding zero turns -0.0 into 0.0.
            numbers = (numbers.round() + 0.0 if whole else numbers).clip(lowest, highest)
        return [Prediction(self.task, value=number) for number in numbers.tolist()]

    def certain(
        self, target: Any, value: Input, ids: Mapping[str, int], score: float = 1.0
    ) -> Prediction:
        return Prediction(self.task, value=target)
