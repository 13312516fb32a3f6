"""Max-margin, its negatives, and chimeras, against plain loops."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime

from nearfit.maps import linear, margin
from nearfit.maps.chimeras import chimeras
from nearfit.maps.settings import Settings
from nearfit.maps.space import unit


def cos(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


def hinge(mapped, truth, wrongs, gamma):
    return sum(
        max(0, gamma + (1 - cos(guess, right)) - (1 - cos(guess, label)))
        for guess, right, labels in zip(mapped, truth, wrongs, strict=True)
        for label in labels
    )


def test_the_gradient_is_that_of_the_papers_loss(random):
    mapped, truth = random.normal(size=(4, 5)), unit(random.normal(size=(4, 5)))
    wrong = unit(random.normal(size=(12, 5))).reshape(4, 3, 5)
    counted = random.random((4, 3)) < 0.8
    kept = [labels[keep] for labels, keep in zip(wrong, counted, strict=True)]
    numeric = approx_fprime(mapped.ravel(), lambda m: hinge(m.reshape(4, 5), truth, kept, 0.4))
    gradient = margin.hinge_gradient(mapped, truth, wrong, counted, 0.4)
    assert np.abs(numeric).max() > 0.1
    assert_allclose(gradient.ravel(), numeric, atol=1e-5)


def test_an_intruder_is_near_the_guess_and_far_from_the_truth(random):
    guess, labels = unit(random.normal(size=(8, 5))), unit(random.normal(size=(30, 5)))
    barred = random.random((8, 30)) < 0.3
    intruders = margin.intruders(guess, labels[:8], labels, barred, 1)
    for i in range(8):
        scores = [cos(guess[i], label) - cos(labels[i], label) for label in labels]
        assert intruders[i, 0] == max(np.flatnonzero(~barred[i]), key=scores.__getitem__)


@pytest.mark.parametrize("method", ["margin", "intruder"])
def test_training_lowers_the_loss_of_ridge(random, method):
    x = unit(random.normal(size=(30, 8)))
    y = unit(x @ random.normal(size=(8, 8)) + random.normal(size=(30, 8)))
    others = [np.delete(y, i, 0) for i in range(30)]
    pairs = np.column_stack([np.arange(30)] * 2)
    *_, trained = margin.epochs(x, y, pairs, Settings(method, epochs=30))
    start = linear.ridge(x, y, 1)[0]
    assert hinge(x @ trained, y, others, 0.5) < 0.9 * hinge(x @ start, y, others, 0.5)


@pytest.mark.parametrize(("meaning", "barred"), [(False, [0]), (True, [0, 1, 2])])
def test_meaning_never_takes_a_synonym_as_a_negative(meaning, barred):
    # Labels 0 and 1 share source 1, and label 2 lies close to label 0.
    labels = unit(np.array([[1, 0, 0], [0, 1, 0], [1, 0, 0.2], [0, 0, 1]]))
    sources, gold = np.array([0, 1, 1, 2, 3]), np.array([0, 0, 1, 2, 3])
    table = margin.barred_negatives(sources, gold, labels, meaning).toarray()
    assert np.flatnonzero(table[0]).tolist() == barred
    assert table[1:3, :2].all()


@pytest.mark.parametrize("k", [5, 10])
def test_a_chimera_is_the_mean_look_of_the_nearest_seen_labels(random, k):
    x, gold = unit(random.normal(size=(48, 6))), np.arange(48) % 12
    target = unit(random.normal(size=(20, 4)))
    made, labels = chimeras(x, gold, target, k, meaning=False)
    assert labels.tolist() == list(range(12, 20))
    for chimera, label in zip(made, labels, strict=True):
        near = np.argsort(-target[:12] @ target[label])[:k]
        looks = unit(np.array([x[gold == seen].mean(axis=0) for seen in near]))
        assert cos(chimera, looks.mean(axis=0)) == pytest.approx(1)


def test_meaning_keeps_the_opossum_out_of_the_tarantula():
    spider, scorpion, opossum = looks = unit(np.array([[1, 0.2, 0], [1, -0.2, 0], [0, 0, 1]]))
    target = unit(np.array([[1, 0.1], [1, 0.2], [1, 0.3], [1, 0]]))
    plain, wise = (chimeras(looks, np.arange(3), target, 3, on)[0][0] for on in (False, True))
    assert cos(plain, opossum) > 0.4
    assert cos(wise, spider + scorpion) > 0.999
