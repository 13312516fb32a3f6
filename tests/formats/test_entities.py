"""CoNLL files, tags and character offsets."""

import json

import pytest

from nearfit.core.records import Schema, Span
from nearfit.formats.readers import read_examples, read_inputs

OSLO = [("to Oslo", (Span(3, 7, "LOC"),))]


def line(text, entities):
    return json.dumps({"text": text, "entities": entities})


@pytest.mark.parametrize("gap", [" ", "\t"])
@pytest.mark.parametrize("name", ["a.conll", "a.txt", "train"])
def test_a_hash_is_a_token(read, name, gap):
    content = "#oslo B-LOC\nis O\n# O\n1 O\n\n# O\n".replace(" ", gap)
    assert read(name, content) == [("#oslo is # 1", (Span(0, 5, "LOC"),)), ("#", ())]


@pytest.mark.parametrize(
    "content",
    [
        "-DOCSTART- -X- O O\n\nto TO B-PP O\nOslo NNP B-NP I-LOC\n",
        "# sent_id = 1\n# text = to Oslo\n1\tto\tO\n2\tOslo\tB-LOC\n",
        "word\ttag\nto\tO\nOslo\tB-LOC\n",
        "\ufeff\r\nto   O \r\nOslo B-LOC\r\n\t\r\n",
        "to -X- _ O\nOslo -X- _ S-LOC",
    ],
)
def test_conll_is_read_in_its_usual_forms(read, content):
    assert read("a.txt", content) == OSLO


def test_numbered_tokens_are_seen_though_the_first_sentence_has_one(read):
    assert read("a.conll", "1 Hi O\n\n1 to O\n2 Oslo B-LOC\n") == [("Hi", ()), *OSLO]


def test_the_tag_column_can_be_chosen_and_is_remembered(file, read):
    content = "to O B-PP\nOslo B-LOC B-NP\n"
    assert read("a.conll", content, label=2) == OSLO
    assert read("a.conll", content, Schema("text", "entities", ("text",), "2")) == OSLO


@pytest.mark.parametrize(
    "tags", ["I-X I-X B-X O", "B-X I-X B-X O", "B-X E-X S-X O", "B-X L-X U-X O"]
)
def test_every_tag_scheme_gives_the_same_spans(read, tags):
    content = "".join(f"{a} {b}\n" for a, b in zip("abcd", tags.split(), strict=True))
    assert read("a.conll", content) == [("a b c d", (Span(0, 3, "X"), Span(4, 5, "X")))]


@pytest.mark.parametrize("token", ["\u200b", "\u00a0", "\u3000", " "])
def test_an_invisible_token_keeps_its_place(read, token):
    expected = [(f"to {token} Oslo", (Span(5, 9, "LOC"),))]
    assert read("a.conll", f"to\tO\n{token}\tO\nOslo\tB-LOC\n") == expected
    tagged = {"tokens": ["to", token, "Oslo"], "tags": ["O", "O", "B-LOC"]}
    assert read("a.jsonl", json.dumps(tagged)) == expected


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.conll", "to O\nOslo LOC\n", "line 2: 'LOC' is not an entity tag"),
        ("a.conll", "to O\nNew York B-LOC\n", "line 2 has 3 columns"),
        ("a.jsonl", '{"tokens": ["a", "b"], "ner_tags": ["O"]}', "2 tokens but 1 tags"),
        ("a.jsonl", '{"tokens": ["a"], "ner_tags": [3]}', "3 is not an entity tag"),
        ("a.jsonl", line("to Oslo", [[-4, 7, "LOC"]]), "is not an entity"),
        ("a.jsonl", line("to Oslo", [[7, 3, "LOC"]]), "covers no word"),
    ],
)
def test_a_bad_tag_or_span_is_refused(refusal, name, content, words):
    assert words in refusal(name, content)


def test_a_table_whose_label_is_o_is_not_conll(read):
    assert read("a.tsv", "text\tlabel\nAda\tO\nBob\tO\nCy\tO\nDi\tA\n")[0] == ("Ada", "O")


@pytest.mark.parametrize(
    "entity",
    [
        [3, 7, "LOC"],
        [2, 7, "LOC"],
        {"start": 3, "end": 7, "label": "LOC"},
        {"id": 1, "start_offset": 3, "end_offset": 7, "label": "LOC"},
        {"name": "Oslo", "span": [3, 7], "type": "LOC"},
    ],
)
def test_offsets_are_read_in_their_usual_forms(read, entity):
    assert read("a.jsonl", line("to Oslo", [entity])) == OSLO


def test_spacys_pairs_are_read():
    _, (example,) = read_examples([("to Oslo", {"entities": [(3, 7, "LOC")]})])
    assert [(example.input, example.target)] == OSLO


def test_offsets_count_code_points_and_are_never_clipped(read, refusal):
    assert read("a.jsonl", line("🚲 to Oslo", [[5, 9, "LOC"]]))[0][1] == (Span(5, 9, "LOC"),)
    message = refusal("a.jsonl", line("🚲 to Oslo", [[6, 10, "LOC"]]))
    assert "line 1" in message and "9 characters" in message and "UTF-16" in message


@pytest.mark.parametrize("text", ["🚲 to Oslo now", "é to Oslo now"])
def test_offsets_in_utf_16_units_or_bytes_are_refused_inside_the_text_too(read, refusal, text):
    message = refusal("a.jsonl", line(text, [[6, 10, "LOC"]]))
    assert "line 1" in message and "meant for 'Oslo'" in message and "UTF-16" in message
    stated = {"start": 6, "end": 10, "label": "LOC"}
    assert "should be 'Oslo'" in refusal("a.jsonl", line(text, [stated | {"text": "Oslo"}]))
    assert read("a.jsonl", line(text, [stated | {"text": "slo"}]))[0][1] == (Span(6, 9, "LOC"),)


def test_part_of_a_word_is_an_entity_unless_most_end_a_letter_early(read, refusal, warned):
    assert read("a.jsonl", line("é Oslos", [[2, 6, "LOC"]]))[0][1] == (Span(2, 6, "LOC"),)
    assert "'Oslo' is cut inside a word" in warned()
    included = line("Oslo, Rome, Lima", [[0, 3, "LOC"], [6, 9, "LOC"], [12, 15, "LOC"]])
    assert "the end excluded" in refusal("a.jsonl", included)


def test_text_without_spaces_gets_no_warning(read, warned):
    assert read("a.jsonl", line("我明天去北京开会", [[4, 6, "LOC"]]))[0][1] == (Span(4, 6, "LOC"),)
    assert not warned()


@pytest.mark.parametrize("other", [[0, 12], [4, 12], [0, 8]])
def test_overlapping_entities_are_refused_and_both_named(refusal, other):
    message = refusal("a.jsonl", line("New York Zoo", [[0, 8, "LOC"], [*other, "ORG"]]))
    assert "LOC [0, 8)" in message and f"ORG [{other[0]}, {other[1]})" in message


def test_a_conll_file_of_inputs_gives_its_sentences(file):
    rows = read_inputs(file("test.txt", "to O\nOslo B-LOC\n\nHi O\n"), Schema("text", "entities"))
    assert [row.input for row in rows] == ["to Oslo", "Hi"]
