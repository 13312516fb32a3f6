"""An export gives back the same examples, or is refused."""

import csv
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from nearfit.core.errors import InputError
from nearfit.core.records import Example, Picture, Schema, Span
from nearfit.formats.readers import ReadOptions, read_dataset, read_examples
from nearfit.formats.writers import write_examples

TEXTS = ['to "Oslo"_x000A_,\r\n\t🚲 ', "=1+1", "'=007", "text", "[1, 2]"]
TARGETS = {
    "class": ["1.5", "007", "-x", "label", '["a"]'],
    "multilabel": [("a,b", "c"), (), ("0", "1"), ("=",), ("c",)],
    "score": [1.0, -0.1, 1e-7, 1.234, 1234.0],
    "entities": [(Span(0, 2, "A-B"), Span(4, 8, "場所")), (), (Span(2, 5, "1"),), (), ()],
}
CASES = [(kind, task) for kind in ("text", "pair", "image", "vector") for task in TARGETS]
CASES = [(kind, task) for kind, task in CASES if kind == "text" or task != "entities"]


def facts(examples):
    return [
        (e.input.tolist() if hasattr(e.input, "tolist") else e.input, e.target, e.key, e.meta)
        for e in examples
    ]


@pytest.mark.parametrize("suffix", ["jsonl", "jsonl.gz", "json", "csv", "tsv", "xlsx"])
@pytest.mark.parametrize(("kind", "task"), CASES)
def test_export_then_read_gives_the_same_examples(tmp_path, png, kind, task, suffix):
    inputs = {
        "text": TEXTS,
        "pair": list(zip(TEXTS, TEXTS[::-1], strict=True)),
        "image": [Picture(f"={n}.png", png((n, 0, 0))) for n in range(5)],
        "vector": list(np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32)),
    }[kind]
    examples = [Example(*pair) for pair in zip(inputs, TARGETS[task], strict=True)]
    examples[1] = replace(examples[1], key="007", meta={"meta": {"tags": [1, None]}, "": "é"})
    path, schema = tmp_path / f"out.{suffix}", Schema(kind, task)
    write_examples(path, schema, iter(examples))
    inferred, again = read_examples(path)
    assert (inferred.kind, inferred.task) == (kind, task)
    assert facts(again) == facts(read_examples(path, schema=schema)[1]) == facts(examples)


@pytest.mark.parametrize(
    ("task", "target"),
    [("class", "[1]"), ("class", "0.5"), ("multilabel", ()), ("score", 1.0), ("entities", ())],
)
def test_the_task_survives_where_the_labels_alone_would_not_show_it(tmp_path, task, target):
    write_examples(tmp_path / "a.jsonl", Schema("text", task), [Example("a", target)])
    schema, (example,) = read_examples(tmp_path / "a.jsonl")
    assert (schema.task, example.target) == (task, target)


def test_an_exported_csv_holds_no_formula(tmp_path):
    write_examples(tmp_path / "a.csv", Schema("text", "class"), [Example("=A1", "@x", "+y")])
    with (tmp_path / "a.csv").open(newline="") as stream:
        assert list(csv.reader(stream))[1] == ["0", "'=A1", "'@x", "'+y", ""]


def test_conll_is_written_for_texts_of_whole_tokens(tmp_path):
    examples = [Example("# New York Oslo", (Span(2, 10, "LOC"), Span(11, 15, "LOC")))]
    write_examples(tmp_path / "a.conll", Schema("text", "entities"), examples)
    assert facts(read_examples(tmp_path / "a.conll")[1]) == facts(examples)


@pytest.mark.parametrize(
    ("name", "example"),
    [
        ("a.conll", Example("to Oslo!", (Span(3, 7, "LOC"),))),
        ("a.conll", Example("Oslo", (), key="k")),
        ("a.xlsx", Example("a" * 40_000, ())),
        ("a.csv", Example("a\0b", ())),
    ],
)
def test_a_format_that_would_lose_something_is_refused_and_nothing_changes(file, name, example):
    old = file(name, "old")
    with pytest.raises(InputError, match="jsonl"):
        write_examples(old, Schema("text", "entities"), [example])
    assert [path.read_text() for path in old.parent.iterdir()] == ["old"]


@pytest.mark.parametrize("name", ["a.doc", "gone/a.csv"])
def test_a_path_that_cannot_be_written_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="cannot"):
        write_examples(tmp_path / name, Schema("text", "class"), [Example("a", "b")])


