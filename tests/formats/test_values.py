"""Lists, arrays, frames and Hugging Face datasets."""

import numpy as np
import pandas as pd
import pytest

from nearfit.core.errors import InputError
from nearfit.core.records import Schema, Span
from nearfit.formats.readers import ReadOptions, as_inputs, read_examples

TEXTS, LABELS = ["late café", "never came"], ["slow", "lost"]
ROWS = list(zip(TEXTS, LABELS, strict=True))
FRAME = pd.DataFrame({"text": TEXTS, "label": LABELS}, index=[9, 4])


def pairs(*arguments, **keywords):
    return [(e.input, e.target) for e in read_examples(*arguments, **keywords)[1]]


@pytest.mark.parametrize(
    "arguments",
    [
        (TEXTS, LABELS),
        (np.array(TEXTS), np.array(LABELS)),
        (FRAME.text, FRAME.label.astype("category")),
        (FRAME[["text"]], FRAME[["label"]]),
        (FRAME,),
        (FRAME.set_index("text"),),
        (FRAME.to_dict("list"),),
        (FRAME.to_dict("records"),),
        (ROWS,),
    ],
)
def test_examples_are_taken_in_the_usual_shapes(arguments):
    assert pairs(*arguments) == ROWS


@pytest.mark.parametrize(
    ("inputs", "labels", "kind", "task"),
    [
        (TEXTS, [1, 2], "text", "class"),
        (TEXTS, np.array([0.5, 2]), "text", "score"),
        ([TEXTS, TEXTS], [True, False], "pair", "class"),
        (np.eye(2), np.array([[1, 1], [0, 1]]), "vector", "multilabel"),
        ([["to", "Oslo"]], [["O", "B-LOC"]], "text", "entities"),
        (["Oslo"], [[Span(0, 4, "LOC")]], "text", "entities"),
    ],
)
def test_the_kind_and_task_are_inferred(inputs, labels, kind, task):
    schema, _ = read_examples(inputs, labels)
    assert (schema.kind, schema.task) == (kind, task)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((TEXTS, ["slow"]), "2 inputs but 1 labels"),
        (([], []), "no examples"),
        ((set(TEXTS), LABELS), "Expected a list"),
        ((["a", None], LABELS), "item 2: the text should be a string"),
        ((FRAME.assign(label=["slow", None]),), "row 2: the label is empty"),
        (([[1, 2], [1, 2, 3]], LABELS), "item 2: the vector has 3 numbers"),
        (([[1, 2], [1, np.nan]], LABELS), "item 2: the vector should be a list of finite"),
    ],
)
def test_bad_values_are_refused_by_position(arguments, words):
    with pytest.raises(InputError, match=words):
        read_examples(*arguments)


@pytest.mark.parametrize("cell", ["[1.5, -2]", "1.5,-2", "[ 1.5 -2. ]", "1,5; −2"])
def test_a_vector_in_a_cell_is_read(read, cell):
    assert read("a.tsv", f"vector\tlabel\n{cell}\tx\n")[0][0].tolist() == [1.5, -2]


def test_columns_of_numbers_are_a_vector_and_a_bad_one_is_refused_by_line(read, refusal):
    content = "a,b,c,label\n1,2,3,x\n4,5,6,y\n"
    assert read("a.csv", content)[1][0].tolist() == [4, 5, 6]
    assert "line 4: the vector" in refusal("a.csv", content + "7,n/a,9,x\n")


def test_in_rows_without_names_a_short_text_is_not_taken_for_its_label():
    short = [("hi", "greeting_informal"), ("bye", "small talk")]
    assert pairs(short) == short
    long = [("where is my new card", "lost"), ("why the extra fee", "fee")]
    assert pairs([row[::-1] for row in long]) == long
    assert pairs([(1, "good"), (0, "bad")]) == [("good", "1"), ("bad", "0")]


def test_one_input_need_not_be_in_a_list():
    assert as_inputs("hi", Schema("text", "class")) == ["hi"]
    assert as_inputs(("a", "b"), Schema("pair", "class")) == [("a", "b")]
    assert len(as_inputs(np.ones(3), Schema("vector", "class", width=3))) == 1


def test_a_hugging_face_dataset_gives_its_class_names_however_it_is_saved(tmp_path):
    datasets = pytest.importorskip("datasets")
    data = datasets.Dataset.from_dict({"text": TEXTS, "label": [1, 0]})
    data = data.cast_column("label", datasets.ClassLabel(names=["lost", "slow"]))
    tagged = datasets.Dataset.from_dict({"tokens": [["to", "Oslo"]], "ner_tags": [[0, 1]]})
    tags = datasets.Sequence(datasets.ClassLabel(names=["O", "B-LOC"]))
    oslo = [("to Oslo", (Span(3, 7, "LOC"),))]
    for dataset, expected in ((data, ROWS), (tagged.cast_column("ner_tags", tags), oslo)):
        dataset.to_parquet(tmp_path / "a.parquet")
        assert pairs(dataset) == pairs(tmp_path / "a.parquet") == expected
    assert pairs(data.to_iterable_dataset()) == ROWS
    with pytest.raises(InputError, match="splits 'train'"):
        read_examples(datasets.DatasetDict(train=data))


def test_with_paths_off_no_value_opens_a_file(file, png):
    image, schema = file("a.png", png()), Schema("image", "class")
    for value in (str(image), image, {"bytes": None, "path": str(image)}):
        assert as_inputs([value], schema)
        with pytest.raises(InputError, match="not an image"):
            as_inputs([value], schema, paths=False)
    with pytest.raises(InputError, match="No file is opened"):
        read_examples(str(file("a.csv", "text,label\na,b")), None, ReadOptions(), paths=False)


@pytest.mark.parametrize("form", [None, "numpy", "pandas", "arrow"])
def test_a_dataset_in_any_format_and_its_columns_give_class_names(form):
    datasets = pytest.importorskip("datasets")
    data = datasets.Dataset.from_dict({"text": TEXTS, "label": [1, 0]})
    data = data.cast_column("label", datasets.ClassLabel(names=["lost", "slow"])).with_format(form)
    assert pairs(data) == pairs(data.to_iterable_dataset().with_format(form)) == ROWS
    if form in (None, "numpy"):  # The other formats give columns that have lost the names.
        assert pairs(data["text"], data["label"]) == ROWS


def test_a_vector_too_small_for_32_bits_is_refused():
    assert read_examples([[0.0, 0.0], [1e-60, 1]], LABELS)[1][1].input.tolist() == [0, 1]
    with pytest.raises(InputError, match=r"item 1: .* 1e-37"):
        read_examples(np.eye(2) * 1e-60, LABELS)
