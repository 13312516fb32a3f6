"""Labels with a name or a few examples, among labels that have many."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import nearfit
from nearfit.estimators import prototypes


def test_the_map_from_names_is_a_ridge_on_how_known_names_moved():
    random = np.random.default_rng(0)
    names, known, means = (random.normal(size=(rows, 5)) for rows in (3, 8, 8))
    counts = random.integers(1, 50, 8).astype(float)

    def with_constant(rows):
        return np.c_[rows, np.full(len(rows), prototypes.SHIFT**0.5)]

    weights = 1 / (prototypes.SHRINK + prototypes.NAME_WEIGHT / counts)
    ridge = Ridge(1, fit_intercept=False).fit(with_constant(known), means - known, weights)
    expected = names + ridge.predict(with_constant(names))
    found = prototypes.mapped(names, known, means, counts)
    np.testing.assert_allclose(found, expected / np.linalg.norm(expected, axis=1, keepdims=True))


@pytest.fixture
def draw():
    """Draw vectors around one of six centres, which overlap."""
    random = np.random.default_rng(0)
    centres = random.normal(size=(6, 40))
    return lambda labels: centres[labels] + 1.3 * random.normal(size=(len(labels), 40))


def accuracy(model, vectors, labels):
    return np.mean([a.label == str(b) for a, b in zip(model.predict(vectors), labels, strict=True)])


def test_five_examples_hold_their_own_among_hundreds(draw):
    old = [0, 1, 2, 3, 4] * 200
    model = nearfit.fit(draw(old), list(map(str, old)))
    model.add(draw([5] * 5), ["5"] * 5)
    assert accuracy(model, draw([5] * 100), [5] * 100) > 0.8
    assert accuracy(model, draw(old[:200]), old[:200]) > 0.93


def test_a_label_that_stays_rare_loses_its_claim(draw):
    old, rare = [0, 1, 2, 3, 4] * 200, draw([5] * 10)
    model = nearfit.fit(draw(old[:50]), list(map(str, old[:50])))

    def claim():
        found = model._live.state().prototypes()
        return found.strengths.sum() if found else 0

    ids = model.add(rare, ["5"] * 10)
    model.add(draw(old), list(map(str, old)))
    early = claim()
    model.remove(ids)
    model.add(rare, ["5"] * 10)
    assert early < 0.1 * claim()