SUFFIXES = ["jsonl", "json", "csv", "tsv", "xlsx"]
NAMES = {"=spam": "", "1": 'Money "back",\nplease'}
OWNED = [
    Example("a", "x", "1", {"Org": "acme"}, id=7),
    Example("b", "y", "1", {"Org": 12, "n": 1}, id=3, batch=2),
]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("examples", [OWNED, []], ids=["examples", "only names"])
def test_an_export_keeps_ids_batches_customers_and_named_labels(tmp_path, suffix, examples):
    path = tmp_path / f"a.{suffix}"
    write_examples(path, Schema("text", "class", tenant_column="Org"), iter(examples), NAMES)
    schema, again, names, _ = read_dataset(path)
    assert (schema.kind, schema.task, schema.tenant_column) == ("text", "class", "Org")
    assert (facts(again), names) == (facts(examples), NAMES)
    assert [(e.id, e.batch) for e in again] == [(e.id, e.batch) for e in examples]


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "tsv"])
def test_joined_exports_keep_all_names_and_lose_ids_that_clash(tmp_path, suffix):
    parts, schema = [tmp_path / f"{n}.{suffix}" for n in "abc"], Schema("text", "class")
    write_examples(parts[0], schema, [Example("a", "x", id=1)])
    write_examples(parts[1], schema, [Example("b", "y", id=1, batch=4)], {"z": "Zed"})
    write_examples(parts[2], schema, [], {"z": "", "w": ""})
    (joined := tmp_path / f"all.{suffix}").write_bytes(b"".join(p.read_bytes() for p in parts))
    _, examples, names, _ = read_dataset(joined)
    assert [(e.input, e.id, e.batch) for e in examples] == [("a", 0, 0), ("b", 0, 4)]
    assert names == {"z": "Zed", "w": ""}


@pytest.mark.parametrize("more", ["", "notes"])
@pytest.mark.parametrize("spell", [str, str.upper])
def test_an_export_that_was_edited_in_a_spreadsheet_loses_nothing(tmp_path, more, spell):
    path = tmp_path / "a.csv"
    write_examples(path, Schema("text", "class", tenant_column="Org"), OWNED, NAMES)
    with path.open(newline="") as stream:
        header, *rows = csv.reader(stream)
    with path.open("w", newline="") as stream:
        csv.writer(stream).writerows([*row, more] for row in (map(spell, header), *rows))
    for options in (ReadOptions(), ReadOptions(meta=["meta", more] if more else ())):
        schema, again, names, _ = read_dataset(path, None, options)
        assert (schema.tenant_column, names) == ("Org", NAMES)
        assert [(e.id, e.batch, e.meta["Org"]) for e in again] == [(7, 0, "acme"), (3, 2, 12)]
        assert ("notes" in again[0].meta) == bool(options.meta)


@pytest.mark.parametrize("field", [{"batch": "soon"}, {"batch": -1}, {"named_labels": ["x"]}])
def test_a_spoilt_field_of_an_export_is_refused_with_its_place(field):
    record = {"id": 1, "text": "a", "label": "x", "key": None, "meta": {}}
    with pytest.raises(InputError, match=f"item 2: '{next(iter(field))}' is"):
        read_dataset([record, record | field])


def test_conll_may_lose_ids_but_no_names_or_customers(tmp_path):
    path, schema = tmp_path / "a.conll", Schema("text", "entities")
    examples = [Example("to Oslo", (Span(3, 7, "LOC"),), id=4, batch=2)]
    write_examples(path, schema, examples)
    with pytest.raises(InputError, match="added by name"):
        write_examples(path, schema, examples, {"PER": ""})
    with pytest.raises(InputError, match="customers"):
        write_examples(path, replace(schema, tenant_column="org"), examples)


FULL_DISK = """
import gc, resource, signal, sys
from nearfit.core.errors import InputError
from nearfit.core.records import Example, Schema
from nearfit.formats.writers import write_examples
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
for rows in (2, 20, 2000):
    try:
        write_examples(sys.argv[1], Schema("text", "class"), [Example("a", "x")] * rows)
    except InputError as error:
        print(error)
    gc.collect()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_workbook_that_does_not_fit_on_the_disk_gives_one_message(tmp_path):
    command = [sys.executable, "-B", "-c", FULL_DISK, tmp_path / "a.xlsx"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.stdout.count("a.xlsx was not written"), done.stderr) == (3, "")
    assert not list(tmp_path.iterdir())
