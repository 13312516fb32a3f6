"""The exports of other tools, and the rows that they take back."""

import json

import pandas as pd
import pytest

from nearfit.core.errors import InputError
from nearfit.core.records import Partial, Schema, Span
from nearfit.formats.readers import ReadOptions, read_examples, read_inputs

OSLO = {"start": 3, "end": 7, "label": "LOC"}
FOUND = (Span(3, 7, "LOC"),)


def lines(*records):
    return "\n".join(map(json.dumps, records))


def task(text, answer="accept", **fields):
    return {"text": text, "_input_hash": len(text), **fields, "answer": answer}


@pytest.fixture(params=["jsonl", "json", "csv", "records", "frame"])
def source(request, file):
    """Put records into each container in turn."""

    def make(*records):
        frame = pd.DataFrame(records)
        texts = {"jsonl": lines(*records), "json": json.dumps(records)}
        texts["csv"] = frame.to_csv(index=False)
        if request.param in texts:
            return file(f"a.{request.param}", texts[request.param])
        return frame if request.param == "frame" else list(records)

    return make


@pytest.fixture
def learnt(source):
    def pairs(*records, **options):
        examples = read_examples(source(*records), None, ReadOptions(**options))[1]
        return [(example.input, example.target) for example in examples]

    return pairs


def test_only_prodigys_accepted_rows_are_learnt_and_the_others_counted(learnt, warned):
    answers = ["reject", "accept", "ignore", "reject"]
    rows = [{"text": f"t{n}", "label": "BILLING", "answer": a} for n, a in enumerate(answers)]
    assert learnt(*rows) == [("t1", "BILLING")]
    assert "2 rejected, 1 ignored" in warned()
    assert learnt(*rows, label="answer") == [("t0", "reject"), ("t1", "accept"), ("t3", "reject")]


def test_a_file_with_nothing_accepted_is_refused(refusal):
    assert "no examples" in refusal("a.jsonl", lines(task("a", "reject", label="X")))


def test_prodigys_choices_are_classes_or_sets(learnt):
    options = [{"id": "a", "text": "An a"}, {"id": 2, "text": "two"}]
    one = task("x", options=options, accept=["a"], spans=[{"start": 0, "end": 1, "label": "X"}])
    assert learnt(one, task("y", options=options, accept=[2])) == [("x", "a"), ("y", "two")]
    both = task("y", options=options, accept=[2, "a"])
    assert learnt(one, both) == [("x", ("a",)), ("y", ("a", "two"))]


def test_a_later_answer_replaces_one_to_the_same_question_and_adds_to_others(learnt, warned):
    rows = [task("x", label="A"), task("x", label="B"), task("x", label="C")]
    rows += [task("x", "reject", label="B"), task("x", "ignore", label="C")]
    assert learnt(*rows) == [("x", ("A", "C"))]
    assert "1 answered again" in warned()


def test_prodigys_annotators_may_correct_themselves_but_not_each_other(learnt):
    def chose(label, annotator):
        return task("x", accept=[label], _annotator_id=annotator)

    assert learnt(chose("a", "2026-03-01_09-00-00"), chose("b", "2026-03-02_09-00-00")) == [
        ("x", "b")
    ]
    assert learnt(chose("a", "bo"), chose("b", "cy"), chose("b", "bo")) == [("x", "b")]
    with pytest.raises(InputError, match="'cy' disagrees with 'bo'"):
        learnt(chose("a", "bo"), chose("b", "cy"))


def test_prodigys_spans_are_entities_and_a_row_without_has_none(learnt):
    tokens = [{"text": "to", "start": 0, "end": 2, "id": 0}]
    rows = [task("hi", tokens=tokens), task("to Oslo", tokens=tokens, spans=[OSLO])]
    rows += [task("to Rome", spans=[OSLO | {"answer": "reject"}]), task("no", "ignore")]
    assert learnt(*rows) == [("hi", ()), ("to Oslo", FOUND), ("to Rome", ())]


def test_accepted_suggestions_of_single_spans_mark_a_text_partly(learnt):
    spans = [OSLO, {"start": 8, "end": 10, "label": "PER"}, {"start": 0, "end": 2, "label": "X"}]
    rows = [task("to Oslo Bo", spans=[span], _view_id="ner") for span in spans]
    rows[2]["answer"] = "reject"
    assert learnt(*rows) == [("to Oslo Bo", Partial([*FOUND, Span(8, 10, "PER")]))]


