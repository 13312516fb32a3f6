"""Clients that stall, and folders that go away."""

import shutil
import socket
import threading
from contextlib import ExitStack, suppress

import pytest

import nearfit
from nearfit.server import limits
from tests.server.kinds import small_map

HEAD = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
HEALTH = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"
VECTOR = [0.5] * 8


@pytest.fixture
def connect():
    def send(server, data):
        own = stack.enter_context(socket.create_connection(("127.0.0.1", server.port), 20))
        own.sendall(data)
        return own

    with ExitStack() as stack:
        yield send


@pytest.mark.parametrize(
    "rest", [b"Transfer-Encoding: chunked\r\n\r\n1\r\n{\r\n", b"Content-Length: 16000000\r\n\r\n{"]
)
def test_stalled_uploads_take_neither_the_queues_places_nor_its_room(serve, connect, until, rest):
    server = serve("score", requests=4)
    for _ in range(20):
        connect(server, HEAD + rest)
    until(lambda: server.metric("nearfit_queue_length") == 20)
    assert "value" in server.answer(VECTOR)


def test_when_room_is_short_the_upload_that_has_been_silent_longest_gives_way(
    serve, connect, until
):
    server, stalled = serve("score", body_bytes=1000, held_bytes=1990), []
    body = b'{"inputs": [%a]}' % VECTOR
    for count in (1, 2):
        stalled.append(connect(server, HEAD + b"Content-Length: 1000\r\n\r\n" + body.ljust(990)))
        until(lambda count=count: server.metric("nearfit_queue_length") == count)
    assert "value" in server.answer(VECTOR)
    assert b" 429 " in stalled[0].recv(100)
    stalled[1].sendall(b" " * 10)
    assert b" 200 " in stalled[1].recv(100)


@pytest.mark.parametrize(
    ("first", "drip"),
    [
        (b"", b""),
        (HEAD, b""),
        (HEAD + b"X-Slow: ", b"a"),
        (HEALTH + HEAD + b"X-Slow: ", b"a"),
        (HEAD + b"Content-Length: 99000000\r\n\r\n", b" "),
    ],
    ids=["silent", "half a header", "dripping", "after a reply", "after a refusal"],
)
def test_a_connection_that_brings_no_request_is_closed(serve, connect, monkeypatch, first, drip):
    monkeypatch.setattr(limits, "HEADER_SECONDS", 0.1)
    slow, closed = connect(serve("score"), first), False
    slow.settimeout(0.02)
    for _ in range(500):
        try:
            slow.sendall(drip)
            closed = not slow.recv(10_000)
        except (ConnectionError, TimeoutError) as error:
            closed = isinstance(error, ConnectionError)
        if closed:
            break
    assert closed


def test_a_slow_body_and_a_pause_between_requests_are_no_slow_header(serve, connect, monkeypatch):
    monkeypatch.setattr(limits, "HEADER_SECONDS", 0.2)
    server, body = serve("score"), b'{"inputs": [%a]}' % VECTOR
    slow = connect(server, HEAD + b"Content-Length: %d\r\n\r\n" % len(body))
    for data, wanted in ((body, b'"predictions"'), (HEALTH, b'"ok"')):
        assert not connect(server, b"").recv(1)  # The time for headers has run out meanwhile.
        slow.sendall(data)
        while wanted not in (part := slow.recv(100_000)):
            assert part


def test_a_client_that_reads_no_reply_loses_its_place_in_the_queue(
    serve, connect, monkeypatch, until
):
    monkeypatch.setattr(limits, "REPLY_SECONDS", 0.2)
    server, body = serve("score"), b'{"evidence": 60, "inputs": %a}' % ([VECTOR] * 300)
    deaf = connect(server, (HEAD + b"Content-Length: %d\r\n\r\n%s" % (len(body), body)) * 5)

    def is_dropped():
        with suppress(ConnectionError):
            return not deaf.send(b"\r\n")
        return True

    until(is_dropped)
    until(lambda: not server.metric("nearfit_queue_length"))


def empty(path):
    for file in path.rglob("*.s*"):  # of SQLite and safetensors
        file.unlink()
        file.touch()


@pytest.mark.parametrize("harm", [shutil.rmtree, empty])
@pytest.mark.parametrize(("kind", "value"), [("score", VECTOR), ("map", small_map()[0][0][0])])
def test_health_follows_the_folder(serve, tmp_path, until, kind, value, harm):
    server = serve(kind)
    backup, before = shutil.copytree(server.path, tmp_path / "backup"), server.answer(value)
    assert server.get("/health").json() == {"status": "ok"}
    harm(server.path)
    until(lambda: server.get("/health").status_code == 503)
    assert str(tmp_path) not in server.get("/health").text
    assert server.post("/predict", json={"inputs": [value]}).status_code == 503

    shutil.copytree(backup, server.path, dirs_exist_ok=True)
    until(lambda: server.get("/health").status_code == 200)
    assert server.answer(value) == before


def test_a_folder_of_models_is_healthy_while_it_holds_one(serve, folder, tmp_path, until):
    first, second = folder("score"), folder("map")
    server = serve(tmp_path)
    shutil.rmtree(first)
    assert server.get("/health").status_code == 200
    shutil.rmtree(second)
    until(lambda: server.get("/health").status_code == 503)


def test_health_does_not_wait_for_a_long_change(serve):
    server, inside, done = serve("score"), threading.Event(), threading.Event()

    def change():
        with server.service.handle.writing():
            inside.set()
            done.wait()

    threading.Thread(target=change).start()
    try:
        inside.wait()
        assert server.get("/health").status_code == 200
    finally:
        done.set()


def test_a_map_that_is_saved_over_the_served_one_is_taken_up(serve):
    server, (source, target, pairs) = serve("map"), small_map()
    nearfit.Map.fit(source, target, pairs[:50], method="ridge").save(server.path)
    assert server.get("/info").json()["pairs"] == 50
