"""Search, hub penalties and the other reorderings, against the whole matrix of scores."""

import tracemalloc
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearfit import Map
from nearfit.maps import hubness, likeness, local, search, self_learning, spelling
from nearfit.maps.space import unit


@pytest.mark.parametrize("k", [1, 7, 60])
def test_search_by_tiles_finds_what_a_full_sort_finds(random, monkeypatch, k):
    monkeypatch.setattr(search, "TILE_QUERIES", 16)
    monkeypatch.setattr(search, "TILE_ROWS", 499)
    queries, rows = unit(random.normal(size=(40, 8))), unit(random.normal(size=(1000, 8)))
    skip = random.permutation(1000)[:300]
    scores = queries @ rows.T
    scores[:, skip] = -np.inf
    ids, best = search.nearest(queries, rows, k, skip)
    assert_allclose(best, -np.sort(-scores)[:, :k], atol=1e-6)
    assert_allclose(best, np.take_along_axis(scores, ids, 1), atol=1e-6)


@pytest.mark.parametrize("stored", [3, 0])
def test_search_gives_no_filler_when_rows_are_few(stored):
    ids, scores = search.nearest(unit(np.ones((1, 3))), np.eye(3, dtype="f")[:stored], 10)
    assert ids.tolist() == [list(range(stored))]
    assert np.isfinite(scores).all()


@pytest.mark.parametrize("retrieval", ["cosine", "csls", "softmax"])
def test_a_map_gives_no_filler_when_labels_are_few(retrieval):
    space = (["a", "b", "c"], np.eye(3))
    pairs = [(name, name) for name in "abc"]
    fitted = Map.fit(space, space, pairs, method="ridge", retrieval=retrieval)
    (answer,) = fitted.apply(["a"], k=10)
    assert [candidate.label for candidate in answer.candidates] == ["a", "b", "c"]
    assert len(answer.evidence) == 3
    assert fitted.apply(["a"], k=10, unseen_only=True)[0].candidates == ()


def test_the_matrix_of_queries_by_labels_is_never_built(random):
    labels = [str(i) for i in range(50_000)], random.normal(size=(50_000, 4))
    fitted = Map.fit(labels, labels, [(str(i), str(i)) for i in range(20)], method="ridge")
    tracemalloc.start()
    fitted.apply(labels[0][:2000], k=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 2000 * 50_000 / 5


def csls(cosines):
    near_label = np.sort(cosines, axis=0)[-10:].mean(axis=0)
    near_source = np.sort(cosines, axis=1)[:, -10:].mean(axis=1, keepdims=True)
    return 2 * cosines - near_label - near_source


def inverted_softmax(cosines):
    powers = np.exp(hubness.SHARPNESS * cosines.astype(float))
    return powers / powers.sum(axis=0)


@pytest.mark.parametrize(("retrieval", "formula"), [("csls", csls), ("softmax", inverted_softmax)])
def test_retrieval_ranks_as_the_published_formula_does(languages, retrieval, formula):
    world = languages(noise=0.7)
    fitted = world.fit(method="ridge", retrieval=retrieval, keep_target=True)
    cosines = fitted.transform(world.source[0]) @ unit(world.target[1]).T
    expected = [world.target[0][best] for best in formula(cosines).argmax(axis=1)]
    assert (formula(cosines).argmax(axis=1) != cosines.argmax(axis=1)).any()
    assert [answer.label for answer in fitted.apply(world.source[0])] == expected


def test_self_learning_keeps_the_mutual_first_choices(random):
    source = unit(random.normal(size=(60, 8)))
    target = unit(source + 0.25 * random.normal(size=(60, 8)))
    scores = csls(source @ target.T)
    expected = [[i, j] for i, j in enumerate(scores.argmax(axis=1)) if scores[:, j].argmax() == i]
    assert 10 < len(expected) < 60
    assert self_learning.mutual_pairs(source, target).tolist() == expected


def test_the_local_refit_is_a_kernel_ridge_on_the_nearest_residuals(random):
    queries, mapped, noise = (unit(random.normal(size=(n, 6))) for n in (5, 80, 80))
    truth = unit(mapped + 0.5 * noise)
    residuals = truth - mapped * (mapped * truth).sum(axis=1).mean()
    for query, correction in zip(queries, local.correction(queries, mapped, truth), strict=True):
        near = np.argsort(-mapped @ query)[: local.NEIGHBOURS]
        among = np.exp(local.SHARPNESS * (mapped[near] @ mapped[near].T - 1))
        fit = np.linalg.solve(among + local.SHRINK * np.eye(len(near)), residuals[near])
        assert_allclose(
            correction, np.exp(local.SHARPNESS * (mapped[near] @ query - 1)) @ fit, atol=1e-5
        )


@cache
def edits(a, b):
    if not a or not b:
        return len(a + b)
    return min(edits(a[1:], b) + 1, edits(a, b[1:]) + 1, edits(a[1:], b[1:]) + (a[0] != b[0]))


def test_spelling_is_edit_distance(random):
    words = ["".join(random.choice(list("abc"), random.integers(1, 25))) for _ in range(12)]
    expected = [[1 - edits(a, b) / max(len(a), len(b)) for b in words] for a in words]
    similarities = spelling.similarity(words, words, np.tile(np.arange(12), (12, 1)))
    assert_allclose(similarities, expected, atol=1e-6)


def test_spelling_ignores_case_accents_and_ids():
    similarities = spelling.similarity(["Café", "img12"], ["cafe", "img12"], np.array([[0], [1]]))
    assert_array_equal(similarities, [[1], [0]])


@pytest.mark.parametrize("scale", [1e-300, 1e-30, 1e30, 1e300])
def test_tiny_and_huge_vectors_keep_their_direction(scale):
    rows = np.array([[3, 4], [0, 0]]) * scale
    rows = rows.astype(np.float32) if 1e-38 < scale < 1e38 else rows
    assert_allclose(unit(rows), [[0.6, 0.8], [0, 0]], rtol=1e-6)


def test_likeness_finds_the_unseen_labels_of_the_seen_kind(random):
    # The first 100 labels are of one kind. Loud dimensions that say nothing of it mislead a mean.
    rows = random.normal(size=(1000, 30)) * np.repeat([1, 6], [26, 4])
    rows[:100, 0] += 4
    labels, seen = unit(rows), np.arange(10)

    def recall(direction):
        return np.mean(np.argsort(-labels[10:] @ direction)[:90] < 90)

    assert recall(likeness.direction(labels, seen)[0]) > recall(labels[seen].mean(axis=0)) + 0.15


def test_likeness_favours_nothing_when_every_label_is_seen(random):
    labels = unit(random.normal(size=(20, 5)))
    assert not likeness.direction(labels, np.arange(20)).any()
