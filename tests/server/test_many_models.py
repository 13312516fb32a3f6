"""A folder of models behind one server."""

import http.client
import shutil

import pytest

from tests.server.kinds import KINDS

FULL, READ = "full-" * 4, "read-" * 4


@pytest.fixture
def models(folder, tmp_path):
    (root := tmp_path / "models").mkdir()
    for name, kind in {"a": "class", "b é": "class", "c": "score", "words": "map"}.items():
        shutil.move(folder(kind), root / name)
    return root


def loaded(server):
    return [own["name"] for own in server.get("/models").json()["models"] if own["loaded"]]


def ask(server, name, value="hail"):
    return server.post(f"/models/{name}/predict", json={"inputs": [value]})


def test_each_model_is_loaded_on_demand_and_keeps_to_itself(serve, models):
    server = serve(models)
    assert loaded(server) == []
    server.post("/models/a/examples", json={"examples": [{"text": "hail", "label": "ice"}]})
    first, second = (ask(server, name).json()["predictions"][0] for name in ("a", "b é"))
    assert (first["label"], "ice" in second["scores"]) == ("ice", False)
    assert loaded(server) == ["a", "b é"]
    assert "value" in ask(server, "c", KINDS["score"].query).json()["predictions"][0]
    assert ask(server, "words", "s120").json()["predictions"][0]["label"] == "t120"
    assert server.get("/models/a", follow_redirects=True).url.path == "/models/a/"


def test_models_make_room_for_each_other_and_lose_nothing(serve, models):
    server = serve(models, cap=[1])
    server.post("/models/a/examples", json={"examples": [{"text": "hail", "label": "ice"}]})
    assert ask(server, "b é").is_success
    assert loaded(server) == ["b é"]
    assert ask(server, "a").json()["predictions"][0]["label"] == "ice"


def test_the_folder_can_change_while_it_is_served(serve, models):
    server = serve(models)
    assert ask(server, "a").is_success
    shutil.rmtree(models / "a")
    assert ask(server, "a").status_code == 404
    shutil.copytree(models / "c", models / "a")
    assert ask(server, "a", KINDS["score"].query).is_success
    (models / "b é" / "nearfit.json").write_text("{")
    assert ask(server, "b é").status_code == 503


def test_no_name_leads_outside_the_folder(serve, models, folder):
    shutil.move(folder(), outside := models.parent / "outside")
    (models / "link").symlink_to(outside)
    shutil.copytree(outside, models.parent, dirs_exist_ok=True)
    server = serve(models)
    for name in ("..", "%2e%2e", "..%2foutside", "../outside", "link", ".", "a%00", "x" * 5000):
        raw = http.client.HTTPConnection("127.0.0.1", server.port)
        raw.request("GET", f"/models/{name}/info")
        assert raw.getresponse().status == 404, name
        raw.close()
    assert loaded(server) == []


def test_tokens_guard_each_model_and_its_name(serve, models):
    server = serve(models, (FULL, READ))
    for path in ("/models", "/models/a/info", "/models/none/info", "/models/a/openapi.json"):
        assert server.get(path).status_code == 401
    assert server.get("/models/a/").status_code == server.get("/models/none/").status_code == 200
    server.headers["Authorization"] = f"Bearer {READ}"
    assert loaded(server) == []
    assert "text" not in ask(server, "a").json()["predictions"][0]["evidence"][0]
    assert server.get("/models/a/examples").status_code == 403
