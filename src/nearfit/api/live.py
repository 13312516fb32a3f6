"""Live accuracy: how often the model was right about the inputs that people went on to label."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import Any

from nearfit.api.evaluation import MAX_ERRORS, is_right, where_marked
from nearfit.core.metrics import wilson
from nearfit.core.records import labels_of
from nearfit.store.examples import Store
from nearfit.store.trials import Trial

SAMPLES = {"random_sample": True, "biased_sample": False}
HISTORY, WINDOW = 3000, 1000  # trials of each sample: in the plot, and in the other figures
POINTS, FEWEST_IN_A_POINT = 20, 25
TOLERANCE = 0.1  # of the range of the stored scores
LATELY = 100  # trials, among which a label's move must have begun
FEWEST_MOVED, EVIDENCE = 4, 9.0  # inputs, and the logarithm of a ratio of likelihoods


def _share(name: str, hits: Sequence[bool]) -> dict[str, Any]:
    return {
        "answers": len(hits),
        name: sum(hits) / len(hits),
        "interval": wilson(sum(hits), len(hits)),
    }


def _parts(target: Any) -> set[Any]:
    """Give a target's class, labels or entities."""
    return (
        {*target} if isinstance(target, tuple) else {target} if isinstance(target, str) else set()
    )


def _by_label(trials: Iterable[Trial]) -> dict[str, dict[str, Any]]:
    """Of the inputs that have a label, give the share that got it. The commonest come first."""
    hits: dict[str, list[bool]] = defaultdict(list)
    for trial in trials:
        missed = labels_of(tuple(_parts(trial.target) - _parts(trial.answer)))
        for label in {*labels_of(trial.target)}:
            hits[label].append(label not in missed)
    return {x: _share("accuracy", hits[x]) for x in sorted(hits, key=lambda x: (-len(hits[x]), x))}


def _over_time(trials: Sequence[Trial], right: Sequence[bool]) -> Iterator[dict[str, Any]]:
    """A change's trials have no order in time, so they stay together."""
    size, start = max(FEWEST_IN_A_POINT, len(trials) / POINTS), 0
    for end in range(1, len(trials) + 1):
        is_full = min(end - start, len(trials) - end) >= size
        if end == len(trials) or (is_full and trials[end].change != trials[end - 1].change):
            times = {"from": trials[start].at, "to": trials[end - 1].at}
            yield times | _share("accuracy", right[start:end])
            start = end


def _by_max_error(trials: Sequence[Trial], right: Sequence[bool]) -> Iterator[dict[str, Any]]:
    for limit in MAX_ERRORS:
        if wrong := [not r for t, r in zip(trials, right, strict=True) if limit in t.max_errors]:
            error = _share("error", wrong)
            row = {"max_error": limit, "answered": len(wrong) / len(trials)}
            yield row | error | {"exceeded": error["interval"][0] > limit}


def _figures(trials: Sequence[Trial], tolerance: float | None) -> dict[str, Any]:
    pairs: list[tuple[Any, Any]] = [(trial.target, trial.answer) for trial in trials]
    right = [is_right(a, b) if tolerance is None else abs(a - b) <= tolerance for a, b in pairs]
    over_time = [*_over_time(trials, right)]
    trials, right = trials[-WINDOW:], right[-WINDOW:]
    return _share("accuracy", right) | {
        "since": trials[0].at,
        "over_time": over_time,
        "labels": _by_label(trials),
        "max_errors": [*_by_max_error(trials, right)] if tolerance is None else [],
    }


def _confusions(trial: Trial) -> set[tuple[str, str]]:
    """Pair each label that was wrongly given with each that was missed."""
    given, wanted = _parts(where_marked(trial.target, trial.answer)), _parts(trial.target)
    pairs = product(labels_of(tuple(given - wanted)), labels_of(tuple(wanted - given)))
    return {(old, new) for old, new in pairs if old != new}


def _log_likelihood(hits: int, count: int) -> float:
    return sum(n * math.log(n / count) for n in (hits, count - hits) if n)


def _rise(places: Sequence[int], count: int) -> Sequence[int]:
    """Of the hits among `count` trials, give the last ones, if they have become far more common."""
    best, start, total = EVIDENCE, len(places), len(places)
    for before, place in enumerate(places[: max(0, total - FEWEST_MOVED + 1)]):
        if count - place <= LATELY and (total - before) * place > before * (count - place):
            apart = _log_likelihood(before, place) + _log_likelihood(total - before, count - place)
            if (evidence := apart - _log_likelihood(total, count)) > best:
                best, start = evidence, before
    return places[start:]


def _moved(drawn: Sequence[Trial], biased: Sequence[Trial]) -> list[dict[str, Any]]:
    """Give the confusions that have lately become far more common.

    In the biased sample they are counted among the mistakes alone, since its share of right
    answers changes with people's habits.
    """
    moves: dict[tuple[str, str], dict[str, Any]] = {}
    for trials in (drawn, [t for t in biased if not is_right(t.target, t.answer)]):
        places = defaultdict(list)
        for place, trial in enumerate(trials):
            for pair in _confusions(trial):
                places[pair].append(place)
        for pair in places:
            if late := _rise(places[pair], len(trials)):
                figures = {"inputs": len(late), "since": trials[late[0]].at}
                moves[pair] = {"from": pair[0], "to": pair[1]} | figures
    return [moves[pair] for pair in sorted(moves)]


def live_accuracy(store: Store) -> dict[str, Any] | None:
    """Give None while the model has not been tested."""
    with store.reading():
        trials = {name: store.trials.latest(random, HISTORY) for name, random in SAMPLES.items()}
        if not any(trials.values()):
            return None
        known, tolerance = store.labels.read().known, None
        if store.schema.task == "score":
            low, high = (value or 0.0 for value in store.extremes())
            tolerance = TOLERANCE * (high - low)
    live: dict[str, Any] = {x: _figures(t, tolerance) if t else None for x, t in trials.items()}
    # A label that was once given to a customer may be another's alone by now.
    live["moved"] = [move for move in _moved(*trials.values()) if move["from"] in known]
    return live | ({} if tolerance is None else {"tolerance": tolerance})
