"""A teacher, and what to label next, by the command."""

import csv
from pathlib import Path

import pytest

import nearfit
from tests import samples
from tests.api.teaching.standin import by_keyword, completion


@pytest.fixture
def teacher(endpoint):
    return "--teacher", endpoint.url, "--teacher-model", "small", "--max-error", "0.01"


def rows_of(path):
    with Path(path).open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def test_answers_say_who_gave_them_and_can_be_taken_back(run, model, endpoint, teacher, tmp_path):
    endpoint.rule = lambda text: (429, {}) if "hot" in text else {"label": "sun"}
    (tmp_path / "in.csv").write_text("text\nrain again\nhot sun\nrain is pouring today\n")
    done = run("predict", model, "in.csv", "-o", "out.csv", *teacher)
    shown = "predicted_label", "guess", "answered_by", "no_answer"
    assert [[row[name] for name in shown] for row in rows_of("out.csv")] == [
        ["sun", "rain", "teacher", ""],
        ["sun", "sun", "nearfit", "unsure"],
        ["rain", "", "memory", ""],
    ]
    assert "3 inputs: 1 answered alone, 1 by the teacher small, 1 guessed" in done.err
    assert "by small: 1 model-labelled example added" in run("log", model).out
    assert "small: 1 asked, 0 answered alone, 1 unanswered" in run("info", model).out
    assert "model-labelled by small; stored as sun" in run("check", model).out
    assert "unsure: sun (" in run("predict", model, "--input", "so hot", *teacher).out
    assert "sun   from the teacher" in run("predict", model, "--input", "mild", *teacher).out

    assert "Took back 2 model-labelled examples" in run("undo", model, "--model-labelled").out
    assert run("info", model, "--json").json["examples"] == 60
    assert "2 model-labelled examples taken out" in run("undo", model).out


def test_with_no_error_given_it_reports_accuracy_and_tokens(
    run, model, endpoint, teacher, tmp_path
):
    endpoint.rule = lambda text: completion(by_keyword(text), usage={"total_tokens": 50})
    texts = [f"{kind} on day {n}" for n in range(32) for kind in ("rain", "sunshine")]
    (tmp_path / "in.csv").write_text("\n".join(["text", *texts]))
    done = run("predict", model, "in.csv", "-o", "out.csv", *teacher[:4])
    alone = sum(row["answered_by"] == "nearfit" for row in rows_of("out.csv"))
    spent = 50 * len(endpoint.requests)
    assert f"{spent:,} tokens spent, about {50 * alone:,} saved; alone it is right" in done.err


def test_a_model_of_pairs_starts_from_names_and_columns(run, encoder, endpoint, teacher, tmp_path):
    names, columns = ("--name", "rain", "--name", "sun"), ("--text", "today", "--text", "before")
    run("fit", "-o", "pairs", "--encoder", encoder, *names, *columns)
    (tmp_path / "in.csv").write_text("before,today\nhot,wet\n")
    run("predict", "pairs", "in.csv", "-o", "out.csv", *teacher)
    assert [(row["predicted_label"], row["answered_by"]) for row in rows_of("out.csv")] == [
        ("rain", "teacher")
    ]


def test_nothing_is_spent_on_a_file_that_cannot_be_written(run, model, endpoint, teacher):
    run("predict", model, "--input", "mild", "-o", "nowhere/out.csv", *teacher, status=2)
    assert "--ray" in run("predict", model, "--input", "mild", *teacher, "--ray", status=2).err
    assert endpoint.requests == []


def test_a_withheld_row_keeps_its_guess(run, model):
    run("predict", model, "--input", "my parcel", "--max-error", "0.0001", "-o", "out.csv")
    (row,) = rows_of("out.csv")
    guess = run("predict", model, "--input", "my parcel", "--json").json["label"]
    assert (row["predicted_label"], row["no_answer"], row["guess"]) == ("", "unsure", guess)


def test_picks_are_written_labelled_and_added(run, model, tmp_path):
    texts = [
        "my parcel is late",
        "My parcel is late.",
        "rain is pouring today",
        "reset my password",
    ]
    (tmp_path / "pool.csv").write_text(
        "id,text,label\n" + "".join(f"k{n},{t},\n" for n, t in enumerate(texts))
    )
    done = run("next", model, "pool.csv", "--json")
    picks = {p["text"].lower().strip("."): (p["reason"], p["stands_for"]) for p in done.lines}
    assert picks == {texts[0]: ("unfamiliar", 2), texts[3]: ("unfamiliar", 1)}
    assert "That is 2 picks" in done.err
    assert "unfamiliar; stands for 2 inputs; guess: " in run("next", model, "pool.csv").out

    run("next", model, "pool.csv", "-o", "picks.csv")
    path = tmp_path / "picks.csv"
    path.write_text(path.read_text().replace(",,unfamiliar", ",other,unfamiliar"))
    run("add", model, path)
    assert run("info", model, "--json").json["labels"]["other"] == 2


def test_picked_images_can_be_labelled_and_added(run, tmp_path):
    nearfit.fit([samples.shape("disc", 0), samples.shape("square", 1)], ["o", "x"]).save("model")
    for name in ("pool", "out"):
        (tmp_path / name).mkdir()
    samples.shape("disc", 5).save(tmp_path / "pool/new.png")
    assert [pick.input.name for pick in nearfit.load("model").next("pool")] == ["new.png"]
    run("next", "model", "pool", "-o", "out/picks.csv")
    header, row = (path := tmp_path / "out/picks.csv").read_text().splitlines()
    path.write_text(f"{header},label\n{row},o\n")
    assert run("add", "model", path, "--json").json["added"] == 1