def test_answers_to_questions_are_not_prodigys(learnt, warned):
    rows = [{"text": "a", "label": "x", "answer": "accept"}]
    assert len(learnt(*rows, {"text": "b", "label": "y", "answer": "Oslo"})) == 2
    assert len(learnt(*rows, {"text": "b", "label": "y", "answer": "Reject"})) == 2


def test_spacys_cats_are_classes_if_they_exclude_each_other_and_else_sets(learnt):
    eggs = {"text": "egg", "cats": {"cats": 0.0, "eggs": 1.0}}
    cats = {"text": "cat", "cats": {"cats": True, "eggs": False}}
    assert learnt(eggs | {"cats": {"a": "0", "b": "1.0", "c": None}}) == [("egg", ("b",))]
    assert learnt(eggs) == [("egg", ("eggs",))]
    assert learnt(eggs, cats) == [("egg", "eggs"), ("cat", "cats")]
    assert learnt(eggs, cats, task="multilabel") == [("egg", ("eggs",)), ("cat", ("cats",))]
    assert learnt(eggs, cats | {"cats": {"eggs": 0.1}}) == [("egg", ("eggs",)), ("cat", ())]


def test_spacys_pairs_and_documents_give_cats_or_entities(read, refusal):
    pair = ["to Oslo", {"cats": {"trip": 1}, "entities": [[3, 7, "LOC"]]}]
    tokens = [{"id": 0, "start": 0, "end": 2}]
    document = {"text": "to Oslo", "ents": [OSLO], "tokens": tokens, "cats": {"trip": 1}}
    for content in map(json.dumps, ([pair], [document])):
        assert read("a.json", content) == [("to Oslo", ("trip",))]
        assert read("a.json", content, task="entities") == [("to Oslo", FOUND)]
    assert read("a.jsonl", lines(document | {"cats": {}})) == [("to Oslo", FOUND)]
    assert read_examples(pair[:1], pair[1:])[1][0].target == ("trip",)
    assert "to_json" in refusal("train.spacy", b"x\x9c")


def test_gliners_entities_include_their_last_token(learnt):
    met = {"tokenized_text": ["We", "met", "Bo", "Berg"], "ner": [[2, 3, "person"], [0, 0, "x"]]}
    assert learnt(met, {"tokenized_text": ["Hi"], "ner": []}) == [
        ("We met Bo Berg", (Span(0, 2, "x"), Span(7, 14, "person"))),
        ("Hi", ()),
    ]


@pytest.mark.parametrize(
    ("record", "words"),
    [
        ({"tokenized_text": ["Bo", "Berg"], "ner": [[0, 2, "x"]]}, "there are 2 tokens"),
        ({"tokens": ["We", "met", "Bo"], "ner": [[1, 2, "x"]]}, "seem to count tokens"),
        ({"tokens": ["a", "b"], "tags": [0, 1]}, "names in place of numbers"),
        ({"text": "a", "cats": {"x": 3}}, "the cats are"),
        ({"text": "a", "cats": {"x": "NA"}}, "the cats are"),
    ],
)
def test_numbers_that_cannot_mean_what_they_should_are_refused(refusal, record, words):
    message = refusal("a.jsonl", lines(record))
    assert words in message and "line 1" in message


@pytest.mark.parametrize(
    "record",
    [
        task("to Oslo", "reject", spans=[OSLO], tokens=[{"text": "to"}]),
        {"tokenized_text": ["to", "Oslo"], "ner": [[1, 1, "LOC"]]},
        {"text": "to Oslo", "cats": {"a": 1}},
    ],
)
def test_each_dialect_gives_its_texts_to_predict(source, record):
    rows = read_inputs(source(record), Schema("text", "entities", ("text",), "spans"))
    assert [row.input for row in rows] == ["to Oslo"]


