"""Draw hubness before and after, and P@1 by epoch, for the paper's English-German pairs."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.maps import data, report
from nearfit import Map

METHODS = {"ridge": "tab:red", "margin": "tab:orange", "auto": "tab:blue"}
EPOCHS = (1, 2, 5, 10, 20)
SEEDS = (0, 1)


def main() -> None:
    parser = data.parser(__doc__)
    parser.add_argument("picture", choices=["hubness", "epochs"])
    parser.add_argument("-o", "--output", type=Path, default=Path("docs/img"))
    arguments = parser.parse_args()
    spaces = [data.word_vectors(arguments.data, side) for side in ("en", "de")]
    train, test = (data.dictionary(arguments.data, "en-de/paper", p) for p in ("train", "test"))

    def measure(**options):
        return Map.fit(*spaces, train, **options).evaluate(test)

    figure = Figure((7, 3.8), layout="constrained")
    axes = figure.subplots()
    {"hubness": draw_hubness, "epochs": draw_epochs}[arguments.picture](axes, measure)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    arguments.output.mkdir(parents=True, exist_ok=True)
    figure.savefig(arguments.output / f"map-{arguments.picture}.png", dpi=110)


def draw_hubness(axes, measure) -> None:
    for method, colour in METHODS.items():
        result = measure(method=method)
        counts = np.arange(1, max(result.hub_histogram) + 1)
        labels = [sum(m for n, m in result.hub_histogram.items() if n >= least) for least in counts]
        hub, worst = next(iter(result.hubs.items()))
        title = f"{method}: the worst hub is “{hub}”, N₂₀ = {worst}"
        axes.step(counts, labels, where="mid", color=colour, label=title)
    axes.set(
        yscale="log",
        xlabel="N₂₀: test words that have a label among their 20 best",
        ylabel="labels with this N₂₀ or more",
    )


def draw_epochs(axes, measure) -> None:
    ridge = 100 * measure(method="ridge").precision[1]
    axes.axhline(ridge, color="tab:red", linestyle=":", label="ridge, from which both start")
    report.header("Method", *map(str, EPOCHS))
    for method, colour in (("margin", "tab:orange"), ("intruder", "tab:green")):
        shares = [
            [measure(method=method, epochs=epochs, seed=seed).precision[1] for seed in SEEDS]
            for epochs in EPOCHS
        ]
        report.row(method, *map(report.percent, shares))
        points = 100 * np.array(shares)
        axes.plot(EPOCHS, points.mean(axis=1), "o-", color=colour, label=method)
        axes.fill_between(EPOCHS, points.min(axis=1), points.max(axis=1), color=colour, alpha=0.2)
    axes.set(xscale="log", xlabel="epochs", ylabel="P@1 (%)")
    axes.set_xticks(EPOCHS, map(str, EPOCHS))


if __name__ == "__main__":
    main()
