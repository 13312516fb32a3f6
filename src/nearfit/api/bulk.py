"""Answer for a stream of rows, holding only a few of them at a time."""

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace

from nearfit.adapt.plan import Plan
from nearfit.api.live import Live
from nearfit.predictions import Prediction
from nearfit.readers import InputRow
from nearfit.records import Input, Picture

ROWS_AT_ONCE, BYTES_AT_ONCE = 256, 20_000_000


def _size(value: Input) -> int:
    if isinstance(value, tuple):
        return sum(map(len, value))
    return len(value.data if isinstance(value, Picture) else value)


def lots(rows: Iterable[InputRow], most: float = ROWS_AT_ONCE) -> Iterator[list[InputRow]]:
    lot, size = [], 0
    for row in rows:
        lot.append(row)
        size += _size(row.input)
        if len(lot) >= most or (size > BYTES_AT_ONCE and math.isfinite(most)):
            yield lot
            lot, size = [], 0
    if lot:
        yield lot


def answered(
    live: Live, rows: Iterable[InputRow], plan: Plan, budget: float
) -> Iterator[tuple[InputRow, Prediction]]:
    """`budget` is the seconds for each input."""
    alone = math.isfinite(budget) or plan.method == "paper"
    # `full` pools the neighbours of all its inputs, so it must have them at once.
    for lot in lots(rows, math.inf if plan.method == "full" else 1 if alone else ROWS_AT_ONCE):
        live.state()  # A budget does not count the time to load the model.
        own = replace(plan, deadline=time.monotonic() + budget * len(lot))
        yield from zip(lot, live.predict([row.input for row in lot], own), strict=True)