NLU = """\
version: "3.1"
nlu:
- intent: book
  examples: |
    - to [Oslo](city)
    # - left out
    - to [Oslo](city:oslo) [at] [8]{"entity": "time", "role": "from"}
    - to [Oslo][{"entity": "city", "role": "a"}, {"entity": "city", "role": "b"}]
- synonym: oslo
  examples: |
    - Christiania
- regex: zip
  examples: |
    - [0-9](4)
- lookup: city
  examples: |
    - Rome
- intent: no
  examples:
  - text: |
      007
    metadata: {mood: calm}
  - text: yes
stories:
- story: a
  steps: [{intent: book}]
"""


def test_rasa_gives_intents_or_entities(read, file, warned):
    texts = ["to Oslo", "to Oslo [at] 8", "to Oslo", "007", "yes"]
    city = Span(3, 7, "city")
    spans = [(city,), (city, Span(13, 14, "time")), (city,), (), ()]
    assert read("nlu.yml", NLU) == list(zip(texts, ["book"] * 3 + ["no"] * 2, strict=True))
    assert "left out 1" in warned()
    assert read("nlu.yaml", NLU, task="entities") == list(zip(texts, spans, strict=True))
    assert [row.input for row in read_inputs(file("a.yml", NLU), Schema("text", "class"))] == texts


def test_rasas_json_is_read(read):
    examples = [{"text": "to Oslo", "intent": "book", "entities": [OSLO | {"value": "oslo"}]}]
    examples += [{"text": "hi", "intent": "greet"}]
    content = json.dumps({"rasa_nlu_data": {"common_examples": examples, "regex_features": []}})
    assert read("a.json", content) == [("to Oslo", "book"), ("hi", "greet")]
    assert read("a.json", content, task="entities") == [("to Oslo", FOUND), ("hi", ())]


def test_yaml_holds_records_whose_words_stay_words(read):
    assert read("a.yml", "- {text: 007, label: no}\n- {text: 1e3, label: null}") == [
        ("007", "no"),
        ("1e3", "null"),
    ]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("a: &a [x, x]\nb: [*a, *a]\n", "line 2 has an *alias"),
        ("[" * 200 + "]" * 200, "nested deeper"),
        ("nlu:\n- intent: a\n  intent: b\n", "line 2: an object has two values"),
        ("nlu:\n- intent: a\n examples: b\n", "line 3"),
        ("nlu:\n- intent: a\n  examples: '- [x]{entity}'", "intent 'a', example 1"),
        ("!!python/object/apply:os.getcwd []", "no examples"),
    ],
)
def test_bad_yaml_is_refused(refusal, content, words):
    assert words in refusal("a.yml", content)


def flat(**fields):
    return {"text": "a", "label": "old", "id": 1, **fields, "annotator": 1, "annotation_id": 1}


def test_label_studios_annotation_wins_over_an_imported_label(read, refusal):
    def table(*records):
        return pd.DataFrame(records).sort_index(axis=1).to_csv(index=False)

    assert read("min.json", json.dumps([flat(mood="new")])) == [("a", "new")]
    undone = {"text": "b", "label": "old", "id": 2}
    assert read("a.csv", table(flat(mood="new"), undone)) == [("a", "new")]
    assert "Choose with --label" in refusal("a.csv", table(flat(sentiment="new")))
    assert "Choose with --label" in refusal("a.csv", table(flat(topic="new")))
    assert read("a.csv", table(flat(topic="new")), label="topic") == [("a", "new")]
    assert read("a.csv", table(flat(source="mail"))) == [("a", "old")]


def studio(text, **values):
    result = [{"from_name": name, "value": v} for name, answers in values.items() for v in answers]
    return json.dumps([{"data": {"text": text}, "annotations": [{"result": result}]}])


TO, IN_OSLO = {"start": 0, "end": 2, "text": "to"}, {"start": 3, "end": 7, "text": "Oslo"}


def test_label_studios_taxonomy_on_regions_gives_spans(read):
    regions = [IN_OSLO | {"taxonomy": [["place", "city"]]}, TO | {"taxonomy": [["way"]]}]
    expected = [("to Oslo", (Span(0, 2, "way"), Span(3, 7, "place/city")))]
    assert read("a.json", studio("to Oslo", kind=regions)) == expected
    assert read("min.json", json.dumps([flat(text="to Oslo", label=regions)])) == expected


