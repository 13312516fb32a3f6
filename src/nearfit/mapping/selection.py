"""Choosing a method, and the strengths of the extras, one step at a time."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nearfit.errors import InputError
from nearfit.mapping.settings import EXTRAS, METHOD_DEFAULTS, MOVE_THE_TARGET, Settings
from nearfit.mapping.space import Floats, Ids, Space
from nearfit.mapping.trials import Trials

log = logging.getLogger("nearfit")

Change = Mapping[str, Any]

FEWEST_QUERIES = 10
MAPS: list[Change] = [
    {"method": "ridge", "shrink": 0.1},
    {"method": "ridge", "shrink": 10.0},
    {"method": "reverse"},
    {"method": "orthogonal"},
    {"method": "whitened"},
    {"method": "cca"},
    {"method": "cca", "shrink": 10.0},
    {"method": "bilinear"},
    {"method": "bilinear", "shrink": 10.0},
    {"method": "margin", "epochs": 5},
]
STRENGTHS: dict[str, list[Change]] = {
    "likeness": [{"likeness": weight} for weight in (0.2, 0.4, 0.6)],
    "local": [{"local": weight} for weight in (0.25, 0.5)],
    "spelling": [{"spelling": weight} for weight in (0.05, 0.1, 0.15, 0.2, 0.3)],
}
SEEN_PENALTIES = [step / 50 for step in range(41)]


def choose(
    source: Space, target: Space, pairs: Ids, given: Change, extras: Collection[str] | None
) -> Settings:
    """Complete the `given` settings. With no method among them, choose all that is left open.

    A named method takes every one of `extras`. Otherwise they are the ones that may be tried.
    """
    if "method" in given:
        return _for_method(source, target, pairs, given, extras or ())
    start = Settings(**given)
    trials = Trials(source, target, pairs, start.seed)
    if not _enough(trials):
        log.warning("There are too few pairs or labels to hold some out, so the method is ridge.")
        return start
    if extras is None:
        extras = _worth_trying(source, target, pairs, trials.classes)
    log.info("Choosing a method on %d held-out sources.", sum(len(f.queries) for f in trials.folds))
    search = _Search(trials, start, given)

    maps = [{**METHOD_DEFAULTS.get(change["method"], {}), **change} for change in MAPS]
    maps = [m for m in maps if not (start.keep_target and m["method"] in MOVE_THE_TARGET)]
    # Some maps show their worth only together with likeness.
    leanings = (0.0, 0.4) if "likeness" in extras else (0.0,)
    search.improve([{**change, "likeness": like} for change in [{}, *maps] for like in leanings])
    # In a dictionary most labels already have a source vector of their own somewhere.
    if trials.classes or "self-learning" not in extras:
        meanings = (False, True) if "meaning" in extras else (False,)
        search.improve([{"chimeras": k, "meaning": m} for k in (5, 10) for m in meanings])
    if "self-learning" in extras:
        search.improve([{"self_learning": True}])
    search.improve([{"retrieval": "csls"}])
    for extra, strengths in STRENGTHS.items():
        if extra in extras:
            search.improve(strengths)
    return _calibrated(trials, search.best) if "seen-penalty" in extras else search.best


def _for_method(
    source: Space, target: Space, pairs: Ids, given: Change, extras: Collection[str]
) -> Settings:
    switches = {"meaning": "meaning" in extras, "self_learning": "self-learning" in extras}
    settings = Settings(**{**METHOD_DEFAULTS.get(given["method"], {}), **given, **switches})
    measured = [extra for extra in (*STRENGTHS, "seen-penalty") if extra in extras]
    if not measured:
        return settings
    trials = Trials(source, target, pairs, settings.seed)
    if not _enough(trials):
        raise InputError(
            f"The strength of {measured[0]!r} is set on held-out pairs, and there are too few "
            f"pairs or labels to hold out {FEWEST_QUERIES}. Add pairs, or leave that extra out."
        )
    for extra in measured:
        options = [replace(settings, **change) for change in STRENGTHS.get(extra, [])]
        settings = max(options, key=lambda option: trials.merits(option).mean(), default=settings)
    return _calibrated(trials, settings) if "seen-penalty" in extras else settings


def _enough(trials: Trials) -> bool:
    judged = [fold.unseen.sum() if trials.classes else len(fold.queries) for fold in trials.folds]
    return sum(judged) >= FEWEST_QUERIES


def _worth_trying(source: Space, target: Space, pairs: Ids, classes: bool) -> set[str]:
    """The extras that held-out pairs can judge fairly."""
    if classes:
        return set(EXTRAS) - {"spelling", "self-learning"}
    # A dictionary's words are mostly frequent ones, so likeness would win on them and then fail on
    # rare words. Its held-out labels are all unseen, so no seen penalty would look too large.
    extras = {"local", "meaning"}
    if len(source.names) >= 2 * len(np.unique(pairs[:, 0])):
        extras.add("self-learning")
    # Scans named after the word shown would be matched by their names alone.
    named = [target.names[t].casefold() in source.names[s].casefold() for s, t in pairs]
    if np.mean(named) < 0.5:
        extras.add("spelling")
    return extras


def _calibrated(trials: Trials, settings: Settings) -> Settings:
    return max((replace(settings, seen_penalty=p) for p in SEEN_PENALTIES), key=trials.balance)


class _Search:
    """The best settings so far. What the user has `fixed` never changes."""

    def __init__(self, trials: Trials, start: Settings, fixed: Change) -> None:
        self.best, self._trials, self._fixed = start, trials, fixed
        self._merits = {start: trials.merits(start)}

    def improve(self, changes: Sequence[Change]) -> None:
        """Take the best of the changes, if it gains more than its standard error."""
        options = [replace(self.best, **{**change, **self._fixed}) for change in changes]
        winner = max(options, key=lambda option: self._measure(option).mean())
        gain = self._measure(winner) - self._measure(self.best)
        if gain.mean() > gain.std() / np.sqrt(len(gain)):
            self.best = winner

    def _measure(self, settings: Settings) -> Floats:
        if settings not in self._merits:
            self._merits[settings] = self._trials.merits(settings)
            log.debug("%.4f %s", self._merits[settings].mean(), settings)
        return self._merits[settings]
