import asyncio
import shutil
import threading
import time
from contextlib import ExitStack
from functools import cache

import httpx
import pytest
from starlette.responses import Response

from nearfit.server import running
from nearfit.server.access import Tokens
from nearfit.server.app import create_app
from nearfit.server.limits import Limits
from tests.server import browser, kinds


class Network:
    """Stands between a server and its clients, and holds up or loses replies.

    `open` and `losses` are for the replies to changes, and `answers` holds up those to /predict.
    `delays` gives the seconds that each of either sort takes.
    """

    def __init__(self, app):
        self.app, self.open, self.losses = app, threading.Event(), iter(())
        self.answers, self.delays, self.closing = threading.Event(), iter(()), False
        self.open.set()
        self.answers.set()

    async def __call__(self, scope, receive, send):
        questions = "/matches", "/inputs", "/ranking", "/stored", "/pictures"
        if scope["method"] == "GET" or scope["path"].endswith(questions):
            return await self.app(scope, receive, send)
        held = []

        async def hold(message):
            held.append(message)

        await self.app(scope, receive, hold)
        gate = self.answers if scope["path"].endswith("/predict") else self.open
        await asyncio.sleep(next(self.delays, 0))
        while not (gate.is_set() or self.closing):
            await asyncio.sleep(0.01)
        if gate is self.open and next(self.losses, False):
            return await Response(status_code=504)(scope, receive, send)
        for message in held:
            await send(message)


class Served(httpx.Client):
    """A real server on a free loopback port, and a client of it."""

    def __init__(self, path, tokens, limits, *cap):
        self.path, self.service = path, running.open_service(path, *cap)
        self._listener = running.bind("127.0.0.1", 0)
        self._listener.listen()
        self.network = Network(create_app(self.service, tokens, limits))
        self._server = running.http_server(self.network)
        self._thread = threading.Thread(target=self._server.run, args=([self._listener],))
        self.port = self._listener.getsockname()[1]
        self._thread.start()
        # With no TLS in play, loading the certificates would only slow each test.
        super().__init__(
            base_url=f"http://127.0.0.1:{self.port}", timeout=60, trust_env=False, verify=False
        )

    def stop(self):
        self.network.closing = True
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

    def stored(self):
        """Give the examples that came after the fit, oldest first."""
        logged = {e["id"] for c in self.get("/changes").json()["changes"] for e in c["examples"]}
        found = self.get("/examples", params={"limit": 1000}).json()["examples"]
        return [example for example in found[::-1] if example["id"] in logged]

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

        def start(name="class", tokens=(), cap=(), **limits):
            path = folder(name) if isinstance(name, str) else name
            served = stack.enter_context(Served(path, Tokens(*tokens), Limits(**limits), *cap))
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


@pytest.fixture(scope="module")
def browsers():
    with ExitStack() as stack:

        @cache
        def started(name, _=0):
            if not shutil.which(browser.DRIVERS[name]):
                pytest.skip(f"Install {name} and {browser.DRIVERS[name]}.")
            return stack.enter_context(getattr(browser, name.title())())

        yield started


@pytest.fixture
def page(browsers, request):
    """Chromium, unless a test asks for each browser in turn."""
    yield (own := browsers(getattr(request, "param", "chromium")))
    assert not own.complaints()
    own.resize(1280, 900)
