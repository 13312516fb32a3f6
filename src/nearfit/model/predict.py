"""One prediction, from top to bottom: encode, estimate, decode."""

import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Protocol
from weakref import WeakKeyDictionary

import numpy as np

from nearfit.core import threads
from nearfit.core.arrays import Floats
from nearfit.core.errors import InputError
from nearfit.core.plan import Pace, Plan
from nearfit.core.predictions import Prediction
from nearfit.core.records import Input, Record, labels_of, relabelled, texts_in
from nearfit.encoders.encoder import LAST, WORDS, Blocks, Item
from nearfit.encoders.ngrams import trigrams
from nearfit.model import boilerplate
from nearfit.model.base import INPUTS_AT_ONCE, Base
from nearfit.model.estimator import estimator, local, screening
from nearfit.model.estimator.documents import across_sentences
from nearfit.model.estimator.local import Neighbours
from nearfit.model.estimator.ranking import Priors
from nearfit.model.evidence import evidence_of, overridden, with_mentions, with_synonyms
from nearfit.model.margins import margins, nearness
from nearfit.model.snapshot import Snapshot
from nearfit.model.tasks.output import Calibration
from nearfit.model.taxonomy import MANY_LABELS

log = logging.getLogger("nearfit")

CHARACTERS_AT_ONCE, SCORES_AT_ONCE = 200_000, 4_000_000
_paces: WeakKeyDictionary[Base, Pace] = WeakKeyDictionary()  # of the local fit


@dataclass
class Estimates:
    values: Floats  # [U, C]
    rungs: list[str]  # for each input, the last step that shaped them
    late: list[bool]  # for each input, whether its time ran out
    near: Neighbours | None = None  # None if no example is stored
    names: Neighbours | None = None


class GradientSteps(Protocol):
    """The methods that train a copy of the base. They need torch, so the caller brings them."""

    def answers(
        self, snapshot: Snapshot, inputs: Sequence[Input], plan: Plan
    ) -> Iterator[Prediction]: ...

    def refine(
        self,
        snapshot: Snapshot,
        values: Floats,
        near: Neighbours,
        items: Sequence[Item],
        plan: Plan,
    ) -> list[bool | None]: ...


def require_labels(snapshot: Snapshot) -> None:
    if not snapshot.view.columns.count:
        raise InputError("The model has no labels to answer with. Add an example or a label first.")


def predict(
    snapshot: Snapshot, inputs: Sequence[Input], plan: Plan, steps: GradientSteps | None = None
) -> list[Prediction]:
    require_labels(snapshot)
    real = [value for value in inputs if not is_blank(value)]
    if steps and plan.method in ("paper", "full") and len(snapshot.view.units) and real:
        coming = steps.answers(snapshot, real, plan)
    else:
        coming = (
            a
            for chunk in chunks(snapshot, real)
            for a in _packed(snapshot, _answers(snapshot, chunk, plan, steps))
        )
    task = snapshot.store.schema.task
    with threads.one_blas_thread:
        answers = [
            Prediction(task, no_answer="blank") if is_blank(value) else next(coming)
            for value in inputs
        ]
    if not plan.max_error:
        return answers
    sure = are_sure(snapshot, answers, plan.max_error)
    return [answer if ok else answer.withheld() for answer, ok in zip(answers, sure, strict=True)]


def _packed(snapshot: Snapshot, answers: Iterable[Prediction]) -> Iterator[Prediction]:
    """Let go of a chunk's dense scores, where labels are many."""
    for answer in answers:
        if snapshot.view.columns.count > MANY_LABELS:
            base = answer.base and answer.base.having(scores=answer.base.packed_scores.sparse())
            answer = answer.having(scores=answer.packed_scores.sparse(), base=base)
        yield answer


def are_sure(snapshot: Snapshot, answers: Sequence[Prediction], max_error: float) -> list[bool]:
    """Each answer is held to the threshold of whatever gave it."""
    least = {
        rung: snapshot.scorer(rung).least_score(max_error) for rung in {a.rung for a in answers}
    }
    return [answer.score is None or answer.score >= least[answer.rung] for answer in answers]


