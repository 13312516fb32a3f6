"""One label for an input, or a set of them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from nearfit.predictions import Prediction
from nearfit.records import Task, labels_of
from nearfit.tasks.output import Calibration, Output

CUTS = torch.linspace(0.1, 0.7, 25)
CUT_PRIOR = 15  # A label's own cut counts for half once it has this many held-out examples.


class Classes(Output):
    task: Task = "class"

    def codes(self, target: Any, spans: NDArray[Any], ids: Mapping[str, int]) -> list[list[int]]:
        return [[ids[name] for name in labels_of(target) if name in ids]]

    def answer(
        self,
        probabilities: NDArray[np.float64],
        value: Any,
        spans: NDArray[Any],
        ids: Mapping[str, int],
        calibration: Calibration,
    ) -> Prediction:
        scores = dict(zip(ids, probabilities[0].tolist(), strict=True))
        label = list(ids)[probabilities[0].argmax()]
        return Prediction(self.task, label=label, score=scores[label], scores=scores)

    def certain(self, target: Any, value: Any, ids: Mapping[str, int]) -> Prediction:
        scores = dict.fromkeys(ids, 0.0) | {target: 1.0}
        return Prediction(self.task, label=target, score=1.0, scores=scores)


class LabelSets(Classes):
    task = "multilabel"
    exclusive = False
    usual = Calibration(slope=1.0, power=1.0, floor=0.005)

    def activate(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def losses(self, logits: Tensor, targets: Tensor, smoothing: float = 0.0) -> Tensor:
        return F.binary_cross_entropy_with_logits(logits, targets, reduction="none").sum(1)

    def logits(self, estimates: Tensor, calibration: Calibration) -> Tensor:
        share = estimates.clamp(0, 1)
        odds = ((share + calibration.floor) / (1 - share + calibration.floor)).log()
        return calibration.slope * (estimates - 0.5) + calibration.power * odds + calibration.bias

    def decide(
        self, estimates: Tensor, targets: Tensor, calibration: Calibration, ids: Sequence[int]
    ) -> Calibration:
        """Choose the cuts with the best F1: one for all labels, and near it one for each."""
        probabilities, wanted = self.calibrated(estimates, calibration), targets.sum(0)
        hits = torch.stack([((probabilities >= cut) * targets).sum(0) for cut in CUTS])
        sizes = torch.stack([(probabilities >= cut).sum(0) + wanted for cut in CUTS])

        def best(f1: Tensor) -> Tensor:  # the middle of the cuts that are about as good
            return CUTS @ (f1 / 0.01).softmax(0)

        common = float(best(2 * hits.sum(1) / sizes.sum(1).clamp(min=1)))
        own = best(2 * hits / sizes.clamp(min=1))
        cuts = (own * wanted + common * CUT_PRIOR) / (wanted + CUT_PRIOR)
        by_id = dict(zip(map(str, ids), cuts.tolist(), strict=True))
        return replace(calibration, cut=common, cuts=by_id)

    def certainty(self, probabilities: Tensor) -> Tensor:
        return torch.maximum(probabilities, 1 - probabilities).amin(1)

    def answer(
        self,
        probabilities: NDArray[np.float64],
        value: Any,
        spans: NDArray[Any],
        ids: Mapping[str, int],
        calibration: Calibration,
    ) -> Prediction:
        row = probabilities[0]
        given = row >= [calibration.cuts.get(str(n), calibration.cut) for n in ids.values()]
        labels = tuple(sorted(name for name, yes in zip(ids, given, strict=True) if yes))
        score = float(np.where(given, row, 1 - row).prod())  # that the whole set is right
        scores = dict(zip(ids, row.tolist(), strict=True))
        return Prediction(self.task, labels=labels, score=score, scores=scores)

    def certain(self, target: Any, value: Any, ids: Mapping[str, int]) -> Prediction:
        scores = dict.fromkeys(ids, 0.0) | dict.fromkeys(target, 1.0)
        return Prediction(self.task, labels=target, score=1.0, scores=scores)
