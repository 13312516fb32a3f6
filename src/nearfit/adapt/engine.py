"""A base model and its memory, answering by any method."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from nearfit.adapt.evidence import overridden, with_evidence
from nearfit.adapt.ladder import Climb, Ladder
from nearfit.adapt.memory import INPUTS_AT_ONCE, Memory, View
from nearfit.adapt.plan import Plan
from nearfit.adapt.reference import Reference
from nearfit.adapt.settings import Settings
from nearfit.encoders.batches import Item
from nearfit.errors import InputError
from nearfit.predictions import Evidence, Prediction
from nearfit.records import Input
from nearfit.store.bases import BaseRecord
from nearfit.store.cache import Cache
from nearfit.store.examples import Store
from nearfit.tasks.columns import Columns
from nearfit.tasks.network import Network
from nearfit.tasks.output import Calibration
from nearfit.tasks.scores import scale_of

CHARACTERS_AT_ONCE = 200_000


def answers(
    columns: Columns,
    probabilities: Tensor,
    inputs: Sequence[Any],
    items: Sequence[Item],
    calibration: Calibration,
) -> list[Prediction]:
    rows, first, found = probabilities.cpu().numpy(), 0, []
    for value, item in zip(inputs, items, strict=True):
        own = rows[first : first + len(item)]
        found.append(columns.output.answer(own, value, item.spans, columns.labels.ids, calibration))
        first += len(item)
    return found


def _texts(value: Input) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else value if isinstance(value, tuple) else ()


def _is_blank(value: Input) -> bool:
    return bool(texts := _texts(value)) and not any(text.strip() for text in texts)


def _chunks(inputs: Sequence[Input]) -> Iterator[Sequence[Input]]:
    first = size = 0
    for number, value in enumerate(inputs, 1):
        size += sum(map(len, _texts(value)))
        if number - first == INPUTS_AT_ONCE or size > CHARACTERS_AT_ONCE or number == len(inputs):
            yield inputs[first:number]
            first, size = number, 0


class Engine:
    def __init__(self, network: Network, store: Store, cache: Cache, base: BaseRecord) -> None:
        self.network, self.store, self.name = network, store, base.name
        self.memory = Memory(network, store, cache, base.clock)
        self.ladder = Ladder(network, store)

    @torch.no_grad()
    def predict(
        self, inputs: Sequence[Input], view: View, settings: Settings, plan: Plan
    ) -> list[Prediction]:
        task = self.store.schema.task
        if not view.columns.count:
            raise InputError("The model has no labels left. Add an example or a label first.")
        real = [value for value in inputs if not _is_blank(value)]
        if plan.method in ("paper", "full") and len(view.bank) and real:
            found = self._by_the_paper(real, view, settings, plan)
        else:
            found = (
                a
                for chunk in _chunks(real)
                for a in self._by_the_ladder(chunk, view, settings, plan)
            )
        least = settings.least_score(plan.max_error) if plan.max_error else -math.inf
        done = [
            Prediction(task, no_answer="blank") if _is_blank(v) else next(found) for v in inputs
        ]
        return [
            replace(a, label=None, no_answer="unsure")
            if a.score is not None and a.score < least
            else a
            for a in done
        ]

    def _answers(
        self,
        view: View,
        estimates: Tensor,
        inputs: Sequence[Input],
        items: Sequence[Item],
        calibration: Calibration,
    ) -> list[Prediction]:
        probabilities = self.network.output.calibrated(estimates.double(), calibration)
        return answers(view.columns, probabilities, inputs, items, calibration)

    def climb(self, items: Sequence[Item], view: View, settings: Settings, plan: Plan) -> Climb:
        climb = self.ladder.start(items, view)
        rung = settings.rung if plan.method == "single" else plan.method
        if rung == "vote":
            self.ladder.vote(climb, view, plan)
        if rung in ("local", "top", "all"):
            self.ladder.local(climb, view, replace(settings, k=plan.k or settings.k), plan.deadline)
        if rung in ("top", "all"):
            self.ladder.steps(climb, view, settings, rung, plan.method != "single", plan.deadline)
        return climb

    def _by_the_ladder(
        self, inputs: Sequence[Input], view: View, settings: Settings, plan: Plan
    ) -> list[Prediction]:
        output, items = self.network.output, self.network.items(inputs)
        climb = self.climb(items, view, settings, plan)
        found = bases = self._answers(view, climb.base, inputs, items, settings.base_calibration)
        if climb.rungs[0] != "base":
            calibration = settings.calibration
            if plan.method == "vote":
                calibration = Calibration(cut=calibration.cut)
            if not output.per_label:
                if "scale" not in view.derived:
                    view.derived["scale"] = scale_of(view.bank.values[view.bank.visible])
                calibration = replace(calibration, scale=view.derived["scale"])
            found = self._answers(view, climb.estimates, inputs, items, calibration)
        if climb.near and plan.evidence:
            doubts = -output.certainty(climb.estimates).cpu().numpy()
            found = with_evidence(
                found, items, climb.near, doubts, view.bank, self.store, plan.evidence
            )
        found = [
            replace(answer, base=base, rung=rung, stopped_early=late)
            for answer, base, rung, late in zip(found, bases, climb.rungs, climb.late, strict=True)
        ]
        if plan.method not in ("base", "vote"):
            with self.store.db.reading():
                twins = [self.store.identical(value, view.clock) for value in inputs]
            for number, twin in enumerate(twins):
                if twin:
                    exact = output.certain(twin.target, inputs[number], view.columns.labels.ids)
                    found[number] = overridden(exact, found[number], twin, plan.evidence)
        return found

    def _by_the_paper(
        self, inputs: Sequence[Input], view: View, settings: Settings, plan: Plan
    ) -> Iterator[Prediction]:
        if "reference" not in view.derived:
            view.derived["reference"] = Reference(
                self.network, self.store.visible(view.clock), view.columns
            )
        reference: Reference = view.derived["reference"]
        items, k = self.network.items(inputs), plan.k or reference.usual_k
        nearest = [reference.nearest(item, k, plan.idf) for item in items]
        if plan.method == "full":
            taught = reference.pooled([numbers for _, numbers in nearest], k)
            tuned, late = reference.tuned(taught, plan.deadline)
        for value, item, (scores, numbers) in zip(inputs, items, nearest, strict=True):
            if plan.method == "paper":
                taught = numbers.tolist()
                tuned, late = reference.tuned(taught, plan.deadline)
            base, answer = (
                self._answers(
                    view,
                    view.columns.from_head(n.read([item]).logits),
                    [value],
                    [item],
                    settings.base_calibration,
                )[0]
                for n in (self.network, tuned)
            )
            shown = zip(scores[: plan.evidence].tolist(), numbers.tolist(), strict=False)
            evidence = (
                Evidence(
                    reference.examples[number], answer.task, score, (number in taught) / len(taught)
                )
                for score, number in shown
            )
            yield replace(
                answer, base=base, evidence=tuple(evidence), rung=plan.method, stopped_early=late
            )
