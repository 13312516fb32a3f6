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


def chosen(task, examples, items, vectors, truth, said, start, **more):
    """Store the first half of the units, and judge by the second."""
    keys, ids = np.arange(300), {"a": 0} if task == "entities" else {"a": 0, "b": 1, "c": 2}
    stored = Units(keys, vectors[:300], truth[:300, None], np.ones(300), keys, keys[:0], seen=0)
    columns = Columns(OUTPUTS[task], Labels(ids, {}, {}), [0, 1, 2])
    held = HeldOut(examples, items, columns, softmax(np.eye(3)[said[300:]]), np.eye(3)[truth[300:]])
    return fit_settings(held, stored, vectors[300:], start, **more)[0]


@pytest.mark.parametrize(("knows", "reach"), [("base", 0.7), ("memory", 0.5)])
def test_the_one_that_knows_the_answers_gets_the_say(knows, reach):
    random = np.random.default_rng(0)
    truth, chance = random.integers(3, size=(2, 600))
    near, said = (truth, chance) if knows == "memory" else (chance, truth)
    vectors = normalize(random.normal(size=(600, 200)) + 3 * np.eye(200)[near])
    examples = [Example("", "abc"[code]) for code in truth[300:]]
    start = Settings(reach=0.7, mix=0.95, calibration=OUTPUTS["class"].usual)
    found = chosen("class", examples, [Item()] * 300, vectors, truth, said, start, mixes=False)
    assert found.reach == reach


@pytest.mark.parametrize(("right", "context"), [(0.95, 0.0), (0.5, 0.4)])
def test_only_a_weak_tagger_reads_the_words_beside_each(right, context):
    random = np.random.default_rng(0)
    truth, chance = random.integers(3, size=(2, 600))
    said = np.where(random.random(600) < right, truth, chance)
    vectors = normalize(random.normal(size=(600, 20)))
    examples, items = (
        [Example("a" * 10, ())] * 30,
        [Item(spans=np.arange(10)[:, None] + [0, 1])] * 30,
    )
    start = Settings.usual(OUTPUTS["entities"])
    assert chosen("entities", examples, items, vectors, truth, said, start).context == context
