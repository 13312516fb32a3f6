"""The interface of an output kind.

Every kind answers with a matrix: a row for each input, or each word, and a column for each
label, tag or number. The base and the local fit both estimate that matrix; a calibration
turns their mix into probabilities.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from nearfit.predictions import Prediction
from nearfit.records import Task


@dataclass(frozen=True)
class Calibration:
    """logit = slope * estimate + power * log(estimate + floor) + bias. By default, no change."""

    slope: float = 0.0
    power: float = 1.0
    bias: float = 0.0
    floor: float = 1e-12
    cut: float = 0.5  # the probability from which an entity, or a label of a set, is given
    cuts: dict[str, float] = field(default_factory=dict)  # for label sets: the same, by label id
    scale: Sequence[float] = ()  # for scores: the lowest, the highest, and 1 if all are whole


class Output(ABC):
    task: Task
    by_word = False
    exclusive = True  # A row's columns are probabilities that sum to one.
    leading = 0  # columns that stand before those of the labels
    per_label = 1
    # For the mix of base and local fit, until held-out examples say otherwise.
    usual = Calibration(slope=4.0, power=0.8, floor=0.02)

    def code(self, label: int, part: int = 0) -> int:
        """Number the column of a label, given its id or its place."""
        return self.leading + self.per_label * label + part

    @abstractmethod
    def codes(self, target: Any, spans: NDArray[Any], ids: Mapping[str, int]) -> list[list[int]]:
        """List, for each row of an example, the columns that its target fills."""

    def value(self, target: Any) -> float:
        """Give the number that the target fills its columns with."""
        return 1.0

    def activate(self, logits: Tensor) -> Tensor:
        return logits.softmax(1)

    def losses(self, logits: Tensor, targets: Tensor, smoothing: float = 0.0) -> Tensor:
        # [R, C], [R, C] -> [R]. A row whose label the head lacks is all zero, and costs nothing.
        targets = targets / targets.sum(1, keepdim=True).clamp(min=1)
        targets = targets.lerp(targets.mean(1, keepdim=True), smoothing)
        return -(targets * F.log_softmax(logits, 1)).sum(1)

    def logits(self, estimates: Tensor, calibration: Calibration) -> Tensor:
        logs = (estimates.clamp(min=0) + calibration.floor).log()
        return calibration.slope * estimates + calibration.power * logs

    def calibrated(self, estimates: Tensor, calibration: Calibration) -> Tensor:
        return self.activate(self.logits(estimates, calibration))

    def calibrate(self, estimates: Tensor, targets: Tensor, start: Calibration) -> Calibration:
        """Fit by likelihood, with a pull toward `start` that matters when rows are few."""
        prior = torch.tensor([start.slope, start.power, start.bias])
        spread = torch.tensor([2.0, 0.4, 1.0])
        free = torch.zeros(3, requires_grad=True)
        optimiser = torch.optim.LBFGS([free], max_iter=15, line_search_fn="strong_wolfe")

        def current(values: Any) -> Calibration:
            return replace(start, slope=values[0], power=values[1], bias=values[2])

        def loss() -> Tensor:
            optimiser.zero_grad()
            logits = self.logits(estimates, current((prior + free * spread).clamp(min=lowest)))
            total = (self.losses(logits, targets).sum() + free.square().sum() / 2) / len(targets)
            total.backward()
            return total

        lowest = torch.tensor([0.0, 0.05, -20.0])  # A higher estimate always scores higher.
        optimiser.step(loss)
        return current((prior + free * spread).clamp(min=lowest).tolist())

    def decide(
        self, estimates: Tensor, targets: Tensor, calibration: Calibration, ids: Sequence[int]
    ) -> Calibration:
        """Add to a calibration what turns probabilities into an answer."""
        return calibration

    def certainty(self, probabilities: Tensor) -> Tensor:
        # [R, C] -> [R]
        return probabilities.amax(1)

    @abstractmethod
    def answer(
        self,
        probabilities: NDArray[np.float64],
        value: Any,
        spans: NDArray[Any],
        ids: Mapping[str, int],
        calibration: Calibration,
    ) -> Prediction: ...

    @abstractmethod
    def certain(self, target: Any, value: Any, ids: Mapping[str, int]) -> Prediction:
        """Answer with a stored target."""
