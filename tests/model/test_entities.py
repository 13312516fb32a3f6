"""From the tags of words to entities."""

import re

import numpy as np
import pytest
from sklearn.metrics import f1_score

from nearfit.model.tasks.entities import Entities
from nearfit.model.tasks.output import Calibration

TAGS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]


@pytest.mark.parametrize(
    ("text", "tags", "expected"),
    [
        ("A. Smith", "B-PER B-PER I-PER", ["A. Smith"]),
        ("Jean-Michel Monin", "B-PER B-PER B-PER I-PER", ["Jean-Michel Monin"]),
        ("A. Smith", "B-PER B-PER B-PER", ["A.", "Smith"]),
        ("Paris-London", "B-LOC O B-LOC", ["Paris", "London"]),
        ("Ann-Oslo", "B-PER I-PER B-LOC", ["Ann-", "Oslo"]),
        ("@ann@bob", "B-PER I-PER B-PER I-PER", ["@ann", "@bob"]),
        ("日米", "B-LOC B-LOC", ["日", "米"]),
    ],
)
def test_a_b_tag_inside_a_name_starts_no_entity(text, tags, expected):
    spans = np.array([word.span() for word in re.finditer(r"[a-zA-Z]+|\S", text)])
    rows = 0.9 * np.eye(5)[[TAGS.index(tag) for tag in tags.split()]] + 0.02
    answer = Entities().answer(rows, text, spans, {"PER": 0, "LOC": 1}, Calibration())
    assert [entity.text for entity in answer.entities] == expected
    assert answer.entities[0].score == pytest.approx(0.94 if "I-" not in tags else 0.92)


@pytest.mark.parametrize(("cut", "expected"), [(0.5, []), (0.4, []), (0.3, ["Ann Lee"])])
def test_an_entity_is_given_from_the_cut_and_keeps_its_own_score(cut, expected):
    rows = np.array([[0.65, 0.35, 0], [0.62, 0, 0.38], [0.9, 0, 0.1]])
    spans = np.array([[0, 3], [4, 7], [8, 11]])
    answer = Entities().answer(rows, "Ann Lee ran", spans, {"PER": 0}, Calibration(cut=cut))
    assert [(e.text, e.score) for e in answer.entities] == [(text, 0.35) for text in expected]


@pytest.mark.parametrize("kept", [0.0, 0.45, 0.65, 0.9, 1.0])
def test_the_cut_is_half_the_squared_f1_of_the_tags(kept):
    random = np.random.default_rng(0)
    wanted, chance = random.choice(5, (2, 20_000), p=[0.8, 0.05, 0.05, 0.05, 0.05])
    given = np.where(random.random(20_000) < kept, wanted, chance)
    f1 = f1_score(wanted, given, labels=[1, 2, 3, 4], average="micro")
    cut = Entities().decide(np.eye(5)[given], np.eye(5)[wanted], Calibration(), [0, 1]).cut
    assert cut == pytest.approx(max(0.15, f1**2 / 2), abs=1e-3)
