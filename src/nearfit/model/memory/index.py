"""Approximate nearest neighbours, for memories too large to search whole.

The index is usearch's HNSW graph, over vectors at one byte a coordinate. Only its links are
saved. The vectors come from the memory at each load, so a removed example leaves none behind.

That takes knowing the layout of usearch's file, since its Python API can only save a graph with
its vectors. An erased example's vector would then stay on disk until the graph was built anew, and
a row of 768 coordinates would take 920 bytes instead of 150.
"""

import logging
import math
import struct
import threading
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nearfit.core.arrays import Ints
from nearfit.core.errors import NearfitError, require
from nearfit.core.progress import progress
from nearfit.model.memory.clusters import k_means

Keys: TypeAlias = NDArray[np.int64]
Vectors: TypeAlias = NDArray[np.float32]

LINKS, EFFORT_TO_ADD = 16, 64
SPARE = 16  # candidates beyond those wanted, since bytes rank them a little wrongly
MOST_HOLES = 0.1  # the share of removed rows at which the graph is built anew
ROWS_AT_ONCE = 2048
FRAME, FEWEST_TO_GROUP = 0.1, 20_000  # a share of the rows, and a number of them

# The effort of a search is the least of these that finds RECALL of some rows' neighbours.
EFFORTS = (1, 1.25, 1.5, 2, 2.5, 3, 4, 6, 8, 12, 16)
RECALL, PROBES, PROBE_NEIGHBOURS = 0.975, 256, 64
# Among words, a few searches go astray whatever their effort. So less will do, once the next
# effort gains little.
LEAST_RECALL, LEAST_GAIN = 0.96, 0.005
REGROWTH = 1.25  # The effort is measured again when the graph has grown by this factor.
# A search can end in the wrong cluster. So one whose finds are more distant than all but this
# share of the probes' true neighbours is made again, this many times as wide.
ASTRAY, WIDER = 0.02, 5

# The effort, the distance that suggests a search astray, and the rows when both were measured.
_HEAD = struct.Struct("<ddQ")
# usearch writes the shape of its vectors, the vectors, two headers, each node's level, the nodes.
_SHAPE = struct.Struct("<II")
_HEADERS, _NODE, _LEVEL = 64 + 40, 8 + 2 + 4 * (1 + 2 * LINKS), 4 * (1 + LINKS)


@cache
def available() -> bool:
    """Say whether usearch is installed, and warn once if it is not."""
    try:
        require("usearch", "index", "This memory is large, and is scanned whole. An index")
    except NearfitError as error:
        logging.getLogger("nearfit").warning("%s", error)
        return False
    return True


class Index:
    """Saved links, over the rows of a memory. It never changes, and threads may share it."""

    def __init__(self, links: bytes, keys: Keys, vectors: Vectors) -> None:
        # keys: [N], rising; vectors: [N, D]
        self.links = links
        self.effort, self._far, _ = _HEAD.unpack_from(links)
        self._content, nodes, present = _filled(links, keys, vectors)
        self.size = len(nodes)
        self.reach = int(nodes[present].max(initial=-1))  # Rows with higher keys are not in it.
        self._graph = _empty(vectors.shape[1])
        self._graph.view(self._content)
        self._lock = threading.Lock()  # usearch keeps a search's working space in the graph.

    def candidates(self, k: int) -> float:
        """Say how many candidates a search for k neighbours weighs; infinite if none would do."""
        return self.effort * (max(k, PROBE_NEIGHBOURS) + 2 * SPARE)

    def search(self, queries: Vectors, k: int, threads: int = 1) -> Keys:
        """Give the keys of the candidates, nearest first, with -1 where there are too few."""
        with self._lock:
            keys = _search(self._graph, queries, int(self.candidates(k)), self._far, threads)
        return np.where(keys <= self.reach, keys, -1)


def link(links: bytes | None, keys: Keys, vectors: Vectors, threads: int = 1) -> bytes:
    """Give links for all these rows. Those of the older rows are kept, if they are given."""
    graph, new = _empty(vectors.shape[1]), np.arange(len(keys))
    effort, far, measured = math.inf, math.inf, 0
    if links:
        content, nodes, present = _filled(links, keys, vectors)
        if present.mean() >= 1 - MOST_HOLES:
            graph.load(content)
            new, (effort, far, measured) = new[~np.isin(keys, nodes)], _HEAD.unpack_from(links)
        del content
    # Examples often come sorted by label, and a graph built in that order is poorly connected.
    np.random.default_rng(0).shuffle(new)
    probes = new[: PROBES if len(keys) >= REGROWTH * measured else 0]
    rest = new[len(probes) :]
    # Once it has a shuffled frame, near rows go in together. A search then reads fewer pages.
    if len(late := rest[max(0, int(FRAME * len(keys)) - len(graph)) :]) >= FEWEST_TO_GROUP:
        late[:] = late[k_means(vectors, late)[1].argsort(kind="stable")]
    _add(graph, rest, keys, vectors, threads)
    if len(probes):
        (effort, far), measured = _least_effort(graph, probes, keys, vectors, threads), len(keys)
        _add(graph, probes, keys, vectors, threads)
    saved, vector_bytes = memoryview(graph.save()), len(graph) * graph.ndim
    del graph
    head = _HEAD.pack(effort, far, measured)
    return b"".join([head, saved[: _SHAPE.size], saved[_SHAPE.size + vector_bytes :]])


