"""`Map` as a user meets it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nearfit import InputError, Map
from nearfit.formats.readers.pairs import read_pairs
from nearfit.formats.readers.vectors import read_vectors
from nearfit.maps.settings import EXTRAS, METHODS
from nearfit.maps.space import unit

RECIPES = [
    {},
    *({"method": method} for method in METHODS),
    *({"method": "ridge", "extras": [extra]} for extra in EXTRAS),
    {"method": "intruder", "chimeras": 5, "extras": ["meaning"]},
    {"method": "whitened", "retrieval": "csls"},
    {"method": "reverse", "retrieval": "softmax"},
]


@pytest.fixture(scope="module", params=RECIPES, ids=str)
def fitted(request, world):
    return world.fit(**request.param)


@pytest.fixture(scope="module")
def ridge(world):
    return world.fit(method="ridge")


def assert_same(answers, others):
    assert [a.label for a in answers] == [a.label for a in others]
    assert_allclose([a.score for a in answers], [a.score for a in others], atol=1e-5)


def test_words_without_a_pair_are_translated(fitted, world):
    assert fitted.evaluate(world.test).precision[1] > 0.85


def test_an_answer_does_not_depend_on_the_other_queries(fitted, world, tmp_path):
    fitted.save(tmp_path)
    alone = [Map.load(tmp_path).apply([word])[0] for word in world.words[:4]]
    assert_same(alone, fitted.apply(world.words)[:4])


def test_new_vectors_are_labelled_as_their_words_are(fitted, world):
    assert_same(fitted.apply(vectors=7 * world.source[1][150:]), fitted.apply(world.words))


def test_threads_may_share_a_map(world):
    shared, private = (world.fit(method="cca", retrieval="csls") for _ in range(2))
    with ThreadPoolExecutor(4) as pool:
        answers = [answer for (answer,) in pool.map(shared.apply, world.words[:40])]
    assert_same(answers, private.apply(world.words[:40]))


def test_the_seed_alone_decides_a_sampled_map(world):
    first, again, other = (world.fit(method="margin", seed=s).transform(["s0"]) for s in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()


def test_the_callers_arrays_are_left_alone(world):
    source, target = ((names, rows.astype("f")) for names, rows in (world.source, world.target))
    Map.fit(source, target, world.train, method="cca").apply(vectors=source[1])
    assert (source[1] == world.source[1].astype("f")).all()
    assert (target[1] == world.target[1].astype("f")).all()


def test_the_evidence_for_a_trained_word_starts_with_its_own_pair(ridge):
    (answer,) = ridge.apply(["s3"])
    assert answer.evidence[0] == ("s3", "t3", pytest.approx(1))
    assert answer.candidates[0].seen


def test_seen_labels_can_be_barred(ridge):
    (answer,) = ridge.apply(["s3"], k=400, unseen_only=True)
    assert {c.label for c in answer.candidates} == {f"t{i}" for i in range(150, 400)}


def test_an_unknown_word_keeps_its_place_and_is_counted(ridge, caplog):
    assert [answer.label for answer in ridge.apply(["s1", "yak", "s2"])] == ["t1", None, "t2"]
    assert "1 of 3 inputs have no vector: 'yak'" in caplog.text


def test_a_zero_vector_gets_no_label(ridge, world):
    answers = ridge.apply(vectors=np.array([np.zeros(16), world.source[1][2]]))
    assert [answer.label for answer in answers] == [None, "t2"]


def test_no_words_give_no_answers(fitted):
    assert fitted.apply([]) == []


@pytest.mark.parametrize("method", ["auto", "ridge", "margin", "orthogonal"])
def test_the_target_can_be_left_untouched(world, tmp_path, method):
    world.fit(method=method, keep_target=True).export(target=tmp_path / "target.npy")
    assert_allclose(np.load(tmp_path / "target.npy"), unit(world.target[1]), atol=1e-6)


def test_the_exported_dictionary_reads_back_as_pairs(ridge, world, tmp_path):
    ridge.export(dictionary=tmp_path / "induced.tsv", limit=20)
    assert read_pairs(tmp_path / "induced.tsv")[1] == world.train[:20]


def test_exported_vectors_give_the_maps_own_cosines(world, tmp_path):
    fitted = world.fit(method="cca")
    fitted.export(source=tmp_path / "source.vec", target=tmp_path / "target.bin")
    source, target = (read_vectors(tmp_path / name, "") for name in ("source.vec", "target.bin"))
    scores = [answer.score for answer in fitted.apply(source.names)]
    assert_allclose((source.rows @ target.rows.T).max(axis=1), scores, atol=1e-5)


def test_rows_that_share_a_source_name_are_all_examples(photos):
    names = [f"class{i // 10}" for i in range(400)]
    pairs = [(name, name) for name in names]
    fitted = Map.fit((names, photos.source[1]), photos.target, pairs, method="ridge")
    assert fitted.info()["pairs"] == 400


def test_a_name_with_several_rows_stands_for_their_mean_direction():
    names, rows = ["a", "b", "both", "both"], np.array([[1, 0], [0, 1], [9, 0], [0, 2]])
    fitted = Map.fit((names, rows), (names, rows), [("a", "a"), ("b", "b")], method="ridge")
    for (answer,) in (fitted.apply(["both"]), fitted.apply(vectors=[[1, 1]])):
        assert (answer.label, answer.score) == ("both", pytest.approx(1))


def test_composed_and_decomposed_accents_are_one_word():
    space = {"caf\u00e9": [1, 0], "tea": [0, 1]}
    fitted = Map.fit(space, space, [("cafe\u0301", "caf\u00e9"), ("tea", "tea")], method="ridge")
    assert fitted.apply(["cafe\u0301"])[0].label == "caf\u00e9"


def test_all_that_is_left_out_is_counted(caplog):
    source = {"a": [1, 0], "b": [0, 1], "void": [0, 0]}
    target = (["x", "y", "x"], [[1, 0], [0, 1], [0, 1]])
    fitted = Map.fit(source, target, [("a", "x"), ("b", "y"), ("void", "x"), ("c", "y")])
    assert "1 zero vector(s) of the source: 'void'" in caplog.text
    assert "1 duplicate name(s) in the target" in caplog.text
    assert "Skipped 2 of 4 pairs" in caplog.text
    assert [c.label for c in fitted.apply(["b"])[0].candidates] == ["y", "x"]


def test_swapped_columns_are_pointed_out(world):
    with pytest.raises(InputError, match="seem to be swapped"):
        Map.fit(world.source, world.target, [pair[::-1] for pair in world.train])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "lasso"}, "method 'lasso' is unknown. Choose from auto, ridge"),
        ({"retrieval": "euclid"}, "retrieval 'euclid' is unknown"),
        ({"extras": ["luck"]}, "extra 'luck' is unknown"),
        ({"extras": "local"}, "as a list"),
        ({"shrink": float("nan")}, "shrink is nan"),
        ({"chimeras": -1}, "chimeras is -1"),
        ({"limit": 0}, "limit is 0"),
        ({"method": "ridge", "epochs": 3}, "ridge has no epochs"),
        ({"method": "reverse", "keep_target": True}, "moves the target"),
    ],
)
def test_a_bad_option_is_refused(world, options, message):
    with pytest.raises(InputError, match=message):
        world.fit(**options)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({}, "either words or vectors"),
        ({"words": [[0.5] * 16]}, "Words must be strings"),
        ({"words": ["s1"], "k": 0}, "k is 0"),
        ({"vectors": np.ones((1, 3))}, "is 3, but the map takes vectors of width 16"),
        ({"vectors": np.full((1, 16), np.nan)}, "row 1 .* holds NaN"),
        ({"vectors": [[1, 2], [3]]}, "rows of equal width"),
    ],
)
def test_a_bad_query_is_refused(ridge, query, message):
    with pytest.raises(InputError, match=message):
        ridge.apply(**query)
