"""What each rung earns beside the baselines: with a base fitted on all, a stale one, and none."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import common, sets
from benchmarks.jobs import Job, results
from benchmarks.tables import TITLES, gain, percent, table
from nearfit import metrics
from nearfit.api.live import Live
from nearfit.arrays import normalize
from nearfit.encoders.encoder import LAST
from nearfit.estimators.head import Head
from nearfit.plan import Plan
from nearfit.predict import predict
from nearfit.records import Example
from nearfit.tasks.output import Calibration

PENALTIES = (1 / 3, 1 / 30, 1 / 300)
METHODS = ("base", "vote", "single")


def refitted_heads(live: Live, test: Sequence[Example]) -> list[list[Any]]:
    """Answer with a linear head fitted on the whole memory, at each of three penalties."""
    state, inputs = live.state(), [example.input for example in test]
    encoder, units, columns = state.base.encoder, state.in_last_layer(), state.view.columns
    targets = columns.dense(units.codes[units.visible], units.values[units.visible])
    queries = {LAST: normalize(encoder.encode(items := encoder.items(inputs))[LAST])}
    found, cut = [], Calibration(cut=state.settings.calibration.cut)
    for penalty in PENALTIES:
        head = Head(()).fitted(columns.output, units.vectors[units.visible], targets, penalty)
        given = columns.answers(columns.output.activate(head.logits(queries)), inputs, items, cut)
        found.append([answer.target for answer in given])
    return found


def _stale(data: Path, name: str) -> Live:
    return common.opened(common.stale_model(data, name))


def compare(data: Path, name: str, seed: int) -> dict[str, Any]:
    found = sets.load(data, name)
    test, gold = found.test, [example.target for example in found.test]
    metric = metrics.metric_name(found.schema.task, gold)
    whole = common.whole(data, name, seed)
    stale = common.stale(data, name, seed) if seed else _stale(data, name)
    retrained, single = common.targets(whole, test, "base"), common.targets(stale, test)
    heads = refitted_heads(stale, test)
    return {
        "whole": common.scores(whole, test, *METHODS),
        "stale": common.scores(stale, test, *METHODS),
        "head": max(metrics.score(metric, gold, own) or 0 for own in heads),
        "to_retrain": metrics.gain(metric, gold, retrained, single),
        "settings": [live.info()["settings"] for live in (whole, stale)],
    }


def _frozen(data: Path, name: str) -> Live:
    found = sets.load(data, name)
    return common.opened(
        common.kept_model(
            f"{name}-frozen", lambda: common.fit(found.schema, found.train, frozen=True)
        )
    )


def frozen(data: Path, name: str) -> dict[str, Any]:
    return common.scores(_frozen(data, name), sets.load(data, name).test, *METHODS)


def rungs(data: Path, name: str, base: str) -> dict[str, Any]:
    """Give each rung's gain over the one below, as `single` would climb to it."""
    found = sets.load(data, name)
    live = (_frozen if base == "frozen" else _stale)(data, name)
    test = sets.shuffled(found.test, 0)[:1000]
    gold = [example.target for example in test]
    metric = metrics.metric_name(found.schema.task, gold)
    state, inputs, given = live.state(), [example.input for example in test], {}
    for rung in ("base", "local", "top", "all"):
        settings = replace(state.settings, rung=rung)
        answered = predict(replace(state, settings=settings), inputs, Plan(evidence=0))
        given[rung] = [answer.target for answer in answered]
    below = {"local": "base", "top": "local", "all": "local"}
    return {
        "base": metrics.score(metric, gold, given["base"]),
        **{rung: metrics.gain(metric, gold, given[below[rung]], given[rung]) for rung in below},
    }


JOBS = [
    *(Job(compare, (name, seed)) for name in TITLES for seed in common.SEEDS),
    *(Job(frozen, (name,)) for name in TITLES),
    *(Job(rungs, (name, base)) for name in TITLES for base in ("stale", "frozen")),
]


def tables() -> dict[str, str]:
    whole, stale, untrained, ladder, calibration = [], [], [], [], []
    for name, title in TITLES.items():
        for base in ("stale", "frozen"):
            if run := Job(rungs, (name, base)).result():
                gains = [gain(*run[rung]) for rung in ("local", "top", "all")]
                ladder.append([title, base, percent([run["base"]]), *gains])
        if run := Job(frozen, (name,)).result():
            untrained.append([title, *(percent([row["score"]]) for row in map(run.get, METHODS))])
        if not (runs := results(compare, name)):
            continue

        def of(base: str, method: str, key: str = "score", runs: Any = runs) -> list[float]:
            return [run[base][method].get(key) for run in runs]

        methods = [percent(of("whole", method)) for method in METHODS]
        whole.append([title, *methods, percent(of("whole", "single", "gain"))])
        old, new, retrain = of("stale", "base"), of("stale", "single"), of("whole", "base")
        closed = (np.mean(new) - np.mean(old)) / (np.mean(retrain) - np.mean(old))
        scores = [old, of("stale", "vote"), [run["head"] for run in runs], new, retrain]
        share = f"{closed:.0%}" if np.mean(retrain) > np.mean(old) else "no gap"
        stale.append([title, *map(percent, scores), share, gain(*runs[0]["to_retrain"])])
        if "calibration_error" in runs[0]["whole"]["single"]:
            errors = [of(base, "single", "calibration_error") for base in ("whole", "stale")]
            calibration.append([title, *(f"{np.mean(own):.3f}" for own in errors)])
    against = ["Head refitted", "`single`", "Retrain", "Gap closed", "`single` − retrain, seed 0"]
    steps = ["`base`", "`local` − `base`", "`top` − `local`", "`all` − `local`"]
    return {
        "whole": table(["Set", "`base`", "`vote`", "`single`", "`single` − `base`"], whole),
        "stale": table(["Set", "`base`", "`vote`", *against], stale),
        "frozen": table(["Set", "`base`", "`vote`", "`single`"], untrained),
        "rungs": table(["Set", "Base", *steps], ladder),
        "calibration": table(["Set", "Base fitted on all", "Stale"], calibration),
    }
