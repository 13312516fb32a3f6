"""Several processes on one model folder."""

import pytest

import nearfit
from nearfit.store.folder import Folder
from nearfit.training.fit import Fitting
from tests.store import parts
from tests.store.parts import answers, contents


@pytest.fixture
def elsewhere(others, path):
    """Call a method of the model in another process, and wait for it."""
    return lambda *call, **keywords: others.submit(parts.call, path, *call, **keywords).result()


def test_a_reader_sees_anothers_changes_at_its_next_prediction(path, elsewhere):
    model = nearfit.load(path)

    def nearest():
        first = model.predict(["flakes cover the road"], method="vote")[0].evidence[0]
        return first.id, first.label

    before = nearest()
    (number,) = elsewhere("add", ["flakes cover the road"], ["snow"])
    assert nearest() == (number, "snow")
    elsewhere("rename_label", "snow", "ice")
    assert nearest() == (number, "ice")
    elsewhere("remove", number)
    assert nearest() == before


def test_a_reader_takes_up_anothers_refit(path, elsewhere):
    model = nearfit.load(path)
    model.add(["flakes cover the road"] * 2 + ["snow falls"], ["snow"] * 3)
    assert model.predict(["flakes"], method="base")[0].scores["snow"] < 1e-6
    elsewhere("refit", backup=False)
    assert model.predict(["flakes"], method="base")[0].scores["snow"] > 1e-3


def test_writers_at_once_lose_nothing(path, others):
    expected = contents(path)
    for job in [others.submit(parts.add_and_remove, path, name, 12) for name in "abc"]:
        expected |= job.result()
    assert len(expected) == 60 + 36
    assert contents(path) == expected
    (answer,) = nearfit.load(path).predict(["wet"], method="vote", k=1000, evidence=1000)
    assert sorted(item.id for item in answer.evidence) == sorted(expected)


def test_what_another_adds_and_removes_during_a_refit_is_kept(path, elsewhere, monkeypatch):
    train = Fitting.run

    def interrupted(*arguments, **keywords):
        elsewhere("add", ["flakes cover the road"], ["snow"])
        elsewhere("remove", 1)
        return train(*arguments, **keywords)

    monkeypatch.setattr(Fitting, "run", interrupted)
    model = nearfit.load(path)
    model.refit()
    for each in (model, nearfit.load(path)):
        (answer,) = each.predict(["flakes"], method="vote", k=100, evidence=100)
        assert sorted(item.id for item in answer.evidence) == list(range(2, 62))


def test_a_load_during_saves_gives_the_whole_old_model_or_the_whole_new(
    path, original, tmp_path, others
):
    other, target = nearfit.load(path), tmp_path / "target"
    other.rename_label("rain", "wet")
    other.remove(range(40, 61))
    other.refit()
    other.save(target)
    wholes = [answers(original), answers(path)]
    saving = others.submit(parts.save_in_turn, [original, path], target, 41)
    while not saving.done():
        assert answers(target) in wholes
    saving.result()
    assert answers(target) == wholes[0]


def test_saves_at_once_to_a_new_folder_leave_one_whole_model(original, tmp_path, others):
    target = tmp_path / "target"
    for job in [others.submit(parts.save_in_turn, [original], target, 2) for _ in range(3)]:
        job.result()
    assert answers(target) == answers(original)
    assert len(list(target.glob("*data-*"))) == 1


def test_a_save_survives_a_refit_that_erases_the_base_being_copied(
    path, tmp_path, elsewhere, monkeypatch
):
    def interrupted(*arguments):
        monkeypatch.undo()
        elsewhere("refit", backup=False)
        return Folder.base_files(*arguments)

    monkeypatch.setattr(Folder, "base_files", interrupted)
    nearfit.load(path).save(tmp_path / "copy")
    assert answers(tmp_path / "copy") == answers(path)


def test_a_forked_child_leaves_its_parents_unsaved_model_alone(path, others):
    assert others.submit(parts.fork_and_exit, path).result() == 0
