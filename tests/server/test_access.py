import socket

import pytest

from nearfit.cli import main
from nearfit.core.errors import InputError
from nearfit.server.access import Tokens
from tests import samples
from tests.server.kinds import KINDS

FULL, READ = "full-" * 4, "read-" * 4
NEW = {"examples": [{"text": "hail", "label": "ice"}]}
OF_THE_MEMORY = [
    ("GET", "/examples"), ("POST", "/examples"), ("DELETE", "/examples/1"), ("POST", "/labels"),
    ("GET", "/suspects"), ("POST", "/refit"), ("GET", "/page/pictures/1"),
    ("POST", "/page/corrections"), ("POST", "/page/matches"), ("POST", "/page/inputs"),
    ("GET", "/examples/1"), ("PATCH", "/examples/1"), ("GET", "/changes"),
    ("POST", "/changes/1/undo"), ("POST", "/page/confirmations"), ("GET", "/page/effects/1"),
    ("GET", "/page/likely/1"), ("POST", "/page/stored"),
]  # fmt: skip


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def test_a_host_that_others_can_reach_needs_a_token():
    with pytest.raises(InputError, match="NEARFIT_TOKEN"):
        Tokens.for_host("0.0.0.0", {})
    assert Tokens.for_host("0.0.0.0", {"NEARFIT_TOKEN": FULL}).full == FULL
    assert Tokens.for_host("::1", {}).full is None


@pytest.mark.parametrize("tokens", [("short",), ("",), (None, READ), (READ, READ)])
def test_tokens_that_would_protect_nothing_are_refused(tokens):
    with pytest.raises(InputError):
        Tokens(*tokens)


def test_each_token_opens_only_its_own_routes(serve):
    server = serve(tokens=(FULL, READ))
    for method, path in [*OF_THE_MEMORY, ("POST", "/predict"), ("GET", "/info")]:
        for headers in ({}, bearer(FULL[:-1]), {"Authorization": FULL}):
            assert server.request(method, path, headers=headers).status_code == 401
    for method, path in OF_THE_MEMORY:
        assert server.request(method, path, headers=bearer(READ)).status_code == 403
    assert server.get("/health").status_code == 200
    assert server.post("/examples", json=NEW, headers=bearer(FULL)).json()["ids"] == [61]


@pytest.mark.parametrize("name", ["class", "entities", "pair"])
def test_the_read_only_token_sees_no_stored_text(serve, name):
    server, kind = serve(name, (FULL, READ)), KINDS[name]
    server.headers.update(bearer(FULL))
    stored = {field: f"{text} secret" for field, text in kind.fields.items()}
    server.add(**stored, **kind.correction, key="secret key", meta={"note": "secret"})
    server.post("/labels", json={"name": "rain", "description": "secret"})
    query = stored["text"][:-7] if name != "pair" else kind.query
    assert "secret" in str(server.answer(query, evidence=100))

    server.headers.update(bearer(READ))
    answer = server.answer(query, evidence=100)
    assert answer["evidence"][0]["weight"]
    seen = str(answer) + server.get("/info").text + server.get("/openapi.json").text
    twin = list(stored.values()) if name == "pair" else stored["text"]
    assert server.post("/page/predict", json={"input": twin}).json()["twin"] is None
    assert not [word for word in ("secret", "pouring", "lives in") if word in seen]


def test_the_read_only_token_sees_no_source_of_a_map(serve):
    server = serve("map", (FULL, READ))
    server.headers.update(bearer(READ))
    assert set(server.answer("s120")["evidence"][0]) == {"label", "similarity"}


def test_a_page_of_another_origin_can_neither_read_nor_change(server):
    for headers in (
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": "rebound.invalid", "Sec-Fetch-Site": "same-origin"},
    ):
        for method in ("GET", "POST", "OPTIONS"):
            reply = server.request(method, "/examples", json=NEW, headers=headers)
            assert reply.status_code == 403
            assert "access-control-allow-origin" not in reply.headers
    as_a_form = server.post("/examples", json=NEW, headers={"Content-Type": "text/plain"})
    assert (as_a_form.status_code, server.count()) == (415, 60)
    ours = {"Origin": f"http://127.0.0.1:{server.port}"}
    assert server.post("/examples", json=NEW, headers=ours).status_code == 200


def test_no_request_reads_a_path_or_fetches_a_url(serve, tmp_path):
    server, picture = serve("image"), tmp_path / "disc.png"
    samples.shape("disc", 1).save(picture)
    with socket.create_server(("127.0.0.1", 0)) as bait:
        url = f"http://127.0.0.1:{bait.getsockname()[1]}/disc.png"
        for value in (str(picture), picture.as_uri(), url, {"path": str(picture)}):
            assert server.post("/predict", json={"inputs": [value]}).status_code == 422
            example = {"image": value, "label": "disc"}
            assert server.post("/examples", json={"examples": [example]}).status_code == 422
        bait.setblocking(False)
        with pytest.raises(BlockingIOError):
            bait.accept()
    upload = {"params": {"name": "a.csv"}, "headers": {"Content-Type": "application/octet-stream"}}
    assert server.post("/page/inputs", content=f"image\n{picture}\n", **upload).status_code == 422
    assert server.get("/static/%2e%2e/access.py").status_code == 404


def test_the_command_explains_a_taken_port_and_a_missing_model(tmp_path, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["serve", str(tmp_path), "--port", str(taken.getsockname()[1])]) == 2
    assert "another --host or --port" in capsys.readouterr().err
    assert main(["serve", str(tmp_path / "nothing"), "--port", "0"]) == 2
    assert "nothing" in capsys.readouterr().err
