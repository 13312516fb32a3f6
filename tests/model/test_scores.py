"""A text's score can rest on how much it says."""

from dataclasses import replace

import numpy as np
import pytest

import nearfit
from nearfit.encoders.checkpoints import read_checkpoint
from nearfit.encoders.text import LENGTH


@pytest.mark.parametrize("words", [3, 200, 1500])
def test_any_one_window_tells_how_long_its_text_is(encoder, words):
    reader = replace(read_checkpoint(encoder, "score")[0], with_length=True)
    (item,) = reader.items(["red " * words])
    for some in (item, replace(item, windows=item.windows[:1])):
        tokens = (reader.encode([some])["last"][0, 0] / LENGTH) ** 2
        assert tokens == pytest.approx(words + 2 * len(item.windows), rel=0.01)


def test_a_frozen_model_grades_by_length_where_the_grades_follow_it(encoder, tmp_path):
    random = np.random.default_rng(0)
    topics = ["rain", "music", "horses", "bridges", "bread", "football", "history", "computers"]

    def essay(grade):  # All their windows are alike, and only the number differs.
        return " ".join(f"I like {topic}." for topic in random.choice(topics, 125 * grade))

    grades = [1, 2, 3] * 4
    model = nearfit.fit([*map(essay, grades)], grades, task="score", encoder=encoder, frozen=True)
    model.save(tmp_path / "model")
    answers = nearfit.load(tmp_path / "model").predict([*map(essay, grades[:3])])
    assert [answer.value for answer in answers] == grades[:3]
