"""Calls to a teacher: within a cap, and one at a time for each input."""

import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeAlias

from nearfit.api.teaching.failures import Failure, NoneOfThese, NotSent
from nearfit.api.teaching.teacher import Question, Reply, Teacher
from nearfit.core.records import Target, labels_of
from nearfit.store.examples import Store

log = logging.getLogger("nearfit")

BETWEEN_WARNINGS = 600  # seconds, for one cause
Pending: TypeAlias = dict[bytes, Future[Target | Failure]]  # asked about, and not yet stored


def warn(warned: dict[str, float], cause: str, message: str) -> None:
    if time.monotonic() - warned.get(cause, -math.inf) >= BETWEEN_WARNINGS:
        warned[cause] = time.monotonic()
        log.warning("%s", message)


@dataclass
class Batch:
    """What the teacher said of some inputs, by their digests, and the calls and tokens spent."""

    targets: dict[bytes, Target | Failure] = field(default_factory=dict)
    spent: Counter[str] = field(default_factory=Counter)


class Calls:
    """Threads may share it. The teacher gets at most `most` inputs in each `period`."""

    def __init__(self, teacher: Teacher, pending: Pending, most: int, period: float) -> None:
        self._teacher, self._pending = teacher, pending
        self._most, self._period, self._lock = most, period, threading.Lock()
        self._made, self._began, self._warned = 0, time.monotonic(), dict[str, float]()

    @contextmanager
    def batch(self) -> Iterator[Batch]:
        """Until it ends, other batches get its answers for nothing."""
        batch = Batch()
        try:
            yield batch
        finally:
            for key in batch.targets:
                self._pending.pop(key, None)

    def ask(self, store: Store, questions: Mapping[bytes, Question], batch: Batch) -> None:
        """Note each reply as it comes, so that an interruption loses none that was paid for."""
        offered: Pending = {key: Future() for key in questions}
        futures = {key: self._pending.setdefault(key, future) for key, future in offered.items()}
        new, targets = [key for key in questions if futures[key] is offered[key]], batch.targets
        targets |= dict.fromkeys(new, Failure("the request that asked it was interrupted"))
        try:
            replies = self._within_cap(store, [questions[key] for key in new])
            for key, reply in zip(new, replies, strict=True):
                targets[key] = _still_valid(reply.target, store)
                sent = not isinstance(reply.target, NotSent)
                batch.spent.update(calls=int(sent), tokens=reply.tokens)
        finally:
            for key in new:
                offered[key].set_result(targets[key])
        targets |= {key: future.result() for key, future in futures.items()}

    def warn_of_failures(self, batch: Batch) -> None:
        failures = (target for target in batch.targets.values() if isinstance(target, Failure))
        for cause in {str(f) for f in failures if not isinstance(f, NoneOfThese)}:
            warn(
                self._warned,
                cause,
                f"The teacher {self._teacher.name} left inputs unanswered: {cause}. They get "
                "nearfit's own guess, marked unsure, and are not stored.",
            )

    def _within_cap(self, store: Store, questions: list[Question]) -> Iterator[Reply]:
        with self._lock:
            if time.monotonic() - self._began >= self._period:
                self._made, self._began = 0, time.monotonic()
            allowed = questions[: self._most - self._made]
            self._made += len(allowed)
        task, labels = store.schema.task, store.labels.read()
        for reply in self._teacher.replies(allowed, task, labels) if allowed else ():
            if isinstance(reply.target, NotSent):
                with self._lock:
                    self._made = max(0, self._made - 1)
            yield reply
        capped = Reply(NotSent(f"--max-calls {self._most} was reached"))
        yield from [capped] * (len(questions) - len(allowed))


def _still_valid(target: Target | Failure, store: Store) -> Target | Failure:
    if isinstance(target, Failure) or {*labels_of(target)} <= store.labels.read().ids.keys():
        return target
    return Failure("its label was renamed or removed meanwhile")
