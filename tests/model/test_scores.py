"""A text's score can rest on how much it says."""

import numpy as np
import pytest
import torch

import nearfit
from nearfit.encoders.batches import Batch, place
from nearfit.encoders.pooling import LENGTH, LengthPool
from nearfit.records import Schema
from nearfit.tasks.pretrained import load_pretrained


@pytest.mark.parametrize("words", [3, 200, 1500])
def test_any_one_window_tells_how_long_its_text_is(encoder, words):
    reader = load_pretrained(Schema("text", "score"), encoder, [])[1]
    windows = place(reader.items(["red " * words], False))
    for some in (windows, windows[:1]):
        batch = Batch([some], torch.device("cpu"))
        pool = LengthPool(1, 4, torch.device("cpu")).add(torch.ones(len(batch.rows), 4), batch)
        tokens = float(pool.mean()[0, 0] / LENGTH) ** 2
        assert tokens == pytest.approx(words + 2 * len(windows), rel=0.01)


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
