"""The local fit and the vote, against scikit-learn."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.neighbors import KNeighborsRegressor, NearestNeighbors
from sklearn.preprocessing import normalize

from nearfit.estimators.local import FADE, local_fit, vote
from nearfit.estimators.settings import Settings
from nearfit.memory.units import Units
from nearfit.store.cache import UNIT_BITS

RANDOM = np.random.default_rng(0)
ROWS = normalize(RANDOM.normal(size=(200, 12))).astype(np.float32)
QUERIES = normalize(RANDOM.normal(size=(6, 12))).astype(np.float32)
TARGETS = RANDOM.normal(size=(200, 3))


def units_of(rows, hidden=()):
    blank = np.zeros((len(rows), 2), np.int32)
    return Units(
        keys=np.arange(1, len(rows) + 1) << UNIT_BITS,
        vectors=rows,
        codes=blank[:, :1],
        values=np.ones(len(rows)),
        spans=blank,
        hidden=np.array(hidden, dtype=int),
        seen=0,
    )


def estimates(near):
    return np.einsum("qk,qkc->qc", near.weights, TARGETS[near.units])


def ridge(settings):
    # On unit vectors, exp(gamma * (cosine - 1)) is the RBF kernel with half that gamma.
    return KernelRidge(alpha=settings.ridge, kernel="rbf", gamma=settings.gamma / 2)


@pytest.mark.parametrize(("gamma", "penalty"), [(3.0, 0.1), (1.5, 0.05), (0.5, 0.01)])
def test_on_a_small_memory_the_local_fit_is_kernel_ridge(gamma, penalty):
    settings = Settings(k=96, gamma=gamma, ridge=penalty)
    near = local_fit(units_of(ROWS[:80]), units_of(QUERIES), settings)
    expected = ridge(settings).fit(ROWS[:80].astype(float), TARGETS[:80]).predict(QUERIES)
    np.testing.assert_allclose(estimates(near), expected, atol=1e-4)


def test_on_a_large_memory_it_is_kernel_ridge_on_the_nearest_with_the_last_fading_out():
    settings = Settings(k=30)
    found = estimates(local_fit(units_of(ROWS), units_of(QUERIES), settings))
    search = NearestNeighbors(n_neighbors=31, metric="cosine").fit(ROWS)
    for query, ours, distances, rows in zip(
        QUERIES, found, *search.kneighbors(QUERIES), strict=True
    ):
        weights = np.minimum((distances[30] - distances[:30]) / FADE, 1) ** 2
        fitted = ridge(settings).fit(ROWS[rows[:30]].astype(float), TARGETS[rows[:30]], weights)
        np.testing.assert_allclose(ours, fitted.predict([query])[0], atol=1e-4)


def test_copies_of_one_row_do_not_upset_the_solution():
    rows, settings = np.repeat(ROWS[:4], 20, axis=0), Settings(k=96)
    near = local_fit(units_of(rows), units_of(QUERIES), settings)
    expected = ridge(settings).fit(rows.astype(float), TARGETS[:80]).predict(QUERIES)
    np.testing.assert_allclose(estimates(near), expected, atol=1e-3)


def test_removed_rows_take_no_part():
    settings = Settings(k=96)
    near = local_fit(units_of(ROWS[:80], range(0, 80, 2)), units_of(QUERIES), settings)
    expected = ridge(settings).fit(ROWS[1:80:2].astype(float), TARGETS[1:80:2]).predict(QUERIES)
    np.testing.assert_allclose(estimates(near), expected, atol=1e-4)


def test_with_context_it_is_kernel_ridge_on_words_joined_with_those_beside_them():
    def texts(rows, sizes):
        keys = [(serial << UNIT_BITS) + n for serial, size in enumerate(sizes) for n in range(size)]
        joined = []
        for text in np.split(rows.astype(float), np.cumsum(sizes)[:-1]):
            padded = np.pad(text, ((1, 1), (0, 0)), "edge")
            joined += list(
                np.hstack([padded[:-2] * 0.2**0.5, text * 0.6**0.5, padded[2:] * 0.2**0.5])
            )
        return replace(units_of(rows), keys=np.array(keys)), joined

    units, stored = texts(ROWS[:80], [1, 30, 2, 47])
    queries, asked = texts(QUERIES, [3, 1, 2])
    settings = Settings(k=96, context=0.4)
    expected = ridge(settings).fit(stored, TARGETS[:80]).predict(asked)
    np.testing.assert_allclose(estimates(local_fit(units, queries, settings)), expected, atol=1e-4)


def test_the_vote_is_the_weighted_mean_of_the_nearest():
    theirs = KNeighborsRegressor(32, metric="cosine", weights=lambda d: np.exp(-d / 0.05))
    near = vote(units_of(ROWS), QUERIES, 32)
    np.testing.assert_allclose(
        estimates(near), theirs.fit(ROWS, TARGETS).predict(QUERIES), atol=1e-4
    )
