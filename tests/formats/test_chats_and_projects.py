"""Chats for fine-tuning, Azure's language projects and brat's folders."""

import json
import shutil

import pandas as pd
import pytest

from nearfit.core.errors import InputError
from nearfit.core.records import Schema, Span
from nearfit.formats.readers import ReadOptions, read_examples, read_inputs

SYSTEM = {"role": "system", "content": "Name the team."}
USER, REPLY = {"role": "user", "content": "It is late"}, {"role": "assistant", "content": "post"}
CHATS = {
    "openai": {"messages": [SYSTEM, USER, REPLY]},
    "anthropic": {"system": "Name the team.", "messages": [USER, REPLY]},
    "blocks": {"messages": [t | {"content": [{"text": t["content"]}]} for t in (USER, REPLY)]},
    "gemini": {
        "systemInstruction": {"parts": [{"text": "Name the team."}]},
        "contents": [
            {"role": "user", "parts": [{"text": "It is late"}]},
            {"role": "model", "parts": [{"text": "post"}]},
        ],
    },
    "sharegpt": {
        "conversations": [
            {"from": "human", "value": "It is late"},
            {"from": "gpt", "value": "post"},
        ]
    },
    "own label": {"messages": [USER, REPLY | {"content": "Sorry!"}], "label": "post"},
    "completion": {"prompt": "It is late", "completion": " post"},
}


def pairs(source, schema=None, **options):
    examples = read_examples(source, None, ReadOptions(**options), schema)[1]
    return [(example.input, example.target) for example in examples]


@pytest.mark.parametrize("form", CHATS)
def test_a_chat_gives_the_users_turn_and_the_reply(file, form):
    chats = [CHATS[form]] * 2
    lines = file("a.jsonl", "\n".join(map(json.dumps, chats)))
    for source in (lines, chats, file("a.parquet", pd.DataFrame(chats).to_parquet())):
        schema, _ = read_examples(source)
        assert pairs(source) == pairs(source, schema) == [("It is late", "post")] * 2
        assert [row.input for row in read_inputs(source, schema)] == ["It is late"] * 2


def test_chats_to_predict_need_no_reply_and_are_not_read_ahead():
    def chats():
        yield {"messages": [SYSTEM, USER]}
        raise AssertionError("read too early")

    assert next(read_inputs(chats(), Schema("text", "class"))).input == "It is late"


@pytest.mark.parametrize(
    ("turns", "words"),
    [
        ([USER, REPLY, USER, REPLY], "2 turns of the user"),
        ([USER], "0 turns of the assistant"),
        ([USER, {"role": "assistant", "content": None, "tool_calls": [{}]}], "Give it text"),
        ([USER | {"content": [{"text": "See"}, {"image_url": {}}]}, REPLY], "Give it text"),
    ],
)
def test_a_chat_that_is_not_one_text_and_its_label_is_refused(refusal, turns, words):
    content = "\n".join(map(json.dumps, [CHATS["openai"], {"messages": turns}]))
    assert "line 2" in (message := refusal("a.jsonl", content)) and words in message


def project(**assets):
    notes = {"projectFileVersion": "2022-05-01", "stringIndexType": "Utf16CodeUnit"}
    return json.dumps(notes | {"metadata": {}, "assets": assets}, indent=1)


def test_an_azure_project_gives_intents_or_entities_by_code_points(read, file, warned):
    oslo = {"category": "City", "offset": 6, "length": 4}
    utterances = [{"text": "🚲 to Oslo now", "intent": "Go", "entities": [oslo]}]
    content = project(utterances=[*utterances, {"text": "drop it", "intent": "Delete"}])
    assert read("a.json", content) == [("🚲 to Oslo now", "Go"), ("drop it", "Delete")]
    assert [spans for _, spans in read("a.json", content, task="entities")] == [
        (Span(5, 9, "City"),),
        (),
    ]
    assert len([*read_inputs(file("a.json", content), Schema("text", "class"))]) == 2
    assert not warned()


def test_an_azure_project_with_no_texts_or_a_bad_span_is_refused(refusal):
    assert "no utterances" in refusal("a.json", project(documents=[{"location": "1.txt"}]))
    late = {
        "text": "Oslo",
        "intent": "Go",
        "entities": [{"category": "X", "offset": 0, "length": 5}],
    }
    assert "utterance 1" in refusal("a.json", project(utterances=[late]), task="entities")


@pytest.mark.parametrize("folders", [("", ""), ("news/", "mail/"), ("train/", "train/")])
def test_brat_gives_each_text_with_its_spans(file, tmp_path, warned, folders):
    text = " To\r\nNew\nYork by air\n"
    file(f"brat/{folders[0]}a.txt", text)
    spans = "T2\tHow 17 20\tair\r\nT1\tCity 5 8;9 13\tNew York\r\n"
    file(f"brat/{folders[0]}a.ann", spans + "R1\tBy Arg1:T1 Arg2:T2\n#1\tAnnotatorNotes T1\tbig\n")
    for name, content in (("b.txt", "Hi"), ("b.ann", ""), ("c.txt", "Not done")):
        file(f"brat/{folders[1]}{name}", content)
    expected = {text: (Span(5, 13, "City"), Span(17, 20, "How")), "Hi": ()}
    for source in (tmp_path / "brat", shutil.make_archive(tmp_path / "z", "zip", tmp_path, "brat")):
        assert dict(pairs(source)) == expected
    assert "left out 1 with no .ann file" in warned()


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"a.ann": "T1\tCity 2 6\tOslo"}, "a.ann, line 1: .* should be 'Oslo'"),
        ({"a.ann": "\nT1\tX 0 2;8 11\tto now"}, "a.ann, line 2: the span is in pieces"),
        ({"a.ann": "T1 City 3 7 Oslo"}, "a.ann, line 1: this is no span"),
        ({"b.ann": ""}, "b.txt is missing"),
        ({"train/a.ann": "", "test/a.ann": ""}, "holds the splits"),
    ],
)
def test_a_bad_brat_folder_is_refused(file, tmp_path, files, words):
    for name, content in (files | {"a.txt": "to Oslo now"}).items():
        file(name, content)
    with pytest.raises(InputError, match=words):
        read_examples(tmp_path)
