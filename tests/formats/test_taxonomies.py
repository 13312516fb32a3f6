"""A taxonomy is read from each of its forms, checked, and written back."""

import json

import openpyxl
import pandas as pd
import pytest
import rdflib

from nearfit.core.errors import InputError
from nearfit.core.records import Concept, Example, Schema
from nearfit.formats.readers import ReadOptions, read_dataset, read_examples, read_taxonomy
from nearfit.formats.writers import write_examples, write_taxonomy

CSV = """Label,NAME,Synonyms,description,Parent,owner
007,Spy,agent| secret agent |,"Watches, listens.",12,Ann
12,Staff,,,,Bo
"""
JOBS = {
    "007": Concept("Spy", ("agent", "secret agent"), "Watches, listens.", "12"),
    "12": Concept("Staff"),
}
RECORDS = [{"label": "007", **vars(JOBS["007"]), "parent": 12}, {"LABEL": 12, "name": "Staff"}]
AWKWARD = {
    "-x": Concept("=1+1", ("'=a", 'b "c"', "@d"), " two,\r\n\tlines_x000A_ 🚲", None, "007"),
    "label": Concept("name", ("[1",), parent="-x"),
    "1.0": Concept(parent="label", id="1.50"),
    "#a > b": Concept(),
}
TURTLE = """@prefix s: <http://www.w3.org/2004/02/skos/core#> . @prefix : <http://jobs.test/> .
:all a s:ConceptScheme ; s:prefLabel "Jobs" .
:spy a s:Concept ; s:notation "007" ; s:prefLabel "Spion"@de, "Spy"@en-GB ;
  s:altLabel "agent"@en, "Agentin"@de ; s:hiddenLabel "secret agent" ;
  s:definition "Watches, listens."@en ; s:scopeNote "Not used."@en .
:staff a s:Concept ; s:notation "12" ; s:prefLabel "Personal"@de, "Staff" ; s:narrower :spy .
"""
SCHEMA = Schema("text", "class")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CSV),
        ("a.txt", CSV),
        ("a.csv", f"```csv\n{CSV}```\n"),
        ("a.csv.gz", "Our jobs\n\n" + CSV + ",,,,,\n"),
        ("a.csv", CSV.replace(",12,", ",12.0,")),
        ("a.tsv", CSV.replace(",", "\t").replace("\t ", ", ")),
        ("a.json", json.dumps(RECORDS)),
        ("a.jsonl", "\n".join(map(json.dumps, RECORDS))),
    ],
)
def test_a_table_gives_its_labels_in_order(file, name, content):
    assert list(read_taxonomy(file(name, content)).items()) == list(JOBS.items())


def test_codes_stay_text_in_frames_lists_and_sheets(tmp_path):
    rows = [
        ["007", "Spy", "agent|secret agent", "Watches, listens.", 12.0],
        [12.0, "Staff", "", "", ""],
    ]
    header = ["label", "name", "synonyms", "description", "parent"]
    book = openpyxl.Workbook()
    book.active.append(["label"])
    sheet = book.create_sheet("jobs")
    for row in (header, *rows):
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    assert read_taxonomy(tmp_path / "a.xlsx", ReadOptions(sheet="jobs")) == JOBS
    assert read_taxonomy(pd.DataFrame(rows, columns=header)) == read_taxonomy(RECORDS) == JOBS


def test_unused_columns_are_named_and_the_examples_options_ignored(file, warned, caplog):
    caplog.set_level("INFO", "nearfit")
    path = file("a.csv", CSV.replace("Ann", "Zoë").encode("cp1252"))
    options = ReadOptions(encoding="cp1252", label="owner", header=False, format="conll")
    assert read_taxonomy(path, options) == JOBS
    assert "not used: 'owner'" in caplog.text


def test_paths_give_names_parents_and_ids(file):
    lines = ["# 1", "24 - Garden>Tools >  Spades", "", "31 - Garden > Seeds, A & B", "10 - Garden"]
    expected = [
        ("Garden > Tools", Concept("Tools", parent="Garden")),
        ("Garden > Tools > Spades", Concept("Spades", parent="Garden > Tools", id="24")),
        ("Garden > Seeds, A & B", Concept("Seeds, A & B", parent="Garden", id="31")),
        ("Garden", Concept("Garden", id="10")),
    ]
    for source in (lines, file("a.txt", "\r\n".join(lines))):
        assert list(read_taxonomy(source).items()) == expected


