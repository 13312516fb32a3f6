"""Answer the waiting requests together, which is quicker than one by one and changes nothing."""

import asyncio
import math
import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from nearfit.server.workers import Worker

INPUTS_AT_ONCE, CHARACTERS_AT_ONCE = 32, 4000

# From inputs, their options and a deadline to an answer for each input.
Answering: TypeAlias = Callable[[list[Any], Any, float], Sequence[Any]]


@dataclass(eq=False)
class Job:
    inputs: Sequence[Any]
    options: Hashable
    characters: int = 0  # how much there is to encode
    budget: float = math.inf
    deadline: float = math.inf
    done: Future[Sequence[Any]] = field(default_factory=Future)

    @property
    def group(self) -> Hashable:
        """A batch keeps to its earliest deadline, so only budgets of like size share one."""
        return self.options, math.frexp(self.budget)[1]


def _fit_one_batch(jobs: Sequence[Job]) -> bool:
    return (
        sum(len(job.inputs) for job in jobs) <= INPUTS_AT_ONCE
        and sum(job.characters for job in jobs) <= CHARACTERS_AT_ONCE
    )


class Lane:
    """One thread, which takes the earliest deadline first. It never waits for a batch to fill."""

    def __init__(self, answer: Answering) -> None:
        self._answer = answer
        self._worker = Worker("lane")
        self._lock = threading.Lock()
        self._waiting: list[Job] = []

    def submit(self, job: Job) -> None:
        with self._lock:
            self._waiting.append(job)
        self._worker.submit(self._work)

    def close(self) -> None:
        self._worker.close()

    def _take(self) -> list[Job]:
        batch: list[Job] = []
        with self._lock:
            for job in sorted(self._waiting, key=lambda job: job.deadline):
                if not batch or (job.group == batch[0].group and _fit_one_batch([*batch, job])):
                    batch.append(job)
                    self._waiting.remove(job)
        return [job for job in batch if job.done.set_running_or_notify_cancel()]

    def _work(self) -> None:
        if batch := self._take():  # An earlier turn may have taken this turn's job along.
            self._run(batch)

    def _run(self, batch: Sequence[Job]) -> None:
        inputs = [value for job in batch for value in job.inputs]
        try:
            answers = iter(self._answer(inputs, batch[0].options, batch[0].deadline))
        except Exception as error:
            if len(batch) == 1:
                batch[0].done.set_exception(error)
                return
            for job in batch:  # One request's failure must not be its neighbours'.
                self._run([job])
        else:
            for job in batch:
                job.done.set_result([next(answers) for _ in job.inputs])


class Batcher:
    """Three lanes, so that no request waits behind a large one, nor a budget behind a slow one."""

    def __init__(self, answer: Answering) -> None:
        self._plain, self._timed, self._large = (Lane(answer) for _ in range(3))

    async def answer(self, job: Job) -> Sequence[Any]:
        small = self._timed if math.isfinite(job.budget) else self._plain
        (small if _fit_one_batch([job]) else self._large).submit(job)
        return await asyncio.wrap_future(job.done)

    def close(self) -> None:
        for lane in (self._plain, self._timed, self._large):
            lane.close()
