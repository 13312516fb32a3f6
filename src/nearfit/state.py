"""A model at one moment, and what is worked out from it once."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from nearfit.arrays import Floats
from nearfit.base import Base
from nearfit.estimators.prototypes import Prototypes, prototypes
from nearfit.estimators.settings import Settings
from nearfit.memory.keeper import Memory, View
from nearfit.memory.points import units_of
from nearfit.memory.units import Units
from nearfit.plan import Pace
from nearfit.store.examples import Store
from nearfit.tasks.output import Calibration


@dataclass(frozen=True)
class State:
    """It never changes, so threads need no lock."""

    store: Store
    name: str  # of the base
    renewal: str  # the name of the one in use
    base: Base
    memory: Memory
    view: View
    settings: Settings
    pace: Pace = field(default_factory=Pace)  # of the local fit

    def units(self, block: str | None = None) -> Units:
        """Give the stored units, placed by all their blocks or by one."""
        units = self.view.units
        if block is None:
            return units
        return self.view.derived(block, lambda: units.narrowed(*self.base.features.tail(block)))

    def in_last_layer(self) -> Units:
        units, features = self.view.units, self.base.features
        return self.view.derived("raw", lambda: units.placed(features.last_layer(units.vectors)))

    def prototypes(self, block: str | None = None) -> Prototypes | None:
        def embed(texts: list[str]) -> Floats:
            features = self.base.features.only(block) if block else self.base.features
            return features.join(self.base.label_blocks(texts))

        return self.view.derived(
            f"prototypes {block}",
            lambda: prototypes(self.units(block), self.view.columns, self.settings.scarce, embed),
        )

    def without(self, serials: Sequence[int]) -> "State":
        """Hide some examples. None overrules, and the prototypes stay as they are."""
        view, found = self.view, self.prototypes()
        hidden = np.union1d(view.units.hidden, units_of(view.units.keys, serials))
        own = View(view.clock, replace(view.units, hidden=hidden), view.columns, frozenset())
        own.derived(f"prototypes {None}", lambda: found)
        return replace(self, view=own)

    def scale(self) -> Sequence[float]:
        units, output = self.view.units, self.base.output
        return self.view.derived("scale", lambda: output.scale(units.values[units.visible]))

    def scaled(self, calibration: Calibration) -> Calibration:
        """Keep answers to the range of the stored scores."""
        return replace(calibration, scale=scale) if (scale := self.scale()) else calibration
