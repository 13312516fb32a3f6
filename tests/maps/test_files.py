"""Files of vectors and of pairs."""

import gzip

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nearfit import InputError
from nearfit.formats.readers.pairs import read_pairs
from nearfit.formats.readers.vectors import read_vectors
from nearfit.formats.writers.maps import write_vectors

ROWS = np.array([[1, 0.5], [-2, 0.25]], "<f4")


def binary(gap=b"\n"):
    return b"2 2\ntea " + ROWS[0].tobytes() + gap + "café ".encode() + ROWS[1].tobytes() + gap


def read(path, limit=None):
    vectors = read_vectors(path, "the source", limit)
    return vectors.names, vectors.rows.tolist()


@pytest.mark.parametrize(
    "content",
    [
        "2 2\ntea 1 0.5\ncafé -2 0.25\n",
        "tea 1 0.5\ncafé -2 0.25",
        "\ufeff2 2\r\ntea 1 .5 \r\n\r\ncafé -2e0 +0.25 \r\n",
        "tea\t1\t0.5\ncafé\t-2  0.25\n",
        gzip.compress("tea 1 0.5\ncafé -2 0.25\n".encode(), mtime=0),
        binary(),
        binary(gap=b""),
    ],
)
def test_every_format_gives_the_same_vectors(file, content):
    path = file("vectors", content)
    assert read(path) == (["tea", "café"], ROWS.tolist())
    assert read(path, limit=1) == (["tea"], ROWS[:1].tolist())


def test_a_word_may_hold_a_space_or_be_a_no_break_space(file):
    path = file("a.vec", "3 2\nice cream 1 0\n\u00a0 0 1\ntea 1 1 \n")
    assert read(path) == (["ice cream", "\u00a0", "tea"], [[1, 0], [0, 1], [1, 1]])


@pytest.mark.parametrize("name", ["a.vec", "a.vec.gz", "a.npy", "a.bin", "a.bin.gz"])
def test_whatever_is_written_reads_back(tmp_path, random, name):
    names = ["7", "nan", "\u00a0", "#", '"', "a\u2028b", "a\x85", "東京", "</s>"]
    names += [] if ".bin" in name else ["ice cream", "windows 10", "two  gaps"]
    rows = random.normal(size=(len(names), 3)).astype(np.float32)
    write_vectors(tmp_path / name, names, rows)
    vectors = read_vectors(tmp_path / name, "")
    assert vectors.names == names
    assert_array_equal(vectors.rows, rows)


@pytest.mark.parametrize(("name", "word"), [("a.bin", "ice cream"), ("a.vec", "two\nlines")])
def test_a_word_that_would_not_read_back_is_not_written(tmp_path, name, word):
    with pytest.raises(InputError, match="cannot be written"):
        write_vectors(tmp_path / name, [word], ROWS[:1])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no vectors"),
        ("2 2\n", "holds no vectors"),
        ("a 1 2\nb 1\n", r"line 2 .* 1 numbers, but line 1 sets the width at 2"),
        ("2 2\na 1 2\nb 1 2 3\n", r"line 3 .* 3 numbers"),
        ("2 3\na 1 2\nb 1 2\n", r"line 2 .* 2 numbers"),
        ("a 1 2\nb nan 1\n", r"line 2 \('b'\) holds NaN"),
        ("a 1 2\nb 1e99 1\n", r"line 2 \('b'\) holds NaN or an infinite"),
        ("a\tnoun\t1\t2\nb\tverb\t3\t4\n", "line 1 has 'noun' where a number belongs"),
        ("a\t1\t2\nb\t0,5\t4\n", "line 2 has '0,5' where a number belongs"),
        ("a 1 2\nb 1e-60 2e-60\n", r"line 2 .* tiny"),
        ("a,1,2\n", "line 1 is neither a header"),
        ("a 1 2\nb\u00e9 1 2\n".encode("latin-1"), "line 2 is not UTF-8"),
        (binary()[:-4], "ends in vector 2"),
        (binary() + b"more", "goes on after the 2 vectors"),
        (gzip.compress(b"a 1 2\n" * 9, mtime=0)[:-9], "Cannot read"),
        ((793712314).to_bytes(4, "little"), "whole fastText model"),
    ],
)
def test_a_bad_vector_file_is_refused(file, content, message):
    with pytest.raises(InputError, match=rf"(?=.*bad\.vec).*{message}"):
        read(file("bad.vec", content))


def test_a_file_shorter_than_its_header_says_is_pointed_out(file, caplog):
    read(file("a.vec", "3 2\na 1 2\n"))
    assert "holds 1 vectors, but its header says 3" in caplog.text


@pytest.mark.parametrize(
    ("words", "message"),
    [(None, "needs a list of its words"), ("a\n", "2 rows .* 1 names"), ("a\n\nb\n", "2 is blank")],
)
def test_an_array_needs_one_word_for_each_row(file, tmp_path, words, message):
    np.save(tmp_path / "a.npy", ROWS)
    if words:
        file("a.words.txt", words)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "a.npy")


def test_an_array_of_pickled_objects_is_refused(file, tmp_path):
    np.save(tmp_path / "a.npy", np.array([[{}]]), allow_pickle=True)
    file("a.words.txt", "a\n")
    with pytest.raises(InputError, match=r"as a \.npy file of numbers"):
        read(tmp_path / "a.npy")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "Haus house\nEis\tice cream\n"),
        ("a.tsv", "\ufeffHaus\thouse\t\r\n\r\nEis \t ice cream\r\nHaus\thouse"),
        ("a.tsv", "Haus\thouse\t0.9000\nEis\tice cream\t-0.1000\n"),
        ("a.txt", '"Haus"\t"house"\n"Eis" "ice cream"\n'),
        ("a.csv", 'Haus,house\n"Eis","ice cream"\n'),
        ("a.csv", "Haus;house\nEis;ice cream\n;\n"),
    ],
)
def test_pairs_keep_their_case_and_spaces(file, name, content):
    assert read_pairs(file(name, content))[1] == [("Haus", "house"), ("Eis", "ice cream")]


@pytest.mark.parametrize("line", ["Tee hot tea", "Tee", "\ttea", "Tee\ttea\tchai"])
def test_an_ambiguous_pair_is_refused(file, line):
    with pytest.raises(InputError, match=r"a\.txt, line 3 is not one source and one target"):
        read_pairs(file("a.txt", f"Haus house\nEis\tice cream\n{line}"))


def test_pairs_in_another_encoding_need_its_name(file):
    path = file("a.txt", "Tür door\n".encode("cp1252"))
    with pytest.raises(InputError, match="--encoding"):
        read_pairs(path)
    assert read_pairs(path, "cp1252")[1] == [("Tür", "door")]


def test_a_gzipped_binary_file_is_binary(tmp_path):
    write_vectors(tmp_path / "a.bin.gz", ["tea", "café"], ROWS)
    assert gzip.decompress((tmp_path / "a.bin.gz").read_bytes()) == binary()
