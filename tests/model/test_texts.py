"""Long, blank and odd texts."""

import copy
import json
from dataclasses import asdict, replace

import numpy as np
import pytest
from PIL import Image

import nearfit
from tests import samples


@pytest.fixture(scope="module")
def tagger_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("tagger") / "model"
    nearfit.fit(*samples.trips(), frozen=True).save(path)
    return path


@pytest.fixture
def tagger(tagger_path, copy_of):
    return nearfit.load(copy_of(tagger_path, "tagger"))


def entities(model, text):
    (answer,) = model.predict(text)
    assert all(e.text == text[e.start : e.end] for e in answer.entities)
    return [(e.start, e.end, e.label) for e in answer.entities]


@pytest.mark.parametrize("names", [["zinc", "iron", "gold"], ["10", "2", "7"]])
def test_scores_are_keyed_by_label_and_sum_to_one(names):
    vectors, groups = samples.clusters()
    model = nearfit.fit(vectors, [names[group] for group in groups], task="class")
    for answer, name in zip(model.predict(samples.clusters(3, 1)[0]), names, strict=True):
        assert set(answer.scores) == set(names)
        assert min(answer.scores.values()) >= 0
        assert sum(answer.scores.values()) == pytest.approx(1)
        assert answer.label == name == max(answer.scores, key=answer.scores.get)


def test_scores_are_a_plain_dict_that_survives_a_copy(weather):
    (answer,) = weather.predict("heavy rain")
    copied = copy.deepcopy(answer)
    assert type(answer.scores) is dict
    assert json.loads(json.dumps(answer.scores)) == copied.scores == asdict(answer)["scores"]
    assert replace(answer, label="sun").scores == answer.scores


@pytest.mark.parametrize("ending", ["", " Soon"])
def test_a_span_keeps_its_accents_and_has_no_edge_space(tagger, ending):
    text = "Fly to  Saint-Étienne !"
    tagger.add([text], [[{"start": 8, "end": 21, "label": "LOC"}]])
    assert entities(tagger, text + ending) == [(8, 21, "LOC")]


def test_the_end_of_a_long_text_is_read(tagger):
    text = "so " * 3000 + "Anna lives in Paris now"
    assert entities(tagger, text) == [(9000, 9004, "PER"), (9014, 9019, "LOC")]


def test_a_long_text_is_classed_by_all_of_it(weather):
    opening = "the report continues below . " * 120
    texts = [opening + ending * 100 for ending in ("rain is pouring . ", "the sun shines . ")]
    assert [answer.label for answer in weather.predict(texts)] == ["rain", "sun"]


def test_blank_lines_get_a_marked_non_answer(weather, tagger):
    lines = ["sunny", "", "   ", "rainy"]
    assert [answer.label for answer in weather.predict(lines)] == ["sun", None, None, "rain"]
    assert [answer.no_answer for answer in tagger.predict(lines)] == [None, "blank", "blank", None]


def test_a_token_with_no_word_piece_moves_no_offset(tagger):
    assert entities(tagger, "to \u200b Oslo") == [(5, 9, "LOC")]
    assert entities(tagger, "\u200b") == []


@pytest.mark.parametrize("ending", ["", "。"])
def test_text_needs_no_spaces(tagger, ending):
    tagger.add(["我明天去北京开会"], [[{"start": 4, "end": 6, "label": "LOC"}]])
    assert entities(tagger, "我明天去北京开会" + ending) == [(4, 6, "LOC")]


@pytest.mark.parametrize("copies", [1, 2])
def test_idf_survives_words_that_are_in_every_example(encoder, copies):
    model = nearfit.fit(["red bus"] * copies, ["bus"] * copies, encoder=encoder)
    (answer,) = model.predict("red bus", method="paper", idf=True)
    assert answer.evidence[0].similarity == pytest.approx(1, abs=1e-4)


def test_there_are_no_more_neighbours_than_examples():
    model = nearfit.fit(np.eye(3), ["a", "b", "c"])
    (answer,) = model.predict([[1, 0.5, 0]], k=10, evidence=10)
    assert sorted(item.id for item in answer.evidence) == [1, 2, 3]


def test_an_image_gets_one_answer_in_every_colour_mode(figures):
    model = nearfit.fit([samples.shape("disc", 0), samples.shape("square", 1)], ["disc", "square"])
    grey = Image.new("RGB", (32, 32), (128, 128, 128))
    modes = [grey, grey.convert("RGBA"), grey.quantize(), grey.convert("L")]
    scores = figures(model.predict(modes)).reshape(4, -1)
    np.testing.assert_allclose(scores, scores[[0] * 4], atol=1e-4)


def test_neither_padding_nor_tuning_carries_over(weather, figures):
    for method in ("single", "top"):
        (alone,) = weather.predict("late parcel", method=method)
        beside = weather.predict(["word " * 300, "late parcel"], method=method)[1]
        weather.predict(
            [f"input {n}" for n in range(50 if method == "single" else 2)], method=method
        )
        (after,) = weather.predict("late parcel", method=method)
        np.testing.assert_allclose(figures([beside, after]), figures([alone] * 2), atol=1e-4)


def test_each_entity_has_evidence_of_its_own(tagger):
    (answer,) = tagger.predict("Peter flew to Oslo today")
    for entity in answer.entities:
        first = entity.evidence[0].to_dict()
        assert (first["text"][first["start"] : first["end"]], first["label"]) == (
            entity.text,
            entity.label,
        )
    assert len(answer.entities) == 2


def test_a_new_entity_type_works_from_its_first_example(tagger):
    text = "Anna flew to Oslo with Lufthansa"
    tagger.add([text], [samples.marked(text, PER="Anna", LOC="Oslo", AIRLINE="Lufthansa")])
    assert entities(tagger, "John left Rome with Lufthansa") == [
        (0, 4, "PER"),
        (10, 14, "LOC"),
        (20, 29, "AIRLINE"),
    ]


def test_a_string_is_a_text_even_beside_a_keyword_for_files(weather, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert [a.label for a in weather.predict("wet day", encoding="utf-8")] == ["rain"]
    (tmp_path / "wet.csv").write_text("note\nsunshine\nhot sun\n")
    assert [a.label for a in weather.predict("wet.csv", encoding="utf-8")] == ["rain"]
    assert [a.label for a in weather.predict(tmp_path / "wet.csv", text="note")] == ["sun"] * 2
    assert [a.label for a in weather.predict("wet.csv", text="note")] == ["sun"] * 2


def test_the_unmarked_words_of_a_partly_marked_text_teach_nothing(tagger):
    text, asked = "A fund sold shares of Hydro in Lima.", "A bank bought shares of Hydro in town."
    others = [span for span in entities(tagger, asked) if span[0] != 24]
    tagger.add([text], [samples.marked(text, ORG="Hydro")], partial=True)
    assert entities(tagger, asked) == sorted([*others, (24, 29, "ORG")])


def test_the_evidence_of_an_entity_has_a_part_in_it(tagger):
    for entity in tagger.predict("Peter flew to Oslo today")[0].entities:
        assert sum(item.weight for item in entity.evidence if item.label == entity.label) > 0.3


def test_unsure_entities_are_withheld_as_a_whole(tagger):
    text = "Peter flew to Oslo today"
    (plain,), (sure,), (unsure,) = (tagger.predict(text, max_error=e) for e in (None, 0.9, 1e-6))
    assert (sure.target, sure.no_answer) == (plain.target, None)
    assert (unsure.no_answer, unsure.entities, unsure.score) == ("unsure", (), plain.score)
