import json

import pytest

import nearfit
from tests import samples


def test_a_model_is_compared_with_another_answer_by_answer(saved, model):
    model.add([saved.queries[0]], [saved.wrong])
    result = model.evaluate(saved.queries, saved.expected, methods="single", against=saved.path)
    against, score = result["against"], result["methods"]["single"]["score"]
    alone = nearfit.load(saved.path).evaluate(saved.queries, saved.expected, methods="single")
    assert against["score"] == alone["methods"]["single"]["score"]
    assert against["gain"] == pytest.approx(score - against["score"])
    assert against["interval"][0] <= against["gain"] < 0
    assert [(row["row"], row["outcome"]) for row in against["changed"]] == [(1, "broken")]
    assert list(result.to_pandas()["against"]) == list(alone.to_pandas()["single"])
    json.dumps(result, allow_nan=False)


@pytest.fixture(scope="module")
def clusters():
    return nearfit.fit(samples.clusters()[0], [*"abc"] * 20)


def test_the_gate_passes_at_its_score_and_fails_below(clusters):
    test = samples.clusters(4, seed=1)[0], [*"abcb"]
    passed = [clusters.evaluate(*test, fail_under=least)["passed"] for least in (0.75, 0.76)]
    assert passed == [True, False]
    for methods, judged in ((["single", "base"], "single"), (["base", "vote"], "vote")):
        assert clusters.evaluate(*test, methods=methods, fail_under=0)["gate"]["method"] == judged


def test_an_undefined_score_fails_the_gate():
    vectors, groups = samples.clusters()
    model = nearfit.fit(vectors, groups + 0.5, task="score")
    assert model.evaluate(vectors[:3], [0.5] * 3, fail_under=-1)["passed"] is False


def test_changed_answers_keep_their_rows_in_a_sample(clusters):
    vectors, labels = samples.clusters(30, seed=1)[0], [*"abc"] * 10
    swapped = nearfit.fit(samples.clusters()[0], [*"bac"] * 20)
    changed = clusters.evaluate(vectors, labels, limit=9, against=swapped)["against"]["changed"]
    assert changed
    assert all(row["after"] == row["label"] == labels[row["row"] - 1] for row in changed)


def test_a_percentage_or_another_kind_of_model_is_refused(clusters, weather):
    test = samples.clusters(3, seed=1)[0], [*"abc"]
    for options, cause in (
        ({"fail_under": 90}, "Give a fraction"),
        ({"fail_under": float("nan")}, "Give a fraction"),
        ({"against": weather}, "is for class on text input"),
        ({"against": 3}, "takes a model"),
    ):
        with pytest.raises(nearfit.InputError, match=cause):
            clusters.evaluate(*test, **options)
