"""Run several methods on labelled examples, and set their scores side by side."""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from nearfit.api.handle import ModelHandle
from nearfit.api.results import Evaluation
from nearfit.core import metrics
from nearfit.core.errors import InputError, check_count
from nearfit.core.plan import Plan
from nearfit.core.predictions import Prediction
from nearfit.core.progress import progress
from nearfit.core.records import Example, Partial, Task, labels_of
from nearfit.formats.readers.table import listing
from nearfit.model.predict import are_sure
from nearfit.model.snapshot import Snapshot

log = logging.getLogger("nearfit")

T = TypeVar("T")

DEFAULT_METHODS = ("base", "vote", "single")
AT_ONCE = {"paper": 1, "full": 10**9}  # `full` pools the neighbours of all its inputs.
MAX_ERRORS = (0.005, 0.01, 0.02, 0.03, 0.05, 0.1, 0.2)


@dataclass(frozen=True)
class Run:
    answers: list[Prediction]
    seconds: float

    @property
    def targets(self) -> list[Any]:
        return [answer.target for answer in self.answers]


def sample(examples: Sequence[T], limit: int | None) -> list[T]:
    """Take a seeded random sample, since files are often sorted by label."""
    if limit is not None:
        check_count("limit", limit)
    chosen = np.random.default_rng(0).permutation(len(examples))[:limit]
    return [examples[number] for number in np.sort(chosen)]


def run(handle: ModelHandle, examples: Sequence[Example], plan: Plan) -> Run:
    inputs, answers = [example.input for example in examples], []
    # The first call also loads the model and prepares the memory, which is not timed.
    handle.predict(inputs[:1], replace(plan, k=1))
    began, step = time.perf_counter(), AT_ONCE.get(plan.method, 256)
    with progress(plan.method, len(inputs), "inputs") as bar:
        for start in range(0, len(inputs), step):
            answers += handle.predict(inputs[start : start + step], plan)
            bar.update(len(inputs[start : start + step]))
    seconds = time.perf_counter() - began
    # Gains are measured against the base, which `fast` leaves out where it can.
    skipped = [n for n, answer in enumerate(answers) if answer.base and answer.base.no_answer]
    for number, base in zip(
        skipped, handle.predict([inputs[n] for n in skipped], Plan("base")), strict=True
    ):
        answers[number] = replace(answers[number], base=base)
    return Run(answers, seconds)


def where_marked(gold: Any, found: Any) -> Any:
    """Leave out the entities that a partly marked text says nothing about."""
    if not isinstance(gold, Partial):
        return found
    return tuple(s for s in found if any(s.start < g.end and g.start < s.end for g in gold))


def _is_right(gold: Any, found: Any) -> bool:
    return (tuple(gold) if isinstance(gold, Partial) else gold) == where_marked(gold, found)


def summary(task: Task, examples: Sequence[Example], runs: Mapping[str, Run]) -> dict[str, Any]:
    gold = [example.target for example in examples]
    metric, methods = metrics.metric_name(task, gold), {}
    for name, own in runs.items():
        found = [*map(where_marked, gold, own.targets)]
        row = {
            "score": metrics.score(metric, gold, found),
            "ms_per_input": 1000 * own.seconds / len(gold),
        }
        if name != "base":
            bases = [*map(where_marked, gold, ((a.base or a).target for a in own.answers))]
            gain, interval = metrics.gain(metric, gold, bases, found)
            row |= metrics.changes(metric, gold, bases, found) | {"gain": gain}
            row["interval"] = interval  # type: ignore[assignment]
        if task != "score":
            right = [*map(_is_right, gold, found)]
            scores = [answer.score or 0.0 for answer in own.answers]
            row["calibration_error"] = metrics.calibration_error(scores, right)
        methods[name] = row | metrics.details(task, gold, found)
    rule = {"rule": metrics.SPAN_RULE} if task == "entities" else {}
    return {"metric": metric, **rule, "inputs": len(gold), "methods": methods}


def coverage(
    snapshot: Snapshot, gold: Sequence[Any], answers: Sequence[Prediction]
) -> list[dict[str, float | None]]:
    """For some values of `max_error`: the share that is answered, and the error among those."""
    wrong = ~np.array([*map(_is_right, gold, (answer.target for answer in answers))])
    given = {error: wrong[are_sure(snapshot, answers, error)] for error in MAX_ERRORS}
    return [
        {
            "max_error": error,
            "answered": len(own) / len(gold),
            "error": float(own.mean()) if len(own) else None,
        }
        for error, own in given.items()
    ]


def warn_of_oddities(handle: ModelHandle, examples: Sequence[Example]) -> int:
    """Give the number of test inputs that are in the memory too."""
    store = handle.store()
    with store.db.reading():
        known, clock = store.labels.read().ids, store.clock
        stored = len(store.identical([example.input for example in examples], clock))
    if unknown := {name for e in examples for name in labels_of(e.target)} - set(known):
        log.warning("The model lacks labels of the test set: %s.", listing(sorted(unknown)))
    if stored:
        log.warning("%d of the %d test inputs are in the memory too.", stored, len(examples))
    return stored


def evaluate(
    handle: ModelHandle, examples: Sequence[Example], methods: Sequence[str], k: int | None
) -> Evaluation:
    if not methods:
        raise InputError(f"No method is named. The usual ones are {', '.join(DEFAULT_METHODS)}.")
    plans = [Plan(method, k, evidence=0) for method in dict.fromkeys(methods)]
    warn_of_oddities(handle, examples)
    task, runs = handle.schema.task, {plan.method: run(handle, examples, plan) for plan in plans}
    found, gold = summary(task, examples, runs), [example.target for example in examples]
    answers = {method: own.answers for method, own in runs.items()}
    for method in runs.keys() - {"vote"} if task != "score" else ():
        curve = coverage(handle.snapshot(), gold, answers[method])
        found["methods"][method]["coverage"] = curve
    return Evaluation(found, task, [example.input for example in examples], gold, answers)
