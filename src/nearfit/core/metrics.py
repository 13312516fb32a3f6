"""How good answers are: one headline figure for each task, and the figures behind it."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearfit.core.arrays import Floats, Ints
from nearfit.core.records import Task, labels_of

RESAMPLES = 2000
BINS = 15
# Tags in files are read as conlleval reads them: an I that continues nothing begins an entity.
SPAN_RULE = "conlleval: an entity is right if its start, end and label all are"


def metric_name(task: Task, gold: Sequence[Any]) -> str:
    if task == "score":
        return "qwk" if all(value == round(value) for value in gold) else "pearson"
    return {"class": "accuracy", "multilabel": "micro_f1", "entities": "span_f1"}[task]


def _parts(target: Any) -> set[Any]:
    return set(target) if isinstance(target, tuple) else {target} - {None}


def _tallies(metric: str, gold: Sequence[Any], predicted: Sequence[Any]) -> NDArray[np.float64]:
    """Give each input's terms, whose sums over any sample of inputs decide the metric."""
    if metric in ("qwk", "pearson"):
        a, b = np.array([gold, predicted], dtype=np.float64) - gold[0]
        return np.stack([np.ones_like(a), a, b, a * a, b * b, a * b], 1)
    pairs = list(zip(map(_parts, gold), map(_parts, predicted), strict=True))
    if metric == "accuracy":
        return np.array([(a == b, 1) for a, b in pairs], dtype=np.float64)
    return np.array([(2 * len(a & b), len(a) + len(b)) for a, b in pairs], dtype=np.float64)


def _value(metric: str, sums: NDArray[np.float64]) -> Floats:
    with np.errstate(all="ignore"):
        if metric not in ("qwk", "pearson"):
            return sums[0] / sums[1]
        _, a, b, aa, bb, ab = sums / sums[0]
        if metric == "qwk":
            return 2 * (ab - a * b) / (aa + bb - 2 * a * b)
        spreads = (aa - a * a > 1e-12 * aa) * (bb - b * b > 1e-12 * bb)
        return np.where(spreads, (ab - a * b) / np.sqrt((aa - a * a) * (bb - b * b)), np.nan)


def _defined(value: Floats) -> float | None:
    return float(value) if np.isfinite(value) else None


def score(metric: str, gold: Sequence[Any], predicted: Sequence[Any]) -> float | None:
    return _defined(_value(metric, _tallies(metric, gold, predicted).sum(0)))


def gain(
    metric: str, gold: Sequence[Any], before: Sequence[Any], after: Sequence[Any]
) -> tuple[float | None, list[float] | None]:
    """Give the change in the metric, and its 95% interval by a paired bootstrap."""
    tallies = np.stack([_tallies(metric, gold, before), _tallies(metric, gold, after)])
    random, count = np.random.default_rng(0), len(gold)
    draws = (
        np.bincount(random.integers(count, size=count), minlength=count) for _ in range(RESAMPLES)
    )
    sums = np.stack([tallies.sum(1), *(times @ tallies for times in draws)])  # [1 + R, 2, S]
    old, new = _value(metric, sums.T)
    whole, *changes = new - old
    usable = [change for change in changes if np.isfinite(change)]
    return _defined(whole), np.quantile(usable, [0.025, 0.975]).tolist() if usable else None


def wilson(hits: int, count: int) -> list[float]:
    """Give Wilson's 95% interval for a share."""
    z = 1.96
    reach = z * (hits * (count - hits) / count + z * z / 4) ** 0.5
    low, high = ((hits + z * z / 2 + sign * reach) / (count + z * z) for sign in (-1, 1))
    return [low if hits else 0.0, high if hits < count else 1.0]


def change(metric: str, gold: Any, before: Any, after: Any) -> int:
    """Give 1 if an answer was fixed and -1 if it was broken. A real number need only be nearer."""
    if metric == "pearson":
        return int(np.sign(abs(before - gold) - abs(after - gold)))
    return (after == gold) - (before == gold)


def changes(
    metric: str, gold: Sequence[Any], before: Sequence[Any], after: Sequence[Any]
) -> dict[str, int]:
    """Count what was fixed and broken: answers, or right entities; and the change in wrong ones."""
    if metric != "span_f1":
        signs = [change(metric, *row) for row in zip(gold, before, after, strict=True)]
        return {"fixed": signs.count(1), "broken": signs.count(-1)}
    sets = [[*map(_parts, row)] for row in zip(gold, before, after, strict=True)]
    return {
        "fixed": sum(len(right & new - old) for right, old, new in sets),
        "broken": sum(len(right & old - new) for right, old, new in sets),
        "spurious": sum(len(new - right) - len(old - right) for right, old, new in sets),
    }


def by_label(gold: Sequence[Any], predicted: Sequence[Any]) -> dict[str, dict[str, Any]]:
    hits: Counter[str] = Counter()
    wanted: Counter[str] = Counter()
    given: Counter[str] = Counter()
    for a, b in zip(map(_parts, gold), map(_parts, predicted), strict=True):
        for counter, parts in ((hits, a & b), (wanted, a), (given, b)):
            counter.update(labels_of(tuple(parts)))
    return {
        label: {
            "precision": hits[label] / given[label] if given[label] else None,
            "recall": hits[label] / wanted[label] if wanted[label] else None,
            "f1": 2 * hits[label] / (wanted[label] + given[label]),
            "support": wanted[label],
        }
        for label in sorted(wanted | given)
    }


def _ranks(values: Sequence[float]) -> list[float]:
    """Equal values share the mean of their ranks."""
    _, group, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return (sizes.cumsum() - (sizes - 1) / 2)[group].tolist()


def details(task: Task, gold: Sequence[Any], predicted: Sequence[Any]) -> dict[str, Any]:
    if task != "score":
        labels = by_label(gold, predicted)
        macro = float(np.mean([row["f1"] for row in labels.values()])) if labels else None
        return {"macro_f1": macro, "labels": labels}
    return {
        "qwk": score("qwk", gold, predicted) if metric_name(task, gold) == "qwk" else None,
        "pearson": score("pearson", gold, predicted),
        "spearman": score("pearson", _ranks(gold), _ranks(predicted)),
        "rmse": float(np.sqrt(np.mean(np.subtract(gold, predicted) ** 2))),
    }


def band_means(bands: Ints, predicted: Floats, gold: Floats) -> list[tuple[float, float, int]]:
    """For each band that has any members: their mean prediction, mean truth, and count."""
    members = (bands == band for band in np.unique(bands))
    return [(float(predicted[m].mean()), float(gold[m].mean()), int(m.sum())) for m in members]


def reliability(scores: Sequence[float], right: Sequence[bool]) -> list[tuple[float, float, int]]:
    """For each band of scores that has any: the mean score, the share right, and the count."""
    values = np.array(scores)
    return band_means(np.minimum(values * BINS, BINS - 1).astype(int), values, np.array(right))


def calibration_error(scores: Sequence[float], right: Sequence[bool]) -> float:
    return sum(abs(said - was) * n for said, was, n in reliability(scores, right)) / len(scores)
