"""Records and several outputs, from files and Python values, and back through an export."""

import json
from dataclasses import replace

import datasets
import pandas as pd
import pytest

from nearfit.core.errors import InputError
from nearfit.core.records import EmptyCell, Field, TargetColumn
from nearfit.formats.readers import ReadOptions, as_inputs, read_dataset, read_examples, read_inputs
from nearfit.formats.writers import write_examples

CSV = """\
ticket,subject,body,plan,seats,queue,tags,hours
1,,My card is lost again,team,12,cards,lost;urgent,1.5
2,A question on fees,Why was I charged twice?,free,1,billing,,
3,=SUM(A1),Where is my refund now?,free,,,refund,0.25
4,Please call me back,The card does not work,,250,cards,urgent,3
"""
HOW = {
    "fields": ["subject", "body", "plan", "seats"],
    "targets": ["queue", "tags", "hours"],
    "label_separator": ";",
}
FIRST = {"body": "My card is lost again", "plan": "team", "seats": 12.0}


def pairs(examples):
    return [(example.input, example.target) for example in examples]


@pytest.fixture
def tickets(file):
    return read_examples(file("tickets.csv", CSV), None, ReadOptions(**HOW, id="ticket"))


@pytest.fixture
def schema(tickets):
    return tickets[0]


def test_kinds_and_tasks_are_told_from_the_values_and_said(file, caplog):
    caplog.set_level("INFO", "nearfit")
    schema, examples = read_examples(file("t.csv", CSV), None, ReadOptions(**HOW))
    assert [field.kind for field in schema.fields] == ["text", "text", "category", "number"]
    assert [column.task for column in schema.targets] == ["class", "multilabel", "score"]
    assert pairs(examples)[0] == (
        FIRST,
        {"queue": "cards", "tags": ("lost", "urgent"), "hours": 1.5},
    )
    assert [e.target for e in examples[1:3]] == [
        {"queue": "billing", "tags": ()},
        {"tags": ("refund",), "hours": 0.25},
    ]
    assert "'plan' (category), 'seats' (number); not used: 'ticket'" in caplog.text
    assert "an empty 'tags' means no labels (1 in all)" in caplog.text


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([1, 2, 1, 2.0], "category"),
        (["01234", "98765", "55555", "20095"], "category"),
        ([True, False, None, True], "category"),
        (["United States", "United Kingdom"] * 2, "category"),
        (["0.5", "NA", "0.5", "NA"], "number"),
        ([3, 14, 15, 92], "number"),
        (["Help", "Help", "Help", "Why has my card been declined again?"], "text"),
    ],
)
def test_a_fields_kind(values, kind):
    rows = [{"body": "a few plain words here", "x": value, "label": "a"} for value in values]
    schema, _ = read_examples(rows, None, ReadOptions(fields=["body", "x"]))
    assert schema.fields[1] == Field("x", kind)


@pytest.mark.parametrize(
    "how",
    [
        {"fields": ["body", "seats:category"], "targets": ["queue:multilabel", "hours:class"]},
        {"fields": {3: None, "Seats": "category"}, "targets": {"queue": "multilabel", 8: "class"}},
    ],
)
def test_the_user_may_say_the_kinds(file, how):
    schema, _ = read_examples(file("t.csv", CSV), None, ReadOptions(**how))
    assert schema.fields == (Field("body", "text"), Field("seats", "category"))
    assert schema.targets == (TargetColumn("queue", "multilabel"), TargetColumn("hours", "class"))


def test_one_text_field_and_one_target_are_a_plain_model(file):
    path = file("t.csv", CSV)
    plain = read_examples(path, None, ReadOptions(text="body", label="ticket", task="score"))
    for schema in (None, plain[0]):
        same = read_examples(path, None, ReadOptions(fields="body", targets="ticket:score"), schema)
        assert (same[0], pairs(same[1])) == (plain[0], pairs(plain[1]))


