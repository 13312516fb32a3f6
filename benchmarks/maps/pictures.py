"""Hubness before and after, and P@1 by epoch, for the paper's English-German pairs."""

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.jobs import Job
from benchmarks.maps import data
from nearfit import Map

COLOURS = {"ridge": "tab:red", "margin": "tab:orange", "intruder": "tab:green", "auto": "tab:blue"}
EPOCHS = (1, 2, 5, 10, 20)
SEEDS = (0, 1)


@data.quiet()
def hubness(folder: Path, method: str) -> dict[str, Any]:
    *given, test = data.dictionary(folder, "de", "paper")
    found = Map.fit(*given, method=method).evaluate(test)
    histogram = found.hub_histogram
    counts = range(1, max(histogram) + 1)
    return {
        "labels": [sum(m for n, m in histogram.items() if n >= least) for least in counts],
        "worst": next(iter(found.hubs.items())),
        "precision": found.precision[1],
    }


@data.quiet()
def by_epoch(folder: Path, method: str) -> dict[str, Any]:
    *given, test = data.dictionary(folder, "de", "paper")

    def precision(**options: Any) -> float:
        return Map.fit(*given, method=method, **options).evaluate(test).precision[1]

    return {"precision": [[precision(epochs=n, seed=seed) for seed in SEEDS] for n in EPOCHS]}


HUBNESS = {method: Job(hubness, (method,)) for method in ("ridge", "margin", "auto")}
BY_EPOCH = {method: Job(by_epoch, (method,)) for method in ("margin", "intruder")}
JOBS = [*HUBNESS.values(), *BY_EPOCH.values()]


def tables() -> dict[str, str]:
    """There are none, but a result is published only if it was read."""
    for job in JOBS:
        job.result()
    return {}


def _draw_hubness(axes: Any) -> None:
    for method, job in HUBNESS.items():
        labels, (hub, worst) = (job.result()[key] for key in ("labels", "worst"))
        title = f"{method}: the worst hub is “{hub}”, N₂₀ = {worst}"
        counts = np.arange(1, len(labels) + 1)
        axes.step(counts, labels, where="mid", color=COLOURS[method], label=title)
    axes.set(
        yscale="log",
        xlabel="N₂₀: test words that have a label among their 20 best",
        ylabel="labels with this N₂₀ or more",
    )


def _draw_epochs(axes: Any) -> None:
    ridge = 100 * HUBNESS["ridge"].result()["precision"]
    axes.axhline(ridge, color=COLOURS["ridge"], linestyle=":", label="ridge, from which both start")
    for method, job in BY_EPOCH.items():
        points, colour = 100 * np.array(job.result()["precision"]), COLOURS[method]
        axes.plot(EPOCHS, points.mean(axis=1), "o-", color=colour, label=method)
        axes.fill_between(EPOCHS, points.min(axis=1), points.max(axis=1), color=colour, alpha=0.2)
    axes.set(xscale="log", xlabel="epochs", ylabel="P@1 (%)")
    axes.set_xticks(EPOCHS, map(str, EPOCHS))


def plot(folder: Path) -> None:
    from matplotlib.figure import Figure

    if not all(job.result() for job in JOBS):
        return
    for name, draw in {"hubness": _draw_hubness, "epochs": _draw_epochs}.items():
        figure = Figure((7, 3.8), layout="constrained")
        draw(axes := figure.subplots())
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False)
        figure.savefig(folder / f"map-{name}.png", dpi=110)
