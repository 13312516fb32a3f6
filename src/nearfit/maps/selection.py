"""Choosing a method, and the strengths of the extras, one step at a time."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nearfit.core.errors import InputError
from nearfit.maps.settings import EXTRAS, METHOD_DEFAULTS, MOVE_THE_TARGET, Settings
from nearfit.maps.space import Floats, Ids, Space
from nearfit.maps.trials import Trials

log = logging.getLogger("nearfit")

Change = Mapping[str, Any]

FEWEST_QUERIES = 10
SHRINKS = {
    "ridge": (0.1, 1.0, 10.0),
    "reverse": (1.0,),
    "orthogonal": (1.0,),
    "whitened": (0.0,),
    "cca": (1.0, 10.0),
    "bilinear": (1.0, 10.0),
}
MAPS: list[Change] = [
    *({"method": method, "shrink": shrink} for method in SHRINKS for shrink in SHRINKS[method]),
    {"method": "margin", "shrink": 1.0, "epochs": 5},
]
STRENGTHS: dict[str, list[Change]] = {
    "likeness": [{"likeness": weight} for weight in (0.25, 0.5, 0.75, 1.0)],
    "local": [{"local": weight} for weight in (0.25, 0.5)],
    "spelling": [{"spelling": weight} for weight in (0.05, 0.1, 0.15, 0.2, 0.3)],
}
SWITCHES = ("meaning", "reliability", "self-learning")


def choose(
    source: Space, target: Space, pairs: Ids, given: Change, extras: Collection[str] | None
) -> Settings:
    """Complete the `given` settings. With no method among them, choose all that is left open.

    A named method takes every one of `extras`. Otherwise they are the ones that may be tried.
    """
    if "method" in given:
        return _for_method(source, target, pairs, given, extras or ())
    trials = Trials(source, target, pairs, Settings(**given).seed)
    if trials.size < FEWEST_QUERIES:
        log.warning("There are too few pairs or labels to hold some out, so the method is ridge.")
        return Settings(**given)
    if extras is None:
        extras = _worth_trying(source, target, pairs, trials.classes)
    log.info("Choosing a method on %d held-out sources.", trials.size)
    # Few pairs can tell few settings apart, so the first guess matters most there.
    wide = len(pairs) < source.rows.shape[1]
    guess: Change = {"shrink": 0.1, "reliability": "reliability" in extras} if wide else {}
    search = _Search(trials, Settings(**{**guess, **given}), given)

    maps = [m for m in MAPS if not (search.best.keep_target and m["method"] in MOVE_THE_TARGET)]
    # Some maps show their worth only together with likeness.
    likenesses = (0.0, 0.5) if "likeness" in extras else (0.0,)
    search.improve([{**change, "likeness": weight} for change in maps for weight in likenesses], 2)
    if "reliability" in extras:
        search.improve([{"reliability": not search.best.reliability}], 2)
    # Where many sources lack a pair, real vectors can stand in for the unseen labels.
    if "self-learning" in extras:
        search.improve([{"self_learning": True}], 1)
    else:
        meanings = (False, True) if "meaning" in extras else (False,)
        search.improve([{"chimeras": k, "meaning": m} for k in (5, 10) for m in meanings], 2)
    search.improve([{"retrieval": "csls"}], 2)
    for extra, strengths in STRENGTHS.items():
        if extra in extras:
            search.improve(strengths, 1)
    return _calibrated(trials, search.best, extras)


def _for_method(
    source: Space, target: Space, pairs: Ids, given: Change, extras: Collection[str]
) -> Settings:
    switches = {extra.replace("-", "_"): extra in extras for extra in SWITCHES}
    settings = Settings(**{**METHOD_DEFAULTS.get(given["method"], {}), **given, **switches})
    measured = [extra for extra in extras if extra not in SWITCHES]
    if not measured:
        return settings
    trials = Trials(source, target, pairs, settings.seed)
    if trials.size < FEWEST_QUERIES:
        raise InputError(
            f"The strength of {measured[0]!r} is set on held-out pairs, and there are too few "
            f"pairs or labels to hold out {FEWEST_QUERIES}. Add pairs, or leave that extra out."
        )
    for extra, strengths in STRENGTHS.items():
        if extra in extras:
            options = [replace(settings, **change) for change in strengths]
            settings = max(options, key=lambda option: trials.reciprocal_ranks(option).mean())
    return _calibrated(trials, settings, extras)


def _worth_trying(source: Space, target: Space, pairs: Ids, classes: bool) -> set[str]:
    """The extras that held-out pairs can judge fairly."""
    if classes:
        return set(EXTRAS) - {"spelling", "self-learning"}
    # A dictionary's words are frequent ones, so likeness would win on them and fail on rare words.
    extras = set(EXTRAS) - {"likeness"}
    if len(source.names) < 2 * len(np.unique(pairs[:, 0])):
        extras.remove("self-learning")
    # Scans named after the word shown would be matched by their names alone.
    named = [target.names[t].casefold() in source.names[s].casefold() for s, t in pairs]
    if np.mean(named) >= 0.5:
        extras.remove("spelling")
    return extras


def _calibrated(trials: Trials, settings: Settings, extras: Collection[str]) -> Settings:
    if "seen-penalty" not in extras:
        return settings
    return replace(settings, seen_penalty=trials.seen_penalty(settings))


class _Search:
    """The best settings so far. What the user has `fixed` never changes."""

    def __init__(self, trials: Trials, start: Settings, fixed: Change) -> None:
        self.best, self._trials, self._fixed = start, trials, fixed
        self._measured: dict[Settings, Floats] = {}

    def improve(self, changes: Sequence[Change], errors: float) -> None:
        """Take the best of the changes, if it gains more than so many standard errors."""
        before = self._measure(self.best)
        options = [replace(self.best, **{**change, **self._fixed}) for change in changes]
        winner = max(options, key=lambda option: self._measure(option).mean())
        gain = self._measure(winner) - before
        if gain.mean() > errors * gain.std() / np.sqrt(len(gain)):
            self.best = winner

    def _measure(self, settings: Settings) -> Floats:
        if settings not in self._measured:
            self._measured[settings] = self._trials.reciprocal_ranks(settings)
            log.debug("%.4f %s", self._measured[settings].mean(), settings)
        return self._measured[settings]
