"""`predict --ray`, on a real cluster of two nodes that listens on loopback alone."""

import csv
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from unittest import mock

import numpy as np
import pytest

import nearfit
from nearfit.api import cluster
from nearfit.api.handle import ModelHandle
from nearfit.cli import main
from nearfit.core.plan import Plan
from nearfit.formats.readers import InputRow
from nearfit.store.folder import Folder
from tests import samples


@pytest.fixture(scope="module")
def private():
    """Keep Ray's files and token out of the user's own. A socket's path must be short."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        yield {"RAY_TMPDIR": folder, "RAY_AUTH_TOKEN": secrets.token_hex(32)}


@pytest.fixture(scope="module")
def nodes(private):
    settings = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with mock.patch.dict(os.environ, private | settings):
        from ray.cluster_utils import Cluster

        started = Cluster()
        # Ray's dashboard process would call out to the network, whatever the settings.
        with mock.patch("ray._private.node.Node.start_api_server"):
            started.add_node(num_cpus=1, include_dashboard=False, no_monitor=True)
        try:
            started.add_node(num_cpus=1)
            assert started.address.startswith("127.0.0.1:")
            yield started
        finally:
            started.shutdown()


@pytest.fixture(scope="module")
def vector_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("vectors") / "model"
    vectors, groups = samples.clusters(300)
    nearfit.fit(vectors, groups.tolist(), task="score").save(path)
    return path


def busy_workers(node):
    import psutil  # Ray brings it.

    raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
    found = []
    for child in raylet.children(recursive=True):
        try:
            found += [child] if "ray::Map" in " ".join(child.cmdline()) else []
        except psutil.Error:
            continue
    return found


def rounded(line):
    return json.loads(line, parse_float=lambda text: pytest.approx(float(text), abs=1e-4))


def test_a_cluster_writes_what_one_process_does(nodes, encoder, tmp_path, monkeypatch):
    nearfit.fit(*samples.weather(), encoder=encoder, frozen=True).save(tmp_path / "model")
    texts = ["", *samples.weather()[0][:3], *(f"{n} hours of rain or sun" for n in range(296))]
    files = [tmp_path / "a.csv", tmp_path / "b.csv"]
    for file in files:
        with file.open("w", newline="") as stream:
            rows = ((f"{file.stem}{n}", text) for n, text in enumerate(texts))
            csv.writer(stream).writerows([("ticket", "text"), *rows])
    command = ["predict", str(tmp_path / "model"), *map(str, files), "--text", "text", "-o"]
    monkeypatch.setattr(cluster, "BATCHES_PER_WORKER", 1)  # two rounds

    assert main([*command, str(tmp_path / "one.jsonl")]) == 0
    assert main([*command, str(tmp_path / "many.jsonl"), "--ray", nodes.address]) == 0

    one, many = ((tmp_path / f"{n}.jsonl").read_text().splitlines() for n in ("one", "many"))
    assert len(many) == 600
    assert list(map(json.loads, many)) == list(map(rounded, one))


def test_a_killed_worker_loses_no_row_and_needs_no_folder(nodes, vector_path, copy_of):
    path, inputs = copy_of(vector_path), samples.clusters(3000, seed=1)[0]
    expected = [answer.value for answer in nearfit.load(path).predict(inputs)]

    def rows():
        for number, value in enumerate(inputs):
            if number == 1000:  # The snapshot is taken, and no worker has begun.
                shutil.rmtree(path)
            yield InputRow(value, {"number": number})

    # With a budget the inputs go one at a time, which keeps the workers busy for longer.
    pairs = cluster.answered(ModelHandle(Folder(path)), rows(), Plan(), 600.0, nodes.address)
    found = [next(pairs)]
    patience = time.monotonic() + 60
    while not all(busy := [busy_workers(node) for node in nodes.list_all_nodes()]):
        assert time.monotonic() < patience, "The two nodes were never both at work."
        time.sleep(0.01)
    busy[1][0].kill()
    found += pairs

    assert [row.columns["number"] for row, _ in found] == list(range(len(inputs)))
    np.testing.assert_allclose([answer.value for _, answer in found], expected, atol=1e-4)


def test_with_no_address_ray_starts_here_on_loopback_without_its_dashboard(vector_path, private):
    script = """
import json, sys
from nearfit.api import cluster
from nearfit.cli import main
def watched(ray, snapshot, needs=cluster._needs):
    import psutil
    started = [" ".join(p.cmdline()) for p in psutil.Process().children()]
    print(json.dumps([[n["NodeManagerAddress"] for n in ray.nodes()], started]))
    return needs(ray, snapshot)
cluster._needs = watched
sys.exit(main())
"""
    vector = samples.clusters(1, seed=1)[0]
    command = ["predict", vector_path, f"--input={vector[0].tolist()}", "--json", "--ray"]
    done = subprocess.run(
        [sys.executable, "-c", script, *command],
        env={k: v for k, v in os.environ.items() if not k.startswith("RAY_")} | private,
        capture_output=True,
        text=True,
        timeout=300,
    )

    assert done.returncode == 0, done.stderr
    (addresses, started), answer = map(json.loads, done.stdout.splitlines())
    assert addresses == ["127.0.0.1"]
    assert any("raylet" in line for line in started)
    assert not any("dashboard.py" in line for line in started)
    assert answer["value"] == pytest.approx(nearfit.load(vector_path).predict(vector)[0].value)


@pytest.mark.parametrize(
    ("flags", "told"),
    [
        (["--ray"], "[ray]"),
        (["--ray", "--method", "full"], "Leave out --ray"),
        (["--ray", "ray://127.0.0.1:10001"], "HOST:PORT or auto"),
        (["--ray", __file__], "Put files first"),
    ],
)
def test_a_mistake_is_explained(flags, told, vector_path, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ray", None)
    output = tmp_path / "answers.csv"

    code = main(["predict", str(vector_path), "--input", "1 " * 8, "-o", str(output), *flags])

    assert code == 2
    assert told in capsys.readouterr().err
    assert not output.exists()


def test_a_worker_answers_with_several_outputs(nodes):
    vectors, groups = samples.clusters()
    labels = [{"kind": f"k{group}", "size": float(group)} for group in groups]
    model = nearfit.fit(vectors, labels, targets={"kind": "class", "size": "score"})
    asked = samples.clusters(6, seed=1)[0].astype(np.float32)
    rows = [InputRow(vector, {}) for vector in asked]
    answers = cluster.answered(model._handle, rows, Plan(), float("inf"), nodes.address)
    for (_, theirs), ours in zip(answers, model.predict(asked), strict=True):
        assert dict(theirs.target) == pytest.approx(dict(ours.target))
        assert theirs.change == ours.change
