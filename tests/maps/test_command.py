"""`nearfit map`."""

import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from nearfit.cli import main
from nearfit.formats.writers.maps import write_vectors

FIT = "fit source.vec target.bin train.tsv -o map --method ridge"


@pytest.fixture
def run(world, tmp_path, monkeypatch, capsys):
    """Run a command in a folder with the world's files and a map. Give its status and output."""
    monkeypatch.chdir(tmp_path)
    write_vectors(Path("source.vec"), *world.source)
    write_vectors(Path("target.bin"), *world.target)
    for name, pairs in (("train.tsv", world.train), ("test.tsv", world.test)):
        Path(name).write_text("".join(f"{word}\t{label}\n" for word, label in pairs))

    def command(line):
        return main(["map", *line.split()]), *capsys.readouterr()

    assert command(FIT)[0] == 0
    return command


def test_fit_says_what_it_chose(run):
    status, out, err = run("fit source.vec target.bin train.tsv -o auto")
    assert status == 0
    assert "Fitted on 150 pairs, which cover 150 of 400 labels" in out
    assert "\nmethod " in out
    assert "Choosing a method" in err


def test_fit_takes_an_array_with_its_words_and_the_options(run, world):
    np.save("rows.npy", world.source[1])
    Path("names").write_text("\n".join(world.source[0]))
    options = "--method intruder --retrieval csls --extras meaning --limit 200 --json"
    _, out, _ = run(f"fit rows.npy target.bin train.tsv -o map --source-words names {options}")
    info = json.loads(out)
    assert (info["sources"], info["labels"]) == (200, 200)
    wanted = {"method": "intruder", "retrieval": "csls", "meaning": True}
    assert wanted.items() <= info["settings"].items()


def test_apply_prints_an_object_for_each_word_in_order(run):
    _, out, err = run("apply map s200 yak s3 -k 2 --json")
    answers = [json.loads(line) for line in out.splitlines()]
    assert [answer["label"] for answer in answers] == ["t200", None, "t3"]
    assert len(answers[0]["candidates"]) == 2
    assert answers[2]["evidence"][0]["source"] == "s3"
    assert "warning: 1 of 3 inputs have no vector" in err


def test_apply_reads_words_from_standard_input(run, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"s3\r\n")))
    lines = run("apply map --evidence")[1].splitlines()
    assert lines[0].startswith("s3\tt3 0.9")
    assert lines[1] == "  near s3 -> t3 1.000"


def test_apply_numbers_new_vectors(run, world):
    np.save("new.npy", world.source[1][[7, 9]])
    lines = run("apply map --vectors new.npy")[1].splitlines()
    assert [line.split()[:2] for line in lines] == [["1", "t7"], ["2", "t9"]]


def test_eval_prints_the_same_figures_as_json_and_as_a_table(run):
    result = json.loads(run("eval map test.tsv --json")[1])
    assert list(result["precision"]) == ["1", "5", "10"]
    assert result["coverage"] == 1
    table = run("eval map test.tsv")[1]
    for share in (result["precision"]["1"], result["hub_share"], result["pollution"]):
        assert f"{share:.1%}" in table
    assert next(iter(result["hubs"])) in table


def test_export_writes_the_dictionary(run):
    run("export map --dictionary out.tsv --limit 2")
    assert [line[:5] for line in Path("out.tsv").read_text().splitlines()] == ["s0\tt0", "s1\tt1"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit none.vec target.bin train.tsv -o new", "Cannot read none.vec"),
        ("fit source.vec target.bin none.tsv -o new", "Cannot read none.tsv"),
        ("fit source.vec target.bin . -o new", "Cannot read ."),
        ("fit train.tsv target.bin train.tsv -o new", "train.tsv, line 1"),
        ("fit target.bin source.vec train.tsv -o new", "swapped"),
        ("fit source.vec target.bin train.tsv -o train.tsv", "is not a map"),
        ("apply none s1", "no such folder"),
        ("apply map yak", "No input has a vector"),
        ("apply map --vectors target.bin", "width 16"),
        ("eval map source.vec", "source.vec, line 2"),
        ("export map", "Say what to write"),
        ("export map --source none/out.vec", "Cannot write"),
    ],
)
def test_bad_input_exits_with_2_and_says_why(run, line, message):
    status, out, err = run(line)
    assert (status, out) == (2, "")
    assert message in err.splitlines()[-1]
    assert not Path("new").exists()


def test_maps_import_no_torch(run):
    script = f"import sys, nearfit.cli as c; c.main({['map', *FIT.split()]}); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert "nearfit.maps.linear" in done.stdout.split()
    assert "torch" not in done.stdout.split()