def test_dashes_and_signs_in_names_are_kept():
    lines = ["0 - 3 months", "Men - Shoes", "TVs", "TVs > Screens >50 inches"]
    assert list(read_taxonomy(lines)) == lines


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "label\na\nb\na\n", r"line 4: the label 'a' is also at .*line 2"),
        ("a.csv", "label,id\na,1\nb,1\n", r"line 3: the id '1' is also at .*line 2"),
        ("a.csv", "label,parent\na,\nb,c\n", "line 3: the parent 'c' is not"),
        ("a.csv", "label,parent\nx,a\na,b\nb,a\n", "line 3: .* cycle: 'a', 'b', 'a'"),
        ("a.csv", "label,parent\na,a\n", "line 2: .* cycle"),
        ("a.csv", "label,name\na,b\n ,c\n", "line 3: the label is empty"),
        ("a.csv", "code,title\na,b\n", "no column 'label'; its columns are 'code', 'title'"),
        ("a.csv", "label,name,Name\na,b,c\n", "two columns for 'name'"),
        ("a.jsonl", '{"label": ["a"]}', "line 1: the label should be a string"),
        ("a.txt", "1 - A\n2 - A > B\n3 - A>B\n", r"line 3: the label 'A > B' is also at"),
        ("a.txt", "1 - A\n1 - B\n", "line 2: the id '1'"),
        ("a.txt", "A\nA > > B\n", "line 2: .* empty part"),
        ("a.txt", "1\tA\n", "line 1: .* a tab"),
        ("a.txt", " > ".join("a" * 200), "line 1: over 100 levels"),
        ("a.txt", "# nothing\n", "no taxonomy in"),
        ("a.csv", "label,name\n", "no taxonomy in"),
        *((f"a.{suffix}", "", "no taxonomy in") for suffix in ("csv", "json", "txt", "rdf")),
        ("a.ttl", TURTLE + ":spy s:broader", "a.ttl is damaged, or is not SKOS"),
        ("a.ttl", TURTLE + ":staff s:broader :spy .", "cycle"),
        ("a.ttl", TURTLE + ":staff s:broader :gone .", "staff>: the parent 'http://jobs.test/gone"),
    ],
)
def test_a_bad_taxonomy_is_refused_with_its_place(file, name, content, message):
    with pytest.raises(InputError, match=message):
        read_taxonomy(file(name, content))


def test_a_taxonomy_is_refused_as_soon_as_it_passes_the_limit(file, monkeypatch):
    monkeypatch.setattr("nearfit.core.limits.MAX_LABELS", 3)
    assert len(read_taxonomy(["a > b > c"])) == 3
    for source in (["a > b > c > d"], file("a.txt", "a\nb\nc\nd\n" + "e\n" * 200 + "\0")):
        with pytest.raises(InputError, match="more labels than the limit of 3"):
            read_taxonomy(source)


def test_a_deep_chain_needs_no_recursion():
    rows = [{"label": n, "parent": n + 1} for n in range(5000)]
    assert len(read_taxonomy([*rows, {"label": 5000}])) == 5001
    with pytest.raises(InputError, match="cycle"):
        read_taxonomy([*rows, {"label": 5000, "parent": 0}])


@pytest.mark.parametrize(
    ("suffix", "syntax"), [("ttl", "turtle"), ("nt", "nt"), ("rdf", "xml"), ("jsonld", "json-ld")]
)
def test_skos_is_read_in_each_syntax(file, suffix, syntax):
    text = rdflib.Graph().parse(data=TURTLE, format="turtle").serialize(format=syntax)
    assert read_taxonomy(file(f"a.{suffix}", text)) == JOBS


def test_json_ld_may_hold_its_concepts_in_a_named_graph(file):
    nodes = [{"@id": name, "@type": "Concept", "prefLabel": name.upper()} for name in "ba"]
    document = {"@context": {"@vocab": str(rdflib.SKOS)}, "@id": "urn:all", "@graph": nodes}
    taxonomy = read_taxonomy(file("a.jsonld", json.dumps(document)))
    assert list(taxonomy.items()) == [("b", Concept("B")), ("a", Concept("A"))]


def test_skos_falls_back_on_iris_and_the_commonest_language(file, warned):
    text = """@prefix s: <http://www.w3.org/2004/02/skos/core#> .
    <c> a s:Concept ; s:notation "1" ; s:prefLabel "Katze"@de, "chat"@fr ; s:broader <b>, <a> ;
        s:altLabel "Mieze"@de, "minou"@fr ; s:scopeNote "Il miaule."@fr .
    <b> a s:Concept ; s:notation "1" ; s:prefLabel "bête"@fr .
    <a> s:prefLabel "animal"@fr ."""
    assert list(read_taxonomy(file("a.ttl", text)).items()) == [
        ("c", Concept("chat", ("minou",), "Il miaule.", "a")),
        ("b", Concept("bête")),
        ("a", Concept("animal")),
    ]
    assert "'c' has several parents" in warned()