def test_label_studios_choices_on_regions_are_never_the_texts_class(read, refusal):
    places, moods = [IN_OSLO | {"labels": ["LOC"]}], [IN_OSLO | {"choices": ["good"]}]
    content = studio("to Oslo", sentiment=moods, place=places, stars=[IN_OSLO | {"rating": 3}])
    assert read("a.json", content) == [("to Oslo", FOUND)]
    assert read("a.json", content, label="sentiment") == [("to Oslo", (Span(3, 7, "good"),))]
    content = json.dumps([flat(text="to Oslo", place=places, sentiment="good")])
    assert "Choose with --label" in refusal("min.json", content)
    assert read("min.json", content, task="entities") == [("to Oslo", FOUND)]


@pytest.mark.parametrize(
    "address", ["/data/upload/3/a b.txt", "s3://mail/1.txt", "https://x.example/doc?id=1"]
)
def test_label_studios_address_of_a_text_is_not_learnt_as_the_text(read, refusal, address):
    for content in (studio(address, mood=[{"choices": ["old"]}]), json.dumps([flat(text=address)])):
        assert "is the address of a text" in refusal("a.json", content)
        assert read("a.json", content, text="text") == [(address, "old")]


def test_label_studios_conll_may_have_spaces_in_a_type(read):
    content = "-DOCSTART- -X- O\nNew -X- _ B-Big city\nYork -X- _ I-Big city\nis -X- _ O\n"
    assert read("a.conll", content) == [("New York is", (Span(0, 8, "Big city"),))]


def test_label_studios_flat_annotations_of_one_task_are_one_example(read, refusal):
    assert read("min.json", json.dumps([flat(), flat()])) == [("a", "old")]
    message = refusal("min.json", json.dumps([flat(), flat(label="new")]))
    assert "item 2: the annotation disagrees" in message


def test_an_imported_label_does_not_stand_in_for_one_of_several_controls(refusal):
    result = [{"from_name": name, "value": {"choices": ["new"]}} for name in "xy"]
    content = [{"data": {"text": "a", "label": "old"}, "annotations": [{"result": result}]}]
    assert "--label" in refusal("a.json", json.dumps(content))


@pytest.mark.parametrize(
    ("field", "good", "bad"),
    [
        ("Status", "Paid", "Rejected"),
        ("approved", "yes", "no"),
        ("deleted", False, True),
        ("Deleted At", "N/A", "2026-03-01"),
        ("superseded_by", None, 17),
    ],
)
def test_no_column_of_a_plain_table_drops_a_row(learnt, warned, field, good, bad):
    rows = [{"text": "a", "label": "x", field: good}, {"text": "b", "label": "y", field: bad}]
    assert learnt(*rows, meta=field) == [("a", "x"), ("b", "y")] and not warned()
    assert learnt(*rows) == [("a", "x"), ("b", "y")]


def test_a_status_that_is_the_label_is_learnt(learnt, warned):
    rows = [{"text": "a", "status": "rejected"}, {"text": "b", "status": "approved"}]
    assert len(learnt(*rows)) == len(learnt(*[r | {"topic": 1} for r in rows], label="status")) == 2
    assert not warned()


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ({"annotation_agent": "bo", "status": "Validated"}, {"status": "Discarded"}),
        ({"label.responses.status": ["submitted"]}, {"label.responses.status": ["discarded"]}),
    ],
)
def test_what_was_discarded_in_argilla_is_left_out(learnt, warned, good, bad):
    rows = [{"text": "a", "label": "x"} | good, {"text": "b", "label": "y"} | bad]
    assert learnt(*rows) == [("a", "x")] and "left out 1 discarded" in warned()


def test_prodigys_multiple_choice_may_be_answered_with_none(learnt):
    config = {"choice_style": "multiple"}
    rows = [task("x", accept=["a"], config=config), task("y", accept=[], config=config)]
    assert learnt(*rows) == [("x", ("a",)), ("y", ())]


def test_prodigys_pairs_that_share_a_text_stay_apart(learnt):
    rows = [task("a", text_pair="b", label="x"), task("a", text_pair="c", label="y")]
    assert learnt(*rows) == [(("a", "b"), "x"), (("a", "c"), "y")]


