"""Labels that are new, corrected, scarce, out of scope or wrong."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import nearfit
from benchmarks import common, sets
from benchmarks.jobs import Job, results
from benchmarks.tables import TITLES, UNMEASURED, percent, table
from nearfit.api import evaluation
from nearfit.api.live import Live
from nearfit.plan import Plan
from nearfit.predict import estimate
from nearfit.records import Example

INTENTS, BASES = ("banking77", "clinc150"), ("fine-tuned", "frozen")
CORRECTIONS = 20
IN_SCOPE_COST = 0.005  # of the threshold, on the validation set
RULES = ("score", "score × similarity")  # what the threshold is on


def _first(examples: Sequence[Example], count: int, seed: int) -> list[Example]:
    """Draw this many examples of each label."""
    by_label: dict[Any, list[Example]] = {}
    for example in sets.shuffled(list(examples), seed):
        by_label.setdefault(example.target, []).append(example)
    return [example for own in by_label.values() for example in own[:count]]


def _right(live: Live, test: Sequence[Example]) -> Any:
    return np.equal(common.targets(live, test), [example.target for example in test])


def withheld(data: Path, name: str, base: str, seed: int) -> dict[str, Any]:
    found = sets.load(data, name)
    names = sorted({str(example.target) for example in found.train})
    new = np.random.default_rng(seed).permutation(names)[: len(names) // 5].tolist()
    unseen = np.array([example.target in new for example in found.test])
    old = [example for example in found.train if example.target not in new]
    live, scores = common.fit(found.schema, old, frozen=base == "frozen", seed=seed), {}

    def record(title: str) -> None:
        right = _right(live, found.test)
        scores[title] = right[~unseen].mean(), right[unseen].mean()

    record("nothing")
    ids = live.add(_first([e for e in found.train if e.target in new], 5, seed))
    record("5 examples")
    for label in new:
        live.add_label(label, None)
    record("both")
    live.remove(ids)
    record("its name")
    return scores


def corrected(data: Path) -> dict[str, Any]:
    """Add one wrongly answered test input, see what changes, and remove it again."""
    live = common.scratch_copy(common.stale_model(data, "banking77"))
    test, state = sets.load(data, "banking77").test, live.state()
    names, gold = np.array(state.view.columns.labels.names), np.array([e.target for e in test])
    items = state.base.encoder.items(inputs := [example.input for example in test])
    blocks = state.base.encoder.encode(items)

    def right() -> Any:
        return (
            names[estimate(live.state(), inputs, items, blocks, Plan())[1].values.argmax(1)] == gold
        )

    before, counts = right(), []
    for number in np.random.default_rng(0).permutation(np.flatnonzero(~before))[:CORRECTIONS]:
        ids = live.add([test[number]])
        after, others = right(), (gold == gold[number]) & ~before
        others[number] = False
        own = live.predict([test[number].input], Plan())[0].label == gold[number]
        counts.append([own, (others & after).sum(), others.sum(), (before & ~after).sum()])
        live.remove(ids)
    totals = zip(("own", "fixed", "others", "broken"), np.sum(counts, 0).tolist(), strict=True)
    return {"tried": len(counts), **dict(totals)}


def scarce(data: Path, base: str, seed: int) -> dict[str, Any]:
    found = sets.load(data, "banking77")
    train = _first(found.train, 10, seed)
    live = common.fit(found.schema, train, frozen=base == "frozen", seed=seed)
    return {"score": _right(live, found.test).mean()}


def out_of_scope(data: Path, base: str) -> dict[str, Any]:
    """Teach the 100 out-of-scope examples as a label, and count unsure answers as that label."""
    schema, train = sets.clinc(data, "train")
    live = common.fit(schema, train + sets.clinc(data, "oos_train")[1], frozen=base == "frozen")

    def answered(split: str) -> tuple[Any, Any]:
        examples = sets.clinc(data, split)[1]
        answers = evaluation.run(live, examples, Plan()).answers
        right = [a.label == e.target for a, e in zip(answers, examples, strict=True)]
        sureness = [[a.score, a.score * a.evidence[0].similarity] for a in answers]
        return np.array(right), np.array(sureness).T

    (known, held), (right, inside), (caught, outside) = map(answered, ("val", "test", "oos_test"))
    found = {}
    for n, rule in enumerate(RULES):
        least = np.sort(held[n, known])[int(IN_SCOPE_COST * len(known))]
        found[f"in, {rule}"] = (right & (inside[n] >= least)).mean()
        found[f"out, {rule}"] = (caught | (outside[n] < least)).mean()
    return found


def flipped(data: Path, base: str) -> dict[str, Any]:
    found, random = sets.load(data, "banking77"), np.random.default_rng(0)
    train, names = list(found.train), {str(example.target) for example in found.train}
    wrong = random.permutation(len(train))[: len(train) // 20]
    for number in wrong:
        other = random.choice(sorted(names - {train[number].target}))
        train[number] = replace(train[number], target=str(other))
    model = nearfit.Model(common.fit(found.schema, train, frozen=base == "frozen"))
    listed = {suspect.example.input for suspect in model.check(round(0.07 * len(train)))}
    return {"found": np.mean([train[number].input in listed for number in wrong])}


JOBS = [
    *(Job(withheld, (n, b, seed)) for seed in common.SEEDS for n in INTENTS for b in BASES),
    *(Job(scarce, (base, seed)) for seed in common.SEEDS for base in BASES),
    *(Job(work, (base,)) for work in (out_of_scope, flipped) for base in BASES),
    Job(corrected),
]


def _new_labels() -> str:
    rows, given = [], ("nothing", "its name", "5 examples", "both")
    for name in INTENTS:
        for base in BASES:
            if runs := results(withheld, name, base):
                means = (np.mean([run[what] for run in runs], 0) for what in given)
                cells = [f"{100 * old:.1f} / {100 * new:.1f}" for old, new in means]
                harmonic = (2 * a * b / (a + b) for a, b in (run["its name"] for run in runs))
                rows.append([TITLES[name], base, *cells, percent(harmonic)])
    titles = ["Nothing", "The name", "5 examples", "Both", "Harmonic mean, by name"]
    return table(["Set", "Base", *titles], rows)


def tables() -> dict[str, str]:
    def cells(work: Any, key: str) -> list[str]:
        return [percent([Job(work, (base,)).result().get(key)]) for base in BASES]

    few = [percent(run["score"] for run in results(scarce, base)) for base in BASES]
    rows = [
        ["Banking77 with 10 examples a label: accuracy", *few],
        *(
            [f"CLINC150, by {rule}: {title}", *cells(out_of_scope, f"{side}, {rule}")]
            for rule in RULES
            for side, title in (("in", "in-scope accuracy"), ("out", "out-of-scope recall"))
        ),
        ["5% of Banking77's labels flipped: share in `check`'s top 7%", *cells(flipped, "found")],
    ]
    found = {"new labels": _new_labels(), "trust": table(["", "Fine-tuned", "Frozen"], rows)}
    found["correction"] = UNMEASURED
    if run := Job(corrected).result():
        found["correction"] = (
            f"Of {run['tried']} corrections, each tried alone, {run['own']} were right at once. "
            f"They fixed {run['fixed']} of the {run['others']} other errors on their labels, and "
            f"broke {run['broken']} answers in all."
        )
    return found
