"""Fit the default weights of the signals, on small samples of the training sets.

`python -m benchmarks.defaults path/to/data` prints the table of `nearfit/estimators/defaults.py`.
No test set is read.
"""

import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks import features, laws, sets
from nearfit.arrays import Floats
from nearfit.estimators import estimator, ranking
from nearfit.estimators.ranking import SHORTLIST, SIGNALS, Signals
from nearfit.fitting.scoring import fitted_weights
from nearfit.plan import Plan
from nearfit.records import Task
from nearfit.tasks import OUTPUTS

ASKED = 400  # inputs for each sample
SAMPLES: dict[Task, dict[str, tuple[int, ...]]] = {
    "class": {
        "trec4": (0, 1, 3, 10),
        "trec": (0, 1, 5),
        "sst2": (2, 10),
        "banking77": (0, 1, 3, 10),
        "clinc150": (0, 1, 5),
        "esco": (0, 1),
        "digits": (1, 3),
    },
    "multilabel": {"goemotions": (0, 1, 3, 10)},
    "entities": {"conll2003": (3, 10, 30), "wnut17": (3, 10, 30)},
}


def measured(data: Path, name: str, step: int, seed: int) -> tuple[Signals, Floats]:
    """Give the signals and the targets of some training examples that a small model lacks."""
    found, seen = sets.load(data, name), list[Signals]()
    examples = sets.shuffled(found.train, 7)
    asked, live = examples[:ASKED], laws.fitted(found, laws.drawn(examples[ASKED:], step, seed))
    state, inputs = live.state(), [example.input for example in asked]

    def record(*arguments: object) -> Signals:
        seen.append(ranking.signals(*arguments))
        return seen[-1]

    with (
        patch.object(estimator, "signals", record),
        patch.object(estimator, "in_blocks", lambda count, work: [work(np.arange(count))]),
        patch("nearfit.estimators.screening.shares", lambda _, prior, *__: np.ones(len(prior))),
    ):
        live.predict(inputs, Plan(evidence=0))
    items = state.base.encoder.items(inputs)
    return seen[0], state.view.columns.targets([example.target for example in asked], items)


def pooled(task: Task, samples: list[tuple[Signals, Floats]]) -> dict[str, float]:
    """Fit one set of weights to all. Short lists are filled up with labels that cannot win."""
    width = max(signals.offsets.shape[1] for signals, _ in samples)
    assert width <= SHORTLIST + 1
    parts = []
    for signals, targets in samples:
        more = (0, 0), (0, width - signals.offsets.shape[1])
        values = np.pad(signals.values, (*more, (0, 0)), "edge")
        offsets = np.pad(signals.offsets, more, constant_values=-1e3)
        parts.append((values, offsets, np.pad(signals.targets(targets), more)))
    values, offsets, targets = map(np.concatenate, zip(*parts, strict=True))
    joined = replace(samples[0][0], shortlist=offsets, values=values, offsets=offsets, count=width)
    # Samples with as many examples of each label say nothing of what a count is worth.
    names = [name for name in SIGNALS if name not in ("base", "count")]
    weights = fitted_weights(OUTPUTS[task], joined, targets, {}, names)
    return {name: round(weight, 2) for name, weight in weights.items() if round(weight, 2)}


if __name__ == "__main__":
    with features.cached():
        for task, steps in SAMPLES.items():
            cells = [(name, step) for name in steps for step in steps[name]]
            samples = [measured(Path(sys.argv[1]), *cell, seed=0) for cell in cells]
            print(f'"{task}": {pooled(task, samples)},')
