"""A GPU that fails, which the CPU plays here, and a container's share of the cores."""

import pytest
import torch

import nearfit
from nearfit.core import devices, threads
from nearfit.core.arrays import like, room_for
from nearfit.training.finetuning.network import Network
from tests import samples
from tests.encoders.parts import TEXTS, TRAINED, frozen, tiny

FULL = torch.cuda.OutOfMemoryError("CUDA out of memory. Tried to allocate 20.00 MiB")
TOO_OLD = RuntimeError("CUDA error: no kernel image is available for execution on the device")


@pytest.fixture(autouse=True)
def fresh(monkeypatch):
    monkeypatch.setattr(devices, "_given_up", False)
    threads.quota.cache_clear()
    yield
    threads.quota.cache_clear()


def failing_on_gpu(work):
    def attempt(*arguments, **keywords):
        if devices.gpu():
            raise FULL
        return work(*arguments, **keywords)

    return attempt


@pytest.mark.parametrize("error", [FULL, TOO_OLD], ids=["full", "too old"])
def test_a_card_that_cannot_compute_is_not_used(monkeypatch, caplog, error):
    def ones(*_, device):
        raise error

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr("ctypes.CDLL", lambda _: "a driver")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", ones)
    assert devices._gpu.__wrapped__() is None
    assert str(error) in caplog.text


@pytest.mark.parametrize(
    ("step", "work"),
    [
        ("encoders.torch_model.TorchModel.of", None),
        ("encoders.torch_model.TorchModel.states", None),
        ("model.memory.memory.room_for", room_for),
        ("model.memory.memory.like", like),
        ("model.memory.units.like", like),
    ],
)
def test_a_card_that_runs_full_gives_way_to_the_cpu(tmp_path, monkeypatch, caplog, step, work):
    def scores():
        return [answer.score for answer in nearfit.load(tmp_path / "model").predict(TEXTS * 9)]

    tiny(tmp_path / "encoder")
    frozen(tmp_path / "encoder", ["a b", "c d", "e", "g h"]).save(tmp_path / "model")
    expected = scores()
    monkeypatch.setattr(devices, "_gpu", lambda: "cpu")
    monkeypatch.setattr(f"nearfit.{step}", failing_on_gpu(work))
    assert scores() == pytest.approx(expected, abs=1e-4)
    assert caplog.text.count("goes on with the CPU") == 1


def test_training_starts_again_on_the_cpu_and_starts_no_other_card(tmp_path, monkeypatch, caplog):
    def scores():
        model = nearfit.fit(TRAINED, [text[0] for text in TRAINED], encoder=tmp_path, epochs=1)
        return [answer.score for answer in model.predict(TEXTS, method="base")]

    tiny(tmp_path)
    expected = scores()
    monkeypatch.setattr(devices, "_gpu", lambda: "cpu")
    monkeypatch.setattr(torch.Tensor, "backward", failing_on_gpu(torch.Tensor.backward))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 8)
    for name in ("get_rng_state", "manual_seed_all"):
        monkeypatch.setattr(torch.cuda, name, lambda *_: pytest.fail("A card was touched."))
    assert scores() == pytest.approx(expected, abs=1e-4)
    assert "goes on with the CPU" in caplog.text


@pytest.fixture(scope="module")
def trainable_path(tmp_path_factory):
    tiny(folder := tmp_path_factory.mktemp("trainable"))
    frozen(folder, TRAINED).save(folder / "model")
    return folder / "model"


@pytest.mark.parametrize("method", ["top", "all", "paper", "full"])
def test_gradient_steps_go_on_with_the_cpu_when_the_card_runs_full(
    trainable_path, monkeypatch, caplog, method
):
    def scores():
        answers = nearfit.load(trainable_path).predict(TEXTS[:3], method=method)
        assert [answer.rung for answer in answers] == [method] * 3
        return [answer.score for answer in answers]

    def note_the_device(network, *arguments):
        network.is_on_gpu = bool(devices.gpu())
        build(network, *arguments)

    def run_full_after_one_input(network, items):
        if network.is_on_gpu and items[0].size == len(TEXTS[1].split()) + 2:
            raise FULL
        return logits(network, items)

    expected, build, logits = scores(), Network.__init__, Network.logits
    monkeypatch.setattr(devices, "_gpu", lambda: "cpu")
    monkeypatch.setattr(Network, "__init__", note_the_device)
    monkeypatch.setattr(Network, "logits", run_full_after_one_input)
    assert scores() == pytest.approx(expected, abs=1e-4)
    assert caplog.text.count("goes on with the CPU") == 1


def test_work_starts_again_if_a_step_inside_it_gave_up_the_card(monkeypatch):
    @devices.or_on_cpu
    def work():
        device = devices.gpu()
        devices.or_on_cpu(failing_on_gpu(lambda: None))()
        if device != devices.gpu():
            raise RuntimeError("Expected all tensors to be on the same device")
        return "done"

    monkeypatch.setattr(devices, "_gpu", lambda: "cpu")
    assert work() == "done"


def test_another_error_is_not_blamed_on_the_card(monkeypatch):
    def broken(*_):
        raise RuntimeError("shapes differ")

    monkeypatch.setattr(devices, "_gpu", lambda: "cpu")
    monkeypatch.setattr("nearfit.model.memory.memory.room_for", broken)
    with pytest.raises(RuntimeError, match="shapes differ"):
        nearfit.fit(*samples.clusters())
    assert devices.gpu()


@pytest.fixture
def confined(tmp_path, monkeypatch):
    def confine(membership, files):
        for name, content in (files | {"membership": membership}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr(threads, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(threads, "CGROUPS", tmp_path)
    return confine


def version_1(quota):
    return {"cpu,cpuacct/cpu.cfs_quota_us": quota, "cpu,cpuacct/cpu.cfs_period_us": 100000}


@pytest.mark.parametrize(
    ("membership", "files", "count"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/a/b", {"a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ("3:cpuset:/\n2:cpu,cpuacct:/docker/abc\n0::/", version_1(200000), 2),
        ("2:cpu,cpuacct:/", version_1(-1), 64),
    ],
)
def test_threads_keep_to_the_quota(confined, membership, files, count):
    confined(membership, files)
    assert threads.count() == count


def test_torchs_threads_keep_to_the_quota(confined, tmp_path, monkeypatch):
    tiny(tmp_path / "encoder")
    confined("0::/", {"cpu.max": "200000 100000"})
    counts = [64]
    monkeypatch.setattr(torch, "get_num_threads", lambda: counts[-1])
    monkeypatch.setattr(torch, "set_num_threads", counts.append)
    frozen(tmp_path / "encoder")
    assert counts == [64, 2]
