"""`log`, `undo` and `add --dry-run`."""

from pathlib import Path

import nearfit

WRONG = ["rain is pouring today too", "rain is pouring in town too", "rain is pouring again too"]


def write(name, header, *rows):
    Path(name).write_text("\n".join([header, *rows]), encoding="utf-8")
    return name


def test_a_wrong_import_says_what_it_updated_and_is_undone(run, model):
    run("add", model, write("a.csv", "key,text,label", "k,hail,rain", "l,hot,sun"))
    before = run("export", model).out
    wrong = write("b.csv", "key,text,label", "k,hail,sun", "l,hot,sun", "m,mist,rain")
    assert "Added 1, updated 1 and left 1" in run("add", model, wrong, "--by", "Ana").out
    assert "by Ana" in (shown := run("log", model).out)
    assert "#61  rain -> sun  hail" in shown
    assert "The log keeps their texts" in run("undo", model).out
    assert run("export", model).out == before
    assert run("add", model, wrong, "--json").json.items() >= {"change": 4, "updated": 1}.items()
    assert [entry["change"] for entry in run("log", model, 61, "--json").json["changes"]] == [
        4,
        3,
        2,
        1,
    ]
    assert "stays as it is: example 61" in run("undo", model, 1).err
    assert "for good" in run("remove", model, 61).err
    assert "gone for good" in run("undo", model, status=2).err


def test_a_slip_in_a_label_is_told(run, model, table):
    for slip in ("rian", "Rain", "rain_"):
        assert "Did you mean 'rain'?" in run("add", model, table(("hail", slip))).err
        run("undo", model)
    run("labels", "rename", model, "rain", "1")
    assert "'1.0' is read as '1'" in run("add", model, table(("hail", "1.0"))).err
    assert run("info", model, "--json").json["labels"] == {"1": 31, "sun": 30}


def test_a_dry_run_tells_what_adding_then_does(run, model, table):
    rows = table(*((text, "sun") for text in WRONG), ("clear skies", "sunn"))
    asked = ["rain is pouring today as well", "the sun is shining now", "bring a big umbrella"]
    test = table(*zip(asked, ("rain", "sun", "rain"), strict=True), name="test.csv")
    stored, before = next(model.glob("data-*/examples.sqlite")), nearfit.load(model).predict(asked)
    content = stored.read_bytes()
    found = run("add", model, rows, "--dry-run", "--test", test, "--json").json
    assert stored.read_bytes() == content
    assert [row["row"] for row in found["contradictions"]] == [1, 2, 3]
    assert found["new_labels"] == [{"label": "sunn", "resembles": ["sun"], "among": ["sun"]}]

    run("add", model, rows)
    pairs = zip(asked, before, nearfit.load(model).predict(asked), strict=True)
    flips = [(text, a.label, b.label) for text, a, b in pairs if a.label != b.label]
    assert [(own["text"], own["before"], own["after"]) for own in found["flips"]] == flips != []


def test_with_no_test_file_a_dry_run_asks_about_stored_examples_each_without_itself(
    run, model, table
):
    run("add", model, table(("the harbour is flooded", "rain")))
    rows = table(("the harbour is flooded now", "sun"))
    assert (
        "broken  rain -> sun  the harbour is flooded\n" in run("add", model, rows, "--dry-run").out
    )


def test_where_and_labels_are_flags(run, model):
    run("add", model, write("a.csv", "text,label,team", "hail falls,ice,a=b"), "--meta", "team")
    ask = "predict", model, "--input", "rain is pouring today", "--json"
    assert [e["id"] for e in run(*ask, "--where", "team=a=b").json["evidence"]] == [61]
    assert list(run(*ask, "--labels", "sun", "--labels", "ice").json["scores"]) == ["sun", "ice"]
    assert "customer=acme" in run(*ask, "--where", "team", status=2).err
