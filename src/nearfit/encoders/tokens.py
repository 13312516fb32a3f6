"""The tokens of several windows, in the layouts that graphs and models take."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np

from nearfit.core.arrays import Floats, Ints, runs
from nearfit.encoders.encoder import NO_UNIT, Item, Window

MARKS = 8  # that a token can have: its spelling, its part in a pair, or its text's length
MARK_TABLE = "mark_embeddings"  # the marks' vectors, by which an uncased encoder learns capitals
SECOND, SHARED = 1, 2  # marks on a pair's tokens: of the second text, and found in both
HIDDEN = np.float32(-1e9)  # added to the attention between places that must not see each other

# A window, and the number that its item's first unit has among those of all the items.
Placed = tuple[Window, int]


def place(items: Iterable[Item]) -> list[Placed]:
    placed: list[Placed] = []
    first = 0
    for item in items:
        placed += [(window, first) for window in item.windows]
        first += len(item)
    return placed


def by_length(placed: Sequence[Placed], tokens: int) -> Iterator[list[Placed]]:
    """Group windows of like length, with about `tokens` tokens in a group."""
    group: list[Placed] = []
    for entry in sorted(placed, key=lambda entry: len(entry[0])):
        if group and (len(group) + 1) * len(entry[0]) > tokens:
            yield group
            group = []
        group.append(entry)
    if group:
        yield group


class Tokens:
    """Windows laid end to end: each array is [T]."""

    def __init__(self, placed: Sequence[Placed]) -> None:
        self.lengths = np.array([len(window) for window, _ in placed])
        columns = np.concatenate([window.tokens for window, _ in placed]).T.copy()
        self.ids, self.segments, self.marks, units, self.leads = columns
        firsts = np.repeat([first for _, first in placed], self.lengths)
        self.units = np.where(units == NO_UNIT, NO_UNIT, units + firsts)
        self.real = np.arange(self.lengths.max()) < self.lengths[:, None]  # [W, L]
        self.positions = self.real.nonzero()[1].copy()

    @cached_property
    def padded(self) -> "Lines":
        """Each window on a line of its own."""
        return Lines(self.lengths, np.arange(len(self.lengths)) * self.real.shape[1])

    @cached_property
    def packed(self) -> "Lines":
        """Short windows share a line, so that little is padding."""
        width, starts = self.real.shape[1], np.zeros_like(self.lengths)
        used = np.zeros_like(starts)
        for number in np.argsort(-self.lengths, kind="stable").tolist():
            line = int((used + self.lengths[number] <= width).argmax())
            starts[number] = line * width + used[line]
            used[line] += self.lengths[number]
        return Lines(self.lengths, starts)


class Lines:
    """A place for each token in lines as long as the longest window."""

    def __init__(self, lengths: Ints, starts: Ints) -> None:
        width = int(lengths.max())
        self.shape, self._lengths = (int(starts.max()) // width + 1, width), lengths
        self.places = runs(starts, lengths)  # [T]

    def spread(self, values: Ints, padding: int = 0) -> Ints:
        # [T] -> [W, L]
        lines = np.full(self.shape[0] * self.shape[1], padding)
        lines[self.places] = values
        return lines.reshape(self.shape)

    def bias(self) -> Floats:
        """Keep attention within each window: [W, 1, L, L]."""
        owners = self.spread(np.arange(len(self._lengths)).repeat(self._lengths), -1)
        return (owners[:, None, :, None] != owners[:, None, None]) * HIDDEN
