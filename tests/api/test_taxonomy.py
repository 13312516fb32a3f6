import json

import numpy as np
import pytest

import nearfit
from nearfit.cli import main

ROWS = [
    {"label": "G", "name": "garden"},
    {"label": "G1", "name": "spades", "parent": "G", "synonyms": "shovel|digging tool"},
    {"label": "G2", "name": "seeds", "parent": "G", "description": "what flowers grow from"},
    {"label": "K", "name": "kitchen"},
    {"label": "K1", "name": "kettles", "parent": "K", "synonyms": "water boiler"},
    {"label": "K2", "name": "pans", "parent": "K", "synonyms": "skillet|wok"},
]
PATHS = ["1 - Garden", "2 - Garden > Spades", "3 - Garden > Seeds", "4 - Kitchen > Kettles"]


@pytest.fixture(scope="module")
def fitted(encoder, tmp_path_factory):
    path = tmp_path_factory.mktemp("shop") / "model"
    nearfit.fit(taxonomy=ROWS, encoder=encoder, frozen=True).save(path)
    return path


@pytest.fixture
def path(fitted, copy_of):
    return copy_of(fitted)


@pytest.fixture
def model(path):
    return nearfit.load(path)


def test_synonyms_and_descriptions_teach_and_are_shown(model):
    wok, flowers = model.predict(["a large wok", "what tulips and other flowers grow from"])
    assert [(a.label, a.name) for a in (wok, flowers)] == [("K2", "pans"), ("G2", "seeds")]
    shown = wok.to_dict()
    assert (shown["name"], shown["names"]["G1"]) == ("pans", "spades")
    assert [(e["id"], e["text"], e["label"]) for e in shown["evidence"]] == [(None, "wok", "K2")]
    assert wok.scores.keys() == {"G1", "G2", "K1", "K2"}


def test_an_inner_label_answers_once_it_has_an_example_and_no_other_is_taken(model):
    model.add(["a set of things for cooking"], ["K"])
    assert model.predict("a set of things for cooking!")[0].label == "K"
    assert model.predict("a wok", labels="G")[0].scores.keys() == {"G1", "G2"}
    with pytest.raises(nearfit.InputError, match="not in the taxonomy"):
        model.add(["a wok"], ["K3"])


def test_where_no_leaf_is_sure_enough_the_deepest_sure_ancestor_answers(model):
    text = "a skillet and a water boiler"
    scores = model.predict(text)[0].scores
    kitchen, best = scores["K1"] + scores["K2"], max(scores.values())
    assert best + 0.1 < kitchen
    (answer,) = model.predict(text, max_error=1.01 - kitchen)
    assert (answer.label, answer.name, answer.no_answer) == ("K", "kitchen", None)
    assert (answer.score, scores[answer.guess]) == (pytest.approx(kitchen), best)
    assert model.predict(text, max_error=(1 - kitchen) / 2)[0].no_answer == "unsure"


def test_eval_scores_each_level_and_the_ranks(model):
    texts, labels = ["a wok", "a wok", "a shovel", "a shovel"], ["K2", "K1", "G1", "K1"]
    row = model.evaluate(texts, labels, methods="single")["methods"]["single"]
    ranked = [sorted(a.scores, key=a.scores.get)[::-1] for a in model.predict(texts)]
    ranks = np.array([order.index(x) + 1 for order, x in zip(ranked, labels, strict=True)])
    assert (row["levels"], row["top_5"]) == ([0.75, 0.5], 1)
    assert row["mrr"] == pytest.approx(np.mean(1 / ranks))
    model.add(["a wok!"], ["K2"])
    row = model.evaluate(texts, labels, methods="single")["methods"]["single"]
    assert row["unseen"] == pytest.approx({"inputs": 3, "score": 1 / 3, "pollution": 1 / 3})


