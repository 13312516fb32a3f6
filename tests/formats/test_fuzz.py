"""Seeded fuzzing of our own parsers: what is written is read back, and junk never crashes."""

import csv
import io
import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nearfit.core.errors import InputError
from nearfit.core.records import Example, Schema, Span
from nearfit.formats.readers import ReadOptions, read_examples, read_inputs
from nearfit.formats.readers.cells import as_list
from nearfit.formats.writers import write_examples

fuzz = settings(
    max_examples=60,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)


def joined(*pieces, most=8):
    return st.lists(st.sampled_from(pieces), max_size=most).map("".join)


MARKS = (*",;|\t\"'#=-[]{}\\ ", "\n", "\r\n", "\u00a0", "\u2028", "a", "é", "1", "1.5", "🚲")
NAMES = ("text", "label", "labels", "tokens", "tags", "vector", "image", "meta", "key", "id")
texts = joined(*MARKS).filter(str.strip)
labels = joined(*MARKS, most=4).map(str.strip).filter(bool)
junk = joined(*MARKS, *NAMES, " O\n", " B-X\n", "\n", "__label__", "sep=", "²", "\ufeff", most=25)
keys = st.sampled_from(
    (
        *NAMES,
        *("entities", "data", "annotations", "result", "value", "choices", "start", "end"),
        *("bytes", "path", "columns", "annotator", "annotation_id", "span", "0"),
        *("messages", "role", "content", "projectFileVersion", "assets", "utterances"),
        *("spans", "ents", "taxonomy", "time", "annotation_agent"),
    )
)
leaves = st.sampled_from([None, True, 0, 1, -1, 0.5, 10**400, float("inf"), "", "a b", "O", "[1]"])
values = st.recursive(
    leaves, lambda v: st.lists(v, max_size=3) | st.dictionaries(keys, v, max_size=3), max_leaves=6
)
schemas = st.builds(
    Schema,
    st.sampled_from(["text", "pair", "vector", "image"]),
    st.sampled_from(["class", "multilabel", "score", "entities"]),
)


def read_or_refuse(path, schema, options):
    """Any error but InputError fails the test, as does an example that an export would change."""
    with suppress(InputError):
        list(read_inputs(path, schema, options))
    for model in (None, schema):
        try:
            inferred, examples = read_examples(path, None, options, model)
        except InputError as error:
            assert path.name in str(error)
            continue
        write_examples(copy := path.with_name("copy.jsonl"), inferred, examples)
        for example, again in zip(examples, read_examples(copy)[1], strict=True):
            assert np.array_equal(example.input, again.input)
            assert (example.target, example.meta) == (again.target, again.meta)


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.txt", "a.conll"])
@fuzz
@given(st.sampled_from(["", "text,label\n", "a O\n"]), junk, schemas, st.none() | st.booleans())
def test_junk_text_is_read_or_refused(file, name, start, content, schema, header):
    read_or_refuse(file(name, start + content), schema, ReadOptions(header=header))


SPAN = {"start": 0, "end": 1, "text": "a", "labels": ["X"]}
SOUND = [
    [{"text": "a b", "entities": [SPAN, [2, 3, "Y"]], "key": 1, "meta": {"a": 1}}],
    [{"tokens": ["a", "b"], "tags": ["O", "B-X"]}],
    [{"vector": [1, 2], "score": 0.5}],
    [{"image": {"bytes": None, "path": "a.png"}, "label": "x"}],
    [{"data": {"text": "a"}, "annotations": [{"result": [{"from_name": "x", "value": SPAN}]}]}],
    [{"text": "a", "label": {"choices": ["x", "y"]}, "annotator": 1, "annotation_id": 1}],
    {"columns": ["text", "label"], "data": [["a", "x"]]},
    {"text": {"0": "a"}, "label": {"0": "x"}},
    [["a", ["x"]], ["b", ["y"]]],
]


def spoilt(value):
    """Give the value with one of its parts, at any depth, replaced by junk."""
    if isinstance(value, dict):
        return st.one_of(
            values, *(spoilt(v).map(lambda new, k=k: value | {k: new}) for k, v in value.items())
        )
    if isinstance(value, list):
        return values | spoilt(value[0]).map(lambda new: [new, *value[1:]])
    return values


@settings(fuzz, max_examples=200)
@given(st.one_of(*map(spoilt, SOUND)), schemas)
def test_sound_json_with_one_bad_part_is_read_or_refused(file, value, schema):
    read_or_refuse(file("a.json", json.dumps(value)), schema, ReadOptions())


@pytest.mark.parametrize("delimiter", ",;\t")
@fuzz
@given(rows=st.lists(st.tuples(texts, st.sampled_from("xy")), min_size=1, max_size=4))
def test_a_quoted_table_is_read_exactly_or_with_a_message(read, warned, caplog, delimiter, rows):
    content = io.StringIO()
    csv.writer(content, delimiter=delimiter).writerows([("text", "label"), *rows])
    caplog.clear()
    with suppress(InputError):
        assert read("a.csv", content.getvalue()) == rows or warned()
    assert read("a.csv", content.getvalue(), quoting="csv") == rows


@fuzz
@given(st.lists(joined('"', '"', "a", " ", ",").filter(str.strip), min_size=1, max_size=5))
def test_an_unquoted_tsv_never_loses_a_row(read, cells):
    content = "text\tlabel\n" + "".join(f"a{n}\t{cell}a\n" for n, cell in enumerate(cells))
    rows = read("a.tsv", content, task="class")
    assert [text for text, _ in rows] == [f"a{n}" for n in range(len(cells))]


@fuzz
@given(st.lists(st.tuples(joined("#", "=", "O", "1", "\u00a0", "é").filter(bool), st.booleans())))
def test_conll_keeps_every_token(read, tagged):
    tagged = [("#", False), *((token, named and token.strip()) for token, named in tagged)]
    content = "".join(f"{token} {'B-X' if named else 'O'}\n" for token, named in tagged)
    ((text, spans),) = read("a.conll", content)
    assert text.split(" ") == [token for token, _ in tagged]
    assert [text[s.start : s.end] for s in spans] == [t.strip() for t, named in tagged if named]


@fuzz
@given(st.lists(texts, max_size=30))
def test_a_printed_list_is_read_back(items):
    for printed in (json.dumps(items), str(items), str(np.array(items, dtype=object))):
        assert as_list(printed) == items


@fuzz
@given(joined("'", "=", "-", " ", "1", "a"))
def test_escaping_a_formula_is_undone(tmp_path, cell):
    write_examples(tmp_path / "a.csv", Schema("text", "class"), [Example(cell + "a", "x")])
    assert read_examples(tmp_path / "a.csv")[1][0].input == cell + "a"


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv"])
@settings(fuzz, max_examples=20)
@given(rows=st.lists(st.tuples(texts, labels), min_size=1, max_size=3))
def test_any_export_is_read_back(tmp_path, name, rows):
    forms = {
        "class": rows,
        "multilabel": [(text, (label,)) for text, label in rows],
        "entities": [(f"a{text}", (Span(0, 1, label),)) for text, label in rows],
    }
    for task, pairs in forms.items():
        write_examples(tmp_path / name, Schema("text", task), [Example(*pair) for pair in pairs])
        assert [(e.input, e.target) for e in read_examples(tmp_path / name)[1]] == pairs
