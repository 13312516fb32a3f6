"""What little evidence may and may not claim."""

import csv
from pathlib import Path

import pytest

import nearfit

with (Path(__file__).parents[2] / "demo/tickets.csv").open(encoding="utf-8") as stream:
    TICKETS = [tuple(row[-2:]) for row in csv.reader(stream)][1:]


def test_texts_in_an_unknown_script_are_not_all_alike(weather, caplog):
    from nearfit.encoders.unknown import _warn_once

    _warn_once.cache_clear()
    (number,) = weather.add(["ฉันลืมรหัสผ่าน"], ["account"])
    other, like = weather.predict(["พัสดุยังไม่มาถึง", "ฉันลืมรหัสผ่านแล้ว"])
    assert (like.label, like.evidence[0].id) == ("account", number)
    assert other.scores["account"] < 0.6
    assert other.evidence[0].similarity < 0.5
    assert "--encoder" in caplog.text


def test_a_rare_label_does_as_well_however_it_came():
    own = [row for row in TICKETS if row[1] == "account"]
    model = nearfit.fit([row for row in TICKETS if row not in own], frozen=True)
    model.add(own[:2])

    def right():
        return [a.label for a in model.predict([text for text, _ in own[2:]])].count("account")

    added = right()
    model.refit()
    assert min(added, right() + 1) >= max(added, 6)


@pytest.mark.parametrize("task", ["class", "multilabel"])
def test_a_lone_example_claims_only_what_is_near_it(task):
    texts, labels = zip(*TICKETS, strict=True)
    labels = [label if task == "class" else [label] for label in [*labels, "jobs"]]
    model = nearfit.fit(list(texts[::2]), labels[:-1:2], frozen=True)
    model.add(["Do you have any vacancies for drivers?"], labels[-1:])
    near, *others = model.predict(["Are there vacancies for van drivers?", *texts[1::2]])
    assert ["jobs" in (a.label, *a.labels) for a in (near, *others)] == [True] + [False] * 24


def test_eight_examples_are_never_sure_and_learn_a_negation():
    cancel = ["cancel my order", "please cancel it", "I want to cancel", "stop my subscription"]
    keep = ["keep my order", "please keep it", "I want to stay", "continue my subscription"]
    model = nearfit.fit(cancel + keep, ["cancel"] * 4 + ["keep"] * 4, frozen=True)
    assert max(a.score for a in model.predict(["do not cancel my order", "cancel it"])) < 0.95
    model.add(["don't cancel it", "please do not cancel", "I do not want to cancel"], ["keep"] * 3)
    assert model.predict("do not cancel my order")[0].label == "keep"
