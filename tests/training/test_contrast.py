import math

import numpy as np
import pytest
import torch

import nearfit
from nearfit.training.finetuning import loop
from nearfit.training.finetuning.contrast import TEMPERATURE, contrast_batches, contrast_losses


def test_the_loss_is_the_published_sum():
    rows = torch.randn(7, 5, generator=torch.Generator().manual_seed(0))
    classes = [0, 1, 0, 2, 1, 0, 3]

    def likeness(a, b):
        return math.exp(torch.cosine_similarity(rows[a], rows[b], 0) / TEMPERATURE)

    wanted = []
    for a, label in enumerate(classes):
        others = [b for b in range(7) if b != a]
        total = sum(likeness(a, b) for b in others)
        terms = [-math.log(likeness(a, b) / total) for b in others if classes[b] == label]
        wanted.append(np.mean(terms) if terms else 0)
    losses = contrast_losses(rows, torch.eye(4)[classes])
    assert losses.tolist() == pytest.approx(wanted, abs=1e-4)


def test_a_lone_row_has_no_loss_and_no_gradient():
    row = torch.ones(1, 3, requires_grad=True)
    (loss,) = contrast_losses(row, torch.ones(1, 1))
    loss.backward()
    assert loss == 0
    assert not row.grad.any()


@pytest.mark.parametrize("seed", range(8))
def test_an_epoch_teaches_every_example_once(seed):
    random = np.random.default_rng(seed)
    classes = random.zipf(1.5, 1 + 400 * seed) % 60
    steps = contrast_batches(classes, random.normal(size=(60, 9)), random)
    assert sorted(number for step in steps for number in step) == list(range(len(classes)))
    assert max(map(len, steps)) <= 40


def test_a_step_holds_a_few_examples_of_like_classes():
    classes, families = np.arange(32).repeat(8), np.arange(32) % 4
    steps = contrast_batches(classes, np.eye(4)[families], np.random.default_rng(0))
    for step in steps:
        assert len(set(families[classes[step]])) == 1
        assert np.unique(classes[step], return_counts=True)[1].tolist() == [4] * 8


@pytest.mark.parametrize(
    ("classes", "scarce", "used"), [(8, 3, True), (7, 3, False), (8, 2, False)]
)
def test_contrast_is_for_many_classes_with_few_examples(
    encoder, monkeypatch, classes, scarce, used
):
    calls = []
    monkeypatch.setattr(loop, "SCARCE", scarce)
    monkeypatch.setattr(
        loop, "contrast_losses", lambda *both: calls.append(1) or contrast_losses(*both)
    )
    topics = ["rain", "music", "horses", "bridges", "bread", "football", "history", "taxes"]
    labels = topics[:classes] * 3
    texts = [f"{topic}, part {number}" for number, topic in enumerate(labels)]
    model = nearfit.fit(texts, labels, encoder=encoder, epochs=1)
    assert bool(calls) == used
    assert model.predict("a loaf from the baker", method="base")[0].label == "bread"
