"""A number for an input: a grade on a scale, or any real amount."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nearfit.predictions import Prediction
from nearfit.tasks.output import Calibration, Output

MOST_STRETCH = 1.25


def scale_of(values: Tensor) -> tuple[float, ...]:
    if not len(values):
        return ()
    return float(values.min()), float(values.max()), float((values == values.round()).all())


class Scores(Output):
    task = "score"
    exclusive = False
    leading, per_label = 1, 0
    usual = Calibration()

    def codes(self, target: Any, spans: NDArray[Any], ids: Mapping[str, int]) -> list[list[int]]:
        return [[0]]

    def value(self, target: Any) -> float:
        return target

    def activate(self, logits: Tensor) -> Tensor:
        return logits

    def losses(self, logits: Tensor, targets: Tensor, smoothing: float = 0.0) -> Tensor:
        return (logits - targets).square().sum(1) / 2

    def logits(self, estimates: Tensor, calibration: Calibration) -> Tensor:
        return calibration.power * estimates + calibration.bias

    def calibrate(self, estimates: Tensor, targets: Tensor, start: Calibration) -> Calibration:
        return start

    def decide(
        self, estimates: Tensor, targets: Tensor, calibration: Calibration, ids: Sequence[int]
    ) -> Calibration:
        """Stretch grades to the spread of real ones: least squares avoids a scale's ends."""
        if not scale_of(targets)[2] or not estimates.std() > 0:
            return calibration
        stretch = float((targets.std() / estimates.std()).clamp(1, MOST_STRETCH))
        return replace(calibration, power=stretch, bias=(1 - stretch) * float(estimates.mean()))

    def certainty(self, probabilities: Tensor) -> Tensor:
        return torch.zeros_like(probabilities[:, 0])

    def answer(
        self,
        probabilities: NDArray[np.float64],
        value: Any,
        spans: NDArray[Any],
        ids: Mapping[str, int],
        calibration: Calibration,
    ) -> Prediction:
        number = float(probabilities[0, 0])
        if calibration.scale:
            lowest, highest, whole = calibration.scale
            number = min(max(float(round(number)) if whole else number, lowest), highest)
        return Prediction(self.task, value=number)

    def certain(self, target: Any, value: Any, ids: Mapping[str, int]) -> Prediction:
        return Prediction(self.task, value=target)
