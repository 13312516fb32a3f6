"""Calls to a teacher: within a cap, and one at a time for each input."""

import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeAlias

from nearfit.api.teaching.failures import Failure, NoneOfThese, NotSent
from nearfit.api.teaching.teacher import Form, Question, Reply, Said, Teacher
from nearfit.core.records import Target, labels_of
from nearfit.store.examples import Store

log = logging.getLogger("nearfit")

BETWEEN_WARNINGS = 600  # seconds, for one cause
Pending: TypeAlias = dict[bytes, Future[Said]]  # asked about, and not yet stored


def warn(warned: dict[str, float], cause: str, message: str) -> None:
    if time.monotonic() - warned.get(cause, -math.inf) >= BETWEEN_WARNINGS:
        warned[cause] = time.monotonic()
        log.warning("%s", message)


@dataclass
class Batch:
    """What the teacher said of some inputs, by their digests, and the calls and tokens spent."""

    said: dict[bytes, Said] = field(default_factory=dict)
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
            for key in batch.said:
                self._pending.pop(key, None)

    def ask(self, store: Store, questions: Mapping[bytes, Question], batch: Batch) -> None:
        """Note each reply as it comes, so that an interruption loses none that was paid for."""
        form, said = Form.of(store), batch.said
        offered: Pending = {key: Future() for key in questions}
        futures = {key: self._pending.setdefault(key, future) for key, future in offered.items()}
        new = [key for key in questions if futures[key] is offered[key]]
        interrupted = Failure("the request that asked it was interrupted")
        said |= dict.fromkeys(new, form.failed(interrupted))
        try:
            replies = self._within_cap(form, [questions[key] for key in new])
            for key, reply in zip(new, replies, strict=True):
                said[key] = {n: _still_valid(t, store.for_output(n)) for n, t in reply.said.items()}
                batch.spent.update(calls=int(was_sent(reply.said)), tokens=reply.tokens)
        finally:
            for key in new:
                offered[key].set_result(said[key])
        said |= {key: future.result() for key, future in futures.items()}

    def warn_of_failures(self, output: str, targets: Iterable[Target | Failure]) -> None:
        failures = (target for target in targets if isinstance(target, Failure))
        what = f"the {output!r} of inputs" if output else "inputs"
        for cause in {str(f) for f in failures if not isinstance(f, NoneOfThese)}:
            warn(
                self._warned,
                output + cause,
                f"The teacher {self._teacher.name} left {what} unanswered: {cause}. They get "
                "nearfit's own guess, marked unsure, and are not stored.",
            )

    def _within_cap(self, form: Form, questions: list[Question]) -> Iterator[Reply]:
        with self._lock:
            if time.monotonic() - self._began >= self._period:
                self._made, self._began = 0, time.monotonic()
            allowed = questions[: self._most - self._made]
            self._made += len(allowed)
        for reply in self._teacher.replies(allowed, form) if allowed else ():
            if not was_sent(reply.said):
                with self._lock:
                    self._made = max(0, self._made - 1)
            yield reply
        capped = Reply(form.failed(NotSent(f"--max-calls {self._most} was reached")))
        yield from [capped] * (len(questions) - len(allowed))


def was_sent(said: Said) -> bool:
    return not any(isinstance(target, NotSent) for target in said.values())


def _still_valid(target: Target | Failure, store: Store) -> Target | Failure:
    if isinstance(target, Failure) or {*labels_of(target)} <= store.labels.read().ids.keys():
        return target
    return Failure("its label was renamed or removed meanwhile")
