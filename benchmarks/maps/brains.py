"""Brain scans to words, by the leave-two-out test of Mitchell et al. 2008.

A map is fitted without two words, and must then tell which of their two scans is which.
"""

from typing import Any

import numpy as np

from benchmarks.maps import data, report
from nearfit import Map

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


def main() -> None:
    parser = data.parser(__doc__)
    parser.add_argument("study", choices=["fmri-mitchell", "fmri-pereira"])
    parser.add_argument("--tests", type=int, default=60, help="pairs of words for each participant")
    arguments = parser.parse_args()
    english = dict(zip(*data.word_vectors(arguments.data, "en"), strict=True))
    shown = data.lines(arguments.data / arguments.study / "words.txt")
    words = [word for word in shown if word in english]
    target = words, np.array([english[word] for word in words])
    people = np.load(arguments.data / arguments.study / "voxels.npy")[:, np.isin(shown, words)]

    random = np.random.default_rng(0)
    every = np.column_stack(np.triu_indices(len(words), 1))
    tests = [random.permutation(every)[: arguments.tests] for _ in people]
    report.header("Method", "Accuracy", "Gain", "Worst and best participant")
    baseline = None
    for title, options in METHODS.items():
        accuracy = np.array(
            [
                np.mean([matches(scans, target, two, **options) for two in twos])
                for scans, twos in zip(people, tests, strict=True)
            ]
        )
        gain = "" if baseline is None else report.gain(accuracy, baseline)
        baseline = accuracy if baseline is None else baseline
        extremes = f"{100 * accuracy.min():.0f}, {100 * accuracy.max():.0f}"
        report.row(title, report.percent([accuracy.mean()]), gain, extremes)


if __name__ == "__main__":
    main()
