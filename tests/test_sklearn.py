import copy
import gc
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from nearfit.sklearn import NearfitClassifier
from tests import samples


@parametrize_with_checks([NearfitClassifier()])
def test_it_passes_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_it_works_in_a_pipeline_under_cross_validation():
    digits, labels = load_digits(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), NearfitClassifier())
    assert cross_val_score(pipeline, digits[:600], labels[:600], cv=2).mean() > 0.85


def test_it_takes_texts_and_sparse_rows(encoder):
    texts, labels = samples.weather()
    direct = NearfitClassifier(encoder, frozen=True)
    for estimator in (direct, make_pipeline(TfidfVectorizer(), NearfitClassifier())):
        assert estimator.fit(texts[::2], labels[::2]).score(texts[1::2], labels[1::2]) == 1


def test_partial_fit_brings_a_new_class():
    vectors, groups = samples.clusters()
    estimator = NearfitClassifier().partial_fit(vectors[groups > 0], 10 * groups[groups > 0])
    estimator.partial_fit(vectors[groups == 0], groups[groups == 0])
    asked = samples.clusters(3, 1)[0]
    assert estimator.predict(asked).tolist() == estimator.classes_.tolist() == [0, 10, 20]
    np.testing.assert_allclose(estimator.predict_proba(asked).sum(1), 1)


def through_joblib(value, folder):
    joblib.dump(value, folder / "dump", compress=1)
    return joblib.load(folder / "dump")


@pytest.mark.parametrize(
    "copied",
    [through_joblib, lambda v, _: pickle.loads(pickle.dumps(v)), lambda v, _: copy.deepcopy(v)],
    ids=["joblib", "pickle", "deepcopy"],
)
def test_a_copied_pipeline_answers_alike_and_goes_its_own_way(copied, tmp_path):
    (vectors, groups), asked = samples.clusters(), samples.clusters(9, 1)[0]
    first = make_pipeline(StandardScaler(), NearfitClassifier()).fit(vectors, groups)
    first[-1].partial_fit(first[0].transform(asked[:1]), [7])
    wanted, second = first.predict_proba(asked), copied(first, tmp_path)
    first[-1].partial_fit(first[0].transform(asked[1:2]), [8])
    assert first.predict(asked[:2]).tolist() == [7, 8]
    assert not hasattr(clone(first)[-1], "model_")
    del first
    gc.collect()

    np.testing.assert_allclose(second.predict_proba(asked), wanted, atol=1e-4)
    second[-1].partial_fit(second[0].transform(asked[2:3]), [9])
    assert second.predict(asked[:3]).tolist() == [7, 1, 9]


def letters(texts):
    return np.array([[text.count(c) for c in "abcdefghijklmnopqrstuvwxyz"] for text in texts], "f4")


def test_a_copy_keeps_its_encoder(encoder):
    texts, labels = samples.weather()
    for choice in (encoder, letters):
        first = NearfitClassifier(choice, frozen=True).fit(texts[::2], labels[::2])
        copied = copy.deepcopy(first).predict_proba(texts[1::2])
        np.testing.assert_allclose(copied, first.predict_proba(texts[1::2]), atol=1e-5)


@pytest.mark.parametrize("cells", ["texts", "numbers"])
def test_a_frame_whose_columns_are_swapped_or_renamed_is_refused(cells, encoder):
    texts, labels = samples.weather()
    rows = [(text, "the weather") for text in texts] if cells == "texts" else letters(texts)[:, :2]
    frame = pd.DataFrame(rows, columns=["first", "second"])
    choice = encoder if cells == "texts" else None
    estimator = NearfitClassifier(choice, frozen=True).fit(frame, labels)
    assert (estimator.feature_names_in_.tolist(), estimator.n_features_in_) == ([*frame], 2)
    assert len(estimator.predict(frame[:3])) == 3
    for other in (frame[["second", "first"]], frame.rename(columns={"first": "third"})):
        for use in (estimator.predict, lambda frame: estimator.partial_fit(frame, labels)):
            with pytest.raises(ValueError, match="feature names should match"):
                use(other)
    assert estimator.model_.info()["examples"] == 60


def test_a_list_of_texts_may_follow_a_frame_of_one_column():
    texts, labels = samples.weather()
    estimator = NearfitClassifier(letters).fit(pd.DataFrame({"text": texts}), labels)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        assert estimator.predict(texts).tolist() == labels
    assert not {"feature_names_in_", "n_features_in_"} & {*vars(estimator.fit(texts, labels))}