def _empty(width: int) -> Any:
    from usearch.index import Index as Graph

    return Graph(
        ndim=width,
        metric="cos",
        dtype="i8",
        connectivity=LINKS,
        expansion_add=EFFORT_TO_ADD,
        expansion_search=1,  # usearch raises this to the number of results that it is asked for.
        enable_key_lookups=False,
    )


def _bytes(vectors: Vectors) -> NDArray[np.int8]:
    """Scale each vector to fill a byte's range, which a cosine does not notice."""
    scaled = vectors * (127 / np.maximum(np.abs(vectors).max(1, keepdims=True), 1e-12))
    return np.rint(scaled, out=scaled).astype(np.int8)


def _filled(
    links: bytes, keys: Keys, vectors: Vectors
) -> tuple[NDArray[np.uint8], Keys, NDArray[np.bool_]]:
    """Give the graph as usearch wrote it, its nodes' keys, and which of them still have a row."""
    size, width = _SHAPE.unpack_from(links, _HEAD.size)
    rest = np.frombuffer(links, np.uint8, offset=_HEAD.size + _SHAPE.size)
    lengths = _NODE + _LEVEL * np.frombuffer(rest, "<i2", size, _HEADERS).astype(np.int64)
    ends = _HEADERS + 2 * size + lengths.cumsum()
    if ends[-1] != len(rest) or width != vectors.shape[1]:
        raise ValueError("The links are not in the layout of usearch 2, or not of these vectors.")
    windows = np.lib.stride_tricks.sliding_window_view(rest, 8)
    nodes = windows[ends - lengths].view("<i8")[:, 0]
    rows = np.searchsorted(keys, nodes).clip(max=len(keys) - 1)
    present = keys[rows] == nodes

    content = np.empty(_SHAPE.size + size * width + len(rest), np.uint8)
    _SHAPE.pack_into(content.data, 0, size, width)
    content[-len(rest) :] = rest
    matrix = content[_SHAPE.size : -len(rest)].view(np.int8).reshape(size, width)
    for start in range(0, size, ROWS_AT_ONCE // 8):
        part = slice(start, start + ROWS_AT_ONCE // 8)
        matrix[part] = _bytes(vectors[rows[part]])
    matrix[~present] = 0  # equally far from everything
    return content, nodes, present


def _add(graph: Any, rows: Ints, keys: Keys, vectors: Vectors, threads: int) -> None:
    with progress("Indexing", len(rows), "rows") as bar:
        for start in range(0, len(rows), ROWS_AT_ONCE):
            part = rows[start : start + ROWS_AT_ONCE]
            graph.add(keys[part], _bytes(vectors[part]), threads=threads)
            bar.update(len(part))


def _walk(graph: Any, queries: Vectors, count: int, threads: int) -> tuple[Keys, Vectors]:
    keys = np.full((len(queries), count), -1)
    distances = np.zeros(keys.shape, np.float32)
    if len(queries) == 1:  # usearch answers one query in another shape.
        matches = graph.search(_bytes(queries), count, threads=1)
        keys[0, : len(matches)], distances[0, : len(matches)] = matches.keys, matches.distances
    elif len(queries):
        matches = graph.search(_bytes(queries), count, threads=min(threads, len(queries)))
        real = np.arange(count) < matches.counts[:, None]
        keys[real], distances[real] = matches.keys[real], matches.distances[real]
    return keys, distances


def _search(graph: Any, queries: Vectors, count: int, far: float, threads: int) -> Keys:
    keys, distances = _walk(graph, queries, count, threads)
    if (astray := distances[:, PROBE_NEIGHBOURS - 1] > far).any():
        keys[astray] = _walk(graph, queries[astray], WIDER * count, threads)[0][:, :count]
    return keys


def _least_effort(
    graph: Any, probes: Ints, keys: Keys, vectors: Vectors, threads: int
) -> tuple[float, float]:
    """Measure the recall with rows that are not in the graph yet, as an input would not be."""
    k, queries = PROBE_NEIGHBOURS, vectors[probes]
    best = np.full((len(probes), k), -np.inf, np.float32)
    for start in range(0, len(vectors), 8 * ROWS_AT_ONCE):
        cosines = queries @ vectors[start : start + 8 * ROWS_AT_ONCE].T
        cosines[:, probes[(start <= probes) & (probes < start + cosines.shape[1])] - start] = -1
        best = np.partition(np.concatenate([best, cosines], 1), -k)[:, -k:]
    edges = best.min(1) - 1e-6  # A row that ties with the last true neighbour is as good.
    far = 1 - float(np.quantile(edges, ASTRAY))
    last_effort, last_recall = math.inf, 0.0
    for effort in EFFORTS:
        candidates = _search(graph, queries, int(effort * (k + 2 * SPARE)), far, threads)[
            :, : k + SPARE
        ]
        rows = np.searchsorted(keys, candidates).clip(max=len(keys) - 1)
        cosines = np.stack([vectors[row] @ query for row, query in zip(rows, queries, strict=True)])
        hits = (keys[rows] == candidates) & (cosines >= edges[:, None])
        recall = hits.sum(1).clip(max=k).mean() / k
        if last_recall >= LEAST_RECALL and recall < last_recall + LEAST_GAIN:
            return last_effort, far
        if recall >= RECALL:
            return effort, far
        last_effort, last_recall = effort, recall
    return math.inf, far
