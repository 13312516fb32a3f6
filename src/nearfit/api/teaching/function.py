"""A Python function, plain or async, as a teacher."""

import asyncio
import inspect
import os
import threading
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, TypeAlias

from nearfit.api.teaching.failures import Declined, Failure
from nearfit.api.teaching.teacher import Form, Question, Reply, Teacher
from nearfit.core.records import Input, Record, Schema
from nearfit.formats.readers.table import is_blank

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


def _plain(value: Input, schema: Schema) -> Any:
    """A record becomes a dictionary with every field, so that an empty one raises no KeyError."""
    if not isinstance(value, Record):
        return value
    return {f.name: value.get(f.name, None if f.kind == "number" else "") for f in schema.fields}


class FunctionTeacher(Teacher):
    def __init__(self, ask: Ask, name: str | None) -> None:
        super().__init__(name or getattr(ask, "__name__", type(ask).__name__))
        self._ask = ask

    def replies(self, questions: Sequence[Question], form: Form) -> list[Reply]:
        if refusal := self.breaker.refusal():
            return [Reply(form.failed(refusal))] * len(questions)
        replies, inputs = [], [_plain(question.input, form.schema) for question in questions]
        for question, answer in zip(questions, self._answers(inputs), strict=True):
            answer = Declined("its reply was empty") if is_blank(answer) else answer
            said = form.read(form.parts(answer), question.input)
            self.breaker.note(said.values())
            replies.append(Reply(said))
        return replies

    def _answers(self, inputs: list[Any]) -> list[Any]:
        answers: list[Any] = []
        try:
            _collect(self._ask([*inputs]), answers)
        except Exception as error:
            answers += [_raised(error)] * (len(inputs) - len(answers))
        if len(answers) == len(inputs):
            return answers
        return [Failure("it did not give a list with one answer for each input")] * len(inputs)
