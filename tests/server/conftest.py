import threading
import time
from contextlib import ExitStack

import httpx
import pytest

from nearfit.server import running
from nearfit.server.access import Tokens
from nearfit.server.app import create_app
from nearfit.server.limits import Limits
from tests.server import kinds


class Served(httpx.Client):
    """A real server on a free loopback port, and a client of it."""

    def __init__(self, path, tokens, limits):
        self.path, self.service = path, running.open_service(path)
        self._listener = running.bind("127.0.0.1", 0)
        self._listener.listen()
        self._server = running.http_server(create_app(self.service, tokens, limits))
        self._thread = threading.Thread(target=self._server.run, args=([self._listener],))
        self.port = self._listener.getsockname()[1]
        self._thread.start()
        # With no TLS in play, loading the certificates would only slow each test.
        super().__init__(
            base_url=f"http://127.0.0.1:{self.port}", timeout=60, trust_env=False, verify=False
        )

    def stop(self):
        self._server.should_exit = True
        self._thread.join()
        self.service.close()

    def answers(self, inputs, **options):
        reply = self.post("/predict", json={"inputs": inputs, **options})
        assert reply.status_code == 200, reply.text
        return reply.json()["predictions"]

    def answer(self, value, **options):
        return self.answers([value], **options)[0]

    def add(self, **example):
        reply = self.post("/examples", json={"examples": [example]})
        assert reply.status_code == 200, reply.text
        return reply.json()["ids"][0]

    def count(self):
        return self.get("/info").json()["examples"]

    def metric(self, name):
        lines = self.get("/metrics").text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(name))


@pytest.fixture
def folder(encoder, tmp_path_factory, copy_of):
    return lambda name="class": copy_of(kinds.fitted(name, encoder, tmp_path_factory), name)


@pytest.fixture
def serve(folder):
    with ExitStack() as stack:

        def start(name="class", tokens=(), **limits):
            served = stack.enter_context(Served(folder(name), Tokens(*tokens), Limits(**limits)))
            stack.callback(served.stop)
            return served

        yield start


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture
def until():
    def wait(condition):
        give_up = time.monotonic() + 60
        while not (found := condition()):
            assert time.monotonic() < give_up, "This never came true."
            time.sleep(0.02)
        return found

    return wait
