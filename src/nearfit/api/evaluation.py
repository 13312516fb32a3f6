"""Run several methods on labelled examples, and set their scores side by side."""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from nearfit.api import answering
from nearfit.api.handle import ModelHandle
from nearfit.api.results import Evaluation
from nearfit.core import metrics
from nearfit.core.errors import InputError, check_count
from nearfit.core.plan import Plan
from nearfit.core.predictions import Prediction
from nearfit.core.progress import progress
from nearfit.core.records import (
    Example,
    Partial,
    Schema,
    Target,
    Task,
    Taxonomy,
    example_json,
    for_output,
    labels_of,
    renamed,
    target_value,
)
from nearfit.formats.readers.table import listing
from nearfit.model.predict import are_sure
from nearfit.model.taxonomy import lineage
from nearfit.store.examples import Store

log = logging.getLogger("nearfit")

T = TypeVar("T")

DEFAULT_METHODS = ("base", "vote", "single")
AT_ONCE = {"paper": 1, "full": 10**9}  # `full` pools the neighbours of all its inputs.
MAX_ERRORS = (0.005, 0.01, 0.02, 0.03, 0.05, 0.1, 0.2)


@dataclass(frozen=True)
class Run:
    answers: list[Prediction]
    seconds: float
    ranks: list[float]  # of each input's first right label among the scores, from 1

    @property
    def targets(self) -> list[Any]:
        return [answer.target for answer in self.answers]


def sample(examples: Sequence[T], limit: int | None) -> list[T]:
    """Take a seeded random sample, since files are often sorted by label."""
    if limit is not None:
        check_count("limit", limit)
    chosen = np.random.default_rng(0).permutation(len(examples))[:limit]
    return [examples[number] for number in np.sort(chosen)]


def _ranks(answers: Sequence[Prediction], examples: Sequence[Example]) -> list[float]:
    ranks, labels, columns = [], None, dict[str, int]()
    for answer, example in zip(answers, examples, strict=True):
        if (scores := answer.packed_scores).labels is not labels:
            labels, columns = scores.labels, {x: n for n, x in enumerate(scores.labels)}
        ranks.append(scores.rank([columns[x] for x in labels_of(example.target) if x in columns]))
    return ranks


def _lightened(answer: Prediction) -> Prediction:
    """A whole test set's scores for thousands of labels would fill the memory."""
    if not answer.top_labels:
        return answer
    return answer.having(
        scores=answer.top_scores(), base=answer.base and answer.base.having(scores={})
    )


def run(handle: ModelHandle, examples: Sequence[Example], plan: Plan) -> Run:
    answers, ranks = [], []
    # The first call also loads the model and prepares the memory, which is not timed.
    handle.predict_for(examples[:1], replace(plan, k=1))
    began, step = time.perf_counter(), AT_ONCE.get(plan.method, 256)
    with progress(plan.method, len(examples), "inputs") as bar:
        for start in range(0, len(examples), step):
            given = handle.predict_for(batch := examples[start : start + step], plan)
            ranks += _ranks(given, batch)
            answers += [*map(_lightened, given)]
            bar.update(len(batch))
    seconds = time.perf_counter() - began
    # Gains are measured against the base, which `fast` leaves out where it can.
    skipped = [n for n, answer in enumerate(answers) if answer.base and answer.base.no_answer]
    bases = handle.predict_for([examples[number] for number in skipped], Plan("base"))
    for number, base in zip(skipped, bases, strict=True):
        answers[number] = replace(answers[number], base=base)
    return Run(answers, seconds, ranks)


def where_marked(gold: Target, given: Any) -> Any:
    """Leave out the entities that a partly marked text says nothing about."""
    if not isinstance(gold, Partial):
        return given
    return tuple(s for s in given if any(s.start < g.end and g.start < s.end for g in gold))


def is_right(gold: Any, given: Any) -> bool:
    return (tuple(gold) if isinstance(gold, Partial) else gold) == where_marked(gold, given)


def outcome(gold: Any, before: Any, after: Any) -> str:
    """Name a change of answer. A number is fixed if it comes nearer."""
    if isinstance(gold, float) and None not in (before, after):
        sign = metrics.change("pearson", gold, before, after)
    else:
        sign = is_right(gold, after) - is_right(gold, before)
    return ("changed", "fixed", "broken")[sign]


