"""The commands on models, and the JSON that they promise."""

import csv
import io
import json
import re
import shlex
import sys

import numpy as np
import pytest

from tests import samples

RAINY, SUNNY = "heavy rain is falling outside", "such bright hot sunshine"
SNOW = [("snow covers the road", "snow"), ("snowflakes fall on the ice", "snow")]


def label_of(run, text, *flags):
    return run("predict", "model", "--input", text, "--json", *flags).json["label"]


def test_fit_trains_a_model_and_keeps_its_remarks_off_standard_output(run, train, encoder):
    result = run("fit", train, "-o", "model", "--encoder", encoder, "--epochs", 1)
    assert result.out == ""
    assert "Saved model" in result.err
    assert label_of(run, RAINY, "--method", "base") == "rain"


def test_fit_says_how_good_the_model_is_and_a_command_that_works(run, train, encoder):
    said = run("fit", train, "-o", "my model", "--encoder", encoder, "--frozen").err
    assert re.search(r"^Held-out accuracy: 100.0% on \d+ examples.$", said, re.M)
    command = re.search("^Next: nearfit (.*)", said, re.M)[1].replace("TEXT", repr(RAINY))
    assert "  rain (" in run(*shlex.split(command)).out


def test_fit_says_how_far_off_a_score_is(run, tmp_path):
    random = np.random.default_rng(0)
    rows = (f"{x},1,{10 * x + random.normal()}" for x in random.uniform(-1, 1, 600))
    (path := tmp_path / "noisy.csv").write_text("\n".join(["x,y,score", *rows]))
    said = run("fit", path, "-o", "model", "--vector", "x", "--vector", "y").err
    noise = (2 / np.pi) ** 0.5  # the mean size of a standard normal number
    assert float(re.search(r"off by (\S+) on average", said)[1]) == pytest.approx(noise, abs=0.15)


def test_predict_prints_an_object_for_each_input_in_order(run, model, table):
    rows = table((SUNNY, ""), (RAINY, ""), (SUNNY, ""))
    answers = run("predict", model, rows, "--json").lines
    assert [answer["label"] for answer in answers] == ["sun", "rain", "sun"]
    first = answers[0]
    assert first["score"] == first["scores"]["sun"] == pytest.approx(1 - first["scores"]["rain"])
    assert first["adapted"] is True
    assert first["base"].keys() >= {"label", "score"}
    assert first["evidence"][0].keys() >= {"id", "text", "label", "similarity", "weight"}


def test_predict_shows_a_reader_the_answer_and_the_examples_behind_it(run, model):
    nearest = run("predict", model, "--input", RAINY, "--json").json["evidence"][0]
    text, answer, evidence, *_ = run("predict", model, "--input", RAINY).out.splitlines()
    assert text == RAINY
    assert answer.split()[0] == "rain"
    assert f"#{nearest['id']}" in evidence
    assert nearest["text"] in evidence


def test_predict_reads_standard_input(run, model, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(f"{RAINY}\n{SUNNY}\n".encode())))
    assert [answer["label"] for answer in run("predict", model, "--json").lines] == ["rain", "sun"]


def test_predict_writes_the_answers_beside_the_users_columns(run, model, tmp_path):
    (tmp_path / "in.csv").write_text(f"ticket,text\n007,{RAINY}\n")
    run("predict", model, "in.csv", "-o", "out.csv")
    header, row = csv.reader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert header[:2] == ["ticket", "text"]
    assert row[:3] == ["007", RAINY, "rain"]


def test_an_added_example_counts_until_it_is_removed(run, model, table):
    assert run("add", model, table(*SNOW), "--json").json["ids"] == [61, 62]
    assert label_of(run, "the road is covered in snow") == "snow"
    run("remove", model, 61, 62)
    assert label_of(run, "the road is covered in snow") != "snow"


def test_an_example_can_be_removed_by_the_users_own_id(run, model, tmp_path):
    (tmp_path / "more.csv").write_text("ticket,text,label\nT-1,hail,rain\nT-2,a heatwave,sun\n")
    run("add", model, "more.csv", "--id", "ticket")
    run("remove", model, "--key", "T-1")
    assert [row["key"] for row in run("export", model).lines[60:]] == ["T-2"]


def test_info_describes_the_model(run, model, encoder):
    info = run("info", model, "--json").json
    expected = {"task": "class", "format": 4, "encoder": encoder, "examples": 60}
    assert {key: info[key] for key in expected} == expected
    assert info["labels"] == {"rain": 30, "sun": 30}
    assert ["rain", "30"] in [line.split() for line in run("info", model).out.splitlines()]


