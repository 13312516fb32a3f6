"""Why a teacher gave no answer, and when to stop asking it."""

import threading
import time
from collections.abc import Collection

MOST_STRIKES = 32  # with no usable answer between them, after which the teacher is left alone
FIRST_PAUSE, LONGEST_PAUSE = 30, 600  # seconds


class Failure(Exception):
    """Why there is no answer for an input. It holds no input, reply or key, and may be logged."""

    strikes = 1


class Outage(Failure):
    """It is the server's or the account's, so other inputs would fail too."""

    strikes = MOST_STRIKES // 4


class NotSent(Failure):
    """The teacher was not asked, so it costs nothing."""


class Declined(Failure):
    """A function gave None, or a reply left out one of several outputs, as they may."""

    strikes = 0


class UnknownLabel(Failure):
    """This is an answer, though none that can be stored."""


class NoneOfThese(UnknownLabel):
    """No label on the shortlist fits the input."""

    strikes = 0


class Breaker:
    """Stops calls that keep failing, for twice as long each time. Threads may share it."""

    def __init__(self) -> None:
        self._lock, self._strikes, self._cause = threading.Lock(), 0, ""
        self._pause, self._until = FIRST_PAUSE, 0.0

    def refusal(self) -> NotSent | None:
        paused = time.monotonic() < self._until
        return NotSent(f"it is left alone for a while, since {self._cause}") if paused else None

    def note(self, outcomes: Collection[object]) -> None:
        """Take in one reply, with an outcome for each output. Any usable one is a success."""
        failures = [outcome for outcome in outcomes if isinstance(outcome, Failure)]
        worst = max(failures, key=lambda failure: failure.strikes, default=None)
        with self._lock:
            if not (worst and worst.strikes and len(failures) == len(outcomes)):
                self._strikes, self._pause, self._until = 0, FIRST_PAUSE, 0.0
                return
            self._strikes += worst.strikes
            if self._strikes >= MOST_STRIKES and not self.refusal():
                self._cause, self._until = str(worst), time.monotonic() + self._pause
                self._pause = min(2 * self._pause, LONGEST_PAUSE)
