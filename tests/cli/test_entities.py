"""Entities as people start with them: names, texts that are partly marked, whole documents."""

import json
from pathlib import Path

import pytest

import nearfit
from tests import samples

PRODUCTS = ["iPhone 15", "Galaxy S24", "Pixel 8", "MacBook Air", "ThinkPad X1", "Kindle",
            "AirPods Pro", "PlayStation 5", "Surface Pro", "Apple Watch"]  # fmt: skip


@pytest.fixture(scope="module")
def saved(encoder, tmp_path_factory):
    path = tmp_path_factory.mktemp("trips") / "model"
    nearfit.fit(*samples.trips(), encoder=encoder, frozen=True).save(path)
    return path


@pytest.fixture
def tagger(saved, copy_of):
    return nearfit.load(copy_of(saved))


def found(model, text):
    return {entity.text: entity.label for entity in model.predict(text)[0].entities}


def test_a_list_of_names_is_enough_to_begin(run, table):
    names = table(*((name, "product") for name in PRODUCTS))
    run("fit", names, "-o", "model", "--task", "entities", "--frozen")
    model = nearfit.load("model")
    assert found(model, "The weather is nice today") == {}
    assert found(model, "I dropped my Pixel 8 on the stairs") == {"Pixel 8": "product"}
    assert [example["text"] for example in model.examples()] == PRODUCTS


def test_a_list_of_names_can_be_added_later(tagger):
    tagger.add({"product": PRODUCTS})
    wanted = {"Anna": "PER", "Rome": "LOC", "Kindle": "product"}
    assert found(tagger, "Anna flew to Rome with a Kindle .") == wanted


def test_the_unmarked_words_of_a_partly_marked_text_teach_nothing(tagger, run):
    text = "Peter flew to Oslo with a Kindle"
    row = {"text": text, "entities": samples.marked(text, product="Kindle")}
    Path("row.jsonl").write_text(json.dumps(row))
    run("add", "model", "row.jsonl", "--partial")
    wanted = {"Peter": "PER", "Oslo": "LOC", "Kindle": "product"}
    assert found(tagger, text) == found(tagger, text + " today") == wanted
    assert tagger.evaluate([row], partial=True)["methods"]["single"]["score"] == 1
    tagger.add([row])
    assert found(tagger, text) == {"Kindle": "product"}


def test_check_does_not_doubt_words_that_are_not_marked(tagger):
    rows = [{"text": f"{name} left Oslo", "entities": [[0, 4, "PER"]]} for name in ("Anna", "Emma")]
    (whole,) = tagger.add(rows[:1])
    tagger.add(rows[1:], partial=True)
    first = next(tagger.examples())
    tagger.add([first["text"]], [first["entities"][:1]], partial=True)
    assert [suspect.example.id for suspect in tagger.check()] == [whole]


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv", "out.xlsx"])
def test_an_export_says_which_texts_are_partly_marked(tagger, run, name):
    row = {"text": "Emma has a Kindle", "entities": [[11, 17, "product"]], "partial": True}
    tagger.add([row])
    tagger.export(name)
    tagger.undo()
    tagger.add(Path(name))
    marks = [example.get("partial", False) for example in tagger.examples()]
    assert marks == [False] * 30 + [True]
    assert "jsonl" in run("export", "model", "-o", "out.conll", status=2).err


def test_a_document_is_tagged_as_its_sentences_are(tagger):
    sentences = [f"So {a} left {b} early." for a in samples.PEOPLE for b in samples.CITIES]
    (whole,) = tagger.predict(" ".join(sentences))
    parts = [entity for answer in tagger.predict(sentences) for entity in answer.entities]
    assert [(e.text, e.label) for e in whole.entities] == [(e.text, e.label) for e in parts]
    assert len(parts) == 60


def test_a_name_that_is_found_in_one_sentence_helps_in_another(tagger):
    def sureness(first):
        text = f"{first} lives in Rome now. " * 3 + "It rained all day long. " * 12 + "Paris left."
        last = tagger.predict(text)[0].entities[-1]
        return last.score * (last.label == "LOC")

    assert sureness("Anna flew to Paris. Anna") > sureness("Anna flew to Oslo. Anna")


def test_predict_writes_conll(tagger, run):
    Path("in.txt").write_text("Anna flew to Oslo.\nso Peter left Rome early.\n")
    run("predict", "model", "in.txt", "-o", "out.conll")
    assert Path("out.conll").read_text() == (
        "Anna\tB-PER\nflew\tO\nto\tO\nOslo\tB-LOC\n.\tO\n\n"
        "so\tO\nPeter\tB-PER\nleft\tO\nRome\tB-LOC\nearly\tO\n.\tO\n\n"
    )


def test_predict_writes_pre_annotations_for_label_studio(tagger, run):
    Path("in.csv").write_text("text,ticket\nAnna flew to Oslo .,T1\n")
    run("predict", "model", "in.csv", "-o", "out.json")
    assert run("predict", "model", "out.json", "--json").lines[0]["entities"][1]["text"] == "Oslo"
    (task,) = json.loads(Path("out.json").read_text())
    assert task["data"] == {"text": "Anna flew to Oslo .", "ticket": "T1"}
    results = task["predictions"][0]["result"]
    assert {(r["from_name"], r["to_name"], r["type"]) for r in results} == {
        ("label", "text", "labels")
    }
    assert [result["value"] for result in results] == [
        {"start": 0, "end": 4, "text": "Anna", "labels": ["PER"]},
        {"start": 13, "end": 17, "text": "Oslo", "labels": ["LOC"]},
    ]