def test_eval_sets_the_methods_side_by_side(run, model, table):
    run("add", model, table(*SNOW))
    test = table((RAINY, "rain"), (SUNNY, "sun"), ("the road is covered in snow", "snow"))
    methods = "base,vote,full,single,paper"
    result = run("eval", model, test, "--methods", methods, "--k", 3, "--json").json
    assert (result["metric"], result["inputs"]) == ("accuracy", 3)
    assert list(result["methods"]) == methods.split(",")
    base, single = result["methods"]["base"], result["methods"]["single"]
    assert (base["score"], single["score"]) == (pytest.approx(2 / 3), 1)
    assert (single["fixed"], single["broken"]) == (1, 0)
    assert all(row["ms_per_input"] > 0 for row in result["methods"].values())


def test_eval_prints_a_table_for_a_sample(run, model, train):
    lines = run("eval", model, train, "--limit", 7).out.splitlines()
    assert lines[0] == "7 inputs"
    assert [line.split()[0] for line in lines[1:-1]] == ["method", "base", "vote", "single"]
    assert lines[-1].startswith("(base: ")


@pytest.mark.parametrize(
    ("words", "labels"),
    [
        (["add", "model", "fog", "--description", "thick mist"], {"rain": 30, "sun": 30, "fog": 0}),
        (["rename", "model", "sun", "fair"], {"rain": 30, "fair": 30}),
        (["merge", "model", "sun", "rain"], {"rain": 60}),
        (["remove", "model", "sun"], {"rain": 30}),
    ],
)
def test_labels_can_be_changed(run, model, words, labels):
    run("labels", *words)
    assert run("info", model, "--json").json["labels"] == labels


def test_refit_teaches_the_base_and_can_be_rolled_back(run, model, table):
    run("add", model, table(*((f"snow falls {when}", "snow") for when in samples.WHEN)))
    run("refit", model)
    assert label_of(run, "snow falls", "--method", "base") == "snow"
    run("refit", model, "--roll-back")
    assert label_of(run, "snow falls", "--method", "base") != "snow"


def test_tune_stores_the_settings_that_it_prints(run, tmp_path):
    for name, seed in (("train", 0), ("dev", 1)):
        rows = zip(*(part.tolist() for part in samples.clusters(90, seed)), strict=True)
        lines = (json.dumps({"vector": vector, "label": "abc"[n]}) for vector, n in rows)
        (tmp_path / f"{name}.jsonl").write_text("\n".join(lines))
    run("fit", "train.jsonl", "-o", "model")
    words = "predict", "model", "--input", "2 2 0 0 0 0 0 0", "--json"
    before = run(*words).json["scores"]
    settings = run("tune", "model", "--dev", "dev.jsonl", "--json").json
    assert settings == run("info", "model", "--json").json["settings"]
    assert run(*words).json["scores"] != before


def test_check_lists_a_wrong_label(run, model, table):
    run("add", model, table((RAINY, "sun")))
    (suspect,) = run("check", model, "--limit", 1, "--json").json["suspects"]
    assert (suspect["id"], suspect["suggestion"]["label"]) == (61, "rain")
    assert run("check", model).out.startswith(f"#61  {RAINY}")


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
def test_export_then_fit_gives_the_same_examples(run, model, table, encoder, name):
    run("add", model, table(('she said "hail",\nthen left', "007"), ("null", "N/A"), ("🌧 é", "雨")))
    run("export", model, "-o", name)
    run("fit", name, "-o", "again", "--encoder", encoder, "--frozen")
    assert run("export", "again").lines == run("export", model).lines


def test_a_tagger_is_fitted_on_conll_and_scored_by_a_named_rule(run, encoder, tmp_path):
    sentences = (
        f"{person} B-PER\nleft O\n{city} B-LOC\n\n"
        for person in samples.PEOPLE
        for city in samples.CITIES
    )
    (tmp_path / "train.conll").write_text("".join(sentences))
    run("fit", "train.conll", "-o", "model", "--encoder", encoder, "--frozen")
    found = run("predict", "model", "--input", "Anna left  Oslo", "--json").json["entities"]
    assert [(e["start"], e["end"], e["text"], e["label"]) for e in found] == [
        (0, 4, "Anna", "PER"),
        (11, 15, "Oslo", "LOC"),
    ]
    result = run("eval", "model", "train.conll", "--limit", 3, "--json").json
    assert (result["metric"], result["methods"]["single"]["score"]) == ("span_f1", 1)
    assert result["rule"].startswith("conlleval")


def test_two_text_columns_make_a_pair(run, encoder, tmp_path):
    (tmp_path / "train.tsv").write_text('a\tb\tsame\n"wet\twet\tyes\nwet\tdry\tno\n')
    run("fit", "train.tsv", "-o", "model", "--text", "a", "--text", 2, "--encoder", encoder)
    answer = run("predict", "model", "--input", '"wet', "--input", "wet", "--json").json
    assert (answer["label"], answer["evidence"][0]["text_pair"]) == ("yes", "wet")
