"""Fit the signals' weights and the calibration to held-out examples, and count their errors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nearfit.core.arrays import Floats, Ints, sigmoid
from nearfit.core.optimize import minimize
from nearfit.core.predictions import Prediction
from nearfit.core.records import Example
from nearfit.encoders.encoder import Item
from nearfit.model.estimator.ranking import SIGNALS, Signals
from nearfit.model.estimator.screening import blended
from nearfit.model.estimator.settings import Scorer
from nearfit.model.tasks.columns import Columns
from nearfit.model.tasks.output import Calibration, Output, confidence_terms

PRIOR_WIDTH = 0.4  # by which a default weight may be off, in logits for its signal's spread
RARE = 0.01  # a share of inputs
ALLOWED_LOSS = 0.002  # of accuracy, for `fast` against `single`
LEAST_FOR_WORDS = 0.9  # so that one correction is enough to send its like to the encoder


def fitted_weights(
    output: Output,
    signals: Signals,
    targets: Floats,
    start: Mapping[str, float],
    names: Sequence[str],
) -> dict[str, float]:
    """Fit these signals' weights by likelihood, pulled toward `start` while units are few."""
    places, targets = [SIGNALS.index(name) for name in names], signals.targets(targets)
    scale = 1.0 if output.per_label else float((targets - signals.offsets).std()) or 1.0
    values, offsets = signals.values[..., places] / scale, signals.offsets / scale
    if output.exclusive:  # A softmax sees only differences.
        values = values - values.mean(1, keepdims=True)
    flat = values.reshape(-1, len(places))
    spreads = np.sqrt(np.square(flat).mean(0)) if not output.per_label else flat.std(0)
    # Labels with equal counts say nothing of how a far smaller one is to be weighed.
    spreads = np.maximum(spreads, [name == "count" for name in names])
    steps = PRIOR_WIDTH / np.where(spreads > 1e-4, spreads, 1)
    prior = np.array([start.get(name, 0.0) for name in names])
    # More evidence for a label never counts against it, and the neighbours always have a say.
    floors = {"bias": -np.inf, "rest": -np.inf, "local": 0.1 * start.get("local", 0)}
    lowest = np.array([floors.get(name, 0.0) for name in names])

    weights, free = prior, np.ones(len(names), bool)

    def loss(moves: Floats) -> tuple[float, Floats]:
        trial = np.where(free, prior + moves * steps, lowest).astype(np.float32)
        logits = (flat @ trial).reshape(offsets.shape) + offsets
        losses, gradients = output.losses(logits, targets / scale)
        gradient = gradients.ravel().astype(np.float32) @ flat * steps * free + moves
        return (losses.sum(dtype=float) + moves @ moves / 2) / len(targets), gradient / len(targets)

    while True:  # The weight that lies furthest below its floor is held there, until none does.
        weights = np.where(
            free, prior + minimize(loss, (weights - prior) / steps, 40) * steps, lowest
        )
        if (weights >= lowest).all():
            return dict(zip(names, weights.tolist(), strict=True))
        free[((weights - lowest) / steps).argmin()] = False


