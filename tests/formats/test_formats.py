"""JSON, fastText, annotation tools' exports, Excel and Parquet."""

import io
import json
import subprocess
import sys
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest

from nearfit.core.errors import NearfitError
from nearfit.core.records import Span

ROWS = [("late café", "slow"), ("never came", "lost")]
FRAME = pd.DataFrame(ROWS, columns=["text", "label"])


def workbook(**sheets):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(buffer)
    return buffer.getvalue()


def studio(*tasks):
    """Give a full export of tasks: each a text, and the values in each of its annotations."""
    return json.dumps(
        [
            {
                "id": number,
                "data": {"text": text},
                "annotations": [
                    {"was_cancelled": False, "result": [{"from_name": "x", "value": v} for v in a]}
                    for a in annotations
                ],
            }
            for number, (text, *annotations) in enumerate(tasks)
        ]
    )


@pytest.mark.parametrize("orient", ["records", "columns", "index", "split", "table"])
def test_json_is_read_as_pandas_writes_it(read, orient):
    assert read("a.json", FRAME.to_json(orient=orient)) == ROWS


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.ndjson.gz", "a.txt"])
def test_json_lines_and_lists_are_read_under_either_name(read, name):
    assert read(name, FRAME.to_json(orient="records", lines=True) + "\n") == ROWS
    assert read(name, FRAME.to_json(orient="records", indent=1)) == ROWS


def test_one_of_several_json_lists_must_be_chosen(read, refusal):
    content = json.dumps({"train": ROWS, "test": ROWS[:1]})
    assert "--sheet" in refusal("a.json", content)
    assert read("a.json", content, sheet="train") == ROWS


@pytest.mark.parametrize(
    ("second", "words"),
    [
        ('{"text": "b",}', "not valid JSON"),
        ('{"text": "b", "label": "x", "label": "y"}', "two values for 'label'"),
        ('{"text": "b", "label": NaN}', "the label is empty"),
        ('{"text": "\\ud83d", "label": "x"}', "half of a character"),
        ('{"text": {"en": "b"}, "label": "x"}', "should be a string"),
        ("7", "named fields"),
    ],
)
def test_a_bad_json_line_is_refused_by_number(refusal, second, words):
    message = refusal("a.jsonl", '{"text": "a", "label": "x"}\n' + second)
    assert "line 2" in message and words in message


def test_fasttext_lines_are_classes_or_sets(read, refusal):
    assert read("a.train", "__label__slow late café\nnever came __label__lost\n") == ROWS
    assert read("a.csv", "__label__b __label__a x, y\n") == [("x, y", ("a", "b"))]
    assert "line 2 has no label" in refusal("a.txt", "__label__a x\ny\n")


def test_a_label_can_be_the_first_word(read):
    assert read("a.txt", "slow late café\nlost never came\n", format="label-first") == ROWS


@pytest.mark.parametrize(
    ("value", "target"),
    [
        ({"choices": ["a"]}, "a"),
        ({"choices": ["b", "a"]}, ("a", "b")),
        ({"taxonomy": [["a", "b"]]}, "a/b"),
        ({"rating": 4}, 4.0),
        ({"start": 0, "end": 7, "text": "to\\nOslo", "labels": ["X"]}, (Span(0, 7, "X"),)),
    ],
)
def test_label_studios_exports_agree(read, value, target):
    flat = value if "choices" in value else [value]
    flat = "a" if value == {"choices": ["a"]} else flat
    task = {"text": "to\nOslo", "id": 1, "x": flat, "annotator": 1, "annotation_id": 9}
    task |= {"created_at": "2024-01-01", "updated_at": "2024-01-01", "lead_time": 1.5}
    table = pd.DataFrame([task | {"x": flat if flat == "a" else json.dumps(flat)}])
    expected = [("to\nOslo", target)]
    assert read("full.json", studio(("to\nOslo", [value]))) == expected
    assert read("min.json", json.dumps([task])) == expected
    assert read("flat.csv", table.to_csv(index=False)) == expected


