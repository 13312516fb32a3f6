"""The three laws, on frozen models: corrections last, right examples help, and scores are true."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

import nearfit
from benchmarks import common, features, sets
from benchmarks.jobs import Job, results
from benchmarks.tables import TITLES, percent, table
from nearfit.api import bases, changes, reverting
from nearfit.api.handle import ModelHandle
from nearfit.core import metrics
from nearfit.core.plan import Plan, scope
from nearfit.core.records import Example, labels_of
from nearfit.model.estimator import estimator, ranking
from nearfit.model.predict import are_sure
from nearfit.model.scope import narrowed

SETS = {
    "trec4": "TREC, 4 classes",
    "banking4": "Banking77, 4 intents",
    "banking77": "Banking77",
    "clinc150": "CLINC150",
    "esco": "ESCO, 3,008 classes",
    "goemotions": "GoEmotions, label sets",
    "conll2003": "CoNLL-2003, entities",
    "digits": "Digits, vectors",
}
STEPS = (0, 1, 3, 5, 10, "all")  # examples a label
MOST, MOST_ASKED = 16_000, 3_100  # examples that "all" stands for, and test inputs
MAX_ERRORS = (0.02, 0.05, 0.1)
QUEUES, MOVED, CORRECTIONS = 15, 3, 5
SUBJECTS, SPILL_SIZES = ("top_up", "transfer", "cash", "card"), (300, 1500)
NEAR_COPIES = ("{} Thanks!", "Hi, {}", "{} please")
PARTS = {
    "the local fit": ("local", "log_local"),
    "the nearest example": ("nearest",),
    "the label's vector": ("centre",),
    "the map": ("map",),
    "the global fit": ("global",),
    "the count": ("count",),
    "the spelling": ("spelling",),
}
ABLATED = {
    "Banking77, 3 a label": ("banking77", 3),
    "TREC, fine": ("trec", "all"),
    "ESCO, 1,500": ("esco", 1500),
}


def fitted(data_set: sets.DataSet, examples: Sequence[Example], seed: int = 0) -> ModelHandle:
    """Every label of a set of texts is there by its name."""
    names = dict.fromkeys(data_set.names if _has_names(data_set) else ())
    return bases.fit(data_set.schema, examples, names, bases.Training(frozen=True, seed=seed))


def _has_names(data_set: sets.DataSet) -> bool:
    return data_set.schema.kind == "text" and data_set.schema.task != "entities"


def drawn(examples: Sequence[Example], step: int | str, seed: int) -> list[Example]:
    """Draw all, a number at random if it is over 100, or else that many for each label."""
    examples, counts, chosen = sets.shuffled(list(examples), seed), Counter[str](), []
    if isinstance(step, str) or step > 100:
        return examples[: MOST if isinstance(step, str) else step]
    for example in examples:
        if any(counts[name] < step for name in labels_of(example.target)):
            counts.update(set(labels_of(example.target)))
            chosen.append(example)
    return chosen


def judged(handle: ModelHandle, test: Sequence[Example], **where: str) -> dict[str, Any]:
    plan, gold = Plan(evidence=0, **scope(where, None)), [example.target for example in test]
    answers = handle.predict([example.input for example in test], plan)
    predicted = [answer.target for answer in answers]
    right = np.array([a == b for a, b in zip(gold, predicted, strict=True)])
    snapshot = narrowed(handle.snapshot(), plan)
    given = {error: right[are_sure(snapshot, answers, error)] for error in MAX_ERRORS}
    return {
        "score": metrics.score(metrics.metric_name(handle.schema.task, gold), gold, predicted),
        "calibration": metrics.calibration_error(
            [answer.score for answer in answers], right.tolist()
        ),
        "too_sure": float(np.mean([answer.score for answer in answers]) - right.mean()),
        "errors": [[error, len(sure), int((~sure).sum())] for error, sure in given.items()],
    }


def _asked(data_set: sets.DataSet) -> list[Example]:
    return sets.shuffled(data_set.test, 0)[:MOST_ASKED]


def _cached(work: Callable[..., dict[str, Any]]) -> Callable[..., dict[str, Any]]:
    return features.cached()(work)


@_cached
def growth(data: Path, name: str, step: int | str, seed: int) -> dict[str, Any]:
    data_set = sets.load(data, name)
    examples = drawn(data_set.train, step, seed)
    return judged(fitted(data_set, examples, seed), _asked(data_set)) | {"examples": len(examples)}


@_cached
def lasting(data: Path, name: str, seed: int) -> dict[str, Any]:
    """Fit 2,000 examples, add 20 that contradict their surroundings, double the memory, refit."""
    data_set, random = sets.load(data, name), np.random.default_rng(seed)
    train = sets.shuffled(data_set.train, seed)
    size = min(2000, len(train) // 2 - 10)
    handle, odd = fitted(data_set, train[:size], seed), train[size : size + 20]
    odd = [
        replace(e, target=str(random.choice(sorted({*data_set.names} - {e.target})))) for e in odd
    ]
    if data_set.schema.kind == "text":
        copies = [replace(e, input=form.format(e.input)) for e in odd for form in NEAR_COPIES]
    else:
        copies = [replace(e, input=e.input + random.normal(0, 0.5, 64).astype("f4")) for e in odd]
    changes.add(handle, odd)
    scores = [judged(handle, copies)["score"]]
    changes.add(handle, train[size + 20 : 2 * size + 20])
    scores.append(judged(handle, copies)["score"])
    nearfit.Model(handle).refit()
    return {"scores": [*scores, judged(handle, copies)["score"]]}


def drifted(
    data: Path, ordinary: int, seed: int
) -> tuple[ModelHandle, list[Example], list[list[Example]]]:
    """Banking77's intents lie in 15 queues, and three move.

    Gives a model of 1,500 examples from before; five corrections for each, and `ordinary` rows of
    the other intents; and the test inputs of the moved intents, and of the others.
    """
    data_set, random = sets.load(data, "banking77"), np.random.default_rng(seed)
    intents = random.permutation(data_set.names).tolist()
    old = {intent: number % QUEUES for number, intent in enumerate(intents)}
    new = old | {x: (old[x] + random.integers(1, QUEUES)) % QUEUES for x in intents[:MOVED]}

    def queued(examples: Sequence[Example], queues: dict[str, int]) -> list[Example]:
        return [replace(e, target=f"queue {queues[str(e.target)]}") for e in examples]

    def parted(examples: Sequence[Example]) -> list[list[Example]]:
        return [[e for e in examples if (e.target in intents[:MOVED]) == m] for m in (True, False)]

    train = sets.shuffled(data_set.train, seed)
    handle = common.fit(data_set.schema, queued(train[:1500], old), frozen=True)
    moved, others = parted(train[1500:])
    added = queued(drawn(moved, CORRECTIONS, seed) + others[:ordinary], new)
    return handle, added, [queued(part, new) for part in parted(data_set.test)]


@_cached
def drift(data: Path, ordinary: int, seed: int) -> dict[str, Any]:
    """`before` is the other intents' score with the ordinary rows, and without the corrections."""
    handle, added, (moved, others) = drifted(data, ordinary, seed)
    changes.add(handle, added[len(added) - ordinary :])
    before = judged(handle, others)["score"]
    if ordinary:
        reverting.undo(handle, None)
    changes.add(handle, added)
    return judged(handle, others) | {"before": before, "moved": judged(handle, moved)["score"]}


