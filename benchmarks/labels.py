"""Labels that are new, corrected, out of scope or wrong."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import nearfit
from benchmarks import common, sets
from benchmarks.jobs import Job
from benchmarks.tables import UNMEASURED, percent, table
from nearfit.api import changes, evaluation, reverting
from nearfit.api.handle import ModelHandle
from nearfit.api.labels import add_label
from nearfit.core.plan import Plan
from nearfit.core.records import Example
from nearfit.model.predict import estimate

RARE, COMMON = 3, 40  # examples of a label
CORRECTIONS = 20
IN_SCOPE_COST = 0.005  # of the threshold, on the validation set


def each_label(examples: Sequence[Example], count: int, seed: int) -> list[Example]:
    """Draw this many examples of each label."""
    by_label: dict[Any, list[Example]] = {}
    for example in sets.shuffled(list(examples), seed):
        by_label.setdefault(example.target, []).append(example)
    return [example for own in by_label.values() for example in own[:count]]


def _right(handle: ModelHandle, test: Sequence[Example]) -> Any:
    return np.equal(common.targets(handle, test), [example.target for example in test])


def withheld(data: Path) -> dict[str, Any]:
    found = sets.load(data, "banking77")
    names = sorted({str(example.target) for example in found.train})
    new = np.random.default_rng(0).permutation(names)[: len(names) // 5].tolist()
    unseen = np.array([example.target in new for example in found.test])
    old = each_label([example for example in found.train if example.target not in new], COMMON, 0)
    handle, scores = common.fit(found.schema, old, frozen=True), {}

    def record(title: str) -> None:
        right = _right(handle, found.test)
        scores[title] = right[~unseen].mean(), right[unseen].mean()

    record("Nothing")
    few = each_label([example for example in found.train if example.target in new], RARE, 0)
    ids = changes.add(handle, few)["ids"]
    record(f"{RARE} examples, added")
    reverting.remove(handle, ids)
    for label in new:
        add_label(handle, label, None)
    record("Their names")
    handle = common.fit(found.schema, old + few, frozen=True)
    record(f"{RARE} examples, in `fit`")
    return {"scores": scores}


def corrected(data: Path) -> dict[str, Any]:
    """Add one wrongly answered test input, see what changes, and remove it again."""
    handle = common.scratch_copy(common.grown_model(data, "banking77"))
    test, snapshot = sets.load(data, "banking77").test, handle.snapshot()
    names, gold = np.array(snapshot.view.columns.labels.names), np.array([e.target for e in test])
    items = snapshot.base.encoder.items(inputs := [example.input for example in test])
    blocks = snapshot.base.encoder.encode(items)

    def right() -> Any:
        return (
            names[estimate(handle.snapshot(), inputs, items, blocks, Plan())[1].values.argmax(1)]
            == gold
        )

    before, counts = right(), []
    for number in np.random.default_rng(0).permutation(np.flatnonzero(~before))[:CORRECTIONS]:
        ids = changes.add(handle, [test[number]])["ids"]
        after, others = right(), (gold == gold[number]) & ~before
        others[number] = False
        own = handle.predict([test[number].input], Plan())[0].label == gold[number]
        counts.append([own, (others & after).sum(), others.sum(), (before & ~after).sum()])
        reverting.remove(handle, ids)
    totals = zip(("own", "fixed", "others", "broken"), np.sum(counts, 0).tolist(), strict=True)
    return {"tried": len(counts), **dict(totals)}


def out_of_scope(data: Path) -> dict[str, Any]:
    """Teach the 100 out-of-scope examples as a label, and count unsure answers as that label."""
    handle = common.scratch_copy(common.grown_model(data, "clinc150", "frozen"))
    changes.add(handle, sets.clinc(data, "oos_train")[1])

    def answered(split: str) -> tuple[Any, Any]:
        examples = sets.clinc(data, split)[1]
        answers = evaluation.run(handle, examples, Plan()).answers
        right = [a.label == e.target for a, e in zip(answers, examples, strict=True)]
        return np.array(right), np.array([a.score * a.evidence[0].similarity for a in answers])

    (known, held), (right, inside), (caught, outside) = map(answered, ("val", "test", "oos_test"))
    least = np.sort(held[known])[int(IN_SCOPE_COST * len(known))]
    return {"in": (right & (inside >= least)).mean(), "out": (caught | (outside < least)).mean()}


def flipped(data: Path) -> dict[str, Any]:
    found, random = sets.load(data, "banking77"), np.random.default_rng(0)
    train, names = list(found.train), {str(example.target) for example in found.train}
    wrong = random.permutation(len(train))[: len(train) // 20]
    for number in wrong:
        other = random.choice(sorted(names - {train[number].target}))
        train[number] = replace(train[number], target=str(other))
    model = nearfit.Model(common.fit(found.schema, train, frozen=True))
    listed = {suspect.example.input for suspect in model.check(round(0.07 * len(train)))}
    return {"found": np.mean([train[number].input in listed for number in wrong])}


JOBS = [*map(Job, (withheld, flipped, out_of_scope, corrected))]


def tables() -> dict[str, str]:
    scores = Job(withheld).result().get("scores", {})
    rows = [[given, *(percent([share]) for share in own)] for given, own in scores.items()]
    told = []
    if run := Job(corrected).result():
        told.append(
            f"- Of {run['tried']} corrections on grown Banking77, each tried alone, {run['own']} "
            f"were right at once. They fixed {run['fixed']} of the {run['others']} other errors on "
            f"their labels, and broke {run['broken']} of the right answers."
        )
    if run := Job(flipped).result():
        told.append(
            "- With 5% of Banking77's labels flipped, the first 7% of a frozen model's `check` "
            f"holds {run['found']:.0%} of them."
        )
    if run := Job(out_of_scope).result():
        told.append(
            f'- ["None of these"](how-to.md#say-none-of-these) catches {run["out"]:.0%} of '
            f"CLINC150's out-of-scope inputs, frozen, with {run['in']:.1%} of the others right."
        )
    return {
        "new labels": table(["The new labels get", "Old labels", "New labels"], rows),
        "trust": "\n".join(told) or UNMEASURED,
    }
