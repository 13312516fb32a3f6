"""Time and peak memory to fit on 5,000 pairs and translate 1,500 words among 200,000."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import common, memory
from benchmarks.jobs import Job
from benchmarks.maps import data, words
from benchmarks.tables import table
from nearfit import Map

QUERIES, ROUNDS = 1500, 3
METHODS = dict(words.METHODS[method] for method in ("ridge", "recipe", "auto"))


class Translation:
    def __init__(self, folder: Path) -> None:
        self.source, self.target, self.train, test = data.dictionary(folder, "de", "paper")
        self.words = list(dict.fromkeys(word for word, _ in test))

    @data.quiet()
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


def _peak(folder: Path, options: dict[str, Any]) -> float:
    """This process's peak, with Python and the caller's own matrices, over the two matrices."""
    translation = Translation(folder)
    with threadpool_limits(1):
        translation.translate(options)
    return 1e9 * memory.peak() / (translation.source[1].nbytes + translation.target[1].nbytes)


def translating(folder: Path) -> dict[str, Any]:
    peaks = [common.in_a_process(_peak, folder, options) for options in METHODS.values()]
    translation = Translation(folder)
    works = [partial(translation.translate, options) for options in METHODS.values()]
    with threadpool_limits(1):
        rounds = [
            [common.timed(work)[1] for work in (translation.bare_products, *works)]
            for _ in range(ROUNDS)
        ]
    bare, *seconds = np.min(rounds, 0).tolist()
    return {"bare": bare, "seconds": seconds, "peaks": peaks}


JOBS = [Job(translating)]


def tables() -> dict[str, str]:
    rows = []
    if run := Job(translating).result():
        rows.append(["The bare products of `ridge`", f"{run['bare']:.2f}", "", "", ""])
        for title, taken, peak in zip(METHODS, run["seconds"], run["peaks"], strict=True):
            ratios = taken / run["bare"], taken / run["seconds"][0], peak
            rows.append([title, f"{taken:.2f}", *(f"{ratio:.1f}×" for ratio in ratios)])
    titles = "Method", "Seconds", "Over the bare products", "Over `ridge`", "Peak memory"
    return {"map cost": table(titles, rows)}
