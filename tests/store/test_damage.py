"""What happens to a model whose files are damaged, missing or from a later version."""

import json
import re
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

import nearfit
from nearfit import cli
from nearfit.store.database import Database
from tests.store.parts import answers, contents, one

CACHE = "data-*/cache/*/rows.sqlite"
EXAMPLES = "data-*/examples.sqlite"


def flip(file):
    content = bytearray(file.read_bytes())
    content[len(content) * 3 // 4] ^= 0xFF
    file.write_bytes(content)


def cut(file):
    file.write_bytes(file.read_bytes()[:-10])


DAMAGE = {
    "deleted": lambda file: file.unlink(),
    "emptied": lambda file: file.write_bytes(b""),
    "cut short": cut,
    "overwritten": lambda file: file.write_bytes(b"\xfe junk" * 1000),
    "one byte changed": flip,
}


def exported(path):
    assert cli.main(["export", str(path), "-o", str(path.parent / "out.jsonl")]) == 0
    rows = map(json.loads, (path.parent / "out.jsonl").read_text().splitlines())
    return {row["id"]: (row["text"], row["label"]) for row in rows}


def execute(file, statement):
    with closing(sqlite3.connect(file)) as db, db:
        db.execute(statement)


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_is_rebuilt(path, damage, caplog):
    before = answers(path)
    DAMAGE[damage](one(path, CACHE))
    assert answers(path) == [(*a[:2], pytest.approx(a[2], abs=1e-4)) for a in before]
    caplog.clear()
    answers(path)
    assert not caplog.records
    with closing(sqlite3.connect(one(path, CACHE))) as db:
        assert db.execute("SELECT sum(count) FROM chunks").fetchone() == (60,)


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", ["weights.safetensors", "tokenizer.json", "config.json"])
def test_a_damaged_base_is_refused_by_name_and_export_rescues_the_examples(path, name, damage):
    before = contents(path)
    DAMAGE[damage](one(path, f"data-*/base-*/{name}"))
    with pytest.raises(nearfit.StoreError, match=f"{name} is damaged.*nearfit export"):
        answers(path)
    assert exported(path) == before


def test_a_refit_from_a_named_encoder_mends_damaged_weights(path, tiny_encoder):
    before = answers(path)
    flip(one(path, "data-*/base-*/weights.safetensors"))
    nearfit.load(path).refit(encoder=tiny_encoder, backup=False)
    assert [answer[0] for answer in answers(path)] == [answer[0] for answer in before]


def test_a_damaged_model_is_not_saved_over_a_sound_one(path, tmp_path):
    nearfit.load(path).save(tmp_path / "copy")
    before = answers(tmp_path / "copy")
    flip(one(path, "data-*/base-*/weights.safetensors"))
    with pytest.raises(nearfit.StoreError, match="damaged"):
        nearfit.load(path).save(tmp_path / "copy")
    assert answers(tmp_path / "copy") == before


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_manifest_is_refused_by_name_and_export_rescues_the_examples(path, damage):
    before = contents(path)
    DAMAGE[damage](path / "nearfit.json")
    with pytest.raises(nearfit.StoreError, match=r"nearfit\.json"):
        nearfit.load(path)
    assert exported(path) == before


def test_a_model_that_lost_its_manifest_is_not_taken_for_an_empty_folder(path, original):
    (path / "nearfit.json").unlink()
    with pytest.raises(nearfit.StoreError, match="holds other files"):
        nearfit.load(original).save(path)


def test_a_newer_format_is_refused_by_name_and_export_rescues_the_examples(path):
    before, manifest = contents(path), json.loads((path / "nearfit.json").read_text())
    (path / "nearfit.json").write_text(json.dumps(manifest | {"format": 99}))
    execute(
        one(path, EXAMPLES),
        "UPDATE state SET value = json_set(value, '$.novelty', 1) WHERE name = 'schema'",
    )
    with pytest.raises(nearfit.StoreError, match=r"format 99.*Upgrade"):
        nearfit.load(path)
    assert exported(path) == before


@pytest.mark.parametrize("damage", ["emptied", "cut short", "overwritten"])
def test_a_damaged_file_of_examples_is_refused_by_name(path, damage):
    DAMAGE[damage](one(path, EXAMPLES))
    with pytest.raises(nearfit.StoreError, match=r"examples\.sqlite is damaged"):
        nearfit.load(path)


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE examples SET target = '\"rai' WHERE id = 7",
        "UPDATE examples SET text = CAST(x'ff' AS TEXT) WHERE id = 7",
        "UPDATE state SET value = '{' WHERE name = 'bases'",
        "UPDATE state SET value = replace(value, 'frozen', 'frogen') WHERE name = 'bases'",
        "UPDATE state SET value = replace(value, 'class', 'clash') WHERE name = 'schema'",
        "DELETE FROM state WHERE name = 'clock'",
        "UPDATE state SET value = replace(value, 'base-', '../base-') WHERE name = 'bases'",
    ],
)
def test_a_garbled_row_is_refused_by_its_files_name(path, statement, monkeypatch):
    monkeypatch.setattr(Database, "check", lambda *_: None)  # as in a file too large to read whole
    execute(one(path, EXAMPLES), statement)
    with pytest.raises(nearfit.StoreError, match=r"examples\.sqlite is damaged"):
        contents(path), answers(path)


