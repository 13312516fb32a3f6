"""nearfit in an editor and a notebook: keywords, frames, and how results show themselves."""

import inspect
import json
from dataclasses import fields
from html.parser import HTMLParser

import pandas as pd
import pytest

import nearfit
from nearfit.api.keywords import Reading
from nearfit.formats.readers import ReadOptions
from tests import samples

READERS = [nearfit.fit, *(vars(nearfit.Model)[n] for n in ("predict", "add", "evaluate", "refit"))]


def parsed(value):
    """Give the tags of what a notebook shows, and the text that follows each."""
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, _: found.append([tag, ""])
    parser.handle_data = lambda text: found[-1].append(text)
    parser.feed(value._repr_html_())
    return [(tag, "".join(texts)) for tag, *texts in found]


@pytest.mark.parametrize("function", READERS)
def test_the_reading_keywords_are_parameters(function):
    parameters = inspect.signature(function).parameters
    assert parameters["delimiter"].kind is inspect.Parameter.KEYWORD_ONLY
    assert all(own.kind is not own.VAR_KEYWORD for own in parameters.values())


def test_editors_are_told_of_every_keyword():
    assert Reading.__annotations__ == {field.name: field.type for field in fields(ReadOptions)}


def test_an_unknown_keyword_names_the_nearest(weather):
    with pytest.raises(nearfit.InputError, match="Did you mean `max_error`"):
        weather.predict("rain", max_eror=0.1)
    with pytest.raises(TypeError, match="Did you mean `delimiter`"):
        nearfit.fit("a.csv", delimeter=";")


def test_answers_join_the_frame_that_they_are_for(weather):
    frame = pd.DataFrame({"text": ["hot sun", None, "pouring rain"]}, index=[30, 10, 10])
    for inputs in (frame, frame.text, frame.rename_axis("ticket")):
        found = weather.predict(inputs).to_pandas()
        assert found.index.equals(inputs.index)
        assert found.predicted_label.fillna("").tolist() == ["sun", "", "rain"]
    answers = weather.predict(frame.iloc[[0, 2]])
    answers.reverse()
    assert answers.to_pandas().predicted_label.to_dict() == {10: "rain", 30: "sun"}
    assert list(weather.predict([]).to_pandas()) == list(found)


def test_a_withheld_answer_keeps_its_guess(weather):
    (plain,) = weather.predict("the weather")
    answers = weather.predict("the weather", max_error=0.001)
    assert (answers[0].label, answers[0].to_dict()["guess"]) == (None, plain.label)
    assert answers.to_pandas().loc[0, ["no_answer", "guess"]].tolist() == ["unsure", plain.label]


def test_an_evaluation_has_a_row_under_each_inputs_index(weather):
    texts = ["hot sun", "pouring rain", "a cloudless sky", "wet streets"]
    frame = pd.DataFrame({"text": texts, "label": ["sun", "rain", "sun", "sun"]}, index=[*"wxyz"])
    result = weather.evaluate(frame)
    rows = result.to_pandas()
    assert rows.index[rows.single != rows.label].tolist() == ["z"]
    some = weather.evaluate(frame.text, frame.label, limit=2).to_pandas()
    assert len(some) == 2 and some.input.tolist() == frame.text[some.index].tolist()
    assert json.loads(json.dumps(result)) == result
    assert "single 0.7500" in repr(result) and ("td", "0.750") in parsed(result)


def test_the_coverage_is_what_max_error_gives(weather):
    texts = ["hot sun", "pouring rain", "the weather", "a grey day", "mild", "dry and cold"]
    labels = ["sun", "rain", "rain", "sun", "rain", "rain"]
    curve = weather.evaluate(texts, labels, methods=["single"])["methods"]["single"]["coverage"]
    assert curve[0]["answered"] < curve[-1]["answered"]
    for point in curve:
        answers = weather.predict(texts, max_error=point["max_error"])
        wrong = [a.label != own for a, own in zip(answers, labels, strict=True) if a.label]
        assert point["answered"] == len(wrong) / 6
        assert point["error"] == (sum(wrong) / len(wrong) if wrong else None)


def test_every_kind_of_answer_shows_itself_briefly(saved, model):
    answers = model.predict([*saved.queries] * 30)
    assert len(repr(answers[0])) < 100 and len(repr(answers)) < 600
    assert sum(tag == "tr" for tag, _ in parsed(answers)) == 21
    assert ("th", "evidence") in parsed(answers[0])
    assert len(answers.to_pandas()) == 60


def test_entities_are_highlighted_and_texts_stay_text(encoder):
    model = nearfit.fit(*samples.trips(), encoder=encoder, frozen=True)
    text = "<img src=x> Anna flew to Oslo"
    model.add([text], [[[12, 16, "<script>"], [25, 29, "LOC"]]])
    for shown in (parsed(model.predict(text)), parsed(model.predict(text)[0])):
        assert [own.strip() for tag, own in shown if tag == "mark"] == ["Anna", "Oslo"]
        assert not {"img", "script"} & {tag for tag, _ in shown}
