"""A copy of the vectors at one byte a coordinate, to find one input's candidates.

One input's scan waits on memory, not on arithmetic, so a quarter of the bytes takes a quarter of
the time. The candidates are then compared exactly.
"""

import os
from functools import cache
from typing import Any

import numpy as np

from nearfit.core.arrays import Floats, Ints, top

FEWEST_FLOATS = 1_000_000  # Fewer are scanned as they are.
SCANS_TO_COPY = 16  # A copy costs about as much, which a single answer should not pay.
MOST_UNCOPIED = 0.03  # the share of newer vectors, which are compared exactly
ROWS_AT_ONCE = 512
FEWEST_TOGETHER, MOST_QUERIES = 5, 32  # For several, ONNX Runtime first rearranges the matrix.
QUERY_LEVELS = 63  # With more, processors that lack VNNI would overflow their sums of 16 bits.
DEVIATIONS = 6  # of the rounding error, that a candidate may lie below the last neighbour
# The ONNX graph of product = MatMulInteger(a, b), as a test writes it. Importing onnx to write it
# here would add 17 MB to every server, and 0.8 s to the request that first needs the copy.
INTEGER_PRODUCT = (
    b'\x08\x08:V\n\x1e\n\x01a\n\x01b\x12\x07product"\rMatMulInteger\x12\x07product'
    b"Z\x0f\n\x01a\x12\n\n\x08\x08\x02\x12\x04\n\x00\n\x00"
    b"Z\x0f\n\x01b\x12\n\n\x08\x08\x03\x12\x04\n\x00\n\x00b\t\n\x07productB\x04\n\x00\x10\x11"
)


@cache
def _session(process: int) -> Any:
    from nearfit.encoders.runtime import open_session

    return open_session(INTEGER_PRODUCT, {})


class Quantized:
    """It never changes, and threads may share it."""

    def __init__(self, vectors: Floats) -> None:
        self.size = len(vectors)
        self._bytes = np.empty(vectors.shape[::-1], np.int8)  # [D, N]
        self._steps = np.empty(len(vectors), np.float32)
        for start in range(0, len(vectors), ROWS_AT_ONCE):
            part = slice(start, start + ROWS_AT_ONCE)
            self._steps[part] = np.abs(vectors[part]).max(1).clip(1e-12) / 127
            self._bytes[:, part] = np.rint(vectors[part] / self._steps[part, None]).T
        self._widest = float(self._steps.max())
        self._sums: dict[int, Ints] = {}

    def candidates(self, queries: Floats, first: int, k: int, hidden: Ints) -> Ints:
        """Give all that can be among a query's k nearest, by the coordinates from `first` on."""
        matrix, session = self._bytes[first:], _session(os.getpid())
        if first not in self._sums:
            self._sums[first] = QUERY_LEVELS * matrix.sum(0, dtype=np.int32)
        steps = np.abs(queries).max(1, keepdims=True).clip(1e-12) / QUERY_LEVELS
        levels = (queries / steps + (QUERY_LEVELS + 0.5)).astype(np.uint8)
        parts = levels[:, None] if len(levels) < FEWEST_TOGETHER else [levels]
        products = np.concatenate([session.run(None, {"a": a, "b": matrix})[0] for a in parts])
        cosines = (products - self._sums[first]).astype(np.float32)
        cosines *= self._steps  # They are over each query's step.
        cosines[:, hidden[hidden < self.size]] = -np.inf
        # The difference of two cosines has each side's rounding twice, and that is uniform.
        squares = np.square(queries * (self._widest / steps)).sum(1, keepdims=True)
        least = top(cosines, k)[0][:, -1:] - DEVIATIONS * np.sqrt((1 + squares) / 6)
        return np.flatnonzero((cosines > least).any(0))


class Copies:
    """Keeps a copy of a memory that only grows, for a process that answers inputs one by one."""

    def __init__(self) -> None:
        self._copy: Quantized | None = None
        self._missed = 0  # scans since the copy fell behind

    def of(self, vectors: Floats) -> Quantized | None:
        copy = self._copy
        if copy and len(vectors) - copy.size <= MOST_UNCOPIED * copy.size:
            return copy if copy.size <= len(vectors) else None
        self._missed += 1
        if vectors.size >= FEWEST_FLOATS and self._missed >= SCANS_TO_COPY:
            self._missed, self._copy = 0, Quantized(vectors)
            return self._copy
        return None
