"""Held-out examples decide how far the memory may overrule the base."""

import numpy as np
import pytest

from nearfit.arrays import normalize, softmax
from nearfit.encoders.encoder import Item
from nearfit.estimators.settings import Settings
from nearfit.fitting.selection import HeldOut, fit_settings
from nearfit.memory.units import Units
from nearfit.records import Example
from nearfit.store.labels import Labels
from nearfit.tasks import OUTPUTS
from nearfit.tasks.columns import Columns


@pytest.mark.parametrize("knows", ["base", "memory"])
def test_the_one_that_knows_the_answers_gets_the_say(knows):
    """Half of the units are stored, and the others judge."""
    random, keys = np.random.default_rng(0), np.arange(300)
    truth, chance = random.integers(3, size=(2, 600))
    near, said = (truth, chance) if knows == "memory" else (chance, truth)
    vectors = normalize(random.normal(size=(600, 200)) + 3 * np.eye(200)[near])
    examples = [Example("", "abc"[code]) for code in truth[300:]]
    stored = Units(keys, vectors[:300], truth[:300, None], np.ones(300), keys, keys[:0], seen=0)
    columns = Columns(OUTPUTS["class"], Labels({"a": 0, "b": 1, "c": 2}, {}, {}), [0, 1, 2])
    base, targets = softmax(np.eye(3)[said[300:]]), np.eye(3)[truth[300:]]
    held = HeldOut(examples, [Item()] * 300, columns, base, targets)
    found = fit_settings(held, stored, vectors[300:], Settings.usual(columns.output))[0]
    assert found.mix >= 0.8 if knows == "memory" else found.mix == 0
