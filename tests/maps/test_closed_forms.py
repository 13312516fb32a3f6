"""Each closed form against the textbook's way of computing it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg

from nearfit.maps import linear, reliability
from nearfit.maps.space import unit


@pytest.fixture
def xy(random):
    x = random.normal(size=(60, 6)) * np.arange(1, 7)
    return x, x @ random.normal(size=(6, 6)) + 3 * random.normal(size=(60, 6))


def penalised(x, y, shrink):
    """Ridge as plain least squares on rows extended by the penalty."""
    extended = np.vstack([x, np.sqrt(shrink) * np.eye(x.shape[1])])
    return np.linalg.lstsq(extended, np.vstack([y, np.zeros((x.shape[1], y.shape[1]))]))[0]


@pytest.mark.parametrize("shape", [(40, 6), (6, 40)])
@pytest.mark.parametrize("shrink", [0, 0.5, 20])
def test_ridge_is_penalised_least_squares(random, shape, shrink):
    x, y = random.normal(size=shape), random.normal(size=(shape[0], 4))
    assert_allclose(linear.ridge(x, y, shrink)[0], penalised(x, y, shrink), atol=1e-9)


@pytest.mark.parametrize("width", [3, 9])
def test_reverse_ridge_scores_labels_as_if_they_were_mapped_to_the_source(random, width):
    x, y = random.normal(size=(40, width)), random.normal(size=(40, 5))
    forward, back = linear.reverse(x, y, 2.0)
    expected = x @ unit(y @ penalised(y, x, 2.0)).T
    assert_allclose(x @ forward @ unit(y @ back).T, expected, atol=1e-5)


@pytest.mark.parametrize("shrink", [0, 1, 100])
def test_ridge_shrinks_what_it_maps(xy, shrink):
    """Shigeto et al. 2015: ‖XW‖₂ ≤ s² / (s² + λ) ‖Y‖₂, where s = ‖X‖₂."""
    for x, y in (xy, xy[::-1]):
        mapped = x @ linear.ridge(x, y, shrink)[0]
        strength = np.linalg.norm(x, 2) ** 2
        assert np.linalg.norm(mapped, 2) <= strength / (strength + shrink) * np.linalg.norm(y, 2)
        assert mapped.var(axis=0).sum() < y.var(axis=0).sum()


def test_shrinking_the_queries_makes_hubs_and_shrinking_the_labels_does_not(random):
    x = random.normal(size=(1000, 40))
    y = x @ random.normal(size=(40, 40)) / 40**0.5 + 2 * random.normal(size=(1000, 40))

    def worst_hub(queries, labels):
        distances = (labels**2).sum(axis=1) - 2 * queries @ labels.T
        return np.bincount(distances.argsort(axis=1)[:, :10].ravel()).max()

    forward = worst_hub(x[500:] @ linear.ridge(x[:500], y[:500], 1)[0], y[500:])
    reverse = worst_hub(x[500:], y[500:] @ linear.reverse(x[:500], y[:500], 1)[1])
    assert forward > 3 * reverse


def test_orthogonal_is_procrustes(xy):
    assert_allclose(linear.orthogonal(*xy, 0)[0], linalg.orthogonal_procrustes(*xy)[0], atol=1e-9)


def test_whitened_takes_the_published_steps(xy):
    x, y = xy
    x_root, y_root = linalg.sqrtm(x.T @ x), linalg.sqrtm(y.T @ y)
    x_white, y_white = x @ linalg.inv(x_root), y @ linalg.inv(y_root)
    u, s, vt = np.linalg.svd(x_white.T @ y_white)
    left = x_white @ u * s**0.5 @ (u.T @ x_root @ u)
    right = y_white @ vt.T * s**0.5 @ (vt @ y_root @ vt.T)

    forward, back = linear.whitened(x, y, 0)
    assert_allclose(x @ forward @ (y @ back).T, left @ right.T, atol=1e-6)


def test_cca_solves_the_generalised_eigenproblem(xy):
    x, y = xy
    xx, yy, cross = x.T @ x + 2 * np.eye(6), y.T @ y + 2 * np.eye(6), x.T @ y
    squares, directions = linalg.eigh(cross @ linalg.solve(yy, cross.T), xx)
    left, right = directions * squares**0.5, linalg.solve(yy, cross.T @ directions)

    forward, back = linear.cca(x, y, 2)
    assert_allclose(forward @ back.T, left @ right.T, atol=1e-10)
    assert_allclose(back @ back.T, right @ right.T, atol=1e-10)


def test_bilinear_regresses_on_the_table_of_memberships(random):
    x, labels, gold = random.normal(size=(30, 6)), random.normal(size=(5, 4)), np.arange(30) % 5
    expected = penalised(labels, penalised(x, np.eye(5)[gold], 3).T, 1).T
    assert_allclose(linear.bilinear(x, labels[gold], 3)[0], expected, atol=1e-9)


def test_reliability_comes_from_leaving_each_pair_out(random):
    y = random.normal(size=(25, 3))
    x = np.column_stack([y[:, 0] + 0.1 * random.normal(size=25), random.normal(size=(25, 3))])
    x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    guesses = [y[i] @ penalised(np.delete(y, i, 0), np.delete(x, i, 0), 1) for i in range(25)]
    r = np.diag(unit(np.transpose(guesses)) @ unit(x.T).T)

    weights = reliability.weights(x, y)
    assert_allclose(weights, np.exp(4 * (r - r.max())), rtol=1e-4)
    assert weights[0] > 5 * weights[1:].max()
