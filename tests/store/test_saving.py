"""Saves, full disks and kills."""

import gc
import stat
import subprocess
import sys
from pathlib import Path

import pytest

import nearfit
from tests import samples
from tests.store import parts
from tests.store.parts import answers, contents, one

ROOMS = [0, 3_000, 30_000, 66_000, 100_000, 10_000_000]  # bytes


def test_a_saved_model_gives_the_same_answers_in_another_process(tiny_encoder, tmp_path, others):
    model = nearfit.fit(*samples.weather(), encoder=tiny_encoder, epochs=1)
    before = answers(model)
    model.save(tmp_path / "model")
    assert list(contents(tmp_path / "model").values()) == list(zip(*samples.weather(), strict=True))
    after = others.submit(answers, tmp_path / "model").result()
    assert after == [(*a[:2], pytest.approx(a[2], abs=1e-6)) for a in before]


def test_a_save_does_not_replace_a_copy_that_has_changed_unless_asked(path, original):
    nearfit.load(path).add(["hail"], ["rain"])
    with pytest.raises(nearfit.StoreError, match="overwrite=True"):
        nearfit.load(original).save(path)
    assert len(contents(path)) == 61
    nearfit.load(original).save(path, overwrite=True)
    assert len(contents(path)) == 60


def test_a_save_keeps_the_users_other_files(path, original):
    (path / "README.md").write_text("ours")
    nearfit.load(original).save(path)
    assert (path / "README.md").read_text() == "ours"


def test_a_folder_may_have_any_name(path, tmp_path):
    odd = tmp_path / "new parent" / "file:50% é?#[1]*"
    nearfit.load(path).save(odd)
    assert answers(odd) == answers(path)


def test_the_copy_of_a_read_only_model_can_be_changed(path, tmp_path):
    for file in path.rglob("*"):
        if file.is_file():
            file.chmod(0o444)
    nearfit.load(path).save(tmp_path / "copy")
    assert all(file.stat().st_mode & stat.S_IWUSR for file in (tmp_path / "copy").rglob("*"))


def test_a_first_save_that_was_killed_at_its_last_step_can_be_made_again(path, original):
    (path / "nearfit.json").rename(path / ".draft-00000000-nearfit.json")
    nearfit.load(original).save(path)
    assert {entry.name for entry in path.glob("*")} - {".lock"} == {
        "nearfit.json",
        one(path, "data-*").name,
    }


@pytest.mark.parametrize(
    "change",
    [
        ("add", [f"hail {'x' * 300} {n}" for n in range(60)], ["ice"] * 60),
        ("remove", list(range(1, 40))),
        ("rename_label", "sun", "shine"),
        ("refit",),
        ("tune", ([f"{text} now" for text in samples.weather()[0]], samples.weather()[1])),
    ],
    ids=lambda change: change[0],
)
def test_on_a_full_disk_a_change_is_refused_and_the_model_stays_as_it_was(path, others, change):
    def state():
        return nearfit.load(path).info(), contents(path), answers(path), sorted(path.rglob("base*"))

    before, refusals = state(), 0
    for room in ROOMS:
        refusal = others.submit(parts.call_with_room, room, path, *change).result()
        if not refusal:
            break
        refusals += 1
        assert "disk has room" in refusal
        assert state() == before
    assert 0 < refusals < len(ROOMS)
    assert state() != before


@pytest.mark.parametrize("room", ROOMS[:3])
def test_on_a_full_disk_a_save_leaves_the_old_model_or_none(path, original, others, room):
    before = sorted(path.parent.rglob("*"))
    for target in (path, path.with_name("new")):
        refusal = others.submit(parts.call_with_room, room, original, "save", target).result()
        assert "disk has room" in refusal
    assert sorted(path.parent.rglob("*")) == before
    assert answers(path) == answers(original)


def test_on_a_full_disk_a_model_with_no_cache_still_answers(path, others):
    one(path, "data-*/cache/*/rows.sqlite").unlink()
    assert others.submit(parts.call_with_room, 0, path, "predict", parts.QUERIES).result() is None


def test_a_killed_change_is_wholly_there_or_wholly_absent():
    command = [sys.executable, "-m", "benchmarks.kills", "--kills", "12"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "12 kills: nothing lost" in done.stdout


def test_changes_that_came_after_the_last_save_are_named_at_exit(tmp_path):
    code = """
import sys, nearfit
from tests import samples
vectors, groups = samples.clusters()
def changed(*steps):
    model = nearfit.fit(vectors, groups)
    for step in steps:
        model.save(step) if step else model.add(vectors[:1] + len(model.log()), ["new"], by="Ann")
    return model
lost, kept, copy = (f"{sys.argv[1]}/{name}" for name in ("lost", "kept", "copy"))
models = [changed(None, lost, None), changed(kept, None, kept), changed(None), nearfit.load(kept)]
models[-1].save(copy)
models[-1].remove(1)
"""
    done = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("after it was saved")) == (0, 1)
    assert f"{tmp_path / 'lost'} lacks change 2 (add by Ann" in done.stderr
    assert "change 1" not in done.stderr


def test_a_model_that_is_dropped_names_them_too(tmp_path):
    (model := nearfit.fit(*samples.clusters())).save(tmp_path / "model")
    for number in range(1, 6):
        model.remove(number)
    with pytest.warns(UserWarning, match=r"lacks change 5 \(remove.* and 2 before them"):
        del model
        gc.collect()
