"""The interface of an output kind.

Every kind answers with a matrix: a row for each unit, and a column for each label, tag or number.
The base and the estimator each fill that matrix, and the output kind decodes it.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from nearfit.core.arrays import Floats, Ints, log_softmax, softmax
from nearfit.core.optimize import minimize
from nearfit.core.predictions import Prediction
from nearfit.core.records import Input, Task
from nearfit.encoders.encoder import Item
from nearfit.store.labels import Labels

Terms: TypeAlias = tuple[Floats | int, Floats, int]


@dataclass(frozen=True)
class Calibration:
    """logit = slope * estimate + power * log(estimate + floor) + bias. By default, no change."""

    slope: float = 0.0
    power: float = 1.0
    bias: float = 0.0
    floor: float = 1e-12
    cut: float = 0.5  # the probability from which an entity, or a label of a set, is given
    cuts: dict[str, float] = field(default_factory=dict)  # for label sets: the same, by label id
    # For scores: the lowest, the highest, and 1 if all are whole. For sets: 1 if none is empty.
    scale: Sequence[float] = ()
    confidence: Sequence[float] = ()  # the weights of `confidence_terms`


def confidence_terms(scores: Floats, units: Ints) -> Floats:
    """Give what the log odds that a whole set, or all of a text's entities, are right depend on."""
    scores = scores.clip(1e-6, 1 - 1e-6)
    return np.column_stack([np.log(scores / (1 - scores)), np.log(units.clip(1)), 0 * scores + 1])


class Output(ABC):
    task: Task
    by_word = False  # Its units are words, not whole inputs.
    exclusive = True  # A unit's columns are probabilities that sum to one.
    leading = 0  # columns that stand before those of the labels
    per_label = 1
    head_penalty = 1 / 30  # on the weights of a head over a frozen encoder
    default = Calibration()  # of the estimator's probabilities, with no held-out examples
    of_a_local_fit = Calibration(slope=4.0, power=0.8, floor=0.02)  # where that answers alone

    @property
    def labels_inputs(self) -> bool:
        """Say whether each column is a label of a whole input."""
        return self.per_label == 1

    def code(self, label: int, part: int = 0) -> int:
        """Number the column of a label, given its id or its place."""
        return self.leading + self.per_label * label + part

    @abstractmethod
    def codes(self, target: Any, spans: Ints, ids: Mapping[str, int]) -> list[list[int]]:
        """List, for each unit of an example, the columns that its target fills."""

    def values(self, target: Any, codes: list[list[int]]) -> list[float]:
        """Give the number that each unit fills its columns with."""
        return [1.0]

    def marked(self, values: Floats) -> Ints:
        """Say which units have a target at all."""
        return np.ones(len(values), dtype=bool)

    def scale(self, sizes: Ints, values: Floats) -> Sequence[float]:
        """Give the range that answers must keep to, from each unit's number of labels and value."""
        return ()

    def activate(self, logits: Floats) -> Floats:
        return softmax(logits)

    def losses(self, logits: Floats, targets: Floats) -> tuple[Floats, Floats]:
        """Give each unit's loss, and its gradient. A label that the head lacks costs nothing."""
        # [U, C], [U, C] -> [U], [U, C]
        logs, sizes = log_softmax(logits), targets.sum(1, keepdims=True)
        targets = targets / sizes.clip(1)
        return -(targets * logs).sum(1), np.exp(logs) * sizes.clip(max=1) - targets

    def smoothed(self, targets: Floats, share: float) -> Floats:
        if not self.exclusive:
            return targets
        targets = targets / targets.sum(1, keepdims=True).clip(1)
        return targets + share * (targets.mean(1, keepdims=True) - targets)

    def terms(self, estimates: Floats, floor: float) -> Terms:
        """Give what a calibration's slope, power and bias multiply."""
        return estimates, np.log(estimates.clip(0) + floor), 0

    def logits(self, estimates: Floats, calibration: Calibration) -> Floats:
        linear, logs, constant = self.terms(estimates, calibration.floor)
        return calibration.slope * linear + calibration.power * logs + calibration.bias * constant

    def calibrated(self, estimates: Floats, calibration: Calibration) -> Floats:
        if (calibration.slope, calibration.power, calibration.bias) == (0, 1, 0):
            return estimates.astype(np.float64, copy=False)
        return self.activate(self.logits(estimates.astype(np.float64), calibration))

    def calibrate(self, estimates: Floats, targets: Floats) -> Calibration:
        """Fit the base's by likelihood, with a pull toward no change for when units are few."""
        start = Calibration()
        prior, spread = np.array([start.slope, start.power, start.bias]), np.array([2.0, 0.4, 1.0])
        lowest = np.array([0.0, 0.05, -20.0])  # A higher estimate always scores higher.
        terms = self.terms(estimates, start.floor)

        def loss(free: Floats) -> tuple[float, Floats]:
            values = prior + free * spread
            logits: Any = sum(
                v * t for v, t in zip(values.clip(lowest).tolist(), terms, strict=True)
            )
            losses, gradients = self.losses(logits, targets)
            gradient = (
                np.array([(gradients * term).sum() for term in terms]) * spread * (values >= lowest)
            )
            return (losses.sum() + free @ free / 2) / len(targets), (gradient + free) / len(targets)

        slope, power, bias = (
            (prior + minimize(loss, np.zeros(3), 20) * spread).clip(lowest).tolist()
        )
        return replace(start, slope=slope, power=power, bias=bias)

    def decide(
        self, estimates: Floats, targets: Floats, calibration: Calibration, ids: Sequence[int]
    ) -> Calibration:
        """Add to a calibration what turns probabilities into an answer."""
        return calibration

    def certainty(self, probabilities: Floats) -> Floats:
        # [U, C] -> [U]
        return probabilities.max(1)

    def misfits(self, probabilities: Floats, targets: Floats) -> Floats:
        """Say for each unit how much likelier another answer is than the stored one, up to 1."""
        other = (probabilities * (1 - targets)).max(1).clip(1e-12)
        return 1 - (probabilities * targets).sum(1) / other

    def suspicions(self, misfits: Floats) -> Floats:
        """Put all units' misfits on a scale up to 1, where those above 0 are worth a look."""
        return misfits

    @abstractmethod
    def answers(
        self,
        probabilities: Floats,
        inputs: Sequence[Input],
        items: Sequence[Item],
        labels: Labels,
        calibration: Calibration,
    ) -> list[Prediction]: ...

    @abstractmethod
    def certain(
        self, target: Any, value: Input, ids: Mapping[str, int], score: float = 1.0
    ) -> Prediction:
        """Answer with a stored target."""