def test_skos_that_names_another_document_is_refused(file):
    other = file("context.json", '{"@context": {}}').as_uri()
    scoped = {"a": {"@id": "urn:a", "@context": other}}
    for context in (other, [{}, other], [[other]], {"@import": other}, scoped):
        with pytest.raises(InputError, match="fetches nothing"):
            read_taxonomy(file("a.jsonld", json.dumps({"@context": context, "a": {}})))
    with pytest.raises(InputError, match="fetches nothing"):
        read_taxonomy(file("a.rdf", f'<!DOCTYPE a [<!ENTITY e SYSTEM "{other}">]><a>&e;</a>'))


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "jsonl", "json", "csv.gz"])
def test_a_written_taxonomy_reads_back_equal(tmp_path, suffix):
    for taxonomy in (JOBS, AWKWARD, {"a": Concept()}):
        write_taxonomy(path := tmp_path / f"a.{suffix}", taxonomy)
        assert list(read_taxonomy(path).items()) == list(taxonomy.items())


def test_a_format_that_would_split_a_synonym_is_refused(tmp_path):
    taxonomy = {"a": Concept(synonyms=("b|c",))}
    with pytest.raises(InputError, match="would lose the exact synonyms of 'a'"):
        write_taxonomy(tmp_path / "a.csv", taxonomy)
    assert not list(tmp_path.iterdir())
    write_taxonomy(tmp_path / "a.jsonl", taxonomy)
    assert read_taxonomy(tmp_path / "a.jsonl") == taxonomy


@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv", "tsv", "xlsx"])
@pytest.mark.parametrize("count", [0, 2])
@pytest.mark.parametrize("part", [20, 10_000])
def test_an_export_carries_its_taxonomy(tmp_path, monkeypatch, suffix, count, part):
    monkeypatch.setattr("nearfit.formats.writers.export._PART_CHARACTERS", part)
    taxonomy = AWKWARD | {"z": Concept(synonyms=("b|c",))}
    examples = [Example("a text", "1.0", id=n + 1) for n in range(count)]
    write_examples(path := tmp_path / f"a.{suffix}", SCHEMA, examples, {}, taxonomy)
    dataset = read_dataset(path)
    assert [e.target for e in dataset.examples] == ["1.0"] * count
    assert list(dataset.taxonomy.items()) == list(taxonomy.items())
    assert read_taxonomy(path) == taxonomy


def test_joined_exports_may_repeat_a_taxonomy_and_other_files_have_none(tmp_path, file):
    write_examples(path := tmp_path / "a.jsonl", SCHEMA, [Example("a", "12", id=1)], {}, JOBS)
    assert json.loads(path.read_text())["taxonomy"][1] == {"label": "12", "name": "Staff"}
    assert read_dataset(file("b.jsonl", path.read_text() * 2)).taxonomy == JOBS
    assert read_dataset([{"text": "a", "label": "b", "taxonomy": "c"}]).taxonomy == {}


def test_a_label_outside_the_taxonomy_is_refused_with_its_line(file):
    message = r"a.csv, line 3: the label '7' is not in the taxonomy.*labels import.*labels add"
    for cell in ("7", '"[""12"", ""7""]"'):
        with pytest.raises(InputError, match=message):
            first = "12" if cell == "7" else '"[""12""]"'
            read_examples(file("a.csv", f"text,label\na,{first}\nb,{cell}\n"), known=JOBS)


@pytest.mark.parametrize(
    "labels", [["1.10", "1.1", "2.5"], ["1,2", "1", "2"], ["a", "b", "a, b"], ["O", "B-1", "I-1"]]
)
def test_a_taxonomys_labels_are_whole_classes(labels):
    rows = [{"text": "a text", "label": label} for label in labels]
    schema, examples = read_examples(rows, known=set(labels))
    assert (schema.task, [e.target for e in examples]) == ("class", labels)


def test_a_separator_does_not_split_a_taxonomys_label():
    known, options = {"Pots, Pans", "Pots", "Tea"}, ReadOptions(label_separator=",")
    _, examples = read_examples(["a", "b"], ["Tea, Pots, Pans", "Pots,Tea"], options, known=known)
    assert [e.target for e in examples] == [("Pots, Pans", "Tea"), ("Pots", "Tea")]


def test_a_taxonomy_is_not_for_scores():
    with pytest.raises(InputError, match="classes or label sets"):
        read_examples(["a"], [12], ReadOptions(task="score"), known=JOBS)
