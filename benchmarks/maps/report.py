"""What the maps' tables tell beside a score: its gain, and the settings that a map chose."""

import numpy as np
from numpy.typing import ArrayLike

from benchmarks import tables
from nearfit import Map
from nearfit.maps.settings import Settings


def gain(after: ArrayLike, before: ArrayLike) -> str:
    """The mean difference, with its 95% interval by the paired bootstrap."""
    change = np.subtract(after, before)
    means = np.random.default_rng(0).choice(change, (2000, len(change))).mean(axis=1)
    return tables.gain(change.mean(), np.percentile(means, [2.5, 97.5]))


def chosen(fitted: Map) -> str:
    """A map's method, and the settings that differ from the defaults."""
    settings = fitted.info()["settings"]
    changed = (
        f"{name} {value}"
        for name, value in settings.items()
        if value != getattr(Settings, name) and name not in ("method", "seed")
    )
    return ", ".join([settings["method"], *changed])
