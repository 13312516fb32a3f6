"""Calls to a teacher: within a cap, and one at a time for each input."""

import logging
import math
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TypeAlias

from nearfit.api.teaching.teacher import Failure, Question, Teacher
from nearfit.core.records import Target, labels_of
from nearfit.store.examples import Store

log = logging.getLogger("nearfit")

BETWEEN_WARNINGS = 600  # seconds, for one cause
Replies: TypeAlias = dict[bytes, Target | Failure]  # by the input's digest
Pending: TypeAlias = dict[bytes, Future[Target | Failure]]  # asked about, and not yet stored


def warn(warned: dict[str, float], message: str) -> None:
    if time.monotonic() - warned.get(message, -math.inf) >= BETWEEN_WARNINGS:
        warned[message] = time.monotonic()
        log.warning("%s", message)


class Calls:
    """Threads may share it. The teacher gets at most `most` inputs in each `period`."""

    def __init__(self, teacher: Teacher, pending: Pending, most: int, period: float) -> None:
        self._teacher, self._pending = teacher, pending
        self._most, self._period, self._lock = most, period, threading.Lock()
        self._made, self._began, self._warned = 0, time.monotonic(), dict[str, float]()

    @contextmanager
    def lot(self) -> Iterator[Replies]:
        """Give the place for a lot's replies. Until it ends, other lots get them for nothing."""
        replies: Replies = {}
        try:
            yield replies
        finally:
            for key in replies:
                self._pending.pop(key, None)

    def ask(self, store: Store, questions: Mapping[bytes, Question], replies: Replies) -> None:
        """Note each reply as it comes, so that an interruption loses none that was paid for."""
        own: Pending = {key: Future() for key in questions}
        shared = {key: self._pending.setdefault(key, future) for key, future in own.items()}
        new = [key for key in questions if shared[key] is own[key]]
        replies |= dict.fromkeys(new, Failure("the request that asked it was interrupted"))
        try:
            for key, reply in zip(
                new, self._made_for(store, [questions[k] for k in new]), strict=True
            ):
                replies[key] = reply
        finally:
            for key in new:
                own[key].set_result(replies[key])
        replies |= {key: future.result() for key, future in shared.items()}
        for cause in {str(replies[key]) for key in new if isinstance(replies[key], Failure)}:
            warn(
                self._warned,
                f"The teacher {self._teacher.name} left inputs unanswered: {cause}. They get "
                "nearfit's own guess, marked unsure, and are not stored.",
            )

    def _made_for(self, store: Store, questions: list[Question]) -> Iterator[Target | Failure]:
        with self._lock:
            if time.monotonic() - self._began >= self._period:
                self._made, self._began = 0, time.monotonic()
            allowed = questions[: self._most - self._made]
            self._made += len(allowed)
        for own in (
            self._teacher.targets(allowed, store.schema, store.labels.read()) if allowed else ()
        ):
            gone = not isinstance(own, Failure) and {*labels_of(own)} - {*store.labels.read().ids}
            yield Failure("its label was renamed or removed meanwhile") if gone else own
        yield from [Failure(f"--max-calls {self._most} was reached")] * len(
            questions[len(allowed) :]
        )