def test_spacys_paragraphs_give_cats_or_entities(read, file):
    tokens = [{"orth": "to", "ner": "O"}, {"orth": "Oslo", "ner": "U-LOC"}]
    paragraph = {"raw": "to  Oslo", "sentences": [{"tokens": tokens}], "cats": []}
    content = json.dumps([{"id": 0, "paragraphs": [paragraph, paragraph]}])
    assert read("a.json", content) == [("to Oslo", FOUND)] * 2
    rows = read_inputs(file("a.json", content), Schema("text", "entities"))
    assert [row.input for row in rows] == ["to Oslo"] * 2
    paragraph["cats"] = [{"label": "trip", "value": 1.0}, {"label": "food", "value": False}]
    content = json.dumps([{"id": 0, "paragraphs": [paragraph]}])
    assert read("a.json", content) == [("to  Oslo", ("trip",))]
    assert read("a.json", content, task="entities") == [("to Oslo", FOUND)]


@pytest.mark.parametrize(
    "document",
    [
        [{"text": "to Oslo", "ents": [], "spans": {"sc": [OSLO]}}],
        [{"text": "to Oslo", "ents": [OSLO], "spans": {"sc": []}}],
        [["to Oslo", {"entities": ["O", "U-LOC"]}]],
        {"classes": ["LOC"], "annotations": [None, ["to Oslo", {"entities": [[3, 7, "LOC"]]}]]},
    ],
)
def test_spacys_entities_in_their_other_forms(read, document):
    assert read("a.json", json.dumps(document)) == [("to Oslo", FOUND)]


def test_of_spacys_groups_of_spans_one_is_read(learnt, source):
    other = [{"start": 0, "end": 2, "label": "X"}]
    rows = [{"text": "hi"}, {"text": "to Oslo", "spans": {"coref": other, "sc": [OSLO]}}]
    assert learnt(*rows) == [("hi", ()), ("to Oslo", FOUND)]
    schema, examples = read_examples(source(*rows), None, ReadOptions(label="spans.coref"))
    again = read_examples(source(*rows), schema=schema)[1]
    assert examples[1].target == again[1].target == (Span(0, 2, "X"),)
    with pytest.raises(InputError, match="Choose one with --label"):
        learnt({"text": "to Oslo", "spans": {"coref": other, "places": [OSLO]}})


def test_a_spacy_document_with_no_ents_has_no_entities(learnt):
    bare = {"text": "hi", "tokens": [{"id": 0, "start": 0, "end": 2}]}
    assert learnt(bare, bare | {"text": "to Oslo", "ents": [OSLO]}) == [
        ("hi", ()),
        ("to Oslo", FOUND),
    ]
    assert learnt(bare, task="entities") == [("hi", ())]


def test_spacys_unknown_tag_marks_a_text_partly(learnt, read, refusal):
    expected = [("to Oslo", Partial(FOUND)), ("hi", ())]
    rows = [{"tokens": ["to", "Oslo"], "tags": ["-", "U-LOC"]}, {"tokens": ["hi"], "tags": ["O"]}]
    assert learnt(*rows) == read("a.conll", "to -\nOslo U-LOC\n\nhi O\n") == expected
    assert learnt(rows[0]) == expected[:1]
    tokens = [{"orth": "to", "ner": "-"}, {"orth": "Oslo", "ner": "U-LOC"}]
    assert learnt({"text": "to Oslo", "entities": ["-", "U-LOC"]}, task="entities") == expected[:1]
    paragraphs = [{"paragraphs": [{"sentences": [{"tokens": tokens}]}]}]
    assert read("a.json", json.dumps(paragraphs)) == expected[:1]
    assert read("a.json", '[["to Oslo", {"entities": ["-", "U-LOC"]}]]') == expected[:1]
    assert "and no O" in refusal("a.conll", "to -\nOslo B-LOC\n")


def test_rasa_is_known_by_its_first_line(read, refusal):
    assert read("nlu", NLU) == read("nlu.yml", NLU)
    assert "rasa data convert" in refusal("nlu.md", "## intent:greet\n- hey\n")


def test_an_accepted_label_may_be_a_score_or_one_of_a_set(learnt):
    assert learnt(task("a", label=3.5), task("b", "reject", label=1.5)) == [("a", 3.5)]
    rows = [task("a", label="x"), task("b", label="x"), task("b", label="y")]
    assert learnt(*rows) == [("a", ("x",)), ("b", ("x", "y"))]
