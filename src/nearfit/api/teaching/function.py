"""A Python function, plain or async, as a teacher."""

import asyncio
import inspect
import os
import threading
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, TypeAlias

from nearfit.api.teaching.failures import Declined, Failure
from nearfit.api.teaching.teacher import Question, Reply, Teacher, as_target
from nearfit.core.records import Task
from nearfit.formats.readers.table import is_blank
from nearfit.store.labels import Labels

Ask: TypeAlias = Callable[
    [list[Any]], Iterable[Any] | Awaitable[Iterable[Any]] | AsyncIterable[Any]
]


@cache
def _loop(process: int) -> asyncio.AbstractEventLoop:
    """One loop serves all calls, since an async client keeps to the loop that it first ran in."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="nearfit-teacher", daemon=True).start()
    return loop


def _collect(result: Any, answers: list[Any]) -> None:
    """Fill `answers` as they come, so that an exception loses none that was paid for."""

    async def awaited() -> None:
        if inspect.isawaitable(result):
            return _extend(answers, await result)
        async for answer in result:
            answers.append(answer)

    if not (inspect.isawaitable(result) or isinstance(result, AsyncIterable)):
        return _extend(answers, result)
    future = asyncio.run_coroutine_threadsafe(awaited(), _loop(os.getpid()))
    try:
        future.result()
    finally:
        future.cancel()


def _extend(answers: list[Any], result: Any) -> None:
    answers.extend(() if result is None or isinstance(result, str | Mapping) else result)


def _raised(error: Exception) -> Failure:
    """Its message may quote a key, so only its kind and its place in the function are told."""
    trace, plumbing = error.__traceback__, (__name__, "concurrent.")
    while trace and trace.tb_frame.f_globals.get("__name__", "").startswith(plumbing):
        trace = trace.tb_next
    place = f" in line {trace.tb_lineno}" if trace else ""
    return Failure(f"it raised {type(error).__name__}{place}")


class FunctionTeacher(Teacher):
    def __init__(self, ask: Ask, name: str | None) -> None:
        super().__init__(name or getattr(ask, "__name__", type(ask).__name__))
        self._ask = ask

    def replies(self, questions: Sequence[Question], task: Task, labels: Labels) -> list[Reply]:
        if refusal := self.breaker.refusal():
            return [Reply(refusal)] * len(questions)
        replies = []
        for question, answer in zip(questions, self._answers(questions), strict=True):
            answer = Declined("its reply was empty") if is_blank(answer) else answer
            self.breaker.note(target := as_target(answer, question.input, task, labels))
            replies.append(Reply(target))
        return replies

    def _answers(self, questions: Sequence[Question]) -> list[Any]:
        answers: list[Any] = []
        try:
            _collect(self._ask([question.input for question in questions]), answers)
        except Exception as error:
            answers += [_raised(error)] * (len(questions) - len(answers))
        if len(answers) == len(questions):
            return answers
        return [Failure("it did not give a list with one answer for each input")] * len(questions)
