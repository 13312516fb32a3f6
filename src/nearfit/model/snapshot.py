"""A model at one moment, and what is worked out from it once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nearfit.encoders.encoder import Encoder
from nearfit.model.base import Base
from nearfit.model.estimator.knowledge import Knowledge
from nearfit.model.estimator.settings import Scorer, Settings
from nearfit.model.memory.keys import units_of
from nearfit.model.memory.memory import View
from nearfit.model.memory.units import Units
from nearfit.model.tasks.output import Calibration
from nearfit.store.examples import Store


@dataclass(frozen=True)
class Snapshot:
    """It never changes, so threads need no lock."""

    store: Store
    name: str  # of the base
    renewal: str  # the name of the one in use
    base: Base
    view: View
    settings: Settings
    stand_in: Encoder | None = None  # for the base's encoder, while several outputs answer

    @property
    def encoder(self) -> Encoder:
        return self.stand_in or self.base.encoder

    def knowledge(self, block: str | None = None) -> Knowledge:
        """Give what the estimator knows: by all the blocks, or by one."""
        view, base = self.view, self.base
        if block:
            return view.derived(
                block, lambda: self.knowledge().narrowed(*base.features.tail(block))
            )
        return view.derived(
            "knowledge",
            lambda: Knowledge(
                view.units,
                view.columns,
                view.units if view.shared is None else view.shared,
                view.totals,
                base.name_vectors(view.columns.labels),
                base.estimators.label_map,
                base.features.unwhitened,
                view.shared is not None,
            ),
        )

    def scorer(self, rung: str) -> Scorer:
        """Give what scored an answer that reached this rung."""
        settings = self.settings
        if rung in ("base", "paper", "full"):
            return settings.base
        if rung == "words" and settings.words:
            return settings.words
        return (
            settings.single if self.view.shared is None else settings.between(self.knowledge().say)
        )

    def in_last_layer(self) -> Units:
        units, features = self.view.units, self.base.features
        return self.view.derived("raw", lambda: units.placed(features.last_layer(units.vectors)))

    def without(self, serials: Sequence[int]) -> "Snapshot":
        """Hide some examples. No stored example then overrules."""
        view, units = self.view, self.view.units
        gone = np.setdiff1d(units_of(units.keys, serials), units.hidden)
        shared = None if view.shared is None else _hiding(view.shared, serials)
        totals = view.totals.with_units(units.vectors, units.codes, gone, -1)
        units = _hiding(units, serials)
        return replace(
            self, view=View(view.clock, units, view.columns, totals, frozenset(), shared)
        )

    def scaled(self, calibration: Calibration) -> Calibration:
        """Keep answers to the range of the stored ones."""

        def scale() -> Sequence[float]:
            memory = self.knowledge().memory
            return self.view.columns.scale(
                memory.codes[memory.visible], memory.values[memory.visible]
            )

        limits = self.view.derived("scale", scale)
        return replace(calibration, scale=limits) if limits else calibration


def _hiding(units: Units, serials: Sequence[int]) -> Units:
    return replace(units, hidden=np.union1d(units.hidden, units_of(units.keys, serials)))
