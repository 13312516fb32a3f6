import os
import shutil

import pytest

import nearfit
from tests.api.teaching.standin import StandIn
from tests.samples import MINILM

pytest_plugins = ["tests.cases"]


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    """A folder with the first three layers of the default encoder: real weights, and quick."""
    import transformers

    folder = tmp_path_factory.mktemp("encoder")
    transformers.AutoModel.from_pretrained(MINILM, num_hidden_layers=3).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(MINILM).save_pretrained(folder)
    # While a model has it, the others share it, and start far sooner.
    model = nearfit.fit(names=["rain", "sun"], encoder=folder)
    yield str(folder)
    del model


@pytest.fixture
def copy_of(tmp_path):
    """Copy a model's folder for one test. Weights never change in place, so they are linked."""

    def link_or_copy(source, target):
        (os.link if source.endswith(".safetensors") else shutil.copy)(source, target)

    return lambda path, name="model": shutil.copytree(
        path, tmp_path / name, copy_function=link_or_copy
    )


@pytest.fixture
def endpoint(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with StandIn() as server:
        yield server
