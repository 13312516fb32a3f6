"""The report on a map: precision, hubness and pollution on test pairs."""

import math
from collections.abc import Mapping
from typing import Any

from nearfit.maps.metrics import HUB_COUNT, HUB_DEPTH, Evaluation
from nearfit.report.rendering import render

BANDS = (0, 1, 2, 3, 4, 5, 6, 11, 21, 51, 101)  # the least count in each


def _histogram(labels_by_count: Mapping[int, int]) -> list[tuple[str, int, float]]:
    """Give each band's name, its number of labels, and its bar's share on a log scale."""
    sizes = {}
    for low, high in zip(BANDS, (*BANDS[1:], math.inf), strict=True):
        name = (
            f"{low}" if high == low + 1 else f"{low}+" if high == math.inf else f"{low}–{high - 1}"
        )
        if low <= max(labels_by_count):
            sizes[name] = sum(many for n, many in labels_by_count.items() if low <= n < high)
    longest = math.log1p(max(sizes.values()))
    return [(name, size, math.log1p(size) / longest) for name, size in sizes.items()]


def map_report(info: Mapping[str, Any], result: Evaluation, name: str, test: str) -> str:
    return render(
        "map.html",
        name=name,
        test=test,
        info=info,
        result=result,
        cutoffs=[f"P@{k}" for k in result.precision],
        histogram=_histogram(result.hub_histogram),
        hub_count=HUB_COUNT,
        hub_depth=HUB_DEPTH,
    )
