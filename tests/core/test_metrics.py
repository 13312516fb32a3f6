"""The scores of `eval`, against scikit-learn, SciPy and seqeval."""

import numpy as np
import pytest
from scipy import stats
from seqeval import metrics as seqeval
from sklearn import metrics as sklearn
from sklearn.calibration import calibration_curve
from sklearn.preprocessing import MultiLabelBinarizer

from nearfit.core import metrics
from nearfit.formats.readers import ReadOptions, read_examples

TAGS = ["O", "O", "O", "B-LOC", "I-LOC", "B-ORG", "I-ORG"]


def with_mistakes(gold, choices, share, seed):
    random = np.random.default_rng(seed)
    return [choices[random.integers(len(choices))] if random.random() < share else x for x in gold]


def drawn(choices, count, seed=0):
    return with_mistakes([None] * count, choices, 1, seed)


def spans(sentences, path):
    path.write_text("".join("".join(f"word {tag}\n" for tag in s) + "\n" for s in sentences))
    return [example.target for example in read_examples(path, None, ReadOptions())[1]]


def test_classes_are_scored_as_scikit_learn_scores_them():
    gold = drawn("aaabbc", 200)
    predicted = with_mistakes(gold, "abd", 0.4, 1)
    details = metrics.details("class", gold, predicted)
    assert metrics.score("accuracy", gold, predicted) == sklearn.accuracy_score(gold, predicted)
    assert details["macro_f1"] == pytest.approx(sklearn.f1_score(gold, predicted, average="macro"))
    ours = np.array([list(row.values()) for row in details["labels"].values()], dtype=float)
    theirs = sklearn.precision_recall_fscore_support(gold, predicted, zero_division=np.nan)
    np.testing.assert_allclose(ours.T, theirs)


def test_label_sets_are_scored_as_scikit_learn_scores_them():
    sets = [(), ("a",), ("a", "b"), ("b", "c"), ("a", "b", "c")]
    gold = drawn(sets, 200)
    predicted = with_mistakes(gold, sets, 0.5, 1)
    tables = [MultiLabelBinarizer().fit_transform(rows) for rows in (gold, predicted)]
    ours = (
        metrics.score("micro_f1", gold, predicted),
        metrics.details("multilabel", gold, predicted),
    )
    assert ours[0] == pytest.approx(sklearn.f1_score(*tables, average="micro"))
    assert ours[1]["macro_f1"] == pytest.approx(sklearn.f1_score(*tables, average="macro"))


@pytest.mark.parametrize("offset", [0, -3, 10**9])
def test_marks_are_scored_as_scikit_learn_and_scipy_score_them(offset):
    gold = np.array(drawn([1, 2, 3, 6], 200))  # Nobody got 4 or 5, which still lie between.
    predicted = np.array(with_mistakes(gold, [0, 2, 3, 6], 0.5, 1))
    expected = {
        "qwk": sklearn.cohen_kappa_score(gold, predicted, labels=range(7), weights="quadratic"),
        "pearson": stats.pearsonr(gold, predicted).statistic,
        "spearman": stats.spearmanr(gold, predicted).statistic,
        "rmse": sklearn.root_mean_squared_error(gold, predicted),
    }
    ours = metrics.details("score", (gold + offset).tolist(), (predicted + offset).tolist())
    assert ours == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(3))
def test_entities_are_scored_as_seqeval_scores_them(seed, tmp_path):
    gold = [drawn(TAGS, 1 + n % 12, (seed, n)) for n in range(100)]
    predicted = [with_mistakes(tags, TAGS, 0.3, (seed, n, 1)) for n, tags in enumerate(gold)]
    ours = spans(gold, tmp_path / "gold.conll"), spans(predicted, tmp_path / "predicted.conll")
    assert metrics.score("span_f1", *ours) == pytest.approx(seqeval.f1_score(gold, predicted))
    report = seqeval.classification_report(gold, predicted, output_dict=True)
    for label in ("LOC", "ORG"):
        row = metrics.by_label(*ours)[label]
        assert list(row.values()) == pytest.approx(list(report[label].values()))


def test_an_entity_may_begin_with_an_i_tag_as_in_conlleval(tmp_path):
    gold = spans([["B-LOC", "I-LOC", "O", "B-ORG"]], tmp_path / "gold.conll")
    predicted = spans([["I-LOC", "I-LOC", "O", "B-ORG"]], tmp_path / "predicted.conll")
    assert metrics.score("span_f1", gold, predicted) == 1


@pytest.mark.parametrize(
    ("metric", "gold", "predicted"),
    [
        ("span_f1", [(), ()], [(), ()]),
        ("qwk", [2, 2], [2, 2]),
        ("pearson", [0.5, 1.5, 2.5], [0.1, 0.1, 0.1]),
        ("pearson", [0.5], [0.7]),
    ],
)
def test_an_undefined_score_is_null(metric, gold, predicted):
    assert metrics.score(metric, gold, predicted) is None
    assert metrics.gain(metric, gold, predicted, predicted) == (None, None)


def test_the_interval_of_a_gain_is_scipys_paired_bootstrap():
    gold = drawn("abc", 600)
    before = with_mistakes(gold, "abc", 0.5, 1)
    after = [x if n % 8 else gold[n] if n % 32 else "a" for n, x in enumerate(before)]
    right = [np.equal(gold, predicted) for predicted in (before, after)]
    theirs = stats.bootstrap(
        right,
        lambda old, new, axis: new.mean(axis) - old.mean(axis),
        paired=True,
        method="percentile",
        random_state=0,
    )
    gain, interval = metrics.gain("accuracy", gold, before, after)
    assert gain == pytest.approx(right[1].mean() - right[0].mean())
    assert interval == pytest.approx(theirs.confidence_interval, abs=0.003)


def test_reliability_is_scikit_learns_calibration_curve():
    random = np.random.default_rng(0)
    scores = np.append(random.uniform(0.3, 1, 500), 1.0)
    right = random.random(501) < scores**2
    was, said = calibration_curve(right, scores, n_bins=metrics.BINS)
    ours = np.array(metrics.reliability(scores, right))
    np.testing.assert_allclose(ours[:, :2].T, [said, was])
    expected = np.average(abs(said - was), weights=ours[:, 2])
    assert metrics.calibration_error(scores, right) == pytest.approx(expected)
