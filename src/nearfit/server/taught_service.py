"""A model in service, with a teacher."""

import asyncio
import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import Any

from nearfit.api.handle import ModelHandle
from nearfit.api.teaching.answering import (
    AT_ONCE,
    is_plain,
    is_unsure,
    max_errors_of,
    own_answer,
    teaching,
)
from nearfit.api.teaching.control import Control
from nearfit.api.teaching.ledger import summary
from nearfit.core.errors import InputError, StoreError
from nearfit.core.plan import Plan, error_rates
from nearfit.core.predictions import Prediction
from nearfit.core.records import Input
from nearfit.server.guard import Caller
from nearfit.server.limits import Limits
from nearfit.server.model_service import ModelService
from nearfit.server.monitoring import Monitor

DAY = 86_400  # seconds, for which the cap on calls counts
RECENT = 20  # questions to the teacher, which show whether it is failing now


class TaughtService(ModelService):
    def __init__(
        self,
        handle: ModelHandle,
        monitor: Monitor,
        max_error: float | Mapping[str, float] | None,
        **teacher: Any,
    ) -> None:
        plan = Plan(**error_rates(max_error))
        if not (taught := teaching(handle, plan=plan, period=DAY, **teacher)):
            raise InputError("Here, --max-error needs --teacher. A request can give its own.")
        super().__init__(handle, monitor)
        self._teaching = taught
        self._failed: deque[bool] = deque(maxlen=RECENT)
        # A thread for each request, so that no sure answer waits for the teacher.
        self._threads = ThreadPoolExecutor(Limits.requests, "nearfit-teaching")

    async def _found(
        self, inputs: Sequence[Input], plan: Plan, budget: float, caller: Caller, spend: bool
    ) -> Sequence[Prediction]:
        taught, alone, answers = self._teaching.of(self.handle), super()._found, []
        same = max_errors_of(self.schema, plan) == taught.max_errors
        plain = replace(plan, max_error=None, max_errors=()) if same else plan
        if math.isfinite(budget) or not is_plain(plain):
            guesses = await alone(inputs, plan, budget, caller, spend)
            return [own_answer(answer, plan.evidence) for answer in guesses]
        if caller.read_only or not spend:
            guesses = await alone(inputs, plain, budget, caller, spend)
            return await self._in_thread(taught.untaught, guesses, plan.evidence)
        for start in range(0, len(inputs), AT_ONCE):
            batch = inputs[start : start + AT_ONCE]
            wider = taught.plan(plan.evidence, plan.top_labels)
            guesses = await alone(batch, wider, budget, caller, spend)
            answers += await self._in_thread(taught.taught, batch, guesses, plan.evidence)
        asked = (a for a in answers if a.answered_by == "teacher" or is_unsure(a))
        self._failed.extend([answer.answered_by != "teacher" for answer in asked])
        return answers

    async def _in_thread(
        self, work: Callable[..., list[Prediction]], *arguments: object
    ) -> list[Prediction]:
        return await asyncio.wrap_future(self._threads.submit(work, *arguments))

    def teachers(self) -> dict[str, dict[str, Any]]:
        """The folder's figures may be a moment behind. It has none after a withdrawal."""
        stored, taught = super().teachers(), self._teaching
        name = taught.teacher.name
        fresh = summary({output: Control(error) for output, error in taught.max_errors.items()})
        failed = self._failed.copy()
        recent = {"recent": {"questions": len(failed), "failed": sum(failed)}}
        return stored | {name: (taught.summary() if name in stored else fresh) | recent}

    def close(self) -> None:
        self._threads.shutdown()
        with suppress(StoreError):  # Only credit is lost.
            self._teaching.save()
        super().close()
