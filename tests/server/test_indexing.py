"""Answers go on while the index is extended."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nearfit
from nearfit.model.memory import memory, units
from tests import samples

ROWS, WIDTH = 1000, 8


def rows(count, seed):
    vectors, groups = samples.clusters(count, seed, WIDTH)
    return vectors, [f"c{group}" for group in groups]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(memory, "INDEX_FROM", ROWS // 2)
        patch.setattr(memory, "MOST_UNINDEXED", 20 * WIDTH)
        patch.setattr(units, "UNITS_PER_CANDIDATE", 1)
        patch.setattr("nearfit.core.devices.gpu", lambda: None)
        nearfit.fit(*rows(ROWS, 0)).save(path := tmp_path_factory.mktemp("indexed") / "model")
        yield path


@pytest.fixture
def held_up(monkeypatch):
    """Give the events that an extension has begun, and that it may end."""
    begun, may_end, link = threading.Event(), threading.Event(), memory.link

    def slow(*arguments):
        begun.set()
        assert may_end.wait(20), "The answers waited."
        return link(*arguments)

    monkeypatch.setattr(memory, "link", slow)
    yield begun, may_end
    may_end.set()


@pytest.mark.parametrize(
    ("adder", "count"), [("thread", 100), ("other", 100), ("thread", 400)], ids=str
)
def test_threads_find_the_new_examples_meanwhile(saved, copy_of, held_up, until, adder, count):
    """The largest change also brings a renewal."""
    (begun, may_end), (vectors, labels) = held_up, rows(count, 1)
    model = nearfit.load(path := copy_of(saved))
    model.predict(vectors[:1])
    with ThreadPoolExecutor(1) as pool:
        adding = pool.submit(
            (model if adder == "thread" else nearfit.load(path)).add, vectors, labels
        )
        assert begun.wait(20)
        found = [answer.evidence[0].id for answer in model.predict(vectors[:20] + 1e-3)]
        may_end.set()
    assert found == adding.result()[:20]
    until(lambda: model._handle.snapshot().view.units.index.size == ROWS + count)


def test_a_server_finds_the_new_examples_meanwhile(saved, copy_of, serve, held_up):
    (begun, may_end), (vectors, labels) = held_up, rows(100, 1)
    server = serve(copy_of(saved))
    new = [{"vector": v.tolist(), "label": label} for v, label in zip(vectors, labels, strict=True)]
    with ThreadPoolExecutor(1) as pool:
        adding = pool.submit(server.post, "/examples", json={"examples": new})
        assert begun.wait(20)
        answer = server.answer(np.add(vectors[7], 1e-3).tolist())
        may_end.set()
    assert answer["evidence"][0]["id"] == adding.result().json()["ids"][7]
    assert server.service.handle.snapshot().view.units.index.size == ROWS + 100
