"""What a change does to the answers: before it is made, or just after."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from nearfit.api import changes, evaluation, listing
from nearfit.api.handle import ModelHandle
from nearfit.api.transactions import Reply
from nearfit.core import threads
from nearfit.core.plan import Plan
from nearfit.core.predictions import Prediction
from nearfit.core.progress import progress
from nearfit.core.records import (
    Example,
    example_json,
    for_output,
    labels_of,
    own_label,
    target_json,
)
from nearfit.model.predict import predict
from nearfit.model.snapshot import Snapshot
from nearfit.store.folder import Folder
from nearfit.store.scratch import Scratch

NEARBY, MOST_NEARBY = 20, 500  # stored examples that are asked about: for each row, and in all
SURE = 0.7  # the score from which the neighbours contradict a row
APART, MOVED = 1.0, 0.25  # for scores, in standard deviations of the stored ones


def _answers(
    snapshot: Snapshot, examples: Sequence[Example], evidence: int = 0
) -> list[Prediction]:
    plan = Plan("local", evidence=evidence)
    return predict(snapshot, [example.input for example in examples], plan)


def _differ(snapshot: Snapshot, first: Any, second: Any, deviations: float) -> bool:
    if isinstance(first, float) and isinstance(second, float):
        units = snapshot.view.units
        spread = snapshot.view.derived("spread", lambda: units.values[units.visible].std())
        return bool(abs(first - second) > deviations * spread)
    return first != second


def _target(snapshot: Snapshot, target: Any) -> Any:
    return next(iter(target_json(snapshot.base.output.task, target).values()))


class Effect:
    """It is begun before the change, while the examples that it replaces can still be read."""

    def __init__(self, before: Mapping[str, Snapshot], examples: Sequence[Example]) -> None:
        taught = {name: for_output(name, examples) for name in before}
        self._parts = {
            name: ([*theirs], _OnAnOutput(before[name], [*theirs.values()]))
            for name, theirs in taught.items()
        }

    def of(
        self, after: Mapping[str, Snapshot], reply: Reply, test: Sequence[Example] | None
    ) -> dict[str, Any]:
        """With no `test`, stored ones are asked about, each without itself."""
        preview = _nothing()
        for name, (places, effect) in self._parts.items():
            asked = None if test is None else [*for_output(name, test).values()]
            new = {
                label: [*filter(None, (own_label(name, other) for other in alike))]
                for full, alike in reply.get("new_labels", {}).items()
                if (label := own_label(name, full))
            }
            part = effect.of(after[name], new, asked)
            for row in part["contradictions"]:
                row["row"] = places[row["row"] - 1] + 1
            for row in (
                (*part["new_labels"], *part["contradictions"], *part["flips"]) if name else ()
            ):
                row["output"] = name
            preview = {key: preview[key] + part[key] for key in preview}
        return preview


def _nothing() -> dict[str, Any]:
    return {"new_labels": [], "contradictions": [], "asked": 0, "flips": []}


class _OnAnOutput:
    def __init__(self, before: Snapshot, examples: Sequence[Example]) -> None:
        self._before, self._examples = before, examples
        self._replaced = before.store.serials_of(examples)

    def _contradictions(self, answers: Sequence[Prediction], new: Any) -> list[dict[str, Any]]:
        snapshot, rows = self._before, []
        twins = snapshot.store.identical([e.input for e in self._examples], snapshot.view.clock)
        for row, (example, answer) in enumerate(zip(self._examples, answers, strict=True)):
            twin = twins.get(row)
            if twin and (twin.id == example.id or (twin.key and twin.key == example.key)):
                twin = None
            said = twin.target if twin else evaluation.where_marked(example.target, answer.target)
            sure = twin or answer.score is None or answer.score >= SURE
            known = not any(name in new for name in labels_of(example.target))
            if sure and known and _differ(snapshot, example.target, said, APART):
                shown = example_json(answer.task, example)
                near = [twin.id] if twin else [item.id for item in answer.evidence[:3]]
                del shown["id"]
                rows.append(shown | {"row": row + 1, "said": _target(snapshot, said), "near": near})
        return rows

    def _nearby(self, answers: Sequence[Prediction], after: Snapshot) -> dict[int, Example]:
        nearest: dict[int, float] = {}
        by_id = {item.id: item.example for answer in answers for item in answer.evidence}
        for item in (item for answer in answers for item in answer.evidence):
            nearest[item.id] = max(item.similarity, nearest.get(item.id, -1))
        ids = sorted(nearest, key=nearest.__getitem__, reverse=True)[:MOST_NEARBY]
        return after.store.by_serial(after.store.serials_of([by_id[n] for n in ids]))

    def of(
        self, after: Snapshot, new: Mapping[str, list[str]], test: Sequence[Example] | None
    ) -> dict[str, Any]:
        before, task = self._before, after.base.output.task
        names = {name for example in self._examples for name in labels_of(example.target)}
        new = {name: alike for name, alike in new.items() if name in names}
        if not before.view.columns.count:
            return _nothing()
        answers = _answers(before.without(self._replaced), self._examples, NEARBY)
        around: dict[str, Counter[str]] = {name: Counter() for name in new}
        for example, answer in zip(self._examples, answers, strict=True):
            for name in {*labels_of(example.target)} & {*new}:
                around[name].update(labels_of(answer.target or ()))
        if test is not None:
            asked = list(test)
            old, now = (
                predict(s, [e.input for e in asked], Plan(evidence=0)) for s in (before, after)
            )
        else:
            nearby, old, now = self._nearby(answers, after), [], []
            asked = list(nearby.values())
            with progress("Asking", len(asked), "examples") as bar, threads.one_blas_thread:
                for serial, example in nearby.items():
                    old += _answers(before.without([serial]), [example])
                    now += _answers(after.without([serial]), [example])
                    bar.update()
        flips = [
            example_json(task, example)
            | {"before": _target(after, a.target), "after": _target(after, b.target)}
            | {"outcome": evaluation.outcome(example.target, a.target, b.target)}
            for example, a, b in zip(asked, old, now, strict=True)
            if _differ(before, a.target, b.target, MOVED)
        ]
        for flip in flips if test else ():
            del flip["id"]
        labels = [
            {
                "label": name,
                "resembles": alike,
                "among": [n for n, _ in around[name].most_common(2)],
            }
            for name, alike in new.items()
        ]
        rows = self._contradictions(answers, new)
        return {"new_labels": labels, "contradictions": rows, "asked": len(asked), "flips": flips}


def dry_run(
    handle: ModelHandle, examples: Sequence[Example], test: Sequence[Example]
) -> dict[str, Any]:
    """Add to a copy of the model, so that a renewal which the change brings is in the preview."""
    with Scratch() as scratch:
        examples, test = ([*map(handle.store().with_tenant, part)] for part in (examples, test))
        groups = handle.by_tenant([*examples, *test])
        rows = [[number for number in numbers if number < len(examples)] for _, numbers in groups]
        effects = [
            Effect(theirs.snapshots(), [examples[number] for number in numbers])
            for (theirs, _), numbers in zip(groups, rows, strict=True)
        ]
        handle.folder.copy_to(scratch, overwrite=False)
        copy = ModelHandle(Folder(scratch, durable=False), handle.loader.function)
        reply = changes.add(copy := copy.for_tenant(handle.tenant), examples, tests=False)
        counts = {name: reply[name] for name in ("added", "updated")}
        counts["unchanged"] = len(examples) - sum(counts.values())
        steps = copy.store().history.steps(reply["change"]) if reply["change"] else []
        updates = listing.examples_json(copy.store(), [step for step in steps if step.before])
        preview = _nothing()
        for (theirs, numbers), added, effect in zip(groups, rows, effects, strict=True):
            asked = [test[number - len(examples)] for number in numbers[len(added) :]]
            part = effect.of(
                copy.for_tenant(theirs.tenant).snapshots(), reply, asked if test else None
            )
            for contradiction in part["contradictions"]:
                contradiction["row"] = added[contradiction["row"] - 1] + 1
            preview = {name: preview[name] + part[name] for name in preview}
        return {"dry_run": True, **counts, "updates": updates, **preview}