def test_a_new_edition_is_previewed_taken_in_and_undone(model, tmp_path):
    def taxonomy():
        model.export(tmp_path / "all.jsonl", taxonomy=tmp_path / "labels.csv")
        return (tmp_path / "labels.csv").read_text()

    (left,) = model.add(["sunflower seeds"], ["G2"])
    before = taxonomy()
    new = [ROWS[0], ROWS[1] | {"name": "shovels"}, ROWS[3], ROWS[5] | {"parent": "G"}]
    new.append({"label": "K3", "name": "toasters", "parent": "K"})
    preview = model.import_labels(new, dry_run=True)
    assert taxonomy() == before
    done = model.import_labels(new)
    assert done | {"dry_run": True} == preview | {"change": 2}
    assert (done["added"], done["renamed"], done["moved"]) == (["K3"], {"G1": "shovels"}, ["K2"])
    assert (done["dropped"], done["left_behind"]) == (["G2", "K1"], {"G2": [left]})
    assert [a.label for a in model.predict(["a toaster", "sunflower seeds!"])] == ["K3", "G2"]
    assert model.import_labels(new)["change"] is None
    model.undo()
    assert (taxonomy(), model.predict("a water boiler")[0].label) == (before, "K1")
    assert "K3" not in model.info()["labels"]


def test_examples_follow_a_path_that_moves_even_if_two_swap(encoder):
    rows = ["a trowel", "a bulb", "a boiler"], [path[4:] for path in PATHS[1:]]
    model = nearfit.fit(*rows, taxonomy=PATHS, encoder=encoder, frozen=True)
    model.import_labels(["2 - Garden > Seeds", "3 - Garden > Spades", "Home > Kitchen > Kettles"])
    wanted = ["Garden > Seeds", "Garden > Spades", "Home > Kitchen > Kettles"]
    assert [example["label"] for example in model.examples()] == wanted
    model.undo()
    assert [example["label"] for example in model.examples()] == rows[1]


def test_the_children_of_a_removed_label_move_up_and_an_export_keeps_all(model, encoder, tmp_path):
    model.remove_label("G")
    model.rename_label("K", "Kitchen")
    model.add(["a wok"], ["K2"])
    model.export(tmp_path / "all.jsonl")
    copy = nearfit.fit(tmp_path / "all.jsonl", encoder=encoder, frozen=True)
    assert copy.info()["names"] == model.info()["names"]
    edition = copy.import_labels([row for row in ROWS if row["label"] != "G2"], dry_run=True)
    assert (edition["moved"], edition["dropped"]) == (["G1", "K1", "K2"], ["G2", "Kitchen"])


def test_json_has_ten_scores_of_many_labels_and_python_has_all(encoder):
    rows = [{"label": f"{n:03}", "name": f"room {n}"} for n in range(201)]
    model = nearfit.fit(taxonomy=rows, encoder=encoder, frozen=True, task="multilabel")
    (answer,), (fewer,) = (model.predict("room 17", top_labels=n) for n in (None, 3))
    best = sorted(answer.scores.values())[::-1]
    assert len(best) == 201
    assert [[*a.to_dict()["scores"].values()] for a in (answer, fewer)] == [best[:10], best[:3]]


def test_the_command_shows_names_beside_codes(path, tmp_path, capsys):
    def run(*arguments):
        assert main([*map(str, arguments)]) == 0
        return capsys.readouterr().out

    assert "K2 pans (" in run("predict", path, "--input", "a wok")
    assert (
        len(json.loads(run("predict", path, "--input", "a", "--json", "--top-labels", 2))["scores"])
        == 2
    )
    run("predict", path, "--input", "a wok", "-o", tmp_path / "answers.csv")
    assert (tmp_path / "answers.csv").read_text().strip().endswith(",pans")
    (tmp_path / "new.csv").write_text("label,name\nK2,woks\n")
    assert "K2 -> woks" in run("labels", "import", path, tmp_path / "new.csv")
    (tmp_path / "test.csv").write_text("text,label\na wok,K2\n")
    run("report", path, tmp_path / "test.csv", "-o", tmp_path / "report.html")
    assert "K2 woks" in (tmp_path / "report.html").read_text()
