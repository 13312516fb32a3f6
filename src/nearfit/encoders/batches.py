"""Inputs as windows of tokens, and windows packed into batches with no padding."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

NO_ROW = -1


@dataclass(frozen=True, eq=False)
class Window:
    """As many tokens as the encoder reads at once. An image or a vector is a single token."""

    tokens: NDArray[Any]  # [T, F]: what the encoder embeds
    rows: NDArray[np.int64]  # [T]: the row that a token is averaged into, or NO_ROW
    leads: NDArray[np.int64]  # [T]: the row that a token is the first of, or NO_ROW


@dataclass(frozen=True, eq=False)
class Item:
    """A prepared input. A row is what gets an answer: a word for entities, else the whole."""

    windows: list[Window]
    spans: NDArray[np.int64]  # [R, 2]: where each row starts and ends in the text
    text: str = ""  # if the rows are words

    def __len__(self) -> int:
        return len(self.spans)

    @property
    def size(self) -> int:
        return sum(len(window.rows) for window in self.windows)


def send(values: NDArray[Any], device: torch.device) -> Tensor:
    """Copy an array to the device without waiting for the work that is queued there."""
    return torch.from_numpy(values).to(device, non_blocking=True)


def single_token(values: NDArray[np.float32]) -> Item:
    first = np.zeros(1, dtype=np.int64)
    return Item([Window(values[None], first, first)], np.zeros((1, 2), dtype=np.int64))


# A window, and the number that its item's first row has in the batch.
Placed = tuple[Window, int]


def place(items: Iterable[Item], first: int = 0) -> list[Placed]:
    placed: list[Placed] = []
    for item in items:
        placed += [(window, first) for window in item.windows]
        first += len(item)
    return placed


def by_length(placed: Sequence[Placed], tokens: int) -> Iterator[list[Placed]]:
    """Group windows of like length, with about `tokens` tokens in a group."""
    group: list[Placed] = []
    for entry in sorted(placed, key=lambda entry: len(entry[0].rows)):
        if group and (len(group) + 1) * len(entry[0].rows) > tokens:
            yield group
            group = []
        group.append(entry)
    if group:
        yield group


def _lines(lengths: NDArray[np.int64]) -> NDArray[np.int64]:
    """Fill lines as long as the longest window. Gives each place's window, or -1 for padding."""
    longest, end, starts = int(lengths.max()), 0, []
    for length in lengths.tolist():
        starts.append(end if end % longest + length <= longest else end + -end % longest)
        end = starts[-1] + length
    owners = np.full(end + -end % longest, -1)
    for number, (start, length) in enumerate(zip(starts, lengths.tolist(), strict=True)):
        owners[start : start + length] = number
    return owners.reshape(-1, longest)


class Batch:
    """Windows laid end to end. Only attention sees padding, and there short ones share a line.

    Each group of windows takes up the same number of places, which lets every group
    have weights of its own in one batched product.
    """

    def __init__(self, groups: Sequence[Sequence[Placed]], device: torch.device) -> None:
        placed = [entry for group in groups for entry in group]
        lengths = np.array([len(window.rows) for window, _ in placed])
        sizes = np.array([sum(len(window.rows) for window, _ in group) for group in groups])
        places = np.flatnonzero(np.arange(sizes.max()) < sizes[:, None])  # of the real tokens
        owners = _lines(lengths)  # [W, L]
        real = owners >= 0
        offsets = np.repeat([first for _, first in placed], lengths)

        def spread(values: NDArray[Any], filler: int = 0) -> Tensor:
            shape = (len(groups) * sizes.max(), *values.shape[1:])
            whole = np.full(shape, filler, dtype=values.dtype)
            whole[places] = values
            return send(whole, device)

        def numbered(parts: list[NDArray[np.int64]]) -> Tensor:
            rows = np.concatenate(parts)
            return spread(np.where(rows == NO_ROW, NO_ROW, rows + offsets), NO_ROW)

        self.lines, self.length = real.shape
        self.places = send(places, device)
        self.tokens = spread(np.concatenate([window.tokens for window, _ in placed]))
        self.positions = spread(np.nonzero(np.arange(self.length) < lengths[:, None])[1])
        self.rows = numbered([window.rows for window, _ in placed])
        self.leads = numbered([window.leads for window, _ in placed])
        self.mask: Tensor | None = None  # [W, L, L]: which places may see each other
        if lengths.min() < self.length or len(places) < len(self.rows):
            sources = np.zeros(real.shape, dtype=np.int64)
            sources[real] = places
            self._sources = send(sources.ravel(), device)
            self._slots = spread(np.flatnonzero(real))
            self.mask = send(owners[:, :, None] == owners[:, None], device)

    def pad(self, states: Tensor) -> Tensor:
        # [T, D] -> [W, L, D]
        if self.mask is not None:
            states = states.index_select(0, self._sources)
        return states.view(self.lines, self.length, -1)

    def pack(self, states: Tensor) -> Tensor:
        # [W, L, ...] -> [T, D]
        states = states.reshape(self.lines * self.length, -1)
        return states if self.mask is None else states.index_select(0, self._slots)
