"""A growing data set: a tenth of the examples first, and the rest in nine steps."""

import math
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import common, rivals, sets
from benchmarks.jobs import Job
from benchmarks.tables import TITLES, gain, percent, table
from nearfit import metrics

CLASSES, ENTITIES = ("banking77", "clinc150", "trec", "sst2"), ("conll2003", "wnut17")
RETRAINED, RETRAINED_AT = ("retrain", "model2vec", "setfit", "transformers"), (1, 4, 10)
NAMES = {
    "nearfit": "nearfit",
    "frozen": "nearfit, frozen",
    "vote": "vote",
    "logistic": "logistic regression",
    "adaptive": "adaptive-classifier",
    "model2vec": "model2vec",
    "setfit": "SetFit, retrained",
    "transformers": "transformers, retrained",
    "retrain": "nearfit's base, retrained",
}

COLOURS = (
    "#d1370f",
    "#f2994a",
    "grey",
    "#0072b2",
    "#009e73",
    "olive",
    "purple",
    "skyblue",
    "black",
)


@cache
def _own_answers(data: Path, name: str) -> list[Any]:
    return common.targets(common.opened(common.stale_model(data, name)), sets.load(data, name).test)


def grown(data: Path, name: str, system: str) -> dict[str, Any]:
    """Give each step's tenths, seconds of updating and score, and nearfit's lead at the last."""
    found = sets.load(data, name)
    train, gold = sets.shuffled(found.train, 0), rivals.labels(found.test)
    metric, learner = (
        metrics.metric_name(found.schema.task, gold),
        rivals.LEARNERS[system](found.schema),
    )
    curves: dict[str, list[Any]] = {}
    start = 0
    for tenths in RETRAINED_AT if system in RETRAINED else range(1, 11):
        end = len(train) * tenths // 10
        earlier, seconds = common.timed(lambda a=start, b=end: learner.learn(train[a:b], train[:b]))
        answers = learner.answers(found.test)
        for title, given in answers.items():
            point = tenths, earlier or seconds, metrics.score(metric, gold, given) or 0
            curves.setdefault(title, []).append(point)
        start = end
    own = answers.get("nearfit") or _own_answers(data, name)
    leads = {title: metrics.gain(metric, gold, given, own) for title, given in answers.items()}
    return {"curves": curves, "leads": leads}


JOBS = [
    *(Job(grown, (name, s)) for name in ENTITIES for s in ("transformers", "retrain", "nearfit")),
    *(Job(grown, (name, s)) for name in CLASSES for s in rivals.LEARNERS if s != "transformers"),
]


def _measured(key: str) -> dict[str, dict[str, Any]]:
    """Give one part of the results, by set and then by system, for the sets that were run."""
    found: dict[str, dict[str, Any]] = {name: {} for name in CLASSES + ENTITIES}
    for job in JOBS:
        found[job.arguments[0]] |= job.result().get(key, {})
    return {name: own for name, own in found.items() if own}


def _spent(curve: Any) -> Any:
    """Give the seconds spent on all updates so far. Steps that were not run are interpolated."""
    return np.interp(range(1, 11), curve[:, 0], curve[:, 1]).cumsum()[curve[:, 0].astype(int) - 1]


def tables() -> dict[str, str]:
    rows, leads = [], _measured("leads")
    for name, curves in _measured("curves").items():
        for system in filter(curves.__contains__, NAMES):
            curve = np.array(curves[system])
            lead = gain(*leads[name][system]) if system != "nearfit" else ""
            seconds = f"{curve[-1, 1]:,.0f}", f"{_spent(curve)[-1]:,.0f}"
            rows.append(
                [TITLES[name], NAMES[system], *map(percent, curve[[0, -1], 2:]), lead, *seconds]
            )
    titles = [
        "Set",
        "System",
        "First",
        "Last",
        "nearfit's lead",
        "Last update, s",
        "All updates, s",
    ]
    return {"growth": table(titles, rows)}


def plot(folder: Path) -> None:
    from matplotlib.figure import Figure

    if not (measured := _measured("curves")):
        return
    down = math.ceil(len(measured) / 3)
    figure, lines = Figure((11, 1.2 + 2.8 * down), layout="constrained"), {}
    for place, (name, curves) in enumerate(measured.items(), 1):
        axes = figure.add_subplot(down, math.ceil(len(measured) / down), place)
        for (system, title), colour, marker in zip(
            NAMES.items(), COLOURS, "oo.^vDsPX", strict=True
        ):
            if system in curves:
                curve, ours = np.array(curves[system]), system in ("nearfit", "frozen")
                style = {"lw": 1 + 1.2 * ours, "ms": 4.5, "zorder": 2 + ours}
                (lines[title],) = axes.plot(
                    _spent(curve), 100 * curve[:, 2], color=colour, marker=marker, **style
                )
        axes.set(title=TITLES[name], xscale="log")
        axes.set_ylabel("span F1" if name in ENTITIES else "accuracy")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    figure.supxlabel("seconds spent on all updates, as the data grows from a tenth to the whole")
    figure.legend(lines.values(), lines, loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(folder / "growth.png", dpi=110)
