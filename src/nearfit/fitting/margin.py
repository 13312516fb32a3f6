"""Choose the margin from which `fast` answers from the words alone."""

import math
from dataclasses import replace

import numpy as np

from nearfit.arrays import Floats, normalize
from nearfit.encoders.encoder import WORDS
from nearfit.estimators.settings import Settings
from nearfit.fast import fit_on_words
from nearfit.features import Features
from nearfit.fitting.selection import HeldOut
from nearfit.memory.points import points_of
from nearfit.memory.units import Units

ALLOWED_LOSS = 0.002  # of accuracy, against `single`
LEAST_MARGIN = 0.2  # so that one correction is enough to send its like to the encoder
PRIOR_LOSSES, PRIOR_MARGIN = 2, 0.08  # added to the held-out ones, which makes few of them careful


def least_margin(margins: Floats, losses: Floats) -> float:
    """Give the margin above which the losses come to `ALLOWED_LOSS` for each input.

    Too few lie that far out to count. But they thin out about exponentially, and all of them
    tell how quickly.
    """
    total = losses.sum() + PRIOR_LOSSES
    mean = (losses @ margins + PRIOR_LOSSES * PRIOR_MARGIN) / total
    return max(LEAST_MARGIN, float(mean) * math.log(total / len(losses) / ALLOWED_LOSS))


def with_margin(
    held: HeldOut,
    stored: Units,
    features: Features,
    queries: Floats,
    single: Floats,
    settings: Settings,
) -> Settings:
    """`single` has that method's estimates for the held-out examples."""
    columns, output = held.columns, held.columns.output
    if WORDS not in features.shares or not output.labels_inputs:
        return settings
    stored = stored.narrowed(*features.tail(WORDS))
    points = points_of(held.items, normalize(queries[:, stored.first_coordinate :]))
    _, words, weights = fit_on_words(stored, columns, points)
    calibration = held.calibration(words, output.usual)
    ours, theirs = (
        columns.targets([answer.target for answer in held.answers(*own)], held.items)
        for own in ((words, calibration), (single, settings.calibration))
    )
    # What `single` expects to lose is far less noisy than what the labels say was lost.
    losses = np.abs((output.calibrated(single, settings.calibration) * (theirs - ours)).sum(1))
    margin = least_margin(weights * columns.margins(words, calibration), losses)
    return replace(settings, margin=margin, words_calibration=calibration)
