"""Files of inputs to label, and the tables of answers written for them."""

import csv
import io
import json
import sys
import tracemalloc

import numpy as np
import openpyxl
import pytest

from nearfit.core.errors import InputError
from nearfit.core.predictions import Entity, Prediction
from nearfit.core.records import Schema
from nearfit.formats.readers import ReadOptions, read_examples, read_inputs
from nearfit.formats.writers import write_answers

SCHEMA = Schema("text", "class", ("body",), "team")
ANSWER = Prediction("class", label="lost", score=0.75)
FORMULAS = ["=1+1", "+cmd", "-a", "@x", " =1", "\t=1", "'=1"]
BLANKS = {
    "a.txt": "good\n\n   \nbad",
    "a.csv": "text\ngood\n\n   \nbad\n",
    "a.tsv": "id\tbody\n1\tgood\n2\t\n3\t   \n4\tbad\n",
    "a.jsonl": '{"text": "good"}\n{"text": null}\n{"text": "   "}\n{"text": "bad"}',
}


def inputs(source, schema=SCHEMA, **options):
    return [row.input for row in read_inputs(source, schema, ReadOptions(**options))]


def answer(source, target):
    write_answers(target, SCHEMA, ((row, ANSWER) for row in read_inputs(source, SCHEMA)))
    return target


def cells(path):
    if path.suffix == ".xlsx":
        return [list(row) for row in openpyxl.load_workbook(path).active.values]
    with path.open(newline="", encoding="utf-8") as stream:
        return list(csv.reader(stream))


@pytest.fixture
def stdin(monkeypatch):
    return lambda raw: monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(raw))


@pytest.mark.parametrize("name", BLANKS)
def test_blank_inputs_keep_their_places(file, name):
    assert [text.strip() for text in inputs(file(name, BLANKS[name]))] == ["good", "", "", "bad"]


@pytest.mark.parametrize("name", ["a.txt", "a.tsv", "a.jsonl"])
def test_standard_input_is_read_like_a_file(file, stdin, name):
    stdin(io.BytesIO(BLANKS[name].encode()))
    assert inputs("-") == inputs(file(name, BLANKS[name]))


@pytest.mark.parametrize("rest", ['"b\nc"\n3\t"d"', '"b" c\n3\td"', '"b"\n3\t"d'])
def test_quotes_late_in_a_pipe_are_read_as_in_a_file(file, stdin, rest):
    table = f"id\tbody\n1\ta\n2\t{rest}\n"
    stdin(io.BytesIO(table.encode()))
    assert inputs("-") == inputs(file("a.tsv", table))


@pytest.mark.parametrize("line", [b"hello\n", b'{"text": "hello"}\n'])
def test_a_line_of_standard_input_is_given_before_the_next_arrives(stdin, line):
    class OneLine(io.BytesIO):
        def read1(self, size=-1):
            return super().read1(size) or pytest.fail("waited for more input")

    stdin(OneLine(line))
    assert next(read_inputs("-", SCHEMA)).input == "hello"


@pytest.mark.parametrize("line", ['Hi, "it" broke; help', "what is __label__x for", "[urgent] no"])
def test_plain_lines_are_taken_whole(file, line):
    assert inputs(file("a.txt", f"{line}\n{line}\n")) == [line, line]


def test_a_lone_column_is_the_input_though_the_label_was_first_in_training(file):
    schema = Schema("text", "class", ("2",), "1")
    assert inputs(file("a.csv", "good\nbad\n"), schema, header=False) == ["good", "bad"]


def test_an_array_file_gives_vectors_of_the_models_width(tmp_path):
    np.save(path := tmp_path / "a.npy", np.eye(2))
    np.testing.assert_array_equal(inputs(path, Schema("vector", "class", width=2)), np.eye(2))
    with pytest.raises(InputError, match="row 1: the vector has 2 numbers"):
        inputs(path, Schema("vector", "class", width=3))


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_answers_stand_beside_the_users_own_columns(file, tmp_path, name):
    source = file("a.csv", 'No,body,confidence\n007,"a, b",high\n')
    header, row = cells(answer(source, tmp_path / name))
    assert header[:5] == ["No", "body", "confidence", "predicted_label", "new_confidence"]
    assert [str(cell) for cell in row[:5]] == ["007", "a, b", "high", "lost", "0.75"]


def test_a_column_that_only_a_later_row_has_is_kept(file, tmp_path):
    source = file("a.jsonl", '{"body": "a"}\n{"body": "b", "city": "Oslo"}')
    rows = cells(answer(source, tmp_path / "out.csv"))
    assert [row[1] for row in rows] == ["city", "", "Oslo"]
    last = answer(source, tmp_path / "out.jsonl").read_text().splitlines()[-1]
    assert json.loads(last) == {"body": "b", "city": "Oslo", "prediction": ANSWER.to_dict()}


def test_entities_are_written_as_json(file, tmp_path):
    schema = Schema("text", "entities")
    answer = Prediction("entities", entities=(Entity(0, 4, "Oslo", "LOC", 0.9),))
    rows = read_inputs(file("a.txt", "Oslo\n"), schema)
    write_answers(tmp_path / "out.csv", schema, ((row, answer) for row in rows))
    (entity,) = json.loads(cells(tmp_path / "out.csv")[1][1])
    assert entity == {"start": 0, "end": 4, "text": "Oslo", "label": "LOC"}


def test_a_cell_that_begins_like_a_formula_stays_text(file, tmp_path):
    source = file("a.txt", "\n".join([*FORMULAS, "-5"]))
    table = answer(source, tmp_path / "out.csv")
    assert [row[0] for row in cells(table)[1:]] == [*(f"'{text}" for text in FORMULAS), "-5"]
    sheet = openpyxl.load_workbook(answer(source, tmp_path / "out.xlsx")).active
    assert [(c.value, c.data_type) for c in sheet["A"][1:-1]] == [(t, "s") for t in FORMULAS]


def test_a_table_of_answers_can_be_taught_back(file, tmp_path):
    table = answer(file("a.txt", "\n".join(FORMULAS)), tmp_path / "out.csv")
    _, examples = read_examples(table, options=ReadOptions(label="predicted_label"))
    assert [example.input for example in examples] == FORMULAS


def test_a_bad_row_leaves_the_old_answers_in_place(file, tmp_path):
    old = file("out/old.csv", "old")
    with pytest.raises(InputError, match="line 2"):
        answer(file("a.jsonl", '{"body": "a"}\n{'), old)
    assert [path.read_text() for path in old.parent.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("name", "line"), [("a.txt", "{}"), ("a.tsv", '{0}\t"a"b'), ("a.jsonl", '{{"body": "{}"}}')]
)
def test_memory_does_not_grow_with_the_file(file, tmp_path, name, line):
    def peak(count):
        header = "body\tnote\n" * (name == "a.tsv")
        source = file(name, header + (line.format("word " * 200) + "\n") * count)
        tracemalloc.start()
        answer(source, tmp_path / "out.csv")
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(1500) < 1.5 * peak(300)
