"""A column that names each row's customer."""

import pytest

from nearfit.core.errors import InputError
from nearfit.core.records import Example, Schema
from nearfit.formats.readers import ReadOptions, read_examples, read_inputs
from nearfit.formats.writers import write_examples

MODEL = Schema("text", "class", ("text",), "label", "key", ("Org",), tenant_column="Org")


def metadata(source, schema=None, **options):
    return [e.meta for e in read_examples(source, None, ReadOptions(**options), schema)[1]]


def test_the_column_is_kept_and_each_customer_has_their_own_ids(file):
    path = file("a.csv", "key,Topic,text,kind\n1,acme,hi,a\n1,7,yo,b\n")
    schema, examples = read_examples(path, None, ReadOptions(tenant="topic"))
    assert (schema.tenant_column, schema.meta_columns) == ("Topic", ("Topic",))
    assert [(e.target, e.meta) for e in examples] == [
        ("a", {"Topic": "acme"}),
        ("b", {"Topic": "7"}),
    ]


def test_one_customer_cannot_have_an_id_twice():
    rows = [{"key": 1, "org": org, "text": "hi", "label": "a"} for org in (7, "7")]
    with pytest.raises(InputError, match=r"item 2: the id '1' is also at item 1"):
        metadata(rows, tenant="org")


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        ({"ORG": "acme"}, {}, {"Org": "acme"}),
        ({"ORG": "acme", "n": 1}, {"meta": "n"}, {"Org": "acme", "n": 1}),
        ({"meta": {"Org": "acme"}, "n": 1}, {"meta": "n"}, {"Org": "acme", "n": 1}),
        ({"org": "other", "firm": "acme"}, {"tenant": "firm"}, {"Org": "acme"}),
        ({"org": "acme", "meta": {"n": 1}}, {}, {"Org": "acme", "n": 1}),
        ({}, {}, {}),
    ],
)
def test_a_model_finds_its_customers_and_keeps_its_own_spelling(cells, options, expected):
    assert metadata([{"text": "hi", "label": "a", **cells}], MODEL, **options) == [expected]


@pytest.mark.parametrize("cell", ["", " ", None, 1.5, True, ["a"]])
def test_a_cell_that_names_no_customer_is_refused_with_its_place(cell):
    rows = [{"text": "hi", "label": "a", "org": org} for org in ("acme", cell)]
    for schema, options in ((None, {"tenant": "org"}), (MODEL, {})):
        with pytest.raises(InputError, match="item 2: 'org' names no customer"):
            metadata(rows, schema, **options)


def test_a_row_with_two_customers_is_refused():
    with pytest.raises(InputError, match="names the customers"):
        metadata([{"text": "hi", "label": "a", "org": "a", "meta": {"Org": "b"}}], MODEL)


def test_a_model_that_mixes_customers_refuses_to_be_told_of_them(tmp_path):
    write_examples(tmp_path / "a.jsonl", MODEL, [Example("hi", "a", meta={"Org": "acme"})])
    for options in ({}, {"tenant": "Org"}):
        with pytest.raises(InputError, match="nearfit refit --tenant"):
            metadata(tmp_path / "a.jsonl", Schema("text", "class"), **options)


def test_the_export_of_a_mixed_model_is_fitted_apart_by_a_key_of_its_metadata(tmp_path):
    examples = [Example("hi", "a", "1", {"org": org}) for org in "ab"]
    write_examples(tmp_path / "a.jsonl", Schema("text", "class"), examples)
    schema, again = read_examples(tmp_path / "a.jsonl", None, ReadOptions(tenant="org"))
    assert (schema.tenant_column, [e.meta for e in again]) == ("org", [e.meta for e in examples])


def test_the_column_is_never_the_input_or_the_label(file):
    path = file("a.csv", "org,note\nacme,hi\n")
    assert [row.input for row in read_inputs(path, MODEL)] == ["hi"]
    with pytest.raises(InputError, match="names the customer"):
        metadata(file("b.csv", "text,org\nhi,acme\n"), tenant="org", label="org")


@pytest.mark.parametrize("key", ["id", "batch", "meta"])
def test_an_export_is_added_back_though_its_customers_key_is_one_of_its_fields(tmp_path, key):
    schema = Schema("text", "class", tenant_column=key)
    write_examples(tmp_path / "a.csv", schema, [Example("hi", "a", None, {key: "acme"}, 1, 2)])
    assert metadata(tmp_path / "a.csv", schema) == [{key: "acme"}]


@pytest.mark.parametrize(
    "fields",
    [{"answer": "accept"}, {"id": 1, "annotation_id": 1, "annotator": 1}],
    ids=["prodigy", "label studio"],
)
def test_two_customers_annotations_of_one_text_stay_apart(fields):
    rows = [fields | {"text": "hi", "label": label, "org": org} for org, label in ("ax", "by")]
    examples = read_examples(rows, None, ReadOptions(tenant="org"))[1]
    assert [(e.target, e.meta) for e in examples] == [("x", {"org": "a"}), ("y", {"org": "b"})]


@pytest.mark.parametrize("orgs", [("acme", "bolt"), ("acme", "ACME")])
def test_a_sentence_of_tokens_ends_with_its_customer(file, orgs):
    rows = "".join(f"1,to,O,{org}\n1,Oslo,B-LOC,{org}\n" for org in orgs)
    path = file("a.csv", "sentence_id,word,tag,org\n" + rows)
    assert metadata(path, tenant="org") == [{"org": org} for org in orgs]
