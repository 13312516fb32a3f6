"""What to label next."""

import numpy as np
import pandas as pd
import pytest

import nearfit
from tests import samples

WIDTH = 64


def around(centre, count, seed=0, noise=0.3):
    return 4 * centre + noise * np.random.default_rng(seed).normal(size=(count, WIDTH))


@pytest.fixture(scope="module")
def model():
    vectors = np.concatenate([around(axis, 60, n) for n, axis in enumerate(np.eye(WIDTH)[:3])])
    return nearfit.fit(vectors, np.repeat([*"abc"], 60))


def test_each_group_that_the_memory_lacks_gets_a_pick_that_stands_for_it(model):
    axes, sizes = np.eye(WIDTH), {0: 700, 1: 700, 2: 700, 10: 40, 11: 25, 12: 12}
    pool = np.concatenate([around(axes[n], size, 9 + n) for n, size in sizes.items()])
    groups = np.repeat([*sizes], [*sizes.values()])
    picks = model.next(pool, 3)
    assert [(groups[own.row], own.reason) for own in picks] == [
        (n, "unfamiliar") for n in (10, 11, 12)
    ]
    assert [own.stands_for for own in picks] == pytest.approx([40, 25, 12], abs=2)
    assert [own.guess.label for own in picks] == [
        answer.label for answer in model.predict([own.input for own in picks])
    ]


def test_an_input_between_two_labels_comes_before_the_sure_ones(model):
    axes = np.eye(WIDTH)
    pool = np.concatenate([around(axes[0], 20, 7), around((axes[0] + axes[1]) / 2, 1, 8, 0)])
    assert [(own.row, own.reason) for own in model.next(pool, 1)] == [(20, "unsure")]


def test_a_flood_of_near_copies_is_one_pick_and_hides_no_other(model):
    axes = np.eye(WIDTH)
    pool = np.concatenate([around(axes[10], 2000, noise=0.02), around(axes[11], 1)])
    assert [own.stands_for for own in model.next(pool, 10)] == [2000, 1]


def test_texts_that_are_stored_blank_or_copies_are_not_picked(encoder):
    model = nearfit.fit(*samples.weather(), encoder=encoder, frozen=True)
    late = ["my parcel is late", "my parcel is late", "My parcel is late!"]
    texts = [samples.weather()[0][0], " ", *late, "how do I reset my password"]
    frame = pd.DataFrame({"text": texts}, index=[*"uvwxyz"])
    picks = model.next(frame["text"])
    assert picks.to_pandas()["stands_for"].to_dict() == {"w": 3, "z": 1}
    assert "my parcel is late" in picks._repr_html_()
    assert model.next([]) == model.next(texts[:2]) == []


def test_a_model_of_names_alone_starts_with_the_largest_groups(encoder):
    texts, labels = samples.weather()
    picks = nearfit.fit(names=["rain", "sun"], encoder=encoder).next(texts, 6)
    assert {labels[own.row] for own in picks} == {"rain", "sun"}
    assert sum(own.stands_for for own in picks) == len(texts)


def test_entities_are_picked_by_their_strangest_word(encoder):
    model = nearfit.fit(*samples.trips(), encoder=encoder, frozen=True)
    pool = ["Anna flew to Rome", "Peter lives in Oslo", "Microsoft bought GitHub", "\u200b"]
    assert model.next(pool, 1)[0].input == pool[2]
