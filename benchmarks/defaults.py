"""Fit the weights of `nearfit/model/estimator/defaults.py`, on parts of the training sets.

Run it as `BENCH_DEV=1 python -m benchmarks.defaults path/to/data`, so that no test set is read.
"""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks import common, features, laws, sets
from nearfit.api import changes
from nearfit.api.handle import ModelHandle
from nearfit.core.arrays import Floats, Ints
from nearfit.core.plan import Plan
from nearfit.core.records import Example, Task
from nearfit.model.estimator import estimator, ranking, superseding
from nearfit.model.estimator.neighbourhood import Neighbourhood
from nearfit.model.estimator.ranking import SHORTLIST, SIGNALS, Signals
from nearfit.model.tasks import OUTPUTS
from nearfit.model.tasks.output import confidence_terms
from nearfit.training.scoring import fitted_weights

ASKED = 400  # inputs for each sample
SAMPLES: dict[Task, dict[str, tuple[int, ...]]] = {
    "class": {
        "trec4": (0, 1, 3, 10),
        "banking4": (0, 1, 3),
        "clinc4": (0, 1, 3),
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
# The sets of which only wrong answers are added, and the examples that each starts from.
CORRECTED = (
    *(("sst2", 1500), ("banking77", 1500), ("trec", 1000), ("sst2", 1000)),
    *(("banking77", 400), ("trec4", 300), ("sst2", 1500), ("banking77", 1500)),
)


def measured(data: Path, name: str, step: int, seed: int) -> tuple[Signals, Floats]:
    """Give the signals and the targets of some training examples that a small model lacks."""
    data_set, seen = sets.load(data, name), list[Signals]()
    examples = sets.shuffled(data_set.train, 7)
    size = min(ASKED, 3 * len(examples) // 4)
    asked, handle = examples[:size], laws.fitted(data_set, laws.drawn(examples[size:], step, seed))
    snapshot, inputs = handle.snapshot(), [example.input for example in asked]

    def record(*arguments: object) -> Signals:
        seen.append(ranking.signals(*arguments))
        return seen[-1]

    with (
        patch.object(estimator, "signals", record),
        patch.object(estimator, "in_blocks", lambda count, work: [work(np.arange(count))]),
        patch(
            "nearfit.model.estimator.screening.shares", lambda _, prior, *__: np.ones(len(prior))
        ),
    ):
        handle.predict(inputs, Plan(evidence=0))
    items = snapshot.base.encoder.items(inputs)
    return seen[0], snapshot.view.columns.targets([example.target for example in asked], items)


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
    # Samples with as many examples of each label say nothing of what a count is worth. And what a
    # name is worth differs from one set to the next.
    names = [name for name in SIGNALS if name not in ("base", "count", "spelling")]
    weights = fitted_weights(OUTPUTS[task], joined, targets, {}, names)
    return {name: round(weight, 2) for name, weight in weights.items() if round(weight, 2)}


def _grown(data_set: sets.DataSet, seed: int, first: int, last: int, noise: float) -> ModelHandle:
    """Add 50 examples at a time, of which this share have a random other label."""
    train, random = sets.shuffled(data_set.train, seed), np.random.default_rng(seed)
    handle = laws.fitted(data_set, train[:first])
    added = [
        replace(e, target=str(random.choice(sorted({*data_set.names} - {e.target}))))
        if random.random() < noise
        else e
        for e in train[first:last]
    ]
    for start in range(0, len(added), 50):
        changes.add(handle, added[start : start + 50])
    return handle


def _streams(data: Path) -> Iterator[tuple[ModelHandle, Sequence[Example], tuple[float, float]]]:
    """Yield models and inputs, with what it costs to miss a drift there, and to imagine one."""
    for ordinary, seed in product((0, 300), range(20, 32)):
        handle, added, (moved, others) = laws.drifted(data, ordinary, seed)
        changes.add(handle, added)
        yield from ((handle, moved, (4.0, 1.0)), (handle, others, (0.05, 0.7)))
    for seed, count in zip(range(40, 52, 2), (5, 15, 15) * 2, strict=True):
        handle, added, others = laws.widened(data, count, seed)
        changes.add(handle, added)
        yield handle, others, (0.05, 2.0)
    for seed, (name, first) in enumerate(CORRECTED, 20):
        data_set = sets.load(data, name)
        train = sets.shuffled(data_set.train, seed)
        handle = laws.fitted(data_set, train[:first])
        laws.correct(handle, train[first : first + 3000], 40)
        yield handle, data_set.test, (0.05, 2.0)
    banking, trec, trec4, sst2 = (
        sets.load(data, n) for n in ("banking77", "trec", "trec4", "sst2")
    )
    intents = np.random.default_rng(26).permutation(banking.names).tolist()
    queues = banking.renamed({x: f"queue {n % laws.QUEUES}" for n, x in enumerate(intents)})
    for seed, data_set in ((20, banking), (22, trec4), (24, sst2), (26, queues)):
        yield _grown(data_set, seed, 800, 2000, 0.1), data_set.test, (0.05, 1.0)
    for seed, data_set in ((21, trec), (23, sst2)):
        yield _grown(data_set, seed, 500, 2500, 0), data_set.test, (0.05, 1.0)
    for count in (6, 16):  # New labels come in two changes.
        new = np.random.default_rng(count).permutation(banking.names)[:15].tolist()
        old, few = ([e for e in banking.train if (e.target in new) == m] for m in (False, True))
        handle = common.fit(banking.schema, laws.drawn(old, 20, 0), frozen=True)
        few = laws.drawn(few, count, 0)
        for part in (few[::2], few[1::2]):
            changes.add(handle, part)
        yield handle, banking.test, (0.05, 1.0)


def _signs(handle: ModelHandle, asked: Sequence[Example]) -> list[tuple[Floats, bool]]:
    """Give the terms of each possible drift that would change an answer, and whether it should."""
    names, rows, terms_of = handle.snapshot().view.columns.labels.names, [], superseding.drift_terms

    def record(around: Neighbourhood, query: int, old: int, fellows: Ints) -> Floats:
        terms = terms_of(around, query, old, fellows)
        was, now = (names[around.labels[query, n, 0]] for n in (old, fellows[0]))
        rows.append((terms, query, was, now))
        return terms

    signs = []
    with (
        patch.object(estimator, "in_blocks", lambda count, work: [work(np.arange(count))]),
        patch.object(superseding, "drift_terms", record),
        patch.object(superseding, "DRIFT", (-99, *[0] * (len(superseding.DRIFT) - 1))),
        patch("nearfit.model.boilerplate.messages", lambda *_: {}),
    ):
        for batch in (asked[start : start + 500] for start in range(0, min(len(asked), 1500), 500)):
            answers = handle.predict([example.input for example in batch], Plan(evidence=0))
            signs += [
                (terms, batch[query].target == now)
                for terms, query, was, now in rows
                if batch[query].target in (was, now) and answers[query].label == was
            ]
            rows.clear()
    return signs


# The global fit has no part in the terms, and would take most of the time.
@patch("nearfit.training.estimators.FEWEST_UNITS_TO_TRAIN", np.inf)
def drift(data: Path) -> tuple[float, ...]:
    rows = [
        (terms[1:], moved, costs[not moved])
        for handle, asked, costs in _streams(data)
        for terms, moved in _signs(handle, asked)
    ]
    fit = LogisticRegression(C=30, max_iter=1000).fit(*map(np.array, zip(*rows, strict=True)))
    return tuple(np.append(fit.intercept_, fit.coef_).round(2).tolist())


def _reaches(handle: ModelHandle, asked: Sequence[Example]) -> list[Floats]:
    """Give the terms of each input at which a drift seems likely."""
    rows, terms_of = [], superseding.reach_terms

    def record(*arguments: Any) -> Floats:
        rows.append(terms_of(*arguments))
        return rows[-1]

    with (
        patch.object(superseding, "reach_terms", record),
        patch.object(superseding, "NEGLIGIBLE", 0.3),
    ):
        handle.predict([example.input for example in asked], Plan(evidence=0))
    return rows


@patch("nearfit.training.estimators.FEWEST_UNITS_TO_TRAIN", np.inf)
def reach(data: Path) -> tuple[float, ...]:
    """Each move has what it costs to miss one of its inputs, and how many others are asked."""
    moves = [
        (partial(laws.drifted_among_its_like, data, size), 2.5, 80, seeds)
        for size, seeds in ((68, 10), (300, 10), (1500, 6))
    ]
    rows = []
    for move, cost, count, seeds in [*moves, (partial(laws.drifted, data, 0), 4.0, 500, 6)]:
        for handle, added, (moved, others) in map(move, range(20, 20 + seeds)):
            changes.add(handle, added)
            rows += [(terms[1:], True, cost) for terms in _reaches(handle, moved)]
            rows += [(terms[1:], False, 1.0) for terms in _reaches(handle, others[:count])]
    fit = LogisticRegression(C=30).fit(*map(np.array, zip(*rows, strict=True)))
    return tuple(np.append(fit.intercept_, fit.coef_).round(2).tolist())


def untried_tagger(data: Path) -> tuple[float, ...]:
    """Fit to taggers of a few sentences, whose scores are left as those of their words."""
    rows, right = [], []
    for name, step, seed in product(("conll2003", "wnut17"), (1, 3), range(4)):
        data_set = sets.load(data, name)
        with patch("nearfit.model.estimator.settings.default_confidence", lambda _: ()):
            handle = laws.fitted(data_set, laws.drawn(data_set.train, step, seed), seed)
        snapshot, asked = handle.snapshot(), data_set.test[: ASKED // 2]
        answers = handle.predict(texts := [e.input for e in asked], Plan(evidence=0))
        words = np.array([*map(len, snapshot.base.encoder.items(texts))])
        terms = confidence_terms(np.array([answer.score for answer in answers]), words)
        rows.append(terms * [1, 1, np.log(len(snapshot.view.units))])
        right += [a.target == e.target for a, e in zip(answers, asked, strict=True)]
    fit = LogisticRegression().fit(np.concatenate(rows), right)
    return tuple(np.append(fit.coef_, fit.intercept_).round(2).tolist())


if __name__ == "__main__":
    if not sets.DEV:
        sys.exit(__doc__)
    with features.cached():
        print(f"DRIFT = {drift(Path(sys.argv[1]))}", flush=True)
        print(f"REACH = {reach(Path(sys.argv[1]))}", flush=True)
        print(f"UNTRIED_TAGGER = {untried_tagger(Path(sys.argv[1]))}", flush=True)
        for task, steps in SAMPLES.items():
            cells = [(name, step) for name in steps for step in steps[name]]
            samples = [measured(Path(sys.argv[1]), *cell, seed=0) for cell in cells]
            print(f'"{task}": {pooled(task, samples)},')