def drifted_among_its_like(
    data: Path, size: int, seed: int
) -> tuple[ModelHandle, list[Example], list[list[Example]]]:
    """Like intents share a queue, as real ones do, and one of them moves.

    Gives a model of `size` examples from before; five corrections; and the test inputs of the moved
    intent, and of the others in its old queue.
    """

    def queue(example: Example) -> str:
        return next((word for word in SUBJECTS if word in str(example.target)), "")

    data_set = sets.load(data, "banking77")
    train = sets.shuffled([*filter(queue, data_set.train)], seed)
    intent, old = train[0].target, queue(train[0])
    new = str(np.random.default_rng(seed).choice([word for word in SUBJECTS if word != old]))
    stored = [replace(e, target=queue(e)) for e in train[:size]]
    added, moved = (
        [replace(e, target=new) for e in part if e.target == intent]
        for part in (train[size:], data_set.test)
    )
    others = [
        replace(e, target=old) for e in data_set.test if queue(e) == old and e.target != intent
    ]
    return common.fit(data_set.schema, stored, frozen=True), added[:CORRECTIONS], [moved, others]


@_cached
def spill(data: Path, size: int, seed: int) -> dict[str, Any]:
    handle, added, (moved, others) = drifted_among_its_like(data, size, seed)
    before = judged(handle, others)["score"]
    changes.add(handle, added)
    return judged(handle, others) | {"before": before, "moved": judged(handle, moved)["score"]}


def widened(data: Path, count: int, seed: int) -> tuple[ModelHandle, list[Example], list[Example]]:
    """Eight intents are new to the 15 queues, and nothing moves.

    Gives a model without them, `count` examples of each, and the other intents' test inputs.
    """
    data_set = sets.load(data, "banking77")
    intents = np.random.default_rng(seed).permutation(data_set.names).tolist()

    def queued(examples: Sequence[Example], new: bool) -> list[Example]:
        chosen = [e for e in examples if (e.target in intents[:8]) == new]
        chosen = drawn(chosen, count, seed) if new else chosen
        return [replace(e, target=f"queue {intents.index(e.target) % QUEUES}") for e in chosen]

    train = sets.shuffled(data_set.train, seed)
    handle = common.fit(data_set.schema, queued(train[:1500], False), frozen=True)
    return handle, queued(train[1500:], True), queued(data_set.test, False)


