"""U+FEFF is a byte-order mark at the start of a file, and a character anywhere else."""

import numpy as np
import pytest

from nearfit.core.records import Span
from nearfit.formats.readers.pairs import read_pairs
from nearfit.formats.readers.vectors import read_vectors
from nearfit.formats.writers.maps import write_pairs, write_vectors

WORDS = ["\ufeff", "tea", "\ufefftea"]


@pytest.mark.parametrize("name", ["a.vec", "a.bin", "a.npy"])
def test_a_byte_order_mark_can_be_a_word_with_a_vector(tmp_path, name):
    write_vectors(tmp_path / name, WORDS, np.eye(3, dtype=np.float32))
    _, names, rows = read_vectors(tmp_path / name, "source")
    assert (names, rows.tolist()) == (WORDS, np.eye(3).tolist())


def test_a_byte_order_mark_can_be_a_word_in_a_dictionary(tmp_path):
    write_pairs(tmp_path / "a.tsv", [(word, "x", 0.5) for word in WORDS])
    assert read_pairs(tmp_path / "a.tsv")[1] == [(word, "x") for word in WORDS]


def test_a_byte_order_mark_can_be_a_token(read):
    content = "\ufeffto O\n\ufeff O\nOslo B-LOC\n"
    assert read("a.conll", content) == [("to \ufeff Oslo", (Span(5, 9, "LOC"),))]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", '"text","label"\n"late","slow"\n'),
        ("a.tsv", "slow\tlate again today\nslow\tlate\n"),
        ("a.jsonl", '{"text": "late", "label": "slow"}\n'),
        ("a.txt", "__label__slow late\n"),
        ("a.conll", "-DOCSTART- O\n\nOslo B-LOC\n"),
    ],
)
def test_files_that_each_begin_with_one_can_be_joined(read, name, content):
    options = {"text": 2} if name == "a.tsv" else {}
    assert read(name, ("\ufeff" + content) * 2, **options) == read(name, content, **options) * 2
