"""Tables in Markdown, and the spread of their figures."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks import provenance
from nearfit import Map
from nearfit.maps.settings import Settings


def header(*titles: str) -> None:
    print(f"\n{provenance.caption()}\n")
    row(*titles)
    print("|---" * len(titles) + "|")


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def percent(shares: Sequence[Any]) -> str:
    """The mean, and the standard deviation if there are several."""
    spread = f" ± {100 * np.std(shares, ddof=1):.1f}" if len(shares) > 1 else ""
    return f"{100 * np.mean(shares):.1f}{spread}"


def gain(after: np.ndarray, before: np.ndarray) -> str:
    """The mean difference in points, with its 95% interval by the paired bootstrap."""
    change = 100 * (np.asarray(after, float) - before)
    means = np.random.default_rng(0).choice(change, (2000, len(change))).mean(axis=1)
    low, high = np.percentile(means, [2.5, 97.5])
    return f"{change.mean():+.1f} ({low:+.1f} to {high:+.1f})"


def chosen(fitted: Map) -> str:
    """A map's method, and the settings that differ from the defaults."""
    settings = fitted.info()["settings"]
    changed = (
        f"{name} {value}"
        for name, value in settings.items()
        if value != getattr(Settings, name) and name not in ("method", "seed")
    )
    return ", ".join([settings["method"], *changed])
