"""One wrong bit is refused by its file's name, or changes nothing."""

import json
import shutil
from pathlib import Path

import pytest

import nearfit
from nearfit import cli
from nearfit.store.folder import Folder
from tests.store import flips
from tests.store.parts import contents, one

EXAMPLES = "data-*/examples.sqlite"


@pytest.mark.parametrize("kind", flips.KINDS)
def test_a_flipped_bit_is_refused_by_name_or_is_harmless(kind, tmp_path):
    write, use = flips.KINDS[kind]
    write(tmp_path / "original")
    found = list(flips.outcomes(tmp_path / "original", use, 4 if kind == "model" else 40))
    assert [own for own in found if own[2] not in ("refused", "harmless")] == []
    names = {name for name, _, _ in found}
    assert {name for name, _, outcome in found if outcome == "refused"} == names - {"rows.sqlite"}


def flip(file, text, offset=0):
    content = bytearray(file.read_bytes())
    content[content.rindex(text) + offset] ^= 1
    file.write_bytes(content)


@pytest.mark.parametrize(
    ("pattern", "text", "offset"),
    [
        (EXAMPLES, b"bring an umbrella again", 0),
        (EXAMPLES, b'"rain"', 1),
        (EXAMPLES, b'"local": ', 9),
        (EXAMPLES, b"description TEXT", 0),
        ("nearfit.json", b'"clock": ', 9),
        ("nearfit.json", b"checksum", 0),
    ],
)
def test_a_bit_that_leaves_a_file_readable_is_noticed(path, pattern, text, offset):
    flip(file := one(path, pattern), text, offset)
    with pytest.raises(nearfit.StoreError, match=f"{file.name} is damaged"):
        nearfit.load(path)


@pytest.mark.parametrize("number", [1, 2, 3])
def test_another_number_for_the_format_is_noticed(path, number):
    file = path / "nearfit.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": number}))
    with pytest.raises(nearfit.StoreError, match=r"nearfit\.json is damaged"):
        nearfit.load(path)


def test_export_rescues_damaged_examples_with_a_warning(path, capsys):
    flip(one(path, EXAMPLES), b"bring an umbrella again")
    assert cli.main(["export", str(path)]) == 0
    out, err = capsys.readouterr()
    assert len([json.loads(line) for line in out.splitlines()]) == 60
    assert "examples.sqlite is damaged" in err


@pytest.mark.parametrize(
    ("text", "offset"), [(b'"local": ', 9), (b'"local": ', 2), (b"CREATE", 15)]
)
def test_the_settings_of_a_file_of_any_size_are_checked(path, text, offset, large):
    flip(file := one(path, EXAMPLES), text, offset)
    with pytest.raises(nearfit.StoreError, match=f"{file.name} is damaged"):
        nearfit.load(path)


def test_damage_in_a_large_file_is_not_saved_listed_or_trained_on(path, large):
    flip(file := one(path, EXAMPLES), b"bring an umbrella again")
    (model := nearfit.load(path)).add(["hail"], ["rain"])  # A change does not make it look right.
    for use in (model.save, model.export, lambda _: model.refit()):
        with pytest.raises(nearfit.StoreError, match=f"{file} is damaged"):
            use(path.with_name("copy.jsonl"))
    assert not path.with_name("copy.jsonl").exists()


@pytest.fixture
def large(monkeypatch):
    """Every file counts as too large to be read whole when it is opened."""
    monkeypatch.setattr("nearfit.store.folder.CHECKED_UP_TO", 0)


@pytest.mark.parametrize("part", [b"hail on the roof", b"own key", b"own note"])
def test_a_row_is_checked_when_it_is_read(path, large, part):
    row = {"text": "hail on the roof", "label": "rain", "key": "own key", "note": "own note"}
    (model := nearfit.load(path)).add([row], id="key", meta="note")
    file = one(path, EXAMPLES)
    file.write_bytes(file.read_bytes().replace(part, bytes([part[0] ^ 1]) + part[1:]))
    for use in (lambda: model.predict("hail on a roof"), lambda: model.rename_label("rain", "wet")):
        with pytest.raises(nearfit.StoreError, match=f"{file} is damaged"):
            use()


@pytest.mark.parametrize("part", [b"hail on the roof", b"Somebody"])
def test_a_damaged_log_is_neither_shown_nor_restored(path, large, part):
    for text, by in (("hail on the roof", "Ann"), ("sleet", "Somebody")):
        rows = [{"text": text, "label": "rain", "key": "k"}]
        nearfit.load(path).add(rows, id="key", by=by)
    flip(file := one(path, EXAMPLES), part)
    for use in (nearfit.Model.log, nearfit.Model.undo):
        with pytest.raises(nearfit.StoreError, match=f"{file} is damaged"):
            use(nearfit.load(path))


def test_an_update_does_not_make_a_damaged_row_look_right(path, large):
    flip(one(path, EXAMPLES), b"bring an umbrella again")
    with Folder(path).writing() as store:
        store.db.run("UPDATE examples SET meta = '{}'")
    with pytest.raises(nearfit.StoreError, match="a row of its examples"):
        store.between(0, store.clock)


@pytest.fixture
def format_3(tmp_path):
    """What `flips.write_model` wrote while there were only sums of whole tables."""
    shutil.unpack_archive(Path(__file__).with_name("format-3.tar.xz"), tmp_path, filter="data")
    return tmp_path / "model"


def test_format_3_is_read_as_it_is_and_checked_whole(format_3, large):
    before = (file := one(format_3, EXAMPLES)).read_bytes()
    model = nearfit.load(format_3)
    assert len(list(model.examples())) == 99
    assert model.log() and file.read_bytes() == before
    flip(file, b'"c1"', 2)
    with pytest.raises(nearfit.StoreError, match="fails its checksum"):
        nearfit.load(format_3)


def test_format_3_has_its_rows_checked_after_its_first_change(format_3, large):
    before = (reader := nearfit.load(format_3)).log()
    nearfit.load(format_3).add(flips.ASKED[:1], ["c2"])
    assert (len(list(reader.examples())), reader.log()[1:]) == (100, before)
    flip(one(format_3, EXAMPLES), b'"c1"', 2)
    with pytest.raises(nearfit.StoreError, match="a row of its"):
        reader.rename_label("c1", "other")


def test_a_model_of_format_1_gets_a_checksum_at_its_first_change(tmp_path):
    path = shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "model")
    nearfit.load(path).remove(1)
    assert len(contents(path)) == 62
    flip(one(path, EXAMPLES), b"thick mist")
    with pytest.raises(nearfit.StoreError, match="fails its checksum"):
        nearfit.load(path)


def test_a_change_that_leaves_the_clock_alone_is_neither_damage_nor_a_restore(path):
    folder, other = Folder(path), Folder(path)
    opened = other.store()
    for value in ({"rate": 0.5}, {"rate": "½"}):
        with folder.writing() as store:
            store.db.set("note", value)
        assert Folder(path).store().db.get("note") == opened.db.get("note") == value
    with folder.writing() as store:
        store.db.run("DELETE FROM state WHERE name = 'note'")
    Folder(path).store().db.check()
    assert other.store() is opened
