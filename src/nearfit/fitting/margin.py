"""Choose the margin from which `fast` answers from the words alone."""

from dataclasses import replace

from nearfit.arrays import Floats, normalize
from nearfit.encoders.encoder import WORDS
from nearfit.estimators.local import local_fit, weighted_targets
from nearfit.estimators.settings import Settings
from nearfit.features import Features
from nearfit.fitting.selection import HeldOut
from nearfit.memory.points import points_of
from nearfit.memory.units import Units


def with_margin(
    held: HeldOut,
    stored: Units,
    features: Features,
    queries: Floats,
    single: Floats,
    settings: Settings,
) -> Settings:
    """`single` has that method's estimates for the held-out examples."""
    if WORDS not in features.shares or not held.columns.output.labels_inputs:
        return settings
    place = features.places[WORDS]
    stored = stored.placed(normalize(stored.vectors[:, place]))
    near = local_fit(
        stored, points_of(held.items, normalize(queries[:, place])), settings.for_words()
    )
    estimates = weighted_targets(stored, held.columns, near.units, near.weights)
    calibration = held.calibration(estimates, held.columns.output.usual)
    return replace(settings, margin=0.3, words_calibration=calibration)
