"""A growing data set: a tenth of the examples first, and the rest in nine steps."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import common, rivals, sets
from benchmarks.jobs import Job
from benchmarks.tables import TITLES, percent, table
from nearfit import metrics

CLASSES, ENTITIES = ("banking77", "clinc150", "trec", "sst2"), ("conll2003", "wnut17")
RETRAINED, RETRAINED_AT = ("retrain", "model2vec", "setfit", "transformers"), (1, 4, 10)
NAMES = {
    "nearfit": "nearfit",
    "vote": "vote",
    "logistic": "logistic regression",
    "adaptive": "adaptive-classifier",
    "model2vec": "model2vec",
    "setfit": "SetFit, retrained",
    "transformers": "transformers, retrained",
    "retrain": "nearfit's base, retrained",
}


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


def _curves(name: str) -> dict[str, Any]:
    found = (job.result().get("curves", {}) for job in JOBS if job.arguments[0] == name)
    return {system: np.array(curve) for curves in found for system, curve in curves.items()}


def _spent(curve: Any) -> Any:
    """Give the seconds spent on all updates so far. Steps that were not run are interpolated."""
    return np.interp(range(1, 11), curve[:, 0], curve[:, 1]).cumsum()[curve[:, 0].astype(int) - 1]


def tables() -> dict[str, str]:
    curves = {name: _curves(name) for name in CLASSES + ENTITIES}
    rows = [
        [
            title,
            *(percent([own[system][-1, 2]]) if system in own else "" for own in curves.values()),
        ]
        for system, title in NAMES.items()
    ]
    return {"growth": table(["After the last step", *(TITLES[name] for name in curves)], rows)}


def plot(folder: Path) -> None:
    from matplotlib.figure import Figure

    if not any(job.result() for job in JOBS):
        return
    figure, lines = Figure((11, 6.4), layout="constrained"), {}
    colours = ["#d1370f", "#8c8c8c", "#0072b2", "#009e73", "#b58900", "#8e44ad", "#56b4e9", "black"]
    for axes, name in zip(figure.subplots(2, 3).flat, CLASSES + ENTITIES, strict=True):
        curves = _curves(name)
        for (system, title), colour, marker in zip(NAMES.items(), colours, "o.^vDsPX", strict=True):
            if (curve := curves.get(system)) is not None:
                ours = system == "nearfit"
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
