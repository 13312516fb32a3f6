"""How often an answer disagrees with the teacher, by the model's margin.

This is learnt from answers that were given before the teacher's were seen. So it does not matter
that the memory fills with hard examples, whose held-out error says little about the traffic.

It is a logistic spline whose weights drift, followed by a Kalman filter with Laplace's method.
"""

from dataclasses import dataclass, field

import numpy as np

from nearfit.core.arrays import Floats, sigmoid

KNOTS = np.array([0, 0.12, 0.3, 0.5, 0.7, 1])  # margins, at which the weights are the log odds
_APART = KNOTS[:, None] - KNOTS
# The usual weights, their covariance, and what an input adds to it. Near knots move together.
USUAL = -6 * KNOTS
DOUBT = 1 + 4 * np.outer(KNOTS, KNOTS) + 0.5 * np.exp(-((_APART / 0.3) ** 2))
DRIFT = 1.5e-4 * np.exp(-((_APART / 0.2) ** 2))
TRAFFIC_LASTS = 300  # inputs, after which 1/e of the count of each margin is left
EDGES = np.linspace(0, 1, 51)


def _terms(margins: Floats) -> Floats:
    return np.stack([np.interp(margins, KNOTS, own) for own in np.eye(len(KNOTS))], 1)


_MIDDLES = _terms((EDGES[:-1] + EDGES[1:]) / 2)


@dataclass(frozen=True, eq=False)
class Risk:
    weights: Floats = field(default_factory=USUAL.copy)
    covariance: Floats = field(default_factory=DOUBT.copy)
    traffic: Floats = field(default_factory=lambda: np.zeros(len(_MIDDLES)))

    def after(self, seen: Floats, asked: Floats, wrong: Floats) -> "Risk":
        """Take in the margins of more inputs, of those that were asked, and the outcomes."""
        fading = np.exp(-len(seen) / TRAFFIC_LASTS)
        traffic = fading * self.traffic + np.histogram(seen, EDGES)[0]
        weights, covariance, terms = (
            self.weights,
            self.covariance + len(seen) * DRIFT,
            _terms(asked),
        )
        precision = np.linalg.inv(covariance)
        for _ in range(6 * bool(len(asked))):  # Newton's method
            risks = sigmoid(terms @ weights)
            covariance = np.linalg.inv(precision + terms.T * (risks * (1 - risks)) @ terms)
            step = covariance @ (terms.T @ (wrong - risks) - precision @ (weights - self.weights))
            weights = weights + step / max(1, np.abs(terms @ step).max() / 2)
        return Risk(weights, covariance, traffic)

    def at(self, margins: Floats) -> Floats:
        return self._expected(_terms(margins))

    def _expected(self, terms: Floats) -> Floats:
        """Average over the doubt about the weights, by MacKay's approximation."""
        variances = ((terms @ self.covariance) * terms).sum(1)
        return sigmoid(terms @ self.weights / np.sqrt(1 + np.pi / 8 * variances))

    def share_above(self, threshold: float) -> float:
        return float(self.traffic[EDGES[:-1] >= threshold].sum() / max(self.traffic.sum(), 1e-12))

    def threshold(self, error: float, deviations: float) -> float:
        """Give the margin above which the error, raised by so many deviations, is within it."""
        risks = self._expected(_MIDDLES)
        parts = np.c_[np.ones_like(risks), risks, (risks * (1 - risks))[:, None] * _MIDDLES]
        above = (self.traffic[:, None] * parts)[::-1].cumsum(0)[::-1] + 1e-300
        gradients = above[:, 2:] / above[:, 1:2]  # of the logarithm of the error
        spreads = np.sqrt(((gradients @ self.covariance) * gradients).sum(1).clip(0, 100))
        held = above[:, 1] / above[:, 0] * np.exp(deviations * spreads) <= error
        return float(EDGES[held.argmax()]) if held.any() else np.inf
