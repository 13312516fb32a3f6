"""One label for an input, or a set of them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nearfit.core.arrays import Floats, Ints, sigmoid, softmax
from nearfit.core.predictions import Prediction
from nearfit.core.records import Input, Task, labels_of
from nearfit.core.scores import Scores
from nearfit.encoders.encoder import Item
from nearfit.model.tasks.output import Calibration, Output, Terms
from nearfit.store.labels import Labels

CUTS = np.linspace(0.1, 0.7, 25)
CUT_PRIOR = 15  # A label's own cut counts for half once it has this many held-out examples.


class Classes(Output):
    task: Task = "class"

    def codes(self, target: Any, spans: Ints, ids: Mapping[str, int]) -> list[list[int]]:
        return [[ids[name] for name in labels_of(target) if name in ids]]

    def answers(
        self,
        probabilities: Floats,
        inputs: Sequence[Input],
        items: Sequence[Item],
        labels: Labels,
        calibration: Calibration,
    ) -> list[Prediction]:
        names, blank = labels.names, Prediction(self.task)
        best, scores = probabilities.argmax(1).tolist(), probabilities.max(1).tolist()
        return [
            blank.having(label=names[column], score=score, scores=Scores(names, row))
            for column, score, row in zip(best, scores, probabilities, strict=True)
        ]

    def certain(
        self, target: Any, value: Input, ids: Mapping[str, int], score: float = 1.0
    ) -> Prediction:
        scores = dict.fromkeys(ids, (1 - score) / max(1, len(ids) - 1)) | {target: score}
        return Prediction(self.task, label=target, score=score, scores=scores)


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

    def terms(self, estimates: Floats, floor: float) -> Terms:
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
        of_labels = best(2 * hits / sizes.clip(1))
        cuts = (of_labels * wanted + common * CUT_PRIOR) / (wanted + CUT_PRIOR)
        by_id = dict(zip(map(str, ids), cuts.tolist(), strict=True))
        return replace(calibration, cut=common, cuts=by_id)

    def certainty(self, probabilities: Floats) -> Floats:
        return np.maximum(probabilities, 1 - probabilities).min(1)

    def misfits(self, probabilities: Floats, targets: Floats) -> Floats:
        return 2 * np.abs(probabilities - targets).max(1, initial=0) - 1

    def answers(
        self,
        probabilities: Floats,
        inputs: Sequence[Input],
        items: Sequence[Item],
        labels: Labels,
        calibration: Calibration,
    ) -> list[Prediction]:
        cuts = [calibration.cuts.get(str(n), calibration.cut) for n in labels.ids.values()]
        given, never_empty = probabilities >= np.array(cuts), any(calibration.scale)
        if never_empty:  # since no stored set is
            given[np.arange(len(given)), probabilities.argmax(1)] = True
        scores = np.where(given, probabilities, 1 - probabilities).prod(1)  # that all are right
        if never_empty:
            scores = np.minimum(1, scores / (1 - (1 - probabilities).prod(1)).clip(1e-300))
        names, blank = labels.names, Prediction(self.task)
        sets = (tuple(sorted(names[column] for column in np.flatnonzero(row))) for row in given)
        return [
            blank.having(labels=chosen, score=score, scores=Scores(names, row))
            for chosen, score, row in zip(sets, scores.tolist(), probabilities, strict=True)
        ]

    def certain(
        self, target: Any, value: Input, ids: Mapping[str, int], score: float = 1.0
    ) -> Prediction:
        scores = dict.fromkeys(ids, 0.0) | dict.fromkeys(target, score)
        return Prediction(self.task, labels=target, score=score, scores=scores)
