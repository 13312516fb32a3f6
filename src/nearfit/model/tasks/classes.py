"""One label for an input, or a set of them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nearfit.core.arrays import Floats, Ints, sigmoid, softmax
from nearfit.core.predictions import Prediction
from nearfit.core.records import Task, labels_of
from nearfit.model.tasks.output import Calibration, Output

CUTS = np.linspace(0.1, 0.7, 25)
CUT_PRIOR = 15  # A label's own cut counts for half once it has this many held-out examples.


class Classes(Output):
    task: Task = "class"

    def codes(self, target: Any, spans: Ints, ids: Mapping[str, int]) -> list[list[int]]:
        return [[ids[name] for name in labels_of(target) if name in ids]]

    def answer(
        self,
        probabilities: Floats,
        value: Any,
        spans: Ints,
        ids: Mapping[str, int],
        calibration: Calibration,
    ) -> Prediction:
        scores = dict(zip(ids, probabilities[0].tolist(), strict=True))
        label = list(ids)[probabilities[0].argmax()]
        return Prediction(self.task, label=label, score=scores[label], scores=scores)

    def certain(
        self, target: Any, value: Any, ids: Mapping[str, int], score: float = 1.0
    ) -> Prediction:
        scores = dict.fromkeys(ids, (1 - score) / max(1, len(ids) - 1)) | {target: score}
        return Prediction(self.task, label=target, score=score, scores=scores)


def _cuts(calibration: Calibration, ids: Iterable[int]) -> Floats:
    return np.array([calibration.cuts.get(str(number), calibration.cut) for number in ids])


class LabelSets(Classes):
    task = "multilabel"
    exclusive = False
    head_penalty = 0.1
    of_a_local_fit = Calibration(slope=1.0, power=1.0, floor=0.005)

    def scale(self, sizes: Ints, values: Floats) -> Sequence[float]:
        return (float(sizes.all()),)

    def activate(self, logits: Floats) -> Floats:
        return sigmoid(logits)

    def losses(self, logits: Floats, targets: Floats) -> tuple[Floats, Floats]:
        softplus = np.logaddexp(0, logits)
        return (softplus - logits * targets).sum(1), np.exp(logits - softplus) - targets

    def terms(self, estimates: Floats, floor: float) -> tuple[Any, Any, Any]:
        share = estimates.clip(0, 1)
        return estimates - 0.5, np.log((share + floor) / (1 - share + floor)), 1

    def decide(
        self, estimates: Floats, targets: Floats, calibration: Calibration, ids: Sequence[int]
    ) -> Calibration:
        """Choose the cuts with the best F1: one for all labels, and near it one for each."""
        probabilities, wanted = self.calibrated(estimates, calibration), targets.sum(0)
        hits = np.stack([((probabilities >= cut) * targets).sum(0) for cut in CUTS])
        sizes = np.stack([(probabilities >= cut).sum(0) + wanted for cut in CUTS])

        def best(f1: Floats) -> Floats:  # the middle of the cuts that are about as good
            return softmax(f1.T / 0.01) @ CUTS

        common = float(best(2 * hits.sum(1) / sizes.sum(1).clip(1)))
        own = best(2 * hits / sizes.clip(1))
        cuts = (own * wanted + common * CUT_PRIOR) / (wanted + CUT_PRIOR)
        by_id = dict(zip(map(str, ids), cuts.tolist(), strict=True))
        return replace(calibration, cut=common, cuts=by_id)

    def certainty(self, probabilities: Floats) -> Floats:
        return np.maximum(probabilities, 1 - probabilities).min(1)

    def doubts(self, probabilities: Floats, targets: Floats) -> Floats:
        return 2 * np.abs(probabilities - targets).max(1, initial=0) - 1

    def answer(
        self,
        probabilities: Floats,
        value: Any,
        spans: Ints,
        ids: Mapping[str, int],
        calibration: Calibration,
    ) -> Prediction:
        row = probabilities[0]
        given = row >= _cuts(calibration, ids.values())
        score = float(np.where(given, row, 1 - row).prod())  # that the whole set is right
        if any(calibration.scale):  # No stored set is empty, so this one is not.
            given[row.argmax()] = True
            chance = np.where(given, row, 1 - row).prod()
            score = min(1.0, float(chance / max(1 - (1 - row).prod(), 1e-300)))
        labels = tuple(sorted(name for name, yes in zip(ids, given, strict=True) if yes))
        scores = dict(zip(ids, row.tolist(), strict=True))
        return Prediction(self.task, labels=labels, score=score, scores=scores)

    def certain(
        self, target: Any, value: Any, ids: Mapping[str, int], score: float = 1.0
    ) -> Prediction:
        scores = dict.fromkeys(ids, 0.0) | dict.fromkeys(target, score)
        return Prediction(self.task, labels=target, score=score, scores=scores)
