"""Approximate nearest neighbours, for memories too large to search whole."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearfit.progress import progress

LINKS, EFFORT_TO_ADD, EFFORT_TO_SEARCH = 16, 64, 128
AT_ONCE = 8192


class Index:
    """A graph over unit vectors, held at one byte a coordinate. It is never changed in place."""

    def __init__(self, width: int, content: Any = None) -> None:
        from usearch.index import Index as Graph

        self._graph: Any = Graph(
            ndim=width,
            metric="cos",
            dtype="i8",
            connectivity=LINKS,
            expansion_add=EFFORT_TO_ADD,
            expansion_search=EFFORT_TO_SEARCH,
        )
        self.reach = -1  # the highest key that it was given
        if content is not None:
            self.reach = int.from_bytes(content[:8])
            self._graph.load(bytearray(content[8:]))

    def dump(self) -> bytes:
        return self.reach.to_bytes(8) + self._graph.save()

    def extended(self, keys: NDArray[np.int64], newest: NDArray[Any]) -> "Index":
        """Give a copy with just these keys. `newest` has the vectors of those above its reach."""
        copy = Index(self._graph.ndim, self.dump() if self.reach >= 0 else None)
        if self.reach >= 0:
            held = np.asarray(copy._graph.keys)
            copy._graph.remove(held[~np.isin(held.astype(np.int64), keys)])
        added = keys[-len(newest) :].astype(np.uint64)
        with progress("Indexing", len(added), "rows") as bar:
            for start in range(0, len(added), AT_ONCE):
                copy._graph.add(
                    added[start : start + AT_ONCE], _bytes(newest[start : start + AT_ONCE])
                )
                bar.update(len(added[start : start + AT_ONCE]))
        copy.reach = int(keys[-1])
        return copy

    def search(self, queries: NDArray[Any], count: int) -> NDArray[np.int64]:
        """Give the keys near each query: [Q, count], with -1 where there are too few."""
        found = self._graph.search(_bytes(queries), count, threads=int(len(queries) == 1))
        keys = np.full((len(queries), count), -1)
        if len(queries) == 1:
            keys[0, : len(found.keys)] = found.keys
            return keys
        return np.where(np.arange(count) < found.counts[:, None], found.keys.astype(np.int64), keys)


def _bytes(vectors: NDArray[Any]) -> NDArray[np.int8]:
    """Scale each vector to fill a byte's range, which a cosine does not notice."""
    peaks = np.maximum(np.abs(vectors).max(1, keepdims=True), 1e-12)
    return np.rint(vectors * (127 / peaks)).astype(np.int8)