@_cached
def widening(data: Path, seed: int) -> dict[str, Any]:
    handle, added, others = widened(data, 15, seed)
    before = judged(handle, others)["score"]
    changes.add(handle, added)
    return judged(handle, others) | {"before": before}


def correct(handle: ModelHandle, examples: Sequence[Example], at_once: int = 20) -> None:
    """Add only those examples that are answered wrongly when their turn comes."""
    for start in range(0, len(examples), at_once):
        batch = examples[start : start + at_once]
        answers = handle.predict([example.input for example in batch], Plan(evidence=0))
        changes.add(
            handle, [e for e, a in zip(batch, answers, strict=True) if a.target != e.target]
        )


@_cached
def corrected(data: Path, name: str, seed: int) -> dict[str, Any]:
    data_set = sets.load(data, name)
    train = sets.shuffled(data_set.train, seed)
    handle = fitted(data_set, train[:1500], seed)
    before = judged(handle, _asked(data_set))["score"]
    correct(handle, train[1500:4500])
    return judged(handle, _asked(data_set)) | {"before": before}


@_cached
def rare(data: Path, seed: int) -> dict[str, Any]:
    """Of Banking77's labels, 64 have 40 examples. The other 13 get three each."""
    data_set = sets.load(data, "banking77")
    new = np.random.default_rng(seed).permutation(data_set.names)[:13].tolist()
    common_ones, few = (
        [e for e in data_set.train if (e.target in new) == m] for m in (False, True)
    )
    handle = common.fit(data_set.schema, drawn(common_ones, 40, seed), frozen=True)
    changes.add(handle, drawn(few, 3, seed))
    asked = [example for example in data_set.test if example.target in new]
    before = judged(handle, asked)["score"]
    nearfit.Model(handle).refit()
    return judged(handle, asked) | {"before": before}


@_cached
def flipped(data: Path, seed: int) -> dict[str, Any]:
    data_set, random = sets.load(data, "banking77"), np.random.default_rng(seed)
    train = drawn(data_set.train, "all", seed)
    noisy = [
        replace(e, target=str(random.choice(sorted({*data_set.names} - {e.target}))))
        if n % 10 == 0
        else e
        for n, e in enumerate(train)
    ]
    clean, dirty = (
        judged(fitted(data_set, examples, seed), data_set.test) for examples in (train, noisy)
    )
    return dirty | {"before": clean["score"]}


@_cached
def customers(data: Path, seed: int) -> dict[str, Any]:
    """A model of 2,000 examples gets customers with 5, 20, 100 and 1,000 right examples."""
    data_set = sets.load(data, "banking77")
    train = [replace(e, meta={"customer": "other"}) for e in sets.shuffled(data_set.train, seed)]
    handle, scores, first = fitted(data_set, train[:2000], seed), {}, 2000
    scores["no filter"] = judged(handle, data_set.test)
    for count in (0, 5, 20, 100, 1000):
        batch, first = train[first : first + count], first + count
        changes.add(handle, [replace(e, meta={"customer": str(count)}) for e in batch])
        scores[str(count)] = judged(handle, data_set.test, customer=str(count))
    return {"scores": scores}


@contextmanager
def _without(part: str) -> Iterator[None]:
    places = [ranking.SIGNALS.index(name) for name in PARTS.get(part, ())]

    def fewer(*arguments: Any) -> ranking.Signals:
        signals = ranking.signals(*arguments)
        signals.values[..., places] = 0
        return signals

    with patch.object(estimator, "signals", fewer):
        yield


def ablated(data: Path, part: str, seed: int) -> dict[str, Any]:
    with _without(part):
        return {
            "scores": [growth(data, name, step, seed)["score"] for name, step in ABLATED.values()]
        }


def _cells() -> Iterator[tuple[str, int | str]]:
    yield from (("banking77", 300), ("esco", 1500))
    for name in SETS:
        for step in STEPS[name in ("conll2003", "digits") :]:  # Those two cannot start from names.
            yield name, step


def _seeds(name: str, step: int | str) -> Sequence[int]:
    """Several draws, where they differ and are quick."""
    return common.SEEDS[:1] if step in (0, "all") or name in ("esco", "conll2003") else common.SEEDS


