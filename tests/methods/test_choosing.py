"""Held-out examples decide how far the memory may overrule the base."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from nearfit.adapt.bank import Bank
from nearfit.adapt.choosing import Jury, fit_settings
from nearfit.adapt.settings import Settings
from nearfit.encoders.batches import Item, single_token
from nearfit.records import Example
from nearfit.store.labels import Labels
from nearfit.tasks import OUTPUTS
from nearfit.tasks.columns import Columns


@pytest.mark.parametrize(("knows", "reach"), [("base", 0.7), ("memory", 0.5)])
def test_the_one_that_knows_the_answers_gets_the_say(knows, reach):
    random, output = torch.Generator().manual_seed(0), OUTPUTS["class"]
    truth, chance = torch.randint(3, (2, 600), generator=random)
    near, said = (truth, chance) if knows == "memory" else (chance, truth)
    rows = F.normalize(torch.randn(600, 200, generator=random) + 3 * F.one_hot(near, 200))
    keys = torch.zeros(300, dtype=torch.long)
    bank = Bank(keys, rows[:300], truth[:300, None].int(), torch.ones(300), keys, keys[:0], seen=0)
    columns = Columns(output, Labels({"a": 0, "b": 1, "c": 2}, {}, {}), [0, 1, 2], rows.device)
    jury = Jury(
        [Example("", "abc"[code]) for code in truth[300:]],
        [single_token(np.zeros(1))] * 300,
        columns,
        F.one_hot(said[300:]).float().softmax(1),
        F.one_hot(truth[300:]).float(),
    )
    start = Settings(reach=0.7, mix=0.95, calibration=output.usual)
    assert fit_settings(jury, bank, rows[300:], start, mixes=False)[0].reach == reach


@pytest.mark.parametrize(("right", "context"), [(0.95, 0.0), (0.5, 0.4)])
def test_only_a_weak_tagger_reads_the_words_beside_each(right, context):
    random, output = torch.Generator().manual_seed(0), OUTPUTS["entities"]
    truth, chance = torch.randint(3, (2, 600), generator=random)
    said = truth.where(torch.rand(600, generator=random) < right, chance)
    rows, keys = F.normalize(torch.randn(600, 20, generator=random)), torch.arange(300)
    bank = Bank(keys, rows[:300], truth[:300, None].int(), torch.ones(300), keys, keys[:0], seen=0)
    jury = Jury(
        [Example("a" * 10, ())] * 30,
        [Item([], np.arange(10)[:, None] + [0, 1])] * 30,
        Columns(output, Labels({"a": 0}, {}, {}), [0, 1, 2], rows.device),
        F.one_hot(said[300:]).float().softmax(1),
        F.one_hot(truth[300:]).float(),
    )
    assert fit_settings(jury, bank, rows[300:], Settings.usual(output))[0].context == context
