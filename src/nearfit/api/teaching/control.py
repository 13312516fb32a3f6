"""Decide which inputs go to the teacher, so that the others' error is held. See docs/teacher.md.

Each answer that is given alone earns `max_error`. One that had the chance p of being checked, was
checked and disagrees, costs (1 - p) / p, which on average is what the unchecked ones get wrong.
The chance is always so high that the balance stays above zero. That is the guarantee, whatever the
traffic. The estimate of the risk only decides how few calls it takes.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nearfit.api.teaching.risk import Risk
from nearfit.core.arrays import Floats

ALLOWANCE, MOST_BALANCE = 100.0, 300.0  # wrong answers. A long good run cannot hide a bad one.
STAKE = 0.5  # the share of the balance that one check may cost
LOW_BALANCE = 40.0  # Below it the aim falls, to half of the error.
LEAST_CHECKED, CHECKED_BY_RISK = 0.02, 0.4
UNSEEN_ERROR = 0.002  # about what the surest answers get wrong, which checks are too few to show
# The first answers alone wait for an estimate that holds by this many deviations.
DEVIATIONS, FADING = 1.0, 50


@dataclass(frozen=True)
class Decision:
    """For a lot of inputs, by their places in it."""

    alone: list[int]
    wanted: list[int]  # that the teacher has yet to be asked about
    counts: Counter[str]
    change: float  # of the balance


@dataclass
class Control:
    max_error: float
    risk: Risk = field(default_factory=Risk)
    balance: float = ALLOWANCE
    counts: Counter[str] = field(default_factory=Counter)

    @property
    def threshold(self) -> float:
        aim = self.max_error**2 / (self.max_error + UNSEEN_ERROR)
        aim *= min(1.0, 0.5 + 0.5 * self.balance / LOW_BALANCE)
        return self.risk.threshold(aim, DEVIATIONS / (1 + self.counts["alone"] / FADING) ** 0.5)

    def chances(self, margins: Floats) -> Floats:
        """Give each input its chance of being asked about: 1 if the model is unsure."""
        checked = np.maximum(LEAST_CHECKED, CHECKED_BY_RISK * self.risk.at(margins))
        return np.where(margins >= self.threshold, checked, 1.0)

    def decide(
        self, chances: Sequence[float], draws: Sequence[float], wrong: Mapping[int, bool | None]
    ) -> Decision:
        """Go through the inputs in order. `wrong` has the outcomes so far, with None for a failure.

        A check that disagrees raises the chances of the later inputs, so this is repeated until
        nothing is wanted. The result is that of asking one by one.
        """
        alone, wanted, balance = [], [], self.balance
        counts: Counter[Any] = Counter()
        for place, (chance, draw) in enumerate(zip(chances, draws, strict=True)):
            chance = max(chance, 1 / (1 + STAKE * balance))
            cost = (1 - chance) / chance
            if draw >= chance and place not in wrong:
                alone.append(place)
                balance = min(MOST_BALANCE, balance + self.max_error)
            elif place not in wrong:
                wanted.append(place)
            elif wrong[place] is None:  # Unchecked answers must not earn anything, on average.
                balance -= cost * self.max_error
            elif draw < chance < 1:
                balance -= cost * bool(wrong[place])
                counts.update(checked=1, disagreed=bool(wrong[place]))
                counts["estimated_wrong"] += cost * bool(wrong[place])  # type: ignore[assignment]
        failed = sum(own is None for own in wrong.values())
        counts.update(alone=len(alone), asked=len(wrong) - failed, failed=failed)
        return Decision(alone, wanted, counts, balance - self.balance)

    def learn(self, margins: Floats, wrong: Mapping[int, bool | None], decision: Decision) -> None:
        known = {place: own for place, own in wrong.items() if own is not None}
        self.risk = self.risk.after(margins, margins[list(known)], np.array([*known.values()], "f"))
        self.balance += decision.change
        self.counts.update(decision.counts)
