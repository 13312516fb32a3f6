"""Every version must open `format-1`, whole. If a change breaks these tests, keep the folder.

It is a tiny random BERT, fitted and refitted on the weather sample. Examples were then added
and removed, and labels merged, renamed and described.
"""

import shutil
from pathlib import Path

import pytest

import nearfit
from tests import samples
from tests.store.parts import one

QUERIES = ["a wet drizzle falls on the town", "the sun is bright and hot", "flakes cover the town"]


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "model")


def labels(model, method="single"):
    return [answer.label for answer in model.predict(QUERIES, method=method)]


def test_its_examples_are_all_there(old):
    weather = [
        {"id": number, "text": text, "label": label.replace("sun", "fair")}
        for number, (text, label) in enumerate(zip(*samples.weather(), strict=True), 1)
        if number != 2
    ]
    own = {"key": "T-1", "meta": {"city": "Tromsø"}}
    assert list(nearfit.load(old).examples()) == [
        *weather,
        {"id": 61, "text": "flakes cover the road", "label": "snow", **own},
        {"id": 62, "text": "sleet", "label": "snow"},
        {"id": 63, "text": "flakes cover the hills", "label": "fair"},
        {"id": 64, "text": "flakes cover the hills", "label": "snow"},
    ]


def test_its_labels_are_all_there(old):
    info = nearfit.load(old).info()
    assert info["labels"] == {"rain": 29, "fair": 31, "snow": 3, "fog": 0}
    assert info["descriptions"] == {"fog": "thick mist"}


@pytest.mark.parametrize("cache", ["kept", "deleted"])
def test_it_gives_the_same_answers(old, cache):
    if cache == "deleted":
        shutil.rmtree(one(old, "data-*/cache"))
    model = nearfit.load(old)
    assert labels(model) == ["rain", "fair", "snow"]
    assert labels(model, "base")[:2] == ["rain", "fair"]
    assert model.predict(["flakes cover the hills"])[0].evidence[0].id == 64


def test_its_ids_go_on_from_the_last_one_used(old):
    assert nearfit.load(old).add(["hail"], ["rain"]) == [66]


@pytest.mark.parametrize("change", ["roll_back", "refit"])
def test_its_base_can_be_replaced(old, change):
    getattr(nearfit.load(old), change)()
    assert labels(nearfit.load(old))[:2] == ["rain", "fair"]
