"""Answers from some examples alone, or among some labels."""

import pytest

import nearfit
from nearfit import InputError
from tests import samples

TEXT = "rain is pouring today"


@pytest.fixture(scope="module")
def model(encoder):
    """Two customers call the same texts by opposite names, and a third has none of them."""
    texts, labels = samples.weather()
    other = {"rain": "sun", "sun": "rain"}
    rows = [
        {"text": t, "label": x, "meta": {"of": "a"}} for t, x in zip(texts, labels, strict=True)
    ]
    rows += [row | {"label": other[row["label"]], "meta": {"of": 2}} for row in rows[::3]]
    rows += [{"text": "flakes fall", "label": "snow", "meta": {"of": "c", "paid": True}}]
    return nearfit.fit(rows, encoder=encoder, frozen=True)


@pytest.mark.parametrize("method", ["single", "fast", "vote", "top", "full"])
def test_where_answers_from_one_customers_examples(model, method):
    for customer, label in (("a", "rain"), (2.0, "sun"), ("2", "sun")):
        for answer in model.predict(
            [TEXT, "rain is pouring now"], method=method, where={"of": customer}
        ):
            assert {str(e.example.meta["of"]) for e in answer.evidence} == {str(customer)[0]}
            assert answer.label == label or (method == "full" and answer.rung != "memory")


def test_all_keys_must_match_and_any_of_a_keys_values(model):
    def evidence(**where):
        return {
            e.example.meta["of"] for e in model.predict(TEXT, evidence=99, where=where)[0].evidence
        }

    assert evidence(of=[2, "c"]) == {2, "c"}
    assert evidence(of=[2, "c"], paid=True) == evidence(paid="true") == {"c"}


def test_a_value_that_nobody_has_is_answered_by_the_shared_model_and_a_key_is_refused(
    model, caplog
):
    (answer,) = model.predict(TEXT, where={"of": "d"})
    assert (answer.evidence, "shared model answers alone" in caplog.text) == ((), True)
    with pytest.raises(InputError, match="'fo'"):
        model.predict(TEXT, where={"fo": "a"})


def test_a_first_example_claims_only_what_is_near_it(model):
    near, far = model.predict(["flakes are falling", "it is bright and hot now"], where={"of": "c"})
    assert near.label == "snow" != far.label


def test_a_change_counts_at_once(model):
    model.predict("hail", where={"of": "c"})
    model.add([{"text": "hail falls", "label": "sun", "meta": {"of": "c"}}])
    assert model.predict("hail", where={"of": "c"})[0].label == "sun"
    model.undo()


@pytest.mark.parametrize("method", ["single", "fast", "base", "vote", "top"])
def test_labels_bars_the_others_even_for_a_stored_text(model, method):
    (answer,) = model.predict("flakes fall", labels=["rain", "sun"], method=method)
    assert set(answer.scores) == {"rain", "sun"}
    assert sum(answer.scores.values()) == pytest.approx(1)
    with pytest.raises(InputError, match="Did you mean 'rain'"):
        model.predict(TEXT, labels="rian")


def test_labels_keeps_to_some_types_of_entity(encoder):
    texts, spans = samples.trips()
    model = nearfit.fit(texts, spans, encoder=encoder, frozen=True)
    for answer in model.predict([texts[0], "Emma flew to Oslo again"], labels="LOC"):
        assert [(entity.text, entity.label) for entity in answer.entities] == [("Oslo", "LOC")]
