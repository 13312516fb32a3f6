"""Exact nearest rows by dot product, a tile at a time."""

import numpy as np

from nearfit.core.arrays import top
from nearfit.maps.space import Floats, Ids

# A tile of scores takes 32 MB, however many queries and rows there are.
TILE_QUERIES = 512
TILE_ROWS = 16384


def best_first(ids: Ids, scores: Floats, k: int) -> tuple[Ids, Floats]:
    """Each row's k best ids with their scores; of equal scores, the lower id comes first."""
    order = np.lexsort((ids, -scores), axis=1)[:, :k]
    return np.take_along_axis(ids, order, 1), np.take_along_axis(scores, order, 1)


def nearest(queries: Floats, rows: Floats, k: int, skip: Ids | None = None) -> tuple[Ids, Floats]:
    """The ids and dot products of each query's k nearest rows, or of all if there are fewer.

    `skip` holds distinct rows to leave out.
    """
    skip = np.empty(0, np.intp) if skip is None else skip
    k = min(k, len(rows) - len(skip))
    ids = np.empty((len(queries), k), np.intp)
    scores = np.empty((len(queries), k), np.float32)
    if k == 0:
        return ids, scores
    buffer = np.empty(min(len(queries), TILE_QUERIES) * min(len(rows), TILE_ROWS), np.float32)
    for start in range(0, len(queries), TILE_QUERIES):
        block = slice(start, start + TILE_QUERIES)
        tile_ids, tile_scores = [], []
        for left in range(0, len(rows), TILE_ROWS):
            tile_queries, tile_rows = queries[block], rows[left : left + TILE_ROWS]
            tile = buffer[: len(tile_queries) * len(tile_rows)].reshape(-1, len(tile_rows))
            np.matmul(tile_queries, tile_rows.T, out=tile)
            tile[:, skip[(skip >= left) & (skip < left + TILE_ROWS)] - left] = -np.inf
            values, columns = top(tile, min(k, len(tile_rows)))
            tile_ids.append(columns + left)
            tile_scores.append(values)
        values, kept = top(np.hstack(tile_scores), k)
        best = np.take_along_axis(np.hstack(tile_ids), kept, 1)
        ids[block], scores[block] = best_first(best, values, k)
    return ids, scores
