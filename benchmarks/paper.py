"""Sasaki et al. 2020 again: their Table 1, their sweep over K, and tags fixed and broken."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks import common, sets
from benchmarks.jobs import Job
from benchmarks.tables import TITLES, gain, percent, table
from nearfit.api import evaluation
from nearfit.api.handle import ModelHandle
from nearfit.core.plan import Plan
from nearfit.core.records import Example

KS = {"conll2003": 500, "sst2": 1000, "rte": 1000}
SWEEP = (30, 100, 500, 1000, 2000)
# The inputs that `paper` is run on. RTE's pairs are long, and slow.
SAMPLES = {"conll2003": 200, "sst2": 200, "rte": 24}
SWEEP_SAMPLE = 100
METHODS = ("full", "paper", "single")


def _base(data: Path, name: str) -> ModelHandle:
    found = sets.load(data, name)
    if found.schema.task != "entities":
        return common.whole(data, name)
    path = common.kept_model(
        f"{name}-tagger", lambda: common.fit(found.schema, found.train, head="bilstm-crf")
    )
    return common.opened(path)


def _changed_tags(handle: ModelHandle, test: Sequence[Example], run: evaluation.Run) -> list[int]:
    """Count the words whose tags were fixed, broken, and changed from wrong to wrong."""
    snapshot = handle.snapshot()
    items = snapshot.base.encoder.items([example.input for example in test])
    targets = [e.target for e in test], [(a.base or a).target for a in run.answers], run.targets
    gold, old, new = (snapshot.view.columns.targets(own, items).argmax(1) for own in targets)
    kinds = new == gold, old == gold, (new != gold) & (old != gold)
    return [int((kind & (old != new)).sum()) for kind in kinds]


def _measured(
    handle: ModelHandle, test: Sequence[Example], methods: Sequence[str], k: int
) -> dict[str, Any]:
    plans = [Plan(m, None if m == "single" else k, evidence=0) for m in ("base", *methods)]
    runs = {plan.method: evaluation.run(handle, test, plan) for plan in plans}
    rows = evaluation.summary(handle.schema.task, test, runs)["methods"]
    for method, row in rows.items():
        del row["labels"]
        if handle.schema.task == "entities":
            row["tags"] = _changed_tags(handle, test, runs[method])
    return rows | {"inputs": len(test)}


def whole(data: Path, name: str) -> dict[str, Any]:
    return _measured(_base(data, name), sets.load(data, name).test, ("full", "single"), KS[name])


def sampled(data: Path, name: str) -> dict[str, Any]:
    test = evaluation.sample(sets.load(data, name).test, SAMPLES[name])
    return _measured(_base(data, name), test, METHODS, KS[name])


def swept(data: Path, name: str, k: int) -> dict[str, Any]:
    test = evaluation.sample(sets.load(data, name).test, SWEEP_SAMPLE)
    return _measured(_base(data, name), test, ("paper",), k)


JOBS = [
    *(Job(work, (name,)) for work in (sampled, whole) for name in KS),
    *(Job(swept, (name, k)) for k in SWEEP[::-1] for name in KS),
]


def _cell(row: dict[str, Any] | None) -> str:
    return f"{percent([row['score']])}, {gain(row['gain'], row['interval'])}" if row else ""


def _counted(row: dict[str, Any]) -> str:
    return f"{percent([row['score']])}, +{row['fixed']} −{row['broken']}"


def tables() -> dict[str, str]:
    scores, sweep, tags = [], [], []
    for name in KS:
        for work in (whole, sampled):
            if run := Job(work, (name,)).result():
                cells = [_cell(run.get(method)) for method in METHODS]
                scores.append(
                    [TITLES[name], run["inputs"], percent([run["base"]["score"]]), *cells]
                )
                tags += [
                    [f"`{m}`", run["inputs"], *run[m]["tags"]]
                    for m in METHODS
                    if "tags" in run.get(m, {})
                ]
        if all(runs := [Job(swept, (name, k)).result() for k in SWEEP]):
            cells = [_counted(run["paper"]) for run in runs]
            base = percent([runs[0]["base"]["score"]])
            sweep.append([TITLES[name], runs[0]["inputs"], base, *cells])
    return {
        "paper": table(["Set", "Inputs", "`base`", *(f"`{m}`" for m in METHODS)], scores),
        "sweep": table(["Set", "Inputs", "`base`", *(f"K = {k}" for k in SWEEP)], sweep),
        "tags": table(["Method", "Sentences", "Fixed", "Broken", "Still wrong"], tags),
    }