def test_label_studio_tasks_with_no_entity_stay_and_those_not_done_are_reported(read, warned):
    span = {"start": 0, "end": 1, "labels": ["X"]}
    flat = [
        {"text": "a", "label": [span], "annotator": 1, "annotation_id": 1},
        {"text": "b", "annotator": 1, "annotation_id": 2},
        {"text": "c"},
    ]
    expected = [("a", (Span(0, 1, "X"),)), ("b", ())]
    assert read("full.json", studio(("a", [span]), ("b", []), ("c",))) == expected
    assert read("min.json", json.dumps(flat)) == expected
    assert "full.json, item 3" in warned() and "min.json, item 3" in warned()


def test_label_studio_annotations_that_disagree_are_refused(refusal):
    content = studio(("a", [{"choices": ["x"]}], [{"choices": ["y"]}]))
    assert "item 1: its 2 annotations disagree" in refusal("a.json", content)


@pytest.mark.parametrize(
    ("label", "target"),
    [(["a"], "a"), (["b", "a"], ("a", "b")), ([[0, 2, "X"]], (Span(0, 2, "X"),))],
)
def test_doccanos_json_lines_are_read(read, label, target):
    content = json.dumps({"id": 1, "text": "hi", "label": label, "Comments": []})
    assert read("admin.jsonl", content) == [("hi", target)]


def test_a_sheet_is_read_below_its_title_and_past_empty_rows(read):
    rows = [["Tickets"], [], [None, " Text", "LABEL"], [None, *ROWS[0]], [], [None, *ROWS[1]]]
    assert read("a.xlsx", workbook(Tickets=rows)) == ROWS


def test_a_sheets_numbers_and_dates_become_the_text_that_was_typed(read):
    rows = [["text", "label"], [12, 1], [datetime(2024, 3, 1), "NA"], ["x", True]]
    assert read("a.xlsx", workbook(A=rows)) == [("12", "1"), ("2024-03-01", "NA"), ("x", "True")]


def test_one_of_several_sheets_must_be_chosen(read, refusal):
    content = workbook(A=[["text", "label"], ROWS[0]], B=[["text", "label"], ROWS[1]])
    assert "--sheet" in refusal("a.xlsx", content)
    assert read("a.xlsx", content, sheet="b") == ROWS[1:]


def test_parquet_is_read_with_its_lists(read):
    assert read("a.parquet", FRAME.set_axis([5, 3]).to_parquet()) == ROWS
    frame = pd.DataFrame({"embedding": [np.array([1.0, 2.0])], "labels": [["b", "a"]]})
    ((vector, labels),) = read("a.parquet", frame.to_parquet())
    assert (vector.tolist(), labels) == ([1, 2], ("a", "b"))


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.zip", "a.npy"])
def test_a_file_that_is_not_what_its_name_says_is_refused(refusal, name):
    assert f"{name} is damaged, or is not" in refusal(name, "text,label\na,b\n")


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [("a.xlsx", "openpyxl", "excel"), ("a.parquet", "pyarrow.parquet", "parquet")],
)
def test_a_missing_extra_prints_its_install_command(read, monkeypatch, name, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(NearfitError, match=rf"pip install .*\[{extra}\]"):
        read(name, "")


def test_the_readers_import_nothing_heavy():
    code = "import sys, nearfit.formats.readers, nearfit.cli.reading; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "pandas", "pyarrow", "openpyxl", "PIL"} & set(loaded)


@pytest.mark.parametrize("row", [0, 2])
def test_a_stray_cell_far_from_a_sheets_table_is_left_out(read, warned, row):
    rows = [["text", "label"], *map(list, ROWS)]
    rows[row] += [None] * 16_381 + ["x"]
    assert read("a.xlsx", workbook(A=rows)) == ROWS and "column 16384" in warned()


def test_a_sheets_escapes_are_decoded(read):
    rows = [["text", "label"], ["a_x000D__x000A_b_x0009_", "x"]]
    assert read("a.xlsx", workbook(A=rows)) == [("a\r\nb\t", "x")]
