import re
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest

import nearfit
from nearfit.server import workers
from tests.samples import WHEN

LONG = "the rain keeps falling on the wet grey town and " * 30  # 300 words


def assert_alike(found, wanted):
    assert found["label"] == wanted["label"]
    assert found["scores"] == pytest.approx(wanted["scores"], abs=1e-4)


@contextmanager
def held_up(server, monkeypatch):
    """Keep every prediction from starting until the block ends. Gives a list of their sizes."""
    gate, predict, batches = threading.Event(), server.service.handle.predict, []

    def slow(inputs, plan):
        batches.append(len(inputs))
        gate.wait()
        return predict(inputs, plan)

    monkeypatch.setattr(server.service.handle, "predict", slow)
    try:
        yield batches
    finally:
        gate.set()


@contextmanager
def meanwhile(work, clients):
    """Repeat some work on several threads throughout a block, and raise what they raise."""
    stop = threading.Event()

    def repeat():
        work()
        while not stop.is_set():
            work()

    with ThreadPoolExecutor(clients) as pool:
        running = [pool.submit(repeat) for _ in range(clients)]
        try:
            yield
        finally:
            stop.set()
    for own in running:
        own.result()


def test_sixteen_clients_get_the_answers_that_one_would(server):
    texts = [f"{sky} {when}" for sky in ("drizzly", "hot", "fog") for when in WHEN]
    texts += ["late parcel", 2 * LONG]
    wanted = {text: server.answer(text) for text in texts}

    def client(number):
        for text in texts[number:] + texts[:number]:
            assert_alike(server.answer(text), wanted[text])

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(client, range(16)))


def test_an_answer_does_not_depend_on_its_company_or_on_earlier_requests(server):
    alone = server.answer("late parcel")
    assert_alike(server.answers([LONG, "late parcel"])[1], alone)
    server.answers([f"parcel {n} in the sun" for n in range(50)])
    assert_alike(server.answer("late parcel"), alone)


def test_writes_during_predictions_are_all_kept_and_removed_ones_are_never_cited(server):
    removed = []

    def predict():
        gone = set(removed)
        cited = server.answer("hail storm number", evidence=100)["evidence"]
        assert not gone & {item["id"] for item in cited}

    with meanwhile(predict, 4):
        for first in range(0, 200, 4):
            new = [{"text": f"hail storm {first + n}", "label": "ice"} for n in range(4)]
            number = server.post("/examples", json={"examples": new}).json()["ids"][0]
            assert server.delete(f"/examples/{number}").status_code == 200
            removed.append(number)
    assert server.count() == 60 + 150


def test_waiting_requests_share_a_batch_and_one_too_many_is_refused(serve, monkeypatch, until):
    server = serve(requests=4)
    with ThreadPoolExecutor(4) as pool, held_up(server, monkeypatch) as batches:
        replies = [pool.submit(server.answer, "drizzle")]
        until(lambda: batches)
        replies += [pool.submit(server.answer, text) for text in ("rain", "sunshine", "wet")]
        until(lambda: server.metric("nearfit_queue_length") == 4)
        refusal = server.post("/predict", json={"inputs": ["rain"]})
        assert (refusal.status_code, refusal.headers["Retry-After"]) == (429, "1")
        assert server.get("/health").status_code == 200
    assert [reply.result()["label"] for reply in replies] == ["rain", "rain", "sun", "rain"]
    assert batches == [1, 3]


def test_a_budget_counts_the_wait_in_the_queue(server, monkeypatch, until):
    with ThreadPoolExecutor(3) as pool, held_up(server, monkeypatch) as batches:
        pool.submit(server.answer, "drizzle", budget="600s")
        until(lambda: batches)
        short, long = (pool.submit(server.answer, "wet", budget=b) for b in ("200ms", "600s"))
        until(lambda: server.metric("nearfit_queue_length") == 3)
        time.sleep(0.2)
    assert (short.result()["rung"], short.result()["stopped_early"]) == ("base", True)
    assert long.result()["adapted"]
    assert "stopped_early" not in long.result()


def test_a_body_that_is_too_large_or_too_slow_is_refused(serve):
    server, headers = serve(body_bytes=1000, body_seconds=0.2), {"Content-Type": "application/json"}
    for content in (b" " * 1001, iter([b" " * 600] * 2)):
        assert server.post("/predict", content=content, headers=headers).status_code == 413
    with socket.create_connection(("127.0.0.1", server.port)) as slow:
        slow.sendall(
            b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
            b"Content-Length: 9\r\n\r\n{"
        )
        assert b" 408 " in slow.recv(100)


def test_a_refit_is_swapped_in_with_no_failed_request_and_no_lost_write(server, until):
    for when in WHEN:
        server.add(text=f"snow and frost {when}", label="snow")
    assert server.answer("snow and frost")["base"]["label"] != "snow"
    with meanwhile(lambda: server.answer("drizzle"), 1):
        assert server.post("/refit").status_code == 202
        assert server.post("/refit").status_code == 409
        server.add(text="hail", label="ice")
        until(lambda: server.get("/info").json()["refit"]["state"] != "running")
    assert server.get("/info").json()["refit"] == {"state": "done"}
    assert server.answer("snow and frost")["base"]["label"] == "snow"
    assert server.answer("hail")["label"] == "ice"


def test_the_command_finishes_what_it_accepted_before_it_stops(folder, until):
    path = folder("score")
    body = b'{"examples": [{"vector": [1, 2, 3, 4, 5, 6, 7, 8], "value": 1}]}'
    command = [sys.executable, "-m", "nearfit", "serve", path, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = re.search(r"http://(127.0.0.1):(\d+)", process.stderr.readline())
            with httpx.Client(base_url=address[0], trust_env=False) as client:
                example = {"vector": [0.5] * 8, "value": 2}
                assert client.post("/examples", json={"examples": [example]}).is_success
                assert nearfit.load(path).info()["examples"] == 61  # Another process sees it.
                late = socket.create_connection((address[1], int(address[2])))
                late.sendall(
                    b"POST /examples HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json"
                    b"\r\nContent-Length: %d\r\n\r\n" % len(body)
                )
                until(lambda: "nearfit_queue_length 1" in client.get("/metrics").text)
            process.send_signal(signal.SIGTERM)
            with late:
                time.sleep(0.3)  # The server has begun to stop when the body comes.
                late.sendall(body)
                assert b" 200 " in late.recv(100)
            assert process.wait(60) == 0
        finally:
            process.kill()
    assert nearfit.load(path).info()["examples"] == 62


def test_a_workers_thread_ends_when_idle_and_another_takes_the_next_work(monkeypatch):
    monkeypatch.setattr(workers, "IDLE_SECONDS", 0.01)
    worker = workers.Worker("test")
    first = worker.submit(threading.current_thread).result()
    first.join(60)
    assert not first.is_alive()
    order = []
    for number in range(50):
        worker.submit(order.append, number)
    worker.close()
    assert order == list(range(50))
