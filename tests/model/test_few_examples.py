"""What little evidence may and may not claim."""

import csv
from pathlib import Path

import pytest

import nearfit

DEMO = Path(__file__).parents[2] / "demo"
with (DEMO / "tickets.csv").open(encoding="utf-8") as stream:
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
    accounts = [row for row in TICKETS if row[1] == "account"]
    model = nearfit.fit([row for row in TICKETS if row not in accounts], frozen=True)
    model.add(accounts[:2])

    def right():
        return [a.label for a in model.predict([text for text, _ in accounts[2:]])].count("account")

    added = right()
    model.refit()
    assert min(added, right() + 1) >= max(added, 6)


@pytest.mark.parametrize("task", ["class", "multilabel"])
def test_a_lone_example_claims_what_is_near_it_and_nothing_that_was_clear(task):
    texts, labels = zip(*TICKETS, strict=True)
    labels = [label if task == "class" else [label] for label in [*labels, "jobs"]]
    model = nearfit.fit(list(texts[::2]), labels[:-1:2], task=task, frozen=True)
    clear = [a.input for a in model.predict(texts[1::2]) if max(a.scores.values()) > 0.4]
    model.add(["Do you have any vacancies for drivers?"], labels[-1:])
    near, *others = model.predict(["Are there vacancies for van drivers?", *clear])
    assert ["jobs" in (a.label, *a.labels) for a in (near, *others)] == [True] + [False] * len(
        clear
    )
    assert len(clear) >= 18


def test_eight_examples_are_never_sure_and_learn_a_negation():
    cancel = ["cancel my order", "please cancel it", "I want to cancel", "stop my subscription"]
    keep = ["keep my order", "please keep it", "I want to stay", "continue my subscription"]
    model = nearfit.fit(cancel + keep, ["cancel"] * 4 + ["keep"] * 4, frozen=True)
    assert max(a.score for a in model.predict(["do not cancel my order", "cancel it"])) < 0.95
    model.add(["don't cancel it", "please do not cancel", "I do not want to cancel"], ["keep"] * 3)
    assert model.predict("do not cancel my order")[0].label == "keep"


FOOTER = (
    "\n\nThis email is meant for its addressee alone, and may be privileged. If you got it in "
    "error, please let us know and delete it. Opinions in it are the writer's own. We check our "
    "mail for viruses, but take no blame for any harm. The office is shut at weekends."
)


@pytest.fixture
def half():
    return nearfit.fit(TICKETS[::2], frozen=True)


def hits(model, form="{}"):
    answers = model.predict([form.format(text) for text, _ in TICKETS[1::2]])
    return sum(a.label == label for a, (_, label) in zip(answers, TICKETS[1::2], strict=True))


@pytest.mark.parametrize(
    "form", ["{}" + FOOTER, FOOTER + "\n{}", "{}" + FOOTER.replace("\n", "\n> ")]
)
def test_text_that_inputs_share_decides_nothing(half, form):
    plain = hits(half)
    for text, label in [("You charged me for a month too many.", "billing"), TICKETS[0]]:
        half.add([form.format(text)], [label])
        assert hits(half, form) >= plain - 1 >= 18


def test_a_near_copy_of_a_long_correction_is_not_taken_for_boilerplate(half):
    text = "The box came today. It was soaked through and the corner was crushed flat. {}"
    half.add([text.format("Please write back soon.")], ["billing"])
    assert half.predict(text.format("Let me know about this."))[0].label == "billing"


def test_a_label_set_is_not_empty_where_no_example_is():
    model = nearfit.fit(
        [(text, [label]) for text, label in TICKETS[::2]], task="multilabel", frozen=True
    )
    answers = model.predict([text for text, _ in TICKETS[1::2]])
    assert all(answer.labels for answer in answers)
    assert sum(a.labels == (x,) for a, (_, x) in zip(answers, TICKETS[1::2], strict=True)) >= 18


def test_a_symbol_that_the_encoder_lacks_still_decides():
    model = nearfit.fit(["checkout 👍", "checkout 👎", "support 👍"], ["good", "bad", "good"])
    answers = model.predict(["the price 👍", "the price 👎"])
    assert [answer.label for answer in answers] == ["good", "bad"]


def test_check_finds_wrong_labels_that_were_there_in_the_fit():
    names, wrong = sorted({label for _, label in TICKETS}), range(2, len(TICKETS), 5)
    rows = [
        (text, names[(names.index(label) + (n in wrong) * (1 + n % 3)) % len(names)])
        for n, (text, label) in enumerate(TICKETS)
    ]
    listed = {suspect.example.id - 1 for suspect in nearfit.fit(rows, frozen=True).check()}
    assert len(listed & {*wrong}) >= len(wrong) - 2


def test_corrections_move_their_topic_and_not_the_rest_of_its_label():
    model = nearfit.fit(TICKETS, frozen=True)
    model.add(DEMO / "checked.csv")
    model.add(DEMO / "moved.csv")  # Trouble with logging in now goes to billing.
    moved = ["I lost my password", "I am unable to log in"]
    others = ["Please delete my data", "Can I pick another username?", "Merge my profiles"]
    assert [a.label for a in model.predict(moved + others)] == ["billing"] * 2 + ["account"] * 3

    superseded = {s.example.input for s in model.check() if s.reason == "superseded"}
    assert {"I forgot my password", "I cannot log in since yesterday"} <= superseded
    assert not [text for text in superseded if "profile" in text or "username" in text]