def _answers(
    snapshot: Snapshot, inputs: Sequence[Input], plan: Plan, steps: GradientSteps | None
) -> list[Prediction]:
    encoder = snapshot.encoder
    items = encoder.items(inputs)
    by_place = _from_the_words(snapshot, inputs, items, plan) if plan.method == "fast" else {}
    if rest := [number for number in range(len(items)) if number not in by_place]:
        every = bool(snapshot.base.global_fit) and plan.method not in ("base", "vote")
        blocks = encoder.encode(left := [items[n] for n in rest], every)
        answers, estimates = from_blocks(
            snapshot, asked := [inputs[n] for n in rest], left, blocks, plan, steps
        )
        if plan.method != "vote" and (
            messages := boilerplate.messages(snapshot, asked, estimates.near)
        ):
            left = encoder.items(texts := list(messages.values()))
            again = from_blocks(snapshot, texts, left, encoder.encode(left, every), plan, steps)[0]
            for number, answer in zip(messages, again, strict=True):
                answers[number] = answer.having(base=answers[number].base)
        by_place |= zip(rest, answers, strict=True)
    if plan.method not in ("base", "vote"):  # A stored example with the very same input wins.
        view, ids = snapshot.view, snapshot.view.columns.labels.ids
        for number, twin in snapshot.store.identical(inputs, view.clock, view.among).items():
            target: Any = twin.target
            for name in {*labels_of(target)} - {*ids} if plan.labels else ():
                target = relabelled(target, name, None)
            exact = snapshot.base.output.certain(target, twin.input, ids, snapshot.settings.repeats)
            by_place[number] = overridden(exact, by_place[number], twin, plan.evidence)
    return [by_place[number] for number in range(len(items))]


def from_blocks(
    snapshot: Snapshot,
    inputs: Sequence[Input],
    items: Sequence[Item],
    blocks: Blocks,
    plan: Plan,
    steps: GradientSteps | None = None,
) -> tuple[list[Prediction], Estimates]:
    columns = snapshot.view.columns
    base, estimates = estimate(snapshot, inputs, items, blocks, plan, steps)
    answers = bases = columns.answers(base, inputs, items, snapshot.settings.base.calibration)
    if (rung := estimates.rungs[0]) != "base":
        calibration = snapshot.scorer(rung).calibration
        calibration = Calibration(cut=calibration.cut) if rung == "vote" else calibration
        answers = columns.answers(estimates.values, inputs, items, snapshot.scaled(calibration))
    return _finished(snapshot, answers, bases, items, estimates, plan.evidence), estimates


def _finished(
    snapshot: Snapshot,
    answers: Sequence[Prediction],
    bases: Sequence[Prediction],
    items: Sequence[Item],
    estimates: Estimates,
    count: int,
) -> list[Prediction]:
    """Add to each answer its evidence, and what else is known of it."""
    if snapshot.base.output.by_word:
        answers = with_mentions(snapshot, answers, items, estimates.near, estimates.values, count)
        evidence = [answer.evidence for answer in answers]
    else:
        evidence = evidence_of(snapshot, estimates.near, len(answers), count)
    if count and estimates.names and snapshot.view.columns.labels.taxonomy:
        evidence = with_synonyms(snapshot, answers, evidence, estimates.names, count)
    leads = margins(snapshot, answers, estimates.values, estimates.near)
    rows = (
        answers,
        bases,
        evidence,
        estimates.rungs,
        estimates.late,
        leads,
        nearness(items, estimates.near),
    )
    return [
        answer.having(
            base=base,
            evidence=shown,
            rung=rung,
            stopped_early=late,
            margin=margin,
            nearness=near,
        )
        for answer, base, shown, rung, late, margin, near in zip(*rows, strict=True)
    ]


