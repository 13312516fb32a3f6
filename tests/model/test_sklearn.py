import pickle

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from nearfit.sklearn import NearfitClassifier
from tests import samples

UNMET = {"check_estimators_pickle": "A model is saved as a folder, never pickled."}


@parametrize_with_checks([NearfitClassifier()], expected_failed_checks=lambda _: UNMET)
def test_scikit_learns_own_checks(estimator, check):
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
    with pytest.raises(TypeError, match="save"):
        pickle.dumps(estimator)
