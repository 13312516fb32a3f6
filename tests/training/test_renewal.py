"""The global fit renews itself as the memory grows, and every promise holds meanwhile."""

import shutil
import signal
import subprocess
import sys
import threading
import zlib

import numpy as np
import pytest
from safetensors.numpy import load_file

import nearfit
from nearfit.model.memory.memory import Memory
from nearfit.training import renewal
from tests import samples

FIRST, ASKED = samples.products(40, 0), samples.products(300, 2)
KILLED = """
import importlib, os, signal, sys, nearfit
from tests import samples
module, _, name = sys.argv[2].rpartition(".")
setattr(importlib.import_module(module), name, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
nearfit.load(sys.argv[1]).add(*samples.products(600, 1))
"""


@pytest.fixture
def path(tmp_path):
    nearfit.fit(*FIRST).save(tmp_path / "model")
    return tmp_path / "model"


def scores(model, method="single"):
    return np.array([answer.scores["same"] for answer in model.predict(ASKED[0], method=method)])


def renewals(path):
    return {folder.name for folder in path.glob("data-*/renewal-*")}


def test_it_learns_what_neither_the_base_nor_the_neighbours_can(path):
    model, other = nearfit.load(path), nearfit.load(path)
    base = scores(other, "base")
    model.add(*samples.products(3000, 1))
    found = other.evaluate(*ASKED)["methods"]
    assert found["single"]["score"] > 0.1 + max(found["vote"]["score"], found["base"]["score"])
    assert other.info()["settings"]["global"] > 0
    assert (scores(other, "base") == base).all()


def test_a_copy_and_a_model_without_its_cache_answer_alike(path):
    (model := nearfit.load(path)).add(*samples.products(600, 1))
    model.save(copy := path.with_name("copy"))
    wanted = scores(model)
    shutil.rmtree(next(path.glob("data-*/cache")))
    for own in (path, copy):
        np.testing.assert_allclose(scores(nearfit.load(own)), wanted, atol=1e-4)


def test_a_few_more_examples_bring_no_renewal_and_count_at_once(path):
    (model := nearfit.load(path)).add(*samples.products(1500, 1))
    before, (query, *_) = renewals(path), ASKED[0]
    other = "same" if model.predict([query])[0].label == "apart" else "apart"
    model.add([query + 0.01], [other])
    assert (model.predict([query])[0].label, renewals(path)) == (other, before)


def test_taking_back_an_add_takes_back_its_renewal(path):
    model = nearfit.load(path)
    for seed in (1, 3):
        before, kept = scores(model), renewals(path)
        ids = model.add(*samples.products(600, seed))
        assert len(renewals(path) - kept) == 1
        model.remove(ids)
        assert renewals(path) == kept
        np.testing.assert_allclose(scores(model), before, atol=1e-4)
        model.add(*samples.products(600, seed))


def test_an_erased_example_leaves_no_word_in_the_global_fit(encoder, tmp_path):
    texts, spans = samples.trips()
    nearfit.fit(texts, spans, encoder=encoder, frozen=True).save(path := tmp_path / "model")
    model, secret = nearfit.load(path), "Zorblatt left Oslo"
    more = [secret, *(text + end for end in (" again", " too") for text in texts)]
    ids = model.add(more, [samples.marked(secret, PER="Zorblatt"), *spans, *spans])

    def known(word):
        files = path.glob("data-*/renewal-*/*.safetensors")
        tables = [own for f in files for name, own in load_file(f).items() if "ngrams" in name]
        return any(zlib.crc32(f"w{word}".encode()) in own for own in tables)

    assert known("zorblatt")
    model.remove(ids[0])
    assert (known("zorblatt"), known("again")) == (False, True)


@pytest.mark.parametrize(
    "within", ["nearfit.training.trainer.Adam", "nearfit.store.examples.write_bases"]
)
def test_a_renewal_that_is_killed_loses_nothing(path, within):
    done = subprocess.run([sys.executable, "-c", KILLED, path, within])
    assert done.returncode == -signal.SIGKILL
    model = nearfit.load(path)
    assert model.info()["examples"] == 640
    assert model.predict(samples.products(600, 1)[0][-1:] + 0.01)[0].evidence[0].id == 640
    left = renewals(path)
    model.add(*samples.products(1, 3))
    assert len(renewals(path)) == 1
    assert not renewals(path) & left


def test_what_dev_examples_chose_outlasts_changes_and_renewals(path):
    model, row = nearfit.load(path), {"key": "own", "vector": ASKED[0][0] + 1}
    model.add([row | {"label": "same"}])
    model.tune(samples.products(100, 4))
    model.add([row | {"label": "apart"}])
    before = scores(model)
    model.remove(model.add(*samples.products(1, 5)))
    np.testing.assert_allclose(scores(model), before, atol=1e-4)
    chosen, kept = model.info()["settings"], renewals(path)
    model.add(*samples.products(200, 6))
    assert renewals(path) != kept
    assert model.info()["settings"] == chosen != model.tune()


def test_threads_that_pass_the_mark_together_renew_once(path, monkeypatch):
    model, runs, run, added = nearfit.load(path), [], renewal.refitted, threading.Semaphore(0)

    def counted(*arguments):
        runs.append(all(added.acquire(timeout=60) for _ in range(3)))
        return run(*arguments)

    def add(seed):
        model.add(*samples.products(40, seed))
        added.release()

    monkeypatch.setattr(renewal, "refitted", counted)
    threads = [threading.Thread(target=add, args=(seed,)) for seed in range(10, 14)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert (runs, model.info()["examples"]) == ([True], 200)


def test_a_renewal_that_fails_says_so_and_waits_for_more_examples(path, monkeypatch, caplog):
    runs = []

    def failing(*_):
        runs.append(1)
        raise MemoryError

    monkeypatch.setattr(renewal, "refitted", failing)
    for count, seed in ((40, 10), (1, 11), (1, 12)):
        nearfit.load(path).add(*samples.products(count, seed))
    assert (len(runs), caplog.text.count("out of memory). It is tried again after 32")) == (1, 1)
    monkeypatch.undo()
    nearfit.load(path).add(*samples.products(32, 13))
    assert renewals(path)


def test_readers_do_not_wait_while_a_renewal_is_loaded(path, monkeypatch):
    model, start, answers = nearfit.load(path), Memory.__init__, []
    model.predict(ASKED[0][:1])

    def meanwhile(*arguments):
        reader = threading.Thread(target=lambda: answers.extend(model.predict(more[0][-1:] + 0.01)))
        reader.start()
        reader.join(20)
        assert [answer.evidence[0].id for answer in answers] == [80]
        start(*arguments)

    monkeypatch.setattr(Memory, "__init__", meanwhile)
    model.add(*(more := samples.products(40, 10)))
    assert answers


def test_a_global_fit_is_kept_for_labels_that_the_base_never_saw():
    vectors, labels = samples.products(1600, 0)
    model = nearfit.fit(samples.products(4, 2)[0], ["one", "other"] * 2)
    model.add(vectors, labels)
    fresh, truth = samples.products(400, 1)
    retrained = nearfit.fit(vectors, labels).evaluate(fresh, truth)["methods"]["single"]["score"]
    assert model.info()["settings"]["global"] > 0
    assert model.evaluate(fresh, truth)["methods"]["single"]["score"] > retrained - 0.03
