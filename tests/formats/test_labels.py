"""What a column of labels means."""

import csv
import io

import pytest

from nearfit.core.errors import InputError
from nearfit.core.records import Schema
from nearfit.formats.readers import ReadOptions, read_examples, read_inputs


@pytest.fixture
def targets(read):
    def of(cells, column="label", delimiter=",", **options):
        content = io.StringIO()
        rows = [("text", column), *((f"row {n}", cell) for n, cell in enumerate(cells))]
        csv.writer(content, delimiter=delimiter).writerows(rows)
        return [target for _, target in read("a.csv", content.getvalue(), **options)]

    return of


@pytest.mark.parametrize("separator", "#,;| ")
def test_joined_labels_are_sets(targets, separator):
    cells = [f"red{separator}big", f"big{separator} red", ""]
    assert targets(cells, label_separator=separator) == [("big", "red"), ("big", "red"), ()]


@pytest.mark.parametrize("task", [None, "multilabel"])
@pytest.mark.parametrize("separator", "#,;|/+ \n")
@pytest.mark.parametrize("cells", [["big_red", "red_big"], ["big_red", "red", "big"]])
def test_joined_labels_with_no_separator_set_are_refused(targets, cells, separator, task):
    cells = [cell.replace("_", separator) for cell in cells]
    with pytest.raises(InputError, match=r"line 2: .* could be one label or several") as caught:
        targets(cells, task=task)
    assert f"--label-separator {separator!r}" in str(caught.value)
    assert targets(cells, task="class") == cells


def test_addresses_parted_by_spaces_are_refused_with_the_separator_that_reads_them(read, refusal):
    cats, dogs = "<http://x.example/cats>", "<http://x.example/dogs>"
    content = f"They purr\t{cats}\nThey mew\t{cats}\nThey bark\t{dogs}\nPets\t{cats} {dogs}\n"
    assert "--label-separator ' '" in refusal("a.tsv", content)
    assert read("a.tsv", content, label_separator=" ")[-1] == ("Pets", (cats, dogs))


@pytest.mark.parametrize(
    "cells",
    [["C", "C#", "C++", "N/A", "arts, crafts"], ["good", "very good"], ["bill", "bill/refund"]],
)
def test_a_label_that_only_holds_a_separator_is_one_label(targets, warned, cells):
    assert targets(cells) == cells and not warned()


@pytest.mark.parametrize(
    "cell",
    [
        '["b", "a c"]',
        "['b', 'a c']",
        "['b' 'a c']",
        "['b'\n 'a c']",
        "('b', 'a c')",
        "{'b', 'a c'}",
    ],
)
def test_a_list_in_a_cell_is_read_as_json_python_or_numpy_write_it(targets, cell):
    assert targets([cell, "[]"]) == [("a c", "b"), ()]


def test_numpys_list_of_label_numbers_is_read(targets):
    assert targets(["[ 3 14]", "[2]"]) == [("14", "3"), ("2",)]


def test_a_column_of_marks_for_each_label_is_multilabel(read, refusal):
    content = "id,text,rude,spam\n0,a,1,1\n1,b,0,\n"
    assert "--task multilabel" in refusal("a.csv", content)
    expected = [("a", ("rude", "spam")), ("b", ())]
    assert read("a.csv", content, task="multilabel") == expected
    assert read("a.csv", content, Schema("text", "multilabel", ("text",), "labels")) == expected


@pytest.mark.parametrize("cell", ["[0, 1, 0]", "[1, 1]"])
def test_labels_marked_by_position_are_refused(refusal, cell):
    assert "position" in refusal("a.csv", f'text,labels\na,"{cell}"\n')


@pytest.mark.parametrize(
    ("column", "cells", "expected"),
    [
        ("label", ["10", "2", "7"], ["10", "2", "7"]),
        ("label", ["1.0", "0.0"], ["1.0", "0.0"]),
        ("label", ["1.5", "2"], [1.5, 2.0]),
        ("Essay score", ["10", "2", "7"], [10.0, 2.0, 7.0]),
        ("score", ["1,5", "−2", " 1e1 "], [1.5, -2.0, 10.0]),
        ("score", ["1,250", "0,5"], [1.25, 0.5]),
    ],
)
def test_numbers_are_classes_or_scores(targets, column, cells, expected):
    assert targets(cells, column) == expected


def test_semicolons_go_with_decimal_commas(targets):
    assert targets(["1,5", "2"], "Note", ";") == [1.5, 2.0]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('text,label\na,"1,2"\nb,3\n', "--label-separator"),
        ('text,score\na,"1,234"\nb,2.5\n', "line 2: the score '1,234' could"),
        ("text,score\na,1.5\nb,2.5\nc,n/a\n", "line 4: the score 'n/a' is not a number"),
        ("text,score\na,1.5\nb,2.5\nc,1e999\n", "line 4"),
    ],
)
def test_a_doubtful_score_is_refused(refusal, content, words):
    assert words in refusal("a.csv", content)


@pytest.mark.parametrize("other", ["Café", "ca fé", "cafe\u0301", "café\u200b"])
def test_labels_that_look_alike_are_named_and_kept_apart(targets, warned, other):
    assert targets(["café", other]) == ["café", other]
    assert "'café'" in warned() and repr(other) in warned()


def test_spaces_around_a_label_are_dropped_with_a_warning(targets, warned):
    assert targets(["lost", "lost "]) == ["lost", "lost"]
    assert "read as one" in warned()


def test_a_failed_formula_gets_a_warning(targets, warned):
    targets(["lost", "#N/A"])
    assert "line 3: #N/A" in warned()


@pytest.mark.parametrize(
    ("header", "options"),
    [
        ("Labels,Labels", {}),
        ("Labels,Labels.1", {}),
        ("Part,Part", {"label": "part"}),
        ("first,second", {"label": ["3", 4]}),
    ],
)
def test_several_columns_of_labels_are_one_set_and_are_remembered(file, header, options):
    path = file("a.csv", f"Summary,id,{header}\na,1,y,x\nb,2,,x\nc,3,,\n")
    schema, examples = read_examples(path, None, ReadOptions(**options))
    for again in (examples, read_examples(path, schema=schema)[1]):
        assert [example.target for example in again] == [("x", "y"), ("x",), ()]


def test_columns_of_marks_can_be_chosen_and_the_summary_names_them(read, caplog, warned):
    caplog.set_level("INFO", "nearfit")
    content = "text,rude,spam,seen\na,1,1,1\nb,0,1,0\n"
    assert read("a.csv", content, label=["rude", "spam"])[1] == ("b", ("spam",))
    assert "labels from 'rude', 'spam'; not used: 'seen'." in caplog.text
    read("a.csv", content, task="multilabel")
    assert "labels from 'rude', 'spam', 'seen'." in caplog.text


@pytest.mark.parametrize("remembered", [("Summary",), ("body",)])
def test_a_table_with_repeated_labels_can_be_predicted(file, remembered):
    path = file("a.csv", "Summary,Labels,Labels\nslow,ui,speed\n")
    rows = read_inputs(path, Schema("text", "multilabel", remembered, "Labels"))
    assert [row.input for row in rows] == ["slow"]
