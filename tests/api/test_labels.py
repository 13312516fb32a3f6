"""Labels come and go."""

import numpy as np
import pytest

import nearfit
from tests import samples

OLD = ["heavy rain is falling outside", "such bright hot sunshine"]


def labels(model, inputs):
    return [answer.label for answer in model.predict(inputs)]


def test_a_new_label_works_from_its_first_example(weather):
    weather.add(["flakes cover the road"], ["snow"])
    assert (
        labels(weather, ["flakes cover the road", "snow flakes cover the street"]) == ["snow"] * 2
    )
    texts, stored = samples.weather()
    assert labels(weather, texts + OLD) == [*stored, "rain", "sun"]


def test_a_label_works_by_its_name_alone(weather):
    weather.add_label("snow")
    assert labels(weather, ["it is snowing heavily", *OLD]) == ["snow", "rain", "sun"]
    assert weather.info()["labels"]["snow"] == 0


def test_a_description_gives_a_code_its_meaning(weather):
    weather.add_label("W17", "strong wind, gales and gusts")
    assert labels(weather, ["gusts of wind shake the trees", *OLD]) == ["W17", "rain", "sun"]


def test_describing_a_new_label_does_not_weaken_it(weather):
    weather.add(["flakes cover the road", "ice on the lake"], ["snow"] * 2)
    (before,) = weather.predict("a frosty morning")
    weather.add_label("snow")
    assert weather.predict("a frosty morning")[0].scores["snow"] >= before.scores["snow"]


def test_examples_take_over_from_a_name(weather):
    weather.add_label("storm")
    asked = "my invoice is overdue"
    weather.add([f"the {thing} is overdue" for thing in ("bill", "payment", "rent")], ["storm"] * 3)
    assert labels(weather, [asked]) == ["storm"]


@pytest.mark.parametrize("task", ["class", "multilabel"])
def test_a_model_starts_from_names_alone(task, tmp_path):
    nearfit.fit(names=["sport", "cooking", "politics"], task=task).save(tmp_path / "m")
    model = nearfit.load(tmp_path / "m")
    answers = model.predict(["the striker scored in the football match", "fry the onions in oil"])
    assert [max(a.scores, key=a.scores.get) for a in answers] == ["sport", "cooking"]
    model.add(["the vote was close"], ["politics"])
    model.refit()
    (answer,) = model.predict("bake the cake for an hour")
    assert max(answer.scores, key=answer.scores.get) == "cooking"


def test_removing_a_new_labels_only_example_takes_the_label_away(weather, figures):
    before = figures(weather.predict(OLD))
    weather.remove(weather.add(["flakes cover the road"], ["snow"]))
    np.testing.assert_allclose(figures(weather.predict(OLD)), before, atol=1e-6)


def test_renaming_changes_only_the_name(weather, figures):
    before = figures(weather.predict(OLD))
    weather.rename_label("rain", "wet")
    np.testing.assert_allclose(figures(weather.predict(OLD)), before, atol=1e-6)
    (answer,) = weather.predict(OLD[:1])
    assert (answer.label, answer.base.label, answer.evidence[0].label) == ("wet",) * 3


def test_merging_joins_the_examples_and_the_bases_scores():
    model = nearfit.fit(samples.clusters()[0], [*"abc"] * 20)
    asked = samples.clusters(3, 1)[0]
    before = model.predict(asked, method="base")[0].scores
    model.merge_label("a", "b")
    assert model.info()["labels"] == {"b": 40, "c": 20}
    assert labels(model, asked) == ["b", "b", "c"]
    assert model.predict(asked, method="base")[0].scores["b"] >= before["a"]


def test_a_removed_label_is_never_an_answer():
    model = nearfit.fit(samples.clusters()[0], [*"abc"] * 20)
    model.remove_label("a")
    assert model.info()["examples"] == 40
    for method in ("base", "vote", "single"):
        (answer,) = model.predict(samples.clusters(1, 1)[0], method=method)
        assert set(answer.scores) == {"b", "c"}
        assert sum(answer.scores.values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.rename_label("rian", "wet"), "Did you mean 'rain'"),
        (lambda m: m.rename_label("rain", "sun"), "labels merge"),
        (lambda m: m.rename_label("rain", " "), "not empty"),
        (lambda m: m.rename_label("rain", None), "not empty"),
        (lambda m: m.merge_label("rain", "fog"), "no label 'fog'"),
        (lambda m: m.add_label(""), "not empty"),
    ],
)
def test_a_bad_change_is_refused(weather, change, message):
    with pytest.raises(nearfit.InputError, match=message):
        change(weather)
    assert weather.info()["labels"] == {"rain": 30, "sun": 30}


def test_a_label_that_differs_only_in_case_gets_a_warning(weather, caplog):
    weather.add(["drops on the window"], ["Rain"])
    assert "'rain'" in caplog.text
    assert "'Rain'" in caplog.text


def test_importing_again_updates_by_the_users_own_ids(weather):
    rows = [
        {"id": "t1", "text": "fog", "label": "rain"},
        {"id": "t2", "text": "haze", "label": "sun"},
    ]
    first = weather.add(rows, id="id")
    rows[0] |= {"label": "sun", "team": "north"}
    again = weather.add(
        [*rows, {"id": "t3", "text": "mist", "label": "rain"}], id="id", meta="team"
    )
    assert again[:2] == first
    assert weather.info()["examples"] == 63
    cited = weather.predict("thick fog")[0].evidence[0].to_dict()
    assert (cited["key"], cited["label"], cited["meta"]) == ("t1", "sun", {"team": "north"})
    weather.remove(keys=["t1"])
    assert weather.info()["examples"] == 62


def test_none_of_these_keeps_to_the_error_rate():
    random = np.random.default_rng(0)
    vectors = random.normal(size=(4000, 4))
    truth = np.where(vectors[:, 0] + 0.5 * random.normal(size=4000) > 0, "yes", "no")
    model = nearfit.fit(vectors[:2500], truth[:2500])
    given = np.array([a.label or "" for a in model.predict(vectors[2500:], max_error=0.05)])
    answered = given != ""
    assert np.mean(np.array(labels(model, vectors[2500:])) != truth[2500:]) > 0.12
    assert np.mean((given != truth[2500:])[answered]) < 0.08
    assert answered.mean() > 0.4
    by_base = model.predict(vectors[2500:], max_error=0.05, method="base")
    wrong = [a.label != label for a, label in zip(by_base, truth[2500:], strict=True) if a.label]
    assert np.mean(wrong) < 0.08
    with pytest.raises(nearfit.InputError, match="Use single"):
        model.predict(vectors[:1], max_error=0.05, method="vote")