def _by_level(
    metric: str, taxonomy: Taxonomy, gold: Sequence[Any], given: Sequence[Any]
) -> list[float | None]:
    """Score the answers' ancestors at each depth, from the top. A label higher up is its own."""
    lines = {x: lineage(taxonomy, x) for t in (*gold, *given) for x in labels_of(t or ())}
    levels = (
        {label: line[min(depth, len(line) - 1)] for label, line in lines.items()}
        for depth in range(max(map(len, lines.values()), default=0))
    )
    return [
        metrics.score(metric, *([renamed(t, level) for t in part] for part in (gold, given)))
        for level in levels
    ]


def summary(
    task: Task, examples: Sequence[Example], runs: Mapping[str, Run], store: Store
) -> dict[str, Any]:
    gold, labels = [example.target for example in examples], store.labels.read()
    seen = store.labels.counts(used_only=True)
    metric, methods = metrics.metric_name(task, gold), {}
    for name, result in runs.items():
        given = [*map(where_marked, gold, result.targets)]
        row: dict[str, Any] = {
            "score": metrics.score(metric, gold, given),
            "ms_per_input": 1000 * result.seconds / len(gold),
        }
        if name != "base":
            bases = [*map(where_marked, gold, ((a.base or a).target for a in result.answers))]
            gain, interval = metrics.gain(metric, gold, bases, given)
            row |= metrics.changes(metric, gold, bases, given) | {"gain": gain}
            row["interval"] = interval
        if task != "score":
            right = [*map(is_right, gold, given)]
            scores = [answer.score or 0.0 for answer in result.answers]
            row["calibration_error"] = metrics.calibration_error(scores, right)
        if task in ("class", "multilabel"):
            ranks = np.array(
                [rank for rank, t in zip(result.ranks, gold, strict=True) if t] or [np.inf]
            )
            row |= {"top_5": float((ranks <= 5).mean()), "mrr": float((1 / ranks).mean())}
        if task == "class" and (unseen := [n for n, x in enumerate(gold) if x not in seen]):
            row["unseen"] = {
                "inputs": len(unseen),
                "score": float(np.mean([given[n] == gold[n] for n in unseen])),
                "pollution": float(np.mean([given[n] in seen for n in unseen])),
            }
        if labels.inner:
            row["levels"] = _by_level(metric, labels.taxonomy, gold, given)
        methods[name] = row | metrics.details(task, gold, given)
    rule = {"rule": metrics.SPAN_RULE} if task == "entities" else {}
    return {"metric": metric, **rule, "inputs": len(gold), "methods": methods}


def coverage(
    handle: ModelHandle, examples: Sequence[Example], answers: Sequence[Prediction]
) -> list[dict[str, float | None]]:
    """For some values of `max_error`: the share that is answered, and the error among those."""
    wrong = ~np.array(
        [is_right(e.target, a.target) for e, a in zip(examples, answers, strict=True)]
    )
    sure = np.zeros((len(MAX_ERRORS), len(examples)), bool)
    for theirs, numbers in handle.by_tenant(examples):
        snapshot, part = theirs.snapshot(), [answers[number] for number in numbers]
        sure[:, numbers] = [are_sure(snapshot, part, error) for error in MAX_ERRORS]
    return [
        {
            "max_error": error,
            "answered": float(given.mean()),
            "error": float(wrong[given].mean()) if given.any() else None,
        }
        for error, given in zip(MAX_ERRORS, sure, strict=True)
    ]


def warn_of_oddities(handle: ModelHandle, examples: Sequence[Example], whose: str = "") -> int:
    """Give the number of test inputs that are in the memory too."""
    store = handle.store()
    with store.reading():
        known = store.labels.read().known
        stored = len(store.identical_to(examples))
    if unknown := {name for e in examples for name in labels_of(e.target)} - set(known):
        log.warning(
            "The %smodel lacks labels of the test set: %s.", whose, listing(sorted(unknown))
        )
    if stored:
        log.warning(
            "%d of the %d test inputs are in the %smemory too.", stored, len(examples), whose
        )
    return stored


