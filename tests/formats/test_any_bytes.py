"""Any bytes give examples or one refusal, in bounded time and memory, from each parser of ours."""

import json
import random
import time
import tracemalloc

import numpy as np
import pytest

from nearfit.core.errors import InputError
from nearfit.core.records import Schema
from nearfit.formats.readers import ReadOptions, read_examples, read_inputs
from nearfit.formats.readers.pairs import read_pairs
from nearfit.formats.readers.vectors import read_vectors

SPAN = {"start": 3, "end": 7, "label": "X"}
TASK = {"text": "to Oslo", "spans": [SPAN], "_view_id": "ner", "answer": "accept"}
CHOICE = {"text": "a", "options": [{"id": 1, "text": "x"}], "accept": [1], "answer": "accept"}
PARAGRAPH = {"sentences": [{"tokens": [{"orth": "a", "ner": "O"}]}], "cats": []}
RESULT = {"from_name": "a", "value": {"choices": ["x"]}}
RECORDS = {
    "prodigy.jsonl": TASK,
    "choice.jsonl": CHOICE,
    "cats.jsonl": {"text": "a", "cats": {"x": 1, "y": 0}, "meta": {"status": "ok"}},
    "groups.jsonl": {"text": "to Oslo", "spans": {"sc": [SPAN]}},
    "spacy.json": [{"paragraphs": [PARAGRAPH]}],
    "gliner.json": [{"tokenized_text": ["to", "Oslo"], "ner": [[1, 1, "X"]]}],
    "studio.json": [{"data": {"text": "a"}, "annotations": [{"result": [RESULT]}]}],
}
SOUND = {name: json.dumps(record).encode() + b"\n" for name, record in RECORDS.items()} | {
    "table.csv": b'text,label,status\n"a, ""b""",x,ok\nc,y,skipped\nTotal,2\n',
    "table.tsv": b'text\tscore\n"a b"\t1,5\nc " d\t2\n',
    "lists.csv": b"tokens,tags\n['to' 'Oslo'],['O' 'B-X']\n",
    "jira.csv": b"text,Labels,Labels\na,x,y\nb,x,\n",
    "tokens.csv": b"Sentence #,Word,Tag\nSentence: 1,to,O\n,Oslo,B-X\n",
    "vectors.csv": b'vector,label\n"[1, 2e1]",x\n3 4,y\n',
    "a.conll": b"-DOCSTART- O\n\n# id = 1\nto O\nOslo B-X\n",
    "a.conllu": b"# a\n1-2\tab" + b"\t_" * 8 + b"\n1\ta" + b"\t_" * 7 + b"\tA=b|ne=B-X\n",
    "a.iob": b"to|O Oslo|NNP|B-X\n",
    "fasttext.txt": b"__label__x a b\n__label__y __label__x c\n",
    "a.first": b"x a b\ny c\n",
    "nlu.yml": b'nlu:\n- intent: a\n  examples: |\n    - [b](X) [c]{"entity": "Y"}\n',
    "a.vec": b"2 2\ntea 1 0.5\nblack tea\t-2 1e1\n",
    "a.bin": b"1 2\ntea " + np.array([1, 0.5], "<f4").tobytes() + b"\n",
    "a.pairs": b'tea Tee\n"a"\t"b"\nc\td\t0.5\n',
}
MARKS = [bytes([n]) for n in b"\0\x1b\xff\xc3\n\r\t \"',;|#=-:[]{}()019Oa"] + [b"null", b"9" * 18]


def spoil(data, chance):
    """Change a few places of a sound file, or give bytes that have no form at all."""
    if chance.random() < 0.1:
        return chance.randbytes(chance.randrange(60))
    for _ in range(chance.randint(1, 3)):
        start, other = (chance.randrange(len(data) + 1) for _ in range(2))
        new = chance.choice([b"", chance.choice(MARKS), data[other : other + chance.randrange(20)]])
        data = data[:start] + new + data[start + chance.choice([0, 1, 1, 3, 8]) :]
    return data


def parse(path):
    if path.suffix in (".vec", ".bin"):
        return read_vectors(path, "the source").names
    if path.suffix == ".pairs":
        return read_pairs(path)[1]
    return read_examples(path, None, options(path))[1]


def options(path):
    return ReadOptions(format="label-first" if path.suffix == ".first" else None)


def settle(read, path):
    try:
        read(path)
    except InputError as error:
        assert path.name in str(error) and str(error).isprintable() and len(str(error)) < 3000


@pytest.mark.parametrize("name", SOUND)
def test_any_bytes_are_read_or_refused(file, name):
    assert parse(file(name, SOUND[name]))
    chance, model = random.Random(name), Schema("text", "entities")
    for _ in range(100):
        path = file(name, spoil(SOUND[name], chance))
        settle(parse, path)
        settle(lambda path: list(read_inputs(path, model, options(path))), path)


@pytest.mark.parametrize("name", SOUND)
def test_a_part_that_repeats_costs_time_and_memory_in_proportion(file, name):
    chance, sound, size = random.Random(name), SOUND[name], 30_000
    parse(file(name, sound))  # Imports are not counted.
    for number in range(10):
        start = chance.randrange(len(sound))
        part = sound[start : start + chance.choice([1, 1, 2, 5, 12])]
        path = file(name, sound[:start] + part * (size // len(part)) + sound[start:])
        if traced := number < 2:  # Tracing is slow.
            tracemalloc.start()
        began = time.process_time()
        try:
            settle(parse, path)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert time.process_time() - began < (10 if traced else 2) and peak < 1500 * size, part
