"""Decide which inputs go to the teacher. docs/teacher.md explains both ways of doing so.

With a `max_error`, each answer that is given alone earns that much. One that had the chance p of
being checked, was checked and disagrees, costs (1 - p) / p, which on average is what the unchecked
ones get wrong. The chance is always so high that the balance stays above zero. That is the
guarantee, whatever the traffic. The estimate of the risk only decides how few calls it takes.

With none, it allows as much disagreement as the teacher's own mistakes would explain.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from nearfit.api.teaching.risk import Risk
from nearfit.core.arrays import Floats

# In wrong answers. The loan is paid out as fast as the earnings, so a short stream gets little.
ALLOWANCE, LOAN = 5.0, 95.0
MOST_BALANCE = 300.0  # A long good run cannot hide a bad one.
LOW_BALANCE, LOWEST_AIM = 0.4, 0.7  # With less than this share of its credit left, the aim falls.
STAKE = 0.35  # the share of the balance that one check may cost
LEAST_CHECKED, CHECKED_BY_RISK = 0.02, 0.25

# With no `max_error`:
SUREST = 0.4  # of the traffic. A teacher that disagrees there is taken to contradict itself.
CHECKS, CHECKS_FADE = 30, 150  # Of the surest, CHECKS / (CHECKS_FADE + answers alone) are checked.
TOLERANCE = 0.01  # by which nearfit may be less right than the teacher
BLAME = 0.7  # the teacher's share of the disagreements on harder inputs, unless people show it
MOST_NOISE, MOST_OWN_ERROR = 0.15, 0.2  # Beyond them, the task is taken to be too hard to learn.
WORST_RISK = 0.6  # of one answer that is given alone
# An early call also helps many later answers. So at first, only this share of that risk is taken.
FIRST_SHARE, LEARNING = 0.25, 1800  # inputs
FEWEST_AUDITS, MOST_AUDITS = 10, 60  # of people's examples that the teacher is asked about

# Whether the teacher disagreed, by an input's place in its batch. None is a failure.
Outcomes: TypeAlias = Mapping[int, bool | None]


@dataclass(frozen=True)
class Decision:
    """For a batch of inputs, by their places in it."""

    alone: list[int]
    wanted: list[int]  # that the teacher has yet to be asked about
    counts: Counter[str]
    change: float  # of the balance


@dataclass
class Control:
    max_error: float | None
    risk: Risk = field(default_factory=Risk)
    balance: float = ALLOWANCE
    counts: Counter[Any] = field(default_factory=Counter)
    audits: dict[str, bool | None] = field(default_factory=dict)  # outcomes, by example id

    @property
    def audited_error(self) -> float | None:
        """The teacher's error on people's examples, once it has been asked about enough."""
        outcomes = [wrong for wrong in self.audits.values() if wrong is not None]
        return (
            (sum(outcomes) + 0.5) / (len(outcomes) + 1) if outcomes[FEWEST_AUDITS - 1 :] else None
        )

    @property
    def audits_due(self) -> int:
        """Audits keep pace with the other calls, so that they are at most a fifth of all."""
        allowed = 0 if self.max_error else min(MOST_AUDITS, self.counts["asked"] // 4)
        return max(0, allowed - len(self.audits))

    def threshold(self, risk: Risk | None = None) -> float:
        """Give the margin from which an answer is given alone."""
        risk = risk or self.risk
        if error := self.max_error:
            left = min(1.0, self.balance / (LOW_BALANCE * (ALLOWANCE + self.counts["lent"])))
            return risk.threshold(error * (LOWEST_AIM + (1 - LOWEST_AIM) * left))
        noise, blame = risk.of_surest(SUREST), BLAME
        if (audited := self.audited_error) is not None:
            noise = min(noise, audited)
            blame = min(BLAME, (audited - noise) / max(risk.of_surest(1) - noise, 1e-6))
        # Of the disagreements beyond the noise, `blame` are the teacher's mistakes. It takes this
        # many for nearfit's mistakes to outnumber the teacher's by the tolerance.
        beyond = min((noise + TOLERANCE) / (1 - blame), MOST_OWN_ERROR)
        seen = self.counts["alone"] + self.counts["asked"]
        learnt = 1 - (1 - FIRST_SHARE) * math.exp(-((seen / LEARNING) ** 2))
        return risk.threshold(min(noise, MOST_NOISE) + beyond, learnt * WORST_RISK)

    def chances(self, margins: Floats) -> Floats:
        """Give each input its chance of being asked about: 1 if the model is unsure."""
        risk = self.risk.passing(margins)
        if self.max_error:
            checked = np.maximum(LEAST_CHECKED, CHECKED_BY_RISK * risk.at(margins))
        else:
            surest = np.array([risk.share_above(margin) < SUREST for margin in margins], bool)
            often = max(LEAST_CHECKED, CHECKS / (CHECKS_FADE + self.counts["alone"]))
            checked = np.where(surest, often, LEAST_CHECKED / 2)
        return np.where(margins >= self.threshold(risk), checked, 1.0)

    def decide(
        self, margins: Floats, chances: Sequence[float], draws: Sequence[float], wrong: Outcomes
    ) -> Decision:
        """Go through the inputs in order, with the outcomes so far.

        A disagreement raises the chances of the later inputs, and may raise the threshold for all.
        So this is repeated until nothing is wanted.
        """
        error, balance = self.max_error or 0.0, self.balance
        lent = min(error, max(0, LOAN - self.counts["lent"]) / max(len(margins), 1))
        least, drawn = self._least_margin(margins, wrong), dict[int, float]()  # with their costs
        alone, wanted, counts = list[int](), list[int](), Counter[Any]()
        for place, (chance, draw) in enumerate(zip(chances, draws, strict=True)):
            chance = max(chance, 1 / (1 + STAKE * balance)) if error else chance
            cost = (1 - chance) / chance
            if place not in wrong:
                (alone if draw >= chance and margins[place] >= least else wanted).append(place)
            elif draw < chance:
                drawn[place] = cost
                if wrong[place] is None:  # Unchecked answers must not earn anything, on average.
                    balance -= cost * (error + lent)
                elif cost:
                    balance -= cost * bool(wrong[place] and error)
                    counts.update(checked=1, disagreed=bool(wrong[place]))
        for place in (place for place, cost in drawn.items() if cost and wrong[place]):
            # It stands for no wrong answer if the others' outcomes would have held it back.
            others = {other: wrong[other] for other in drawn if other != place}
            if margins[place] >= self._least_margin(margins, others):
                counts.update({"estimated_wrong": drawn[place]})
        failed = sum(outcome is None for outcome in wrong.values())
        counts.update(alone=len(alone), asked=len(wrong) - failed, failed=failed)
        counts.update({"lent": lent * len(alone)})
        balance = min(MOST_BALANCE, balance + (error + lent) * len(alone))
        return Decision(alone, wanted, counts, balance - self.balance)

    def learn(self, margins: Floats, wrong: Outcomes, decision: Decision) -> None:
        self.risk = self._risk_after(margins, wrong)
        self.balance += decision.change
        self.counts.update(decision.counts)
        if alone := decision.alone:
            noise = self.risk.noise
            mistakes = ((self.risk.at(margins[alone]) - noise) / (1 - noise)).clip(0).sum()
            self.counts.update({"judged": len(alone), "mistakes": float(mistakes)})

    def _least_margin(self, margins: Floats, wrong: Outcomes) -> float:
        return self.threshold(self._risk_after(margins, wrong)) if any(wrong.values()) else 0

    def _risk_after(self, margins: Floats, wrong: Outcomes) -> Risk:
        known = {place: outcome for place, outcome in wrong.items() if outcome is not None}
        return self.risk.passing(margins).knowing(margins[[*known]], np.array([*known.values()]))
