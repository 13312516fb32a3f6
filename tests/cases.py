"""One case for each kind of input and of output."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest

import nearfit
from tests import samples


@dataclass
class Case:
    inputs: Any
    targets: Any
    queries: Any  # inputs that are not stored
    expected: Any  # their right answers
    wrong: Any  # another answer for the first query
    task: str
    text: bool = True
    path: Any = None
    fitted: Any = None  # While it lives, its copies share its encoder, and load far sooner.

    def paraphrase(self, number):
        """Give the first query, put a little differently."""
        query, ending = self.queries[0], " " + ["now", *"!.?;:,-)"][number - 1]
        if isinstance(query, np.ndarray):
            return query + 0.01 * number
        if isinstance(query, tuple):
            return query[0], query[1] + ending
        return query + ending if isinstance(query, str) else query.point(lambda v: v - number)


def _cases():
    texts, labels = samples.weather()
    asked = ["heavy rain is falling outside", "such bright hot sunshine"]
    sets = [[x, "coast"] if "sea" in t else [x] for t, x in zip(texts, labels, strict=True)]
    trip = "Peter flew to Oslo today"
    vectors, groups = samples.clusters()
    fresh = samples.clusters(2, seed=1)[0]
    shapes = ["disc", "square"] * 8
    return {
        "text-class": Case(texts, labels, asked, ["rain", "sun"], "sun", "class"),
        "text-multilabel": Case(
            texts, sets, [asked[0], "bright sunshine by the sea"],
            [["rain"], ["coast", "sun"]], ["coast", "sun"], "multilabel",
        ),
        "text-score": Case(texts, [1 + (x == "sun") for x in labels], asked, [1, 2], 2, "score"),
        "text-entities": Case(
            *samples.trips(), [trip, "Maria left Rome"],
            [samples.marked(trip, PER="Peter", LOC="Oslo"),
             samples.marked("Maria left Rome", PER="Maria", LOC="Rome")],
            samples.marked(trip, LOC="Peter"), "entities",
        ),
        "pair-class": Case(
            [("the forecast", text) for text in texts], labels,
            [("the forecast", text) for text in asked], ["rain", "sun"], "sun", "class",
        ),
        "vector-class": Case(vectors, [*"abc"] * 20, fresh, ["a", "b"], "c", "class", False),
        "vector-multilabel": Case(
            vectors, [[], ["x"], ["x", "y"]] * 20, fresh, [[], ["x"]], ["y"], "multilabel", False
        ),
        "vector-score": Case(vectors, groups.tolist(), fresh, [0, 1], 2, "score", False),
        "image-class": Case(
            [samples.shape(name, seed) for seed, name in enumerate(shapes)], shapes,
            [samples.shape("disc", 90), samples.shape("square", 91)],
            ["disc", "square"], "square", "class", False,
        ),
    }  # fmt: skip


CASES = _cases()


@pytest.fixture(scope="session", params=CASES)
def saved(request, encoder, tmp_path_factory):
    case = CASES[request.param]
    if not case.path:  # pytest asks again for each file.
        path = tmp_path_factory.mktemp(request.param) / "model"
        options = {"encoder": encoder, "epochs": 3} if case.text else {}
        case.fitted = nearfit.fit(case.inputs, case.targets, task=case.task, **options)
        case.fitted.save(path)
        case.path = path
    return case


@pytest.fixture
def model(saved, copy_of):
    return nearfit.load(copy_of(saved.path))


@pytest.fixture(scope="session")
def weather_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("weather") / "model"
    (model := nearfit.fit(*samples.weather(), frozen=True)).save(path)
    yield path
    del model


@pytest.fixture
def weather(weather_path, copy_of):
    """A model of rain and sun, on the whole default encoder."""
    return nearfit.load(copy_of(weather_path))


@pytest.fixture
def figures():
    """Give every number in some answers that is not about evidence."""

    def of(answers):
        rows = (
            [a.value or 0, a.score or 0, *a.scores.values()]
            + [number for e in a.entities for number in (e.start, e.end, e.score)]
            for a in answers
        )
        return np.array([number for row in rows for number in row])

    return of
