"""Brain scans to words, by the leave-two-out test of Mitchell et al. 2008.

A map is fitted without two words, and must then tell which of their two scans is which.
"""

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.jobs import Job
from benchmarks.maps import data, report
from benchmarks.tables import percent, table
from nearfit import Map

TESTS = 25  # pairs of words for each participant
# The first is the baseline.
METHODS: dict[str, dict[str, Any]] = {
    "`ridge`": {"method": "ridge"},
    "`ridge`, `reliability`": {"method": "ridge", "extras": ["reliability"]},
    "`auto`": {},
}


def matches(scans: np.ndarray, target: data.Named, two: np.ndarray, **options: Any) -> bool:
    words, kept = target[0], np.setdiff1d(np.arange(len(scans)), two)
    pairs = [(f"scan{row}", words[row]) for row in kept]
    fitted = Map.fit(([name for name, _ in pairs], scans[kept]), target, pairs, **options)
    first, second = (
        {candidate.label: candidate.score for candidate in answer.candidates}
        for answer in fitted.apply(vectors=scans[two], k=2, unseen_only=True)
    )
    a, b = (words[row] for row in two)
    return first[a] + second[b] > first[b] + second[a]


@data.quiet()
def told_apart(folder: Path) -> dict[str, Any]:
    english = dict(zip(*data.word_vectors(folder, "en"), strict=True))
    shown = data.lines(folder / "fmri-mitchell/words.txt")
    words = [word for word in shown if word in english]
    target = words, np.array([english[word] for word in words])
    people = np.load(folder / "fmri-mitchell/voxels.npy")[:, np.isin(shown, words)]

    random = np.random.default_rng(0)
    every = np.column_stack(np.triu_indices(len(words), 1))
    tests = [random.permutation(every)[:TESTS] for _ in people]

    def accuracies(options: dict[str, Any]) -> list[float]:
        return [
            np.mean([matches(scans, target, two, **options) for two in twos])
            for scans, twos in zip(people, tests, strict=True)
        ]

    return {"accuracies": {title: accuracies(options) for title, options in METHODS.items()}}


JOBS = [Job(told_apart)]


def tables() -> dict[str, str]:
    found, rows = Job(told_apart).result().get("accuracies", {}), []
    for title, own in found.items():
        gain = report.gain(own, next(iter(found.values()))) if rows else ""
        extremes = f"{100 * min(own):.0f}, {100 * max(own):.0f}"
        rows.append([title, percent([np.mean(own)]), gain, extremes])
    return {"map brains": table(["Method", "Accuracy", "Gain", "Worst and best participant"], rows)}
