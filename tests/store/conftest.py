import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest

import nearfit
from tests import samples
from tests.store.parts import write_tiny_encoder


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    return write_tiny_encoder(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def original(tiny_encoder, tmp_path_factory):
    path = tmp_path_factory.mktemp("store") / "model"
    nearfit.fit(*samples.weather(), encoder=tiny_encoder, frozen=True).save(path)
    return path


@pytest.fixture
def path(original, tmp_path):
    """The folder of a model with 60 texts on rain and sun, for one test to change or damage."""
    nearfit.load(original).save(tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture(scope="session")
def others():
    """Three other processes, to run the functions of `parts` in."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["nearfit.api.model"])
    with ProcessPoolExecutor(3, context) as pool:
        yield pool
