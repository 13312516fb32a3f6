"""Decide which inputs go to the teacher. docs/teacher.md explains both ways of doing so.

With a `max_error`, each answer that is given alone earns that much. One that had the chance p of
being checked, was checked and disagrees, costs (1 - p) / p, which on average is what the unchecked
ones get wrong. The chance is always so high that the balance stays above zero. That is the
guarantee, whatever the traffic. The estimate of the risk only decides how few calls it takes.

With none, it allows as much disagreement as the teacher's own mistakes would explain.

Each of several outputs has its own control. One call answers them all, so an input's chance is the
highest that any output needs, and every account is charged by that chance.
"""

import math
from collections import Counter
from collections.abc import Collection, Mapping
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
MOST_LEFT_OUT = 32  # replies in a row, after which the teacher is taken not to give an output

# Whether the teacher disagreed, by an input's place in its batch. None is a failure.
Outcomes: TypeAlias = Mapping[int, bool | None]


@dataclass
class Control:
    max_error: float | None
    risk: Risk = field(default_factory=Risk)
    balance: float = ALLOWANCE
    counts: Counter[Any] = field(default_factory=Counter)
    audits: dict[str, bool | None] = field(default_factory=dict)  # outcomes, by example id
    left_out: int = 0  # replies in a row that gave other outputs, and not this one

    @property
    def is_taught(self) -> bool:
        return self.left_out < MOST_LEFT_OUT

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


@dataclass
class Guesses:
    """One output's in a batch, by the places of the inputs that it does not know already."""

    margins: Mapping[int, float]
    chances: Mapping[int, float]
    wrong: dict[int, bool | None] = field(default_factory=dict)  # the outcomes so far
    needed: set[int] = field(default_factory=set)  # asked about for this output's sake

    @classmethod
    def of(cls, control: Control, margins: Mapping[int, float]) -> "Guesses":
        chances = control.chances(np.array([*margins.values()])).tolist()
        return cls(margins, dict(zip(margins, chances, strict=True)))

    def at(self, places: Collection[int]) -> Floats:
        return np.array([self.margins[place] for place in places])


class Account:
    """What a batch does to one output's control, given the outcomes so far."""

    def __init__(self, control: Control, guesses: Guesses) -> None:
        self._control, self.guesses = control, guesses
        self._error, self._balance = control.max_error or 0.0, control.balance
        left = max(0, LOAN - control.counts["lent"])
        self._lent = min(self._error, left / max(len(guesses.margins), 1))
        self._least, self._counts = self._least_margin(guesses.wrong), Counter[Any]()
        self._drawn: dict[int, float] = {}  # with their costs
        self.alone: list[int] = []

    def chance(self, place: int) -> float:
        chance = self.guesses.chances[place]
        return max(chance, 1 / (1 + STAKE * self._balance)) if self._error else chance

    def needs(self, place: int, draw: float) -> bool:
        return draw < self.chance(place) or self.guesses.margins[place] < self._least

    def charge(self, place: int, chance: float) -> None:
        """Take in the outcome of an input that was drawn with this chance."""
        self._drawn[place] = cost = (1 - chance) / chance
        if (wrong := self.guesses.wrong[place]) is None:
            # Unchecked answers must not earn anything, on average.
            self._balance -= cost * (self._error + self._lent)
        elif cost:
            self._balance -= cost * bool(wrong and self._error)
            self._counts.update(checked=1, disagreed=bool(wrong))

    def holds_back(self, place: int) -> bool:
        """Say whether the other inputs' outcomes would have sent this one to the teacher."""
        others = {other: self.guesses.wrong[other] for other in self._drawn if other != place}
        margins = self.guesses.margins
        return place in margins and margins[place] < self._least_margin(others)

    def counts(self, accounts: Collection["Account"]) -> Counter[Any]:
        """Give what the batch adds to the counts."""
        wrong, counts = self.guesses.wrong, self._counts.copy()
        for place, cost in self._drawn.items():
            if cost and wrong[place] and not any(each.holds_back(place) for each in accounts):
                counts.update({"estimated_wrong": cost})
        failed = sum(outcome is None for outcome in wrong.values())
        counts.update(alone=len(self.alone), asked=len(wrong) - failed, failed=failed)
        counts.update({"lent": self._lent * len(self.alone)})
        return counts

    def learn(self, counts: Counter[Any]) -> None:
        control, alone = self._control, self.alone
        control.risk = risk = self._risk_after(self.guesses.wrong)
        earned = (self._error + self._lent) * len(alone)
        control.balance = min(MOST_BALANCE, self._balance + earned)
        control.counts.update(counts)
        if alone:
            risks, noise = risk.at(self.guesses.at(alone)), risk.noise
            mistakes = ((risks - noise) / (1 - noise)).clip(0).sum()
            control.counts.update({"judged": len(alone), "mistakes": float(mistakes)})

    def _least_margin(self, wrong: Outcomes) -> float:
        return self._control.threshold(self._risk_after(wrong)) if any(wrong.values()) else 0

    def _risk_after(self, wrong: Outcomes) -> Risk:
        known = {place: outcome for place, outcome in wrong.items() if outcome is not None}
        risk = self._control.risk.passing(self.guesses.at(self.guesses.margins))
        return risk.knowing(self.guesses.at(known), np.array([*known.values()]))


def decide(
    controls: Mapping[str, Control], guesses: Mapping[str, Guesses], draws: Mapping[int, float]
) -> list[int]:
    """Go through a batch in order, and give the places that the teacher has yet to be asked about.

    A disagreement raises the chances of the later inputs, and may raise the threshold for all.
    So this is repeated with the new outcomes until it gives none. Then the controls have learnt.
    """
    accounts, wanted = [Account(controls[name], part) for name, part in guesses.items()], []
    for place, draw in draws.items():
        theirs = [account for account in accounts if place in account.guesses.margins]
        chance = max(account.chance(place) for account in theirs)
        if place in theirs[0].guesses.wrong:
            for account in theirs if draw < chance else ():
                account.charge(place, chance)
        elif needing := [account for account in theirs if account.needs(place, draw)]:
            wanted.append(place)
            for account in needing:
                account.guesses.needed.add(place)
        else:
            for account in theirs:
                account.alone.append(place)
    if not wanted:
        for account, counts in [(account, account.counts(accounts)) for account in accounts]:
            account.learn(counts)
    return wanted