@dataclass(frozen=True)
class HeldOut:
    """Examples that nothing in their estimates has seen."""

    examples: Sequence[Example]
    items: Sequence[Item]
    columns: Columns
    targets: Floats  # [U, C]
    scale: Sequence[float]  # that the stored answers keep to

    def answers(self, estimates: Floats, calibration: Calibration) -> list[Prediction]:
        inputs = [example.input for example in self.examples]
        return self.columns.answers(estimates, inputs, self.items, calibration)

    def loss(self, estimates: Floats) -> float:
        """Give the mean loss of the base's estimates, once they are calibrated."""
        output = self.columns.output
        logits = output.logits(estimates, output.calibrate(estimates, self.targets))
        return float(output.losses(logits, self.targets)[0].mean())

    def is_better(self, estimates: Floats, others: Floats) -> bool:
        """Compare by the squared error, which is far less noisy than accuracy."""
        return bool(
            np.square(estimates - self.targets).sum() < np.square(others - self.targets).sum()
        )

    def ranked(
        self,
        signals: Signals,
        start: Scorer,
        names: Sequence[str],
        screened: tuple[Floats, Floats] | None = None,
    ) -> tuple[Scorer, Floats]:
        """Give a scorer and its estimates. `screened` has a tagger's prior and its shares."""
        output = self.columns.output
        asked: Ints | slice = slice(None) if screened is None else np.flatnonzero(screened[1])
        weights = start.weights
        if len(signals.values):
            weights = fitted_weights(output, signals, self.targets[asked], weights, names)
        tempered = output.task == "class" and "nearest" in names
        familiar = float(np.quantile(signals.nearness(), RARE)) if tempered else 0.0
        estimates = signals.estimates(output, weights, familiar)
        estimates = estimates if screened is None else blended(*screened, estimates)
        calibration = self._decided(estimates, replace(output.default, scale=self.scale))
        if output.per_label and output.task != "class":
            scores, right = self._judged(estimates, calibration)
            terms = confidence_terms(scores, np.array([*map(len, self.items)]))
            prior = np.array(start.calibration.confidence or (1.0, 0.0, 0.0))  # the score itself
            calibration = replace(calibration, confidence=_logistic(terms, right, prior))
        errors = self._errors(estimates, calibration)
        mean_error = None if output.per_label else self._mean_error(estimates, calibration)
        return Scorer(weights, calibration, errors, familiar, mean_error), estimates

    def of_the_base(self, estimates: Floats, calibrate: bool) -> Scorer:
        calibration = Calibration()
        if calibrate:
            calibration = self.columns.output.calibrate(estimates, self.targets)
            calibration = self._decided(estimates, calibration)
        return Scorer({}, calibration, self._errors(estimates, calibration))

    def _decided(self, estimates: Floats, calibration: Calibration) -> Calibration:
        ids = list(self.columns.labels.ids.values())
        return self.columns.output.decide(estimates, self.targets, calibration, ids)

    def _judged(self, estimates: Floats, calibration: Calibration) -> tuple[Floats, Ints]:
        """Give each answer's score, and whether it is right."""
        answers = self.answers(estimates, calibration)
        right = [a.target == e.target for a, e in zip(answers, self.examples, strict=True)]
        return np.array([answer.score for answer in answers]), np.array(right)

    def _mean_error(self, estimates: Floats, calibration: Calibration) -> float:
        values = np.array([answer.value for answer in self.answers(estimates, calibration)])
        return float(np.abs(values - [example.target for example in self.examples]).mean())

    def _errors(self, estimates: Floats, calibration: Calibration) -> Sequence[Sequence[float]]:
        if not self.columns.output.per_label:
            return ()
        return counted_errors(*self._judged(estimates, calibration))


def _logistic(terms: Floats, right: Ints, prior: Floats) -> list[float]:
    """Fit the chance that a whole answer is right."""

    def loss(weights: Floats) -> tuple[float, Floats]:
        logits, pull = terms @ weights, weights - prior
        total = (np.logaddexp(0, logits) - logits * right).sum() + pull @ pull / PRIOR_WIDTH
        gradient = (sigmoid(logits) - right) @ terms + 2 * pull / PRIOR_WIDTH
        return total / len(right), gradient / len(right)

    return minimize(loss, prior, 40).tolist()


def counted_errors(scores: Floats, right: Ints) -> list[list[float]]:
    """Give the rows of `Scorer.errors`: all answers, and those before some of the wrong ones."""
    order = np.argsort(-scores, kind="stable")
    wrong, counts = np.cumsum(~right[order]), np.flatnonzero(~right[order])
    if len(counts):
        counts = counts[np.geomspace(1, len(counts), 40).astype(int) - 1]
    counts = np.union1d(counts[counts > 0], [len(order)]).tolist()
    return [[round(float(scores[order[n - 1]]), 6), n, int(wrong[n - 1])] for n in counts]


def least_for_words(
    held: HeldOut, words: Sequence[Prediction], single: Floats, settled: Scorer
) -> float:
    """Give the score from which answers from the words lose `ALLOWED_LOSS` against `single`."""
    ours, theirs = (
        held.columns.targets([answer.target for answer in answers], held.items)
        for answers in (words, held.answers(single, settled.calibration))
    )
    # What `single` expects to lose is far less noisy than what the labels say was lost.
    losses, scores = np.abs((single * (theirs - ours)).sum(1)), np.array([a.score for a in words])
    order = np.argsort(-scores, kind="stable")
    beyond = scores[order][losses[order].cumsum() > ALLOWED_LOSS * len(losses) / 2]
    return float(beyond.max(initial=LEAST_FOR_WORDS))
