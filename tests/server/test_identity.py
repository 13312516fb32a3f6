"""A request that names a model reaches that model or none."""

import shutil
import tarfile
from pathlib import Path

import pytest

import nearfit
from nearfit.api import reverting
from nearfit.store.folder import Folder
from nearfit.store.history import Author, OtherModel, Terms

HAIL = {"examples": [{"text": "hail", "label": "rain"}]}
REQUESTS = [
    ("POST", "/examples", HAIL),
    ("PATCH", "/examples/3", {"label": "sun", "version": 0}),
    ("DELETE", "/examples/3", None),
    ("POST", "/changes/1/undo", None),
    ("POST", "/labels", {"name": "fog"}),
    ("POST", "/refit", None),
    ("GET", "/examples/3", None),
]


def naming(model):
    return {"Nearfit-Model": model}


def replace(server):
    other = nearfit.load(shutil.copytree(server.path, server.path.with_name("other")))
    other.save(server.path, overwrite=True)


def test_a_request_for_a_model_that_was_replaced_changes_nothing(server):
    identity = server.get("/info").json()["identity"]
    assert server.post("/examples", json=HAIL, headers=naming(identity)).is_success
    assert server.get("/info").json()["identity"] == identity

    replace(server)
    for method, path, body in REQUESTS:
        assert server.request(method, path, json=body, headers=naming(identity)).status_code == 412
    info = server.get("/info").json()
    assert (info["change"], info["refit"]["state"]) == (1, "idle")
    assert server.delete("/examples/3", headers=naming(info["identity"])).is_success


def test_a_change_that_waits_for_its_turn_is_checked_in_its_transaction(server):
    by = Author(terms=Terms(model=server.get("/info").json()["identity"]))
    replace(server)
    with pytest.raises(OtherModel):
        reverting.remove(server.service.handle, [3], by=by)
    assert server.count() == 60


def test_a_revision_tells_a_restored_backup_that_gave_the_id_to_another_example(server, tmp_path):
    identity, (file,) = server.get("/info").json()["identity"], server.path.glob("*/examples.*")
    backup = shutil.copy(file, tmp_path / "backup")
    reply = server.post("/examples", json=HAIL, headers=naming(identity))
    revision = reply.headers["Nearfit-Model"]
    server.add(text="mist", label="rain")
    assert server.get("/examples/61", headers=naming(revision)).is_success

    shutil.copy(backup, file)
    assert [server.add(text="sleet", label="rain")] == reply.json()["ids"]
    assert server.delete("/examples/61", headers=naming(revision)).status_code == 412
    for nonsense in ("", f"{identity}.1", f"{identity}.x.y", f"{identity}.{'9' * 30}.0"):
        assert server.get("/info", headers=naming(nonsense)).status_code == 412


def test_an_erasure_can_name_the_version_that_was_seen(server):
    server.patch("/examples/3", json={"text": "another text", "version": 0})
    assert server.delete("/examples/3?version=0").status_code == 409
    assert server.delete("/examples/3?version=1").is_success


def test_older_formats_have_an_identity_with_nothing_written(tmp_path):
    stored = Path(__file__).parent.parent / "store"
    shutil.copytree(stored / "format-1", tmp_path / "format-1")
    with tarfile.open(stored / "format-2.tar.xz") as archive:
        archive.extractall(tmp_path / "format-2", filter="data")

    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    before, folders = files(), [Folder(path.parent) for path in tmp_path.rglob("nearfit.json")]
    revisions = [(log := f.store().history).revision(log.identity) for f in folders]
    assert len(set(revisions)) == len(folders) > 1
    assert files() == before
    for folder, revision in zip(folders, revisions, strict=True):
        with folder.writing() as store:  # This raises its format.
            store.db.tick()
        assert folder.store().history.revision(revision) != revision
