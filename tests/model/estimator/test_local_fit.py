"""The local fit and the vote, against scikit-learn."""

import numpy as np
from sklearn.kernel_ridge import KernelRidge
from sklearn.neighbors import KNeighborsRegressor, NearestNeighbors
from sklearn.preprocessing import normalize

from nearfit.model.estimator.local import FADE, GAMMA, RIDGE, local_fit, vote
from nearfit.model.estimator.names import NameVectors
from nearfit.model.memory.units import Units
from nearfit.model.tasks import OUTPUTS
from nearfit.model.tasks.columns import Columns
from nearfit.store.cache import UNIT_BITS
from nearfit.store.labels import Labels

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


def ridge():
    # On unit vectors, exp(gamma * (cosine - 1)) is the RBF kernel with half that gamma.
    return KernelRidge(alpha=RIDGE, kernel="rbf", gamma=GAMMA / 2)


def fitted(stored, k=96, names=None):
    columns = Columns(OUTPUTS["class"], Labels({"a": 0, "b": 1, "c": 2}, {}, {}), ())
    return local_fit(stored, columns, stored.nearest(QUERIES, k + 1), names, k)


def test_on_a_small_memory_the_local_fit_is_kernel_ridge():
    expected = ridge().fit(ROWS[:80].astype(float), TARGETS[:80]).predict(QUERIES)
    np.testing.assert_allclose(estimates(fitted(units_of(ROWS[:80]))[0]), expected, atol=1e-4)


def test_on_a_large_memory_it_is_kernel_ridge_on_the_nearest_with_the_last_fading_out():
    results = estimates(fitted(units_of(ROWS), k=30)[0])
    search = NearestNeighbors(n_neighbors=31, metric="cosine").fit(ROWS)
    for query, ours, distances, rows in zip(
        QUERIES, results, *search.kneighbors(QUERIES), strict=True
    ):
        weights = np.minimum((distances[30] - distances[:30]) / FADE, 1) ** 2
        theirs = ridge().fit(ROWS[rows[:30]].astype(float), TARGETS[rows[:30]], weights)
        np.testing.assert_allclose(ours, theirs.predict([query])[0], atol=1e-4)


def test_copies_of_one_row_do_not_upset_the_solution():
    rows = np.repeat(ROWS[:4], 20, axis=0)
    expected = ridge().fit(rows.astype(float), TARGETS[:80]).predict(QUERIES)
    np.testing.assert_allclose(estimates(fitted(units_of(rows))[0]), expected, atol=1e-3)


def test_removed_rows_take_no_part():
    near = fitted(units_of(ROWS[:80], range(0, 80, 2)))[0]
    expected = ridge().fit(ROWS[1:80:2].astype(float), TARGETS[1:80:2]).predict(QUERIES)
    np.testing.assert_allclose(estimates(near), expected, atol=1e-4)


def test_a_name_is_one_more_example_of_its_label():
    names = ROWS[20:23]  # The stored rows all have the first label.
    results = fitted(
        units_of(ROWS[:20]), names=NameVectors.of(names, np.arange(3), None).nearest(QUERIES, 3)
    )[1]
    expected = ridge().fit(ROWS[:23].astype(float), np.eye(3)[[0] * 21 + [1, 2]]).predict(QUERIES)
    np.testing.assert_allclose(results, expected, atol=1e-4)


def test_the_vote_is_the_weighted_mean_of_the_nearest():
    theirs = KNeighborsRegressor(32, metric="cosine", weights=lambda d: np.exp(-d / 0.05))
    near = vote(units_of(ROWS), QUERIES, 32)
    np.testing.assert_allclose(
        estimates(near), theirs.fit(ROWS, TARGETS).predict(QUERIES), atol=1e-4
    )
