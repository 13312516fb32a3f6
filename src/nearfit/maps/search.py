"""Exact nearest rows by dot product, a tile at a time."""

import math

import numpy as np

from nearfit.maps.space import Floats, Ids

# A tile of scores takes 32 MB, however many queries and rows there are.
TILE_QUERIES = 512
TILE_ROWS = 16384


def largest(scores: Floats, k: int) -> tuple[Ids, Floats]:
    """The columns and values of each row's k largest scores, in no order."""
    count, width = scores.shape
    columns = np.broadcast_to(np.arange(width), scores.shape)
    if k >= width:
        return columns, scores
    depth = math.isqrt(width // k)
    if depth > 2:
        # Partitioning is slower than the product that made the scores, and a maximum is not.
        # The k best scores lie in the k groups of columns with the best maxima.
        groups = width // depth
        maxima = scores[:, : groups * depth].reshape(count, depth, groups).max(axis=1)
        best = np.argpartition(maxima, -k, axis=1)[:, -k:]
        members = (best[:, None, :] + groups * np.arange(depth)[:, None]).reshape(count, -1)
        columns = np.hstack([members, columns[:, groups * depth :]])
        scores = scores.ravel().take(columns + width * np.arange(count)[:, None])
    kept = np.argpartition(scores, -k, axis=1)[:, -k:]
    return np.take_along_axis(columns, kept, 1), np.take_along_axis(scores, kept, 1)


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
    memory = np.empty(min(len(queries), TILE_QUERIES) * min(len(rows), TILE_ROWS), np.float32)
    for top in range(0, len(queries), TILE_QUERIES):
        block = slice(top, top + TILE_QUERIES)
        found_ids, found_scores = [], []
        for left in range(0, len(rows), TILE_ROWS):
            these, those = queries[block], rows[left : left + TILE_ROWS]
            tile = memory[: len(these) * len(those)].reshape(len(these), len(those))
            np.matmul(these, those.T, out=tile)
            tile[:, skip[(skip >= left) & (skip < left + TILE_ROWS)] - left] = -np.inf
            columns, values = largest(tile, k)
            found_ids.append(columns + left)
            found_scores.append(values.copy())
        kept, values = largest(np.hstack(found_scores), k)
        ids[block], scores[block] = best_first(
            np.take_along_axis(np.hstack(found_ids), kept, 1), values, k
        )
    return ids, scores
