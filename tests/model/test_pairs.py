"""A pair's answer can rest on how its texts compare, or on what they say."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

import nearfit
from nearfit.encoders.checkpoints import read_checkpoint
from nearfit.encoders.text import OVERLAP
from nearfit.training import start
from tests import samples

ALIKE = [
    ("a dog", "the puppy"),
    ("a car", "the automobile"),
    ("a doctor", "the physician"),
    ("a child", "the kid"),
    ("a sofa", "the couch"),
    ("a film", "the movie"),
    ("a shop", "the store"),
    ("a ship", "the boat"),
    ("a rock", "the stone"),
    ("a road", "the street"),
    ("a gift", "the present"),
    ("a photo", "the picture"),
    ("a forest", "the woods"),
    ("a taxi", "the cab"),
    ("a rabbit", "the bunny"),
    ("a lawyer", "the attorney"),
]


def matched(words):
    others = [(a, b) for (a, _), (_, b) in itertools.pairwise([*words, words[0]])]
    return [*words, *others], ["same"] * len(words) + ["other"] * len(words)


def test_a_frozen_model_compares_texts_on_topics_that_it_never_saw(tmp_path):
    nearfit.fit(*matched(ALIKE[:12]), frozen=True).save(tmp_path / "model")
    pairs, labels = matched(ALIKE[12:])
    answers = nearfit.load(tmp_path / "model").predict(pairs)
    assert [answer.label for answer in answers] == labels


@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize("copies", [1, 400])
def test_a_pair_has_the_share_of_each_text_that_the_other_repeats(encoder, apart, copies):
    reader = replace(read_checkpoint(encoder, "class")[0], unit="pair", apart=apart)
    items = reader.items([("red bus " * copies, "a big red car " * copies), ("a", "b")])
    # Short texts are diluted by their special tokens.
    expected = [1 / 2, 1 / 4] if copies > 1 else [1 / 4, 1 / 6 if apart else 1 / 5]
    np.testing.assert_allclose(
        reader.encode(items)["last"][:, :2] / OVERLAP, [expected, [0, 0]], atol=0.03
    )


def test_texts_are_joined_once_there_are_enough_pairs_to_train_on(encoder, monkeypatch):
    monkeypatch.setattr(start, "ENOUGH_TO_JOIN", 40)
    texts, labels = samples.weather()
    pairs = [("the forecast", text) for text in texts]
    model = nearfit.fit(pairs[::2], labels[::2], encoder=encoder, epochs=1)

    def windows():
        return len(model._handle.snapshot().base.encoder.items(pairs[:1])[0].windows)

    assert windows() == 2
    model.add(pairs[1::2], labels[1::2])
    model.refit()
    assert windows() == 1
    assert model.predict([("the forecast", "heavy rain is falling")])[0].label == "rain"
    model.refit(frozen=True)
    assert windows() == 2
