"""Progress, shown once a job has proved slow: a bar in a terminal, and otherwise log lines."""

import logging
import sys
from collections.abc import Callable
from contextvars import ContextVar
from time import monotonic
from typing import TYPE_CHECKING, NoReturn, Self

if TYPE_CHECKING:
    from tqdm import tqdm

log = logging.getLogger("nearfit")

DELAY, BETWEEN_LINES = 2, 15  # seconds
# It is told what this thread is doing, and the share of that which is done.
watcher: ContextVar[Callable[[str, float], None] | None] = ContextVar("watcher", default=None)


class _Lines:
    """Stands in for a bar where nothing can be drawn over, as in a file."""

    def __init__(self, description: str, total: int, unit: str) -> None:
        self._description, self._total, self._unit = description, total, unit
        self._began, self._done, self._told = monotonic(), 0, 0
        self._due = self._began + DELAY

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if not failure and 0 < self._told < self._done:
            self._tell()

    def update(self, count: int = 1) -> None:
        self._done += count
        if watch := watcher.get():
            watch(self._description, self._done / max(1, self._total))
        if monotonic() >= self._due:
            self._tell()

    def _tell(self) -> None:
        now = monotonic()
        self._told, self._due = self._done, now + BETWEEN_LINES
        counts = f"{self._done:,} of {self._total:,} {self._unit}"
        minutes, seconds = divmod(int(now - self._began), 60)
        log.info("%s: %s in %02d:%02d.", self._description, counts, minutes, seconds)


def progress(description: str, total: int, unit: str) -> "tqdm[NoReturn] | _Lines":
    if sys.stderr and sys.stderr.isatty() and not watcher.get():
        from tqdm import tqdm  # Slow to import.

        return tqdm(desc=description, total=total, unit=f" {unit}", delay=DELAY, mininterval=0.2)
    return _Lines(description, total, unit)
