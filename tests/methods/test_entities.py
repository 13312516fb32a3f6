"""From the tags of words to entities."""

import re

import numpy as np
import pytest

from nearfit.tasks.entities import Entities
from nearfit.tasks.output import Calibration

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
