"""What a caller asks of a prediction."""

import math
import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from nearfit.core.errors import InputError, check_choice, check_count

RUNGS = ("base", "local", "top", "all")
METHODS = ("single", "fast", *RUNGS, "vote", "full", "paper")
MOST_NEIGHBOURS = 5000
_DURATION = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(ms|s)\s*")


@dataclass(frozen=True)
class Plan:
    method: str = "single"
    k: int | None = None
    deadline: float = math.inf  # by time.monotonic
    evidence: int = 5
    max_error: float | None = None
    idf: bool = False
    where: tuple[tuple[str, tuple[str, ...]], ...] = ()  # keys of the metadata, and their values
    labels: tuple[str, ...] = ()
    top_labels: int | None = None  # whose scores JSON has
    max_errors: tuple[tuple[str, float], ...] = ()  # by output, in place of `max_error`

    def __post_init__(self) -> None:
        check_choice("method", self.method, METHODS)
        if self.k is not None:
            check_count("k", self.k, 1, MOST_NEIGHBOURS)
        if self.top_labels is not None:
            check_count("top_labels", self.top_labels)
        check_count("evidence", self.evidence, 0, MOST_NEIGHBOURS)
        for rate in (self.max_error, *dict(self.max_errors).values()):
            if rate is not None and not (isinstance(rate, Real) and 0 < rate < 1):
                raise InputError(f"The error rate is {rate!r}. Give a share such as 0.02.")

    def extra_columns(self, taught: bool, named: bool = False) -> tuple[str, ...]:
        """The attributes of its answers that a table has besides the default ones."""
        guessed = ("guess",) * bool(self.max_error or self.max_errors or taught)
        return ("predicted_name",) * named + guessed + ("answered_by",) * taught


def error_rates(given: Any) -> dict[str, Any]:
    """Give a plan's `max_error` or `max_errors`, from a share or a dictionary of them by output."""
    return (
        {"max_errors": tuple(given.items())} if isinstance(given, Mapping) else {"max_error": given}
    )


def scope(where: Any, labels: Any) -> dict[str, Any]:
    """Give a plan's `where` and `labels`, from a dictionary and from names."""

    def texts(given: Any, what: str) -> tuple[str, ...]:
        values = [*given] if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        if not values or not all(isinstance(value, str | Real) for value in values):
            raise InputError(f"{what} is {given!r}. Give a text or a number, or a list of them.")
        spelt = (str(v).lower() if isinstance(v, bool) else str(v) for v in values)
        # Half of a character cannot be stored, and so matches nothing.
        return tuple(sorted({text.encode(errors="replace").decode() for text in spelt}))

    if not isinstance(where, Mapping | None):
        raise InputError(f'`where` is {where!r}. Give a dictionary, such as {{"team": "north"}}.')
    wanted = ((*texts(k, "A key"), texts(v, f"`where` {k!r}")) for k, v in (where or {}).items())
    names = () if labels is None else texts(labels, "`labels`")
    return {"where": tuple(sorted(wanted)), "labels": names}


class Pace:
    """The seconds that some work has lately taken for each of its parts."""

    def __init__(self, seconds: float = 0.0) -> None:
        self._seconds = seconds

    def allows(self, parts: int, deadline: float) -> bool:
        if time.monotonic() + 1.5 * max(1, parts) * self._seconds <= deadline:
            return True
        self._seconds *= 0.95  # One slow moment must not keep the work shut out for good.
        return False

    def record(self, parts: int, began: float) -> None:
        self._seconds += 0.3 * ((time.monotonic() - began) / max(1, parts) - self._seconds)


def seconds(budget: str | float | None) -> float:
    """Read a budget: a text such as "50ms" or "2s", or a number of seconds."""
    if budget is None:
        return math.inf
    if isinstance(budget, str) and (match := _DURATION.fullmatch(budget)):
        return float(match[1]) / (1000 if match[2] == "ms" else 1)
    if isinstance(budget, Real) and budget >= 0:
        return float(budget)
    raise InputError(f"The budget {budget!r} is not a length of time. Write it like 50ms or 2s.")


def deadline_for(budget: str | float | None) -> float:
    return time.monotonic() + seconds(budget)
