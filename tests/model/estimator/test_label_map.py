"""The map into the space of label vectors, against torch's gradients."""

import numpy as np
import torch
from torch.nn import functional as F

from nearfit.core.arrays import normalize
from nearfit.model.estimator.label_map import EPOCHS, RATE, SHARPNESS, LabelMap


def test_it_is_adam_on_a_softmax_over_label_vectors_that_leave_the_example_out():
    random = np.random.default_rng(0)
    vectors, labels = (
        normalize(random.normal(size=(60, 10))).astype("f4"),
        random.integers(4, size=60),
    )
    sums = np.eye(4, dtype="f4")[labels].T @ vectors
    ours = LabelMap.fitted(vectors, labels, sums, random).matrix

    inputs, right, matrix = (
        torch.tensor(vectors),
        torch.tensor(labels),
        torch.eye(10, requires_grad=True),
    )
    others = F.normalize(torch.tensor(sums) - F.one_hot(right)[..., None] * inputs[:, None], dim=2)
    adam = torch.optim.Adam([matrix], RATE, betas=(0.9, 0.99))
    for _ in range(EPOCHS):
        cosines = (F.normalize(inputs @ matrix)[:, None] * others).sum(2)
        F.cross_entropy(SHARPNESS * cosines + right.bincount().log1p(), right).backward()
        adam.step()
        adam.zero_grad()
    np.testing.assert_allclose(ours, matrix.detach(), atol=1e-5)
    assert np.abs(ours - np.eye(10)).max() > 2 * RATE