def test_every_source_gives_the_same_examples(tickets, file):
    schema, examples = tickets
    frame = pd.read_csv(file("t.csv", CSV))
    inputs, labels = frame[HOW["fields"]], frame[HOW["targets"]]
    rows = frame.convert_dtypes().to_dict("records")
    nested = [{"fields": dict(e.input), "targets": dict(e.target)} for e in examples]
    sources = [
        (frame, None),
        (rows, None),
        (datasets.Dataset.from_pandas(frame), None),
        (inputs, labels),
        (inputs.to_dict("records"), labels.to_dict("records")),
        (inputs.to_dict("list"), labels.to_dict("list")),
        (nested, None),
        (file("t.jsonl", "\n".join(map(json.dumps, nested))), None),
    ]
    for source, beside in sources:
        assert pairs(read_examples(source, beside, schema=schema)[1]) == pairs(examples)
    for source in (frame, rows, nested, inputs.to_dict("list"), [e.input for e in examples]):
        assert as_inputs(source, schema) == [example.input for example in examples]
    for one in (rows[0], nested[0], frame.iloc[0]):
        assert as_inputs(one, schema) == [FIRST]
    told, again = read_examples(nested)
    assert (set(told.fields), pairs(again)) == (set(schema.fields), pairs(examples))


def test_labels_as_dictionaries_are_several_outputs():
    schema, examples = read_examples(["a", "b"], [{"x": "p", "y": ["q", "r"]}, {"y": []}])
    assert (schema.kind, schema.outputs) == ("text", ("x", "y"))
    assert pairs(examples) == [("a", {"x": "p", "y": ("q", "r")}), ("b", {"y": ()})]
    assert pairs(read_examples("c", {"y": ["q"]}, schema=schema)[1]) == [("c", {"y": ("q",)})]


def test_one_category_has_one_spelling(schema):
    plans = [1, 1.0, "1", " 1.0 ", True, "TRUE"]
    records = as_inputs([{"plan": plan} for plan in plans], schema)
    assert [record["plan"] for record in records] == ["1"] * 4 + ["true"] * 2


def test_empty_fields_are_left_out(schema, warned):
    given = {"subject": " ", "body": None, "plan": pd.NA, "seats": float("nan")}
    assert as_inputs([given, {}, {"BODY": "x", "id": 3}], schema) == [{}, {}, {"body": "x"}]
    assert not warned()


def test_a_missing_field_is_warned_of(schema, file, warned):
    rows = read_inputs(file("new.csv", "body,tariff,seats\nHello,team,3\n"), schema)
    assert [row.input for row in rows] == [{"body": "Hello", "seats": 3}]
    assert "fields 'subject', 'plan', which are read as empty. Not used: 'tariff'" in warned()
    as_inputs([{"body": "a"}, {"body": "b", "subject_line": "c"}], schema)
    assert "Not used: 'subject_line'" in warned()


def test_other_columns_are_matched_in_order(schema, file):
    path = file("new.csv", "seats,tariff,title,body\n3,team,Hi,Hello\n")
    (row,) = read_inputs(path, schema, ReadOptions(fields=["title", "body", "tariff", "seats"]))
    assert [*row.input.items()] == [
        ("subject", "Hi"),
        ("body", "Hello"),
        ("plan", "team"),
        ("seats", 3),
    ]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"body": "x", "subjet": "y"}, "item 1: 'subjet' is no field .* mean 'subject'"),
        ([{"body": "x"}, {"fields": {"body": "x", "plna": "y"}}], "item 2: .* mean 'plan'"),
        ([{"body": "x"}, {"text": "y"}], "item 2: 'text' is no field"),
        ({"text": "y"}, "none of the model's fields"),
        ("My card is lost", "holds single values, but a record has the fields 'subject'"),
        ({"seats": "many"}, "item 1: the field 'seats' holds numbers, but here it is 'many'"),
        ({"seats": "1,200"}, "thousands separator"),
        ({"seats": float("inf")}, "holds numbers"),
        ([{"plan": ["a", "b"]}], "the field 'plan' should be a string"),
    ],
)
def test_a_record_that_would_be_misread_is_refused(schema, values, message):
    with pytest.raises(InputError, match=message):
        as_inputs(values, schema)


@pytest.mark.parametrize("form", ["{:,.2f}", "${:.2f}", "{:.0f} €", "{:_.1f}"])
def test_amounts_are_not_taken_for_texts(form):
    cells = [form.format(1000 * n + 0.5).replace("_", " ") for n in range(1, 30)]
    rows = [{"body": "Hi", "amount": cell, "label": "a"} for cell in cells]
    with pytest.raises(InputError, match="item 1"):
        read_examples(rows, None, ReadOptions(fields=["body", "amount"]))
    stated = read_examples(rows, None, ReadOptions(fields=["body", "amount:category"]))[1]
    assert [example.input["amount"] for example in stated] == cells