def _comparison(task: Task, examples: Sequence[Example], before: Run, after: Run) -> dict[str, Any]:
    """Give the score `before`, the gain over it, and the changed answers: broken ones first."""
    gold = [example.target for example in examples]
    old, new = ([*map(where_marked, gold, result.targets)] for result in (before, after))
    metric = metrics.metric_name(task, gold)
    gain, interval = metrics.gain(metric, gold, old, new)
    changed = [
        {"row": row}
        | {name: value for name, value in example_json(task, example).items() if name != "id"}
        | {"before": target_value(task, was), "after": target_value(task, now)}
        | {"outcome": outcome(example.target, was, now)}
        for row, (example, was, now) in enumerate(zip(examples, old, new, strict=True), 1)
        if was != now
    ]
    changed.sort(key=lambda row: row["outcome"])
    figures = {"score": metrics.score(metric, gold, old), "gain": gain, "interval": interval}
    return figures | metrics.changes(metric, gold, old, new) | {"changed": changed}


def _check_comparable(handle: ModelHandle, other: ModelHandle) -> None:
    def said(schema: Schema) -> str:
        outputs = ", ".join(sorted(f"{column.name} ({column.task})" for column in schema.targets))
        fields = ", ".join(sorted(f"{field.name} ({field.kind})" for field in schema.fields))
        size = f" of width {schema.width}" * bool(schema.width) + f" of {fields}" * bool(fields)
        return f"{outputs or schema.task} on {schema.kind} input{size}"

    ours, theirs = said(handle.schema), said(other.schema)
    if ours != theirs:
        raise InputError(
            f"This model is for {ours}, but {other.folder.path} is for {theirs}. "
            "Give --against a model of the same kind."
        )


def evaluate(
    handle: ModelHandle,
    examples: Sequence[Example],
    methods: Sequence[str],
    k: int | None,
    against: ModelHandle | None = None,
    fail_under: float | Mapping[str, float] | None = None,
) -> Evaluation:
    """`against` and `fail_under` judge `single`, or the last method if that is not among them."""
    schema, least = handle.schema, fail_under
    if isinstance(least, Mapping):
        gates = answering.by_output(schema, least, "--fail-under")
    else:
        gates = {} if least is None else dict.fromkeys(schema.outputs, least)
    for least in gates.values():
        if not (isinstance(least, Real) and -1 <= least <= 1):
            raise InputError(f"--fail-under is {least!r}. Give a fraction, such as 0.9.")
    if against:
        _check_comparable(handle, against)
    if not methods:
        raise InputError(f"No method is named. The default ones are {', '.join(DEFAULT_METHODS)}.")
    plans = [answering.plans(schema, Plan(m, k, evidence=0)) for m in dict.fromkeys(methods)]
    taught = {name: for_output(name, examples) for name in schema.outputs}
    for name in (name for name in gates if name and not taught[name]):
        raise InputError(
            f"No test example gives {name!r}, so --fail-under cannot judge it. Add that column, "
            "or name the outputs to judge, as in --fail-under OUTPUT=0.9."
        )
    results = {
        name: _of_one(
            theirs,
            [*taught[name].values()],
            [each[name] for each in plans],
            against and against.for_output(name),
            gates.get(name),
        )
        for name, theirs in handle.outputs().items()
        if taught[name] or not name
    }
    if not schema.targets:
        return results[""]
    for name, result in results.items():
        result.stand_for([*taught[name]])
    return Evaluation.of_several(results, [example.input for example in examples])


def _of_one(
    handle: ModelHandle,
    examples: Sequence[Example],
    plans: Sequence[Plan],
    against: ModelHandle | None,
    fail_under: float | None,
) -> Evaluation:
    warn_of_oddities(handle, examples)
    task, runs = handle.schema.task, {plan.method: run(handle, examples, plan) for plan in plans}
    figures = summary(task, examples, runs, handle.store())
    answers = {method: result.answers for method, result in runs.items()}
    for method in runs.keys() - {"vote"} if task != "score" else ():
        curve = coverage(handle, examples, answers[method])
        figures["methods"][method]["coverage"] = curve
    judged = "single" if "single" in runs else plans[-1].method
    if against:
        warn_of_oddities(against, examples, "other ")
        theirs = run(against, examples, Plan(judged, plans[0].k, evidence=0))
        figures["against"] = {"method": judged} | _comparison(task, examples, theirs, runs[judged])
        answers["against"] = theirs.answers
    if fail_under is not None:
        score = figures["methods"][judged]["score"]
        figures["gate"] = {"method": judged, "fail_under": float(fail_under)}
        figures["passed"] = score is not None and score >= float(fail_under)
    return Evaluation.of_one(figures, task, examples, answers)
