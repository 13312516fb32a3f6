"""The signals' weights against SciPy's bounded fit, and the threshold for an allowed error."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax

from nearfit.model.estimator.ranking import SIGNALS, Signals
from nearfit.model.estimator.settings import Scorer
from nearfit.model.tasks import OUTPUTS
from nearfit.training.scoring import counted_errors, fitted_weights


def test_with_many_units_the_weights_are_the_likeliest_that_are_not_negative():
    random, names = np.random.default_rng(0), SIGNALS[1:5]
    values = random.normal(size=(20_000, 3, len(SIGNALS))).astype("f4")
    truth = (values[..., 1:5] @ [1.5, 0, -0.7, 0.4] + random.gumbel(size=(20_000, 3))).argmax(1)
    signals = Signals(np.zeros((20_000, 3), int), values, np.zeros((20_000, 3), "f4"), 3)
    ours = fitted_weights(OUTPUTS["class"], signals, np.eye(3)[truth], {}, names)

    def loss(weights):
        return -log_softmax(values[..., 1:5] @ weights, 1)[np.arange(20_000), truth].mean()

    theirs = minimize(loss, np.ones(4), bounds=[(0, None)] * 4).x
    assert [ours[name] for name in names] == pytest.approx(theirs, abs=0.01)


@pytest.mark.parametrize("power", [0.3, 1, 3])
def test_the_threshold_holds_the_error_whether_scores_are_too_low_or_too_high(power):
    random = np.random.default_rng(0)
    scores, fresh = random.uniform(0.5, 1, (2, 20_000))
    errors = counted_errors(scores, random.random(20_000) < scores**power)
    given = fresh[fresh >= Scorer(errors=errors).least_score(0.05)]
    assert 0.035 < 1 - (given**power).mean() < 0.056


def test_many_sure_answers_do_not_let_coin_tosses_through():
    random = np.random.default_rng(0)
    scores = np.append(np.full(9200, 0.999), random.uniform(0.5, 0.6, 800))
    errors = counted_errors(scores, random.random(10_000) < scores)
    assert errors[-1][2] < 0.05 * 10_000
    assert 0.59 < Scorer(errors=errors).least_score(0.05) < 0.999
