"""Where the lines and ticks of a chart go. The template draws them as SVG."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

LEFT, RIGHT, TOP, BOTTOM = 58, 500, 12, 212  # in the units of the template's view box
MOST_STEPS = 5


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: Mapping[float, str]

    def place(self, value: float, start: float, end: float) -> float:
        low, high = min(self.ticks), max(self.ticks)
        share = (value - low) / (high - low) if high > low else 0.5
        return round(start + share * (end - start), 1)


def steps(title: str, names: Iterable[str]) -> Axis:
    """Give an axis with a name at each of 0, 1, 2 and so on."""
    return Axis(title, dict(enumerate(names)))


def scale(title: str, values: Iterable[float | None], *, percent: bool = False) -> Axis:
    """Give an axis of round numbers that takes in the values."""
    known = [value for value in values if value is not None] or [0.0, 1.0]
    low, high = min(known), max(known)
    width = max(high - low, 0.02 if percent else abs(high) / 100) or 1
    unit = 10 ** math.floor(math.log10(width / MOST_STEPS))
    step = next(n * unit for n in (1, 2, 5, 10) if n * unit * MOST_STEPS >= width)
    last = math.ceil(round(high / step, 6))
    ticks = [n * step for n in range(min(math.floor(round(low / step, 6)), last - 1), last + 1)]
    return Axis(title, {t: f"{100 * t:g}%" if percent else f"{t:g}" for t in ticks})


@dataclass(frozen=True)
class Line:
    name: str
    points: Sequence[tuple[float, float | None]]
    style: str = "main"  # or "second", or "guide" for a line with no marks


@dataclass(frozen=True)
class Chart:
    x: Axis
    y: Axis
    lines: Sequence[Line]
    frame: tuple[int, int, int, int] = (LEFT, RIGHT, TOP, BOTTOM)

    def across(self, value: float) -> float:
        return self.x.place(value, LEFT, RIGHT)

    def up(self, value: float) -> float:
        return self.y.place(value, BOTTOM, TOP)

    def path(self, line: Line) -> list[tuple[float, float]]:
        return [(self.across(x), self.up(y)) for x, y in line.points if y is not None]
