"""Named vectors of unit length."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Ids = NDArray[np.intp]

BLOCK = 4096
_CACHED_ROWS = 512  # So few that a second pass finds them in the processor's cache.


def _lengths(rows: Floats) -> Floats:
    return np.sqrt(np.einsum("ij,ij->i", rows, rows))


def _squares_safely(lengths: Floats) -> bool:
    """Whether no row overflowed or vanished in float32."""
    return bool(lengths.min() > 1e-12 and lengths.max() < 1e12)


def unit(rows: Floats, out: Floats | None = None) -> Floats:
    """Scale each row to length 1, in float32. A zero row stays zero."""
    out = np.empty(rows.shape, np.float32) if out is None else out
    for start in range(0, len(rows), _CACHED_ROWS):
        block = rows[start : start + _CACHED_ROWS]
        if block.dtype != np.float32 or not _squares_safely(length := _lengths(block)):
            block = block.astype(np.float64)
            block /= np.maximum(np.abs(block).max(axis=1, keepdims=True), 1e-300)
            length = np.maximum(_lengths(block), 1e-300)
        np.divide(block, length[:, None], out=out[start : start + _CACHED_ROWS])
    return out


def standardise(vectors: Floats, centre: Floats | None = None) -> tuple[Floats, Floats]:
    """Normalise, subtract the centre (by default the rows' own mean), and normalise again."""
    rows = unit(vectors)
    if centre is None:
        centre = rows.mean(axis=0, dtype=np.float64).astype(np.float32)
    rows -= centre
    return unit(rows, out=rows), centre


@dataclass(frozen=True)
class Space:
    names: Sequence[str]
    rows: Floats

    @cached_property
    def _rows_by_name(self) -> tuple[dict[str, int], dict[str, list[int]]]:
        first: dict[str, int] = {}
        later: dict[str, list[int]] = {}
        for row, name in enumerate(self.names):
            if first.setdefault(name, row) != row:
                later.setdefault(name, []).append(row)
        return first, later

    def find(self, name: str) -> list[int]:
        """Every row with this name, however the name's accents are composed."""
        first, later = self._rows_by_name
        for form in (name, *(unicodedata.normalize(kind, name) for kind in ("NFC", "NFD"))):
            if form in first:
                return [first[form], *later.get(form, [])]
        return []

    def look_up(self, names: Sequence[str]) -> "Space":
        """One row for each of these known names: the mean direction, where a name has several."""
        places = [self.find(name) for name in names]
        rows = self.rows[np.array([place[0] for place in places], np.intp)]
        rows = rows.astype(np.result_type(rows, np.float32), copy=False)
        for number, place in enumerate(places):
            if len(place) > 1:
                rows[number] = unit(unit(self.rows[place]).mean(axis=0, keepdims=True))[0]
        return Space(names, rows)

    def take(self, rows: Ids) -> "Space":
        return Space([self.names[row] for row in rows], self.rows[rows])
