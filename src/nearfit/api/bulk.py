"""Answer for a stream of rows, holding only a few of them at a time."""

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from queue import Queue
from threading import Thread

from nearfit.api.handle import ModelHandle
from nearfit.core.plan import Plan
from nearfit.core.predictions import Prediction
from nearfit.core.records import Input, Picture, Record, texts_in
from nearfit.formats.readers import InputRow

ROWS_AT_ONCE, BYTES_AT_ONCE = 256, 20_000_000


def _size(value: Input) -> int:
    if isinstance(value, tuple | Record):
        return sum(map(len, texts_in(value)))
    return len(value.data if isinstance(value, Picture) else value)


def batches(rows: Iterable[InputRow], most: float = ROWS_AT_ONCE) -> Iterator[list[InputRow]]:
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        size += _size(row.input)
        if len(batch) >= most or (size > BYTES_AT_ONCE and math.isfinite(most)):
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def batches_so_far(rows: Iterable[InputRow]) -> Iterator[list[InputRow]]:
    """Do as `batches` does, but never hold a row back to wait for another."""
    waiting: Queue[InputRow | BaseException | None] = Queue()

    def passed_on() -> Iterator[InputRow]:
        for row in rows:
            waiting.put(row)
            yield row

    def read() -> None:
        try:
            for _ in batches(passed_on()):
                waiting.join()  # At most one batch is read ahead.
            waiting.put(None)
        except BaseException as error:
            waiting.put(error)

    Thread(target=read, daemon=True).start()
    while True:
        taken = [waiting.get()]
        taken += [waiting.get() for _ in range(waiting.qsize())]
        for _ in taken:
            waiting.task_done()
        if batch := [row for row in taken if isinstance(row, InputRow)]:
            yield batch
        if isinstance(taken[-1], BaseException):
            raise taken[-1]
        if taken[-1] is None:
            return


def answered(
    handle: ModelHandle, rows: Iterable[InputRow], plan: Plan, budget: float, *, piped: bool = False
) -> Iterator[tuple[InputRow, Prediction]]:
    """`budget` is the seconds for each input. `piped` says that rows may be slow to come."""
    alone = math.isfinite(budget) or plan.method == "paper"
    # `full` pools the neighbours of all its inputs, so it must have them at once.
    most = math.inf if plan.method == "full" else 1 if alone else ROWS_AT_ONCE
    for batch in batches_so_far(rows) if piped and most == ROWS_AT_ONCE else batches(rows, most):
        handle.ready(plan.method)
        timed = replace(plan, deadline=time.monotonic() + budget * len(batch))
        yield from zip(batch, handle.predict([row.input for row in batch], timed), strict=True)