def test_export_never_passes_off_a_leftover_model_as_the_damaged_one(path, capsys):
    data = one(path, "data-*")
    sound = (data / "examples.sqlite").read_bytes()
    cut(data / "examples.sqlite")
    (path / "data-00000000").mkdir()
    (path / "data-00000000" / "examples.sqlite").write_bytes(sound)
    assert cli.main(["export", str(path)]) == 2
    assert data.name in capsys.readouterr().err


def test_an_open_model_follows_its_folder_when_a_backup_is_restored(path, tmp_path):
    backup, model = shutil.copytree(path, tmp_path / "backup"), nearfit.load(path)
    model.remove(range(1, 31))
    shutil.rmtree(path)
    with pytest.raises(nearfit.StoreError, match="no such folder"):
        model.remove(31)
    backup.rename(path)
    assert model.info()["examples"] == 60


def test_removed_texts_keys_and_notes_are_erased_from_the_folder(path, monkeypatch):
    monkeypatch.setattr("nearfit.api.staleness.FEWEST_NEW", 10_000)  # Renewals hold no text.
    model, random, stored, gone = nearfit.load(path), np.random.default_rng(0), {}, []
    with model._handle.writing() as store:  # However large the file is.
        store.db.run("CREATE TABLE filler AS SELECT zeroblob(9000000) AS bytes")
    for turn in range(12):
        marks = [f"<{turn}.{number}>" for number in range(80)]
        rows = [
            {"text": f"a {m}", "label": "sun", "key": f"k{m}", "note": m * random.integers(1, 40)}
            for m in marks
        ]
        stored |= dict(zip(model.add(rows, id="key", meta="note"), marks, strict=True))
        ids = random.choice(list(stored), 60, replace=False).tolist()
        model.remove(ids)
        gone += [stored.pop(number) for number in ids]
        content = b"".join(file.read_bytes() for file in path.rglob("*") if file.is_file())
        held = {mark.decode() for mark in re.findall(rb"<\d+\.\d+>", content)}
        assert held >= {*stored.values()} and held.isdisjoint(gone)


def test_the_next_change_clears_away_what_a_killed_save_or_refit_left(path):
    data, before = one(path, "data-*"), sorted(path.rglob("*"))
    shutil.copytree(data, path / ".data-00000000")
    shutil.copytree(data, path / "data-00000001")
    shutil.copytree(one(data, "base-*"), data / "base-00000002")
    shutil.copy(path / "nearfit.json", path / ".draft-00000003-nearfit.json")
    nearfit.load(path).add_label("snow")
    assert sorted(path.rglob("*")) == before
