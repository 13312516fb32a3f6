"""How often an answer disagrees with the teacher, by the model's margin.

This is learnt from answers that were given before the teacher's were seen. So it does not matter
that the memory fills with hard examples, whose held-out error says little about the traffic.

The risk is `floor + (1 - floor) * sigmoid(shift + slope * log odds of being wrong)`. The floor is
what even the surest answers get wrong: the teacher's own noise, or traffic that has turned. It
can jump at any input. A Bayesian filter follows the three numbers on a grid.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from nearfit.core.arrays import Floats, Ints, sigmoid
from nearfit.model.margins import LEAST_RISK

EDGES = np.linspace(0, 1, 61) ** 2  # of the bins of margins, which are finer where most are cut
FLOORS = np.array([0, 0.004, 0.012, 0.03, 0.06, 0.1, 0.16, 0.25, 0.4, 0.65])
SHIFTS, SLOPES = np.linspace(-2.4, 2.4, 21), np.array([0.4, 0.65, 0.85, 1, 1.2, 1.5])
PIVOT = -1.5  # the log odds that a slope leaves as they are
FLOOR_LASTS, CURVE_LASTS, TRAFFIC_LASTS = 50_000, 50_000, 300  # inputs, on average


def _risks() -> Floats:
    wrong = LEAST_RISK ** ((EDGES[:-1] + EDGES[1:]) / 2)
    floor, shift, slope, odds = np.ix_(FLOORS, SHIFTS, SLOPES, np.log(wrong / (1 - wrong)))
    risks = floor + (1 - floor) * sigmoid(PIVOT + shift + slope * (odds - PIVOT))
    return risks.reshape(-1, len(wrong)).astype(np.float32)


RISKS = _risks()  # [floors * curves, bins]
_FLOOR_PRIOR = np.array([4, 2, 1, 1, 1, 1, 0.5, 0.5, 0.5, 0.5]) / 12
_CURVE_PRIOR = np.exp(-(SHIFTS[:, None] ** 2) / 2 - (np.log(SLOPES) / 0.3) ** 2 / 2).ravel()
PRIOR = np.outer(_FLOOR_PRIOR, _CURVE_PRIOR / _CURVE_PRIOR.sum())


def _bins(margins: Floats) -> Ints:
    return EDGES[1:-1].searchsorted(margins, "right")


@dataclass(frozen=True, eq=False)
class Risk:
    belief: Floats = field(default_factory=PRIOR.copy)  # [floors, curves], which sums to 1
    traffic: Floats = field(default_factory=lambda: np.zeros(len(EDGES) - 1))  # fading counts

    @classmethod
    def from_json(cls, fields: dict[str, list[float]]) -> "Risk":
        if not fields:
            return cls()
        belief = np.exp(fields["log_belief"]).reshape(PRIOR.shape)
        return cls(belief / belief.sum(), np.array(fields["traffic"]))

    def to_json(self) -> dict[str, list[float]]:
        logs = np.log(self.belief.clip(1e-20)).round(4).ravel()
        return {"log_belief": logs.tolist(), "traffic": self.traffic.round(4).tolist()}

    def passing(self, margins: Floats) -> "Risk":
        """Take in more inputs, with each of which the risk may have changed."""
        floor, curve, traffic = np.exp(
            -len(margins) / np.array([FLOOR_LASTS, CURVE_LASTS, TRAFFIC_LASTS])
        )
        belief = floor * self.belief + (1 - floor) * np.outer(_FLOOR_PRIOR, self.belief.sum(0))
        counts = np.bincount(_bins(margins), minlength=len(self.traffic))
        return Risk(curve * belief + (1 - curve) * PRIOR, traffic * self.traffic + counts)

    def knowing(self, margins: Floats, wrong: Floats) -> "Risk":
        """Take in whether the answers with these margins disagreed."""
        risks = RISKS[:, _bins(margins)]
        evidence = np.log(np.where(wrong, risks, 1 - risks)).sum(1).reshape(PRIOR.shape)
        belief = self.belief * np.exp(evidence - evidence.max())
        return Risk(belief / belief.sum(), self.traffic)

    @cached_property
    def expected(self) -> Floats:
        """The risk in each bin of margins."""
        return self.belief.ravel().astype(np.float32) @ RISKS

    def at(self, margins: Floats) -> Floats:
        return self.expected[_bins(margins)]

    def of_surest(self, share: float) -> float:
        """Give the risk of the surest answers, which make up this share of the traffic.

        It is a geometric mean, so that the small chance of a jump does not decide it.
        """
        traffic = self.traffic[::-1] + 1e-9
        counted = np.diff(traffic.cumsum().clip(max=share * traffic.sum()), prepend=0)[::-1]
        errors = RISKS @ (counted / counted.sum()).astype(np.float32)
        return float(np.exp(self.belief.ravel() @ np.log(errors)))

    @property
    def noise(self) -> float:
        """How often the teacher contradicts what it has said of many like inputs."""
        return self.of_surest(0.1)

    def share_above(self, threshold: float) -> float:
        return float(self.traffic[EDGES[:-1] >= threshold].sum() / max(self.traffic.sum(), 1e-12))

    def threshold(self, error: float, worst: float = 1) -> float:
        """Give the margin above which the error is within `error`, and no risk is above `worst`."""
        traffic = self.traffic[::-1] + 1e-9
        errors = ((traffic * self.expected[::-1]).cumsum() / traffic.cumsum())[::-1]
        held = (errors <= error) & (self.expected <= worst)
        return float(EDGES[held.argmax()]) if held.any() else np.inf
