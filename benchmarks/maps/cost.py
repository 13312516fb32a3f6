"""Time and peak memory to fit on 5,000 pairs and translate 1,500 words among 200,000."""

import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import memory
from benchmarks.maps import data, report
from nearfit import Map

QUERIES = 1500
METHODS: dict[str, dict[str, Any]] = {
    "`ridge`": {"method": "ridge"},
    "VecMap's recipe": {"method": "whitened", "retrieval": "csls"},
    "`auto`": {},
}


class Job:
    def __init__(self, folder: Path) -> None:
        self.source, self.target = (data.word_vectors(folder, side) for side in ("en", "de"))
        self.train = data.dictionary(folder, "en-de/paper", "train")
        test = data.dictionary(folder, "en-de/paper", "test")
        self.words = list(dict.fromkeys(word for word, _ in test))

    def translate(self, options: dict[str, Any]) -> None:
        Map.fit(self.source, self.target, self.train, **options).apply(self.words)

    def bare_products(self) -> None:
        """Those of ridge, in tiles that are used again: no normalising, and no choice of labels."""
        source, target = self.source[1], self.target[1]
        x, y = source[: len(self.train)], target[: len(self.train)]
        queries = source[:QUERIES] @ np.linalg.solve(
            x.T @ x + np.eye(x.shape[1], dtype="f"), x.T @ y
        )
        tile = np.empty((QUERIES, 5000), np.float32)
        for labels in np.split(target, len(target) // 5000):
            np.matmul(queries, labels.T, out=tile)


def seconds(work: Callable[[], None]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def peak_memory(folder: Path, options: dict[str, Any]) -> float:
    """This process's peak, with Python and the caller's own matrices, over the two matrices."""
    data.quiet()
    job = Job(folder)
    job.translate(options)
    return 1e9 * memory.peak() / (job.source[1].nbytes + job.target[1].nbytes)


def main() -> None:
    folder = data.parser(__doc__).parse_args().data
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        peaks = list(pool.map(partial(peak_memory, folder), METHODS.values()))
    job = Job(folder)
    works = [job.bare_products, *(partial(job.translate, options) for options in METHODS.values())]
    bare, *times = np.min([[seconds(work) for work in works] for _ in range(3)], axis=0)
    report.header("Method", "Seconds", "Over the bare products", "Over `ridge`", "Peak memory")
    report.row("the bare products of `ridge`", f"{bare:.2f}", "", "", "")
    for title, taken, peak in zip(METHODS, times, peaks, strict=True):
        ratios = (f"{ratio:.1f}×" for ratio in (taken / bare, taken / times[0], peak))
        report.row(title, f"{taken:.2f}", *ratios)


if __name__ == "__main__":
    main()