DRAWS, CORRECTED = range(8), ("banking77", "trec", "sst2")
JOBS = [
    *(Job(growth, (name, step, seed)) for name, step in _cells() for seed in _seeds(name, step)),
    *(Job(lasting, (name, seed)) for name in ("banking77", "digits") for seed in common.SEEDS),
    *(Job(drift, (ordinary, seed)) for ordinary in (0, 300) for seed in DRAWS),
    *(Job(spill, (size, seed)) for size in SPILL_SIZES for seed in DRAWS),
    *(Job(corrected, (name, 0)) for name in CORRECTED),
    *(Job(work, (seed,)) for work in (rare, widening) for seed in common.SEEDS),
    *(Job(work, (0,)) for work in (flipped, customers)),
    *(Job(ablated, (part, 0)) for part in ("nothing", *PARTS)),
]


def _mean(runs: Sequence[dict[str, Any]], key: str) -> float:
    return float(np.mean([run[key] for run in runs]))


def _error(runs: Sequence[dict[str, Any]]) -> str:
    """Give the error among the answers that `max_error` 0.05 lets through, and their number."""
    given, wrong = np.sum([run["errors"][MAX_ERRORS.index(0.05)][1:] for run in runs], 0)
    return f"{wrong / given:.1%} of {given:,}" if given else "none given"


def _growth_table(cell: Callable[[list[dict[str, Any]]], str]) -> str:
    rows = [
        [title, *(cell(runs) if (runs := results(growth, name, step)) else "" for step in STEPS)]
        for name, title in SETS.items()
    ]
    return table(["Examples a label", *map(str, STEPS)], rows)


def _trials() -> Iterator[tuple[str, float | None, list[dict[str, Any]]]]:
    """Yield what was tried, the score before it, and its runs."""
    for name, step, title in (("banking77", 300, "Banking77"), ("esco", 1500, "ESCO")):
        yield f"{title}, {step:,} examples drawn at random", None, results(growth, name, step)
    named = [
        *(
            (
                f"The other intents, after that move{more}",
                [Job(drift, (rows, n)).result() for n in DRAWS],
            )
            for rows, more in ((0, ""), (300, " among 300 rows"))
        ),
        *(
            (
                f"Like intents that share a moved one's queue, {size:,} examples",
                [Job(spill, (size, n)).result() for n in DRAWS],
            )
            for size in SPILL_SIZES
        ),
        ("The other intents, after eight new ones join the queues", results(widening)),
        ("A tenth of Banking77's labels flipped", results(flipped)),
        ("13 labels with 3 examples among 64 with 40: a refit", results(rare)),
        *((f"{TITLES[n]}: only wrong answers corrected", results(corrected, n)) for n in CORRECTED),
    ]
    for title, runs in named:
        yield title, _mean(runs, "before") if runs and all(runs) else None, runs
    for run in results(customers):
        for count, scores in run["scores"].items():
            if count.isdigit():
                yield (
                    f"`--where`, with {int(count):,} examples",
                    run["scores"]["0"]["score"],
                    [scores],
                )


def tables() -> dict[str, str]:
    last = [
        [
            f"Near copies of 20 corrections, {SETS[name]}",
            *(percent([s]) for s in np.mean(scores, 0)),
        ]
        for name in ("banking77", "digits")
        if (scores := [run["scores"] for run in results(lasting, name)])
    ]
    for rows, title in ((0, "five corrections each"), (300, "the same among 300 rows")):
        runs = [run for seed in DRAWS if (run := Job(drift, (rows, seed)).result())]
        last.append(
            [f"Three intents that moved, {title}", percent(r["moved"] for r in runs), "", ""]
        )
    for size in SPILL_SIZES:
        runs = [run for seed in DRAWS if (run := Job(spill, (size, seed)).result())]
        title = f"One that moved from among like intents, {size:,} examples"
        last.append([title, percent(run["moved"] for run in runs), "", ""])
    trials = [
        [
            title,
            percent([before]),
            percent([_mean(runs, "score")]),
            f"{_mean(runs, 'calibration'):.2f}",
            _error(runs),
        ]
        for title, before, runs in _trials()
        if runs and all(runs)
    ]
    ablation = [
        [part.capitalize(), *(percent([score]) for score in run["scores"])]
        for part in ("nothing", *PARTS)
        for run in results(ablated, part)
    ]
    return {
        "lasting": table(["", "At once", "Memory doubled", "After `refit`"], last),
        "growth": _growth_table(lambda runs: percent(run["score"] for run in runs)),
        "calibration": _growth_table(lambda runs: f"{_mean(runs, 'calibration'):.2f}"),
        "max error": _growth_table(_error),
        "trials": table(["", "Before", "After", "Calibration error", "Wrong at 0.05"], trials),
        "ablation": table(["Without", *ABLATED], ablation),
    }