def test_a_correction_says_nothing_of_the_other_outputs(schema, read):
    assert read("fix.csv", "body,queue\nHi,cards\n", schema)[0][1] == {"queue": "cards"}
    assert read("fix.csv", "body,queue,tags\nHi,cards,\n", schema)[0][1] == {"queue": "cards"}
    rows = read("fix.csv", "body,queue,tags\nHi,cards,\nHo,,[]\n", schema)
    assert [target for _, target in rows] == [{"queue": "cards"}, {"tags": ()}]
    (_, empty), _ = read("fix.csv", "body,queue,tags\nHi,cards,\nHo,,a;b\n", schema)
    assert type(empty["tags"]) is EmptyCell


@pytest.mark.parametrize(
    ("content", "how", "message"),
    [
        (CSV.replace(",250,", ",lots,"), {}, "line 5: the field 'seats' .* 'seats:category'"),
        (CSV.replace(",0.25", ",soon"), {}, "line 4: for 'hours', .* --target 'hours:class'"),
        (CSV + "5,,Hello,,,,,\n", {}, "line 6: none of the outputs"),
        (CSV + "5,,,,,cards,,\n", {}, "line 6: all the fields are empty"),
        (CSV, {"label_separator": None}, "could be one label or several.* 'tags:class'"),
        (CSV, {"label_separator": "#", "targets": ["queue", "hours"]}, "no output has '#'"),
        (CSV, {"targets": ["queue", "plan"], "label_separator": None}, "both input and label"),
        (CSV, {"fields": ["body", "Body"]}, "twice"),
        (CSV, {"fields": {"body": "prose"}}, "Choose from text, category, number"),
        (CSV, {"fields": list(range(1, 102))}, "limit of 100"),
        (CSV, {"targets": list(range(1, 34))}, "limit of 32"),
        (CSV, {"text": "body"}, "one kind of input"),
        (CSV, {"label": "queue"}, "not both"),
        (CSV, {"task": "class"}, "COL:TASK"),
        (CSV, {"task": "several"}, "unknown"),
        (CSV.replace("hours", "a=b"), {"targets": ["tags", "a=b"]}, "cannot be called 'a=b'"),
    ],
)
def test_refusals(read, content, how, message):
    with pytest.raises(InputError, match=message):
        read("t.csv", content, **HOW | how)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"queue": "a", "team": "b"}, "'team' is no output"),
        ({"queue": "a", "tag": "b"}, "Did you mean 'tags'"),
        ("cards", "which output each is for"),
    ],
)
def test_no_label_is_dropped_in_silence(schema, labels, message):
    with pytest.raises(InputError, match=message):
        read_examples({"body": "Hello"}, labels, schema=schema)


@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv", "tsv", "xlsx"])
@pytest.mark.parametrize(
    "how",
    [
        {
            "fields": ["id:category", "text", "key:category", "meta:number"],
            "targets": ["label", "value:class", "tags"],
        },
        {"fields": ["text", "key:text", "meta:number"], "targets": "value:class"},
        {"text": "text", "targets": ["label:multilabel", "value:score", "meta:class"]},
    ],
)
def test_an_export_gives_the_same_model_back(tmp_path, suffix, how):
    rows = [
        {"id": "007", "text": "=1+1 is what", "label": "-a", "value": 1, "tags": [], "meta": None},
        {"id": 2, "text": " two\nlines", "value": 2, "key": None},
        {"text": "the third of them", "label": "b", "value": 2, "tags": ["x"]},
    ]
    schema, examples = read_examples(rows, None, ReadOptions(**how))
    examples = [replace(e, id=n, key=f"k{n}", meta={"n": n}) for n, e in enumerate(examples, 1)]
    for kept in (examples, []):
        write_examples(path := tmp_path / f"all.{suffix}", schema, kept, {"label=c": "new"})
        for known in (None, schema):
            again = read_dataset(path, schema=known)
            assert [vars(e) for e in again.examples] == [vars(e) for e in kept]
            assert again.names == {"label=c": "new"}
            for name in ("kind", "task", "fields", "targets"):
                assert getattr(again.schema, name) == getattr(schema, name)


def test_each_control_of_label_studio_is_an_output(read):
    def task(text, **chosen):
        result = [{"from_name": name, "value": {"choices": c}} for name, c in chosen.items()]
        return {"data": {"body": text, "plan": "free"}, "annotations": [{"result": result}]}

    content = json.dumps([task("Hi", queue=["a"], tags=["x", "y"]), task("Ho", queue=["b"])])
    rows = read("tasks.json", content, fields=["body", "plan"], targets=["queue", "tags"])
    assert [t for _, t in rows] == [{"queue": "a", "tags": ("x", "y")}, {"queue": "b", "tags": ()}]