def estimate(
    snapshot: Snapshot,
    inputs: Sequence[Input],
    items: Sequence[Item],
    blocks: Blocks,
    plan: Plan,
    steps: GradientSteps | None = None,
) -> tuple[Floats, Estimates]:
    """Give the base's estimate, and that of the method, as far as there is time for it."""
    model, view, count = snapshot.base, snapshot.view, len(items)
    base, fields = view.columns.from_head(model.head.logits(blocks, items)), model.features.fields
    estimates = Estimates(base, ["base"] * count, [False] * count)
    if plan.method == "vote" and len(view.units):
        stored, last = snapshot.in_last_layer(), model.features.only(LAST)
        near = local.vote(stored, last.unwhitened(last.join(blocks)), plan.k or local.VOTERS)
        votes = local.weighted_targets(stored, view.columns, near.units, near.weights)
        return base, Estimates(votes, ["vote"] * count, estimates.late, near)
    if plan.method in ("base", "vote", "paper", "full"):
        return base, estimates
    if not (len((known := snapshot.knowledge()).memory) or view.columns.labels.descriptions):
        return base, estimates
    if not (pace := _paces.setdefault(model, Pace())).allows(len(base), plan.deadline):
        return base, replace(estimates, late=[True] * count)

    began, queries = time.monotonic(), model.features.join(blocks)
    priors = Priors(None if snapshot.settings.origin == "unused" else base)
    inputs = fields.wording(inputs)
    if model.global_fit:
        fitted = model.global_fit.estimate(model.output, fields.weighed(blocks), inputs, items)
        priors = Priors(priors.base, view.columns.from_global(fitted))
    scorer, k = snapshot.scorer("local"), plan.k or local.K
    if known.names and scorer.weights.get("spelling"):
        priors = replace(priors, trigrams=trigrams(inputs))
    if model.output.by_word and priors.global_fit is not None:
        unseen = view.derived("unseen", lambda: screening.unseen_entities(view.units))
        shares = screening.shares(items, priors.global_fit, queries, unseen)
        asked = np.flatnonzero(shares)
        values, near = estimator.estimate(known, queries[asked], priors.of(asked), scorer, k)
        unsearched = estimator.never_certain(priors.global_fit, known)
        values = across_sentences(screening.blended(unsearched, shares, values), items)
        near = near.spread(asked, shares)
    else:
        values, near = estimator.estimate(known, queries, priors, scorer, k)
    estimates = Estimates(
        values, ["local"] * count, estimates.late, near if len(view.units) else None, near.names
    )
    pace.record(len(base), began)
    if steps and plan.method in ("top", "all") and estimates.near and model.tunable:
        tuned = steps.refine(snapshot, values, near, items, plan)
        estimates.rungs = [plan.method if done else "local" for done in tuned]
        estimates.late = [done is None for done in tuned]
    return base, estimates


@cache
def _warn_of_no_words(base: str, has_words: bool) -> None:
    log.warning(
        "`fast` answers as `single` does here, since %s",
        "no held-out examples have set its threshold. With 80 examples, `nearfit tune` sets it."
        if has_words
        else "this model has no quicker way to read its inputs.",
    )


def _from_the_words(
    snapshot: Snapshot, inputs: Sequence[Input], items: Sequence[Item], plan: Plan
) -> dict[int, Prediction]:
    """Run the estimator on the words out of context, with no layer, and keep its sure answers."""
    base, settings = snapshot.base, snapshot.settings
    if not settings.words:
        _warn_of_no_words(snapshot.name, WORDS in base.features.shares)
    if not settings.words or not len(snapshot.view.units) or snapshot.view.shared is not None:
        return {}
    queries = base.features.only(WORDS).join(base.encoder.words(items))
    values, near = estimator.estimate(
        snapshot.knowledge(WORDS), queries, Priors(), settings.words, plan.k or local.K
    )
    calibration = snapshot.scaled(settings.words.calibration)
    answers = snapshot.view.columns.answers(values, inputs, items, calibration)
    least = max(settings.words_from, settings.words.least_score(plan.max_error or 1))
    padded = boilerplate.messages(snapshot, inputs, near)
    if not (
        safe := [n for n, a in enumerate(answers) if (a.score or 0) > least and n not in padded]
    ):
        return {}
    estimates = Estimates(values[safe], ["words"] * len(safe), [False] * len(safe), near.of(safe))
    skipped = [Prediction(base.output.task, no_answer="skipped")] * len(safe)
    answers, items = [answers[n] for n in safe], [items[n] for n in safe]
    return dict(
        zip(
            safe,
            _finished(snapshot, answers, skipped, items, estimates, plan.evidence),
            strict=True,
        )
    )


def is_blank(value: Input) -> bool:
    return isinstance(value, str | tuple | Record) and not any(map(str.strip, texts_in(value)))


def chunks(snapshot: Snapshot, inputs: Sequence[Input]) -> Iterator[Sequence[Input]]:
    most = min(INPUTS_AT_ONCE, SCORES_AT_ONCE // max(1, snapshot.view.columns.count) + 1)
    first = size = 0
    for number, value in enumerate(inputs, 1):
        size += sum(map(len, texts_in(value)))
        if number - first == most or size > CHARACTERS_AT_ONCE or number == len(inputs):
            yield inputs[first:number]
            first, size = number, 0
