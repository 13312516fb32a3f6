import csv
import json
from dataclasses import dataclass

import pytest

from nearfit import cli
from tests import samples


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def json(self):
        return json.loads(self.out)


def write_table(path, rows):
    with path.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([("text", "label"), *rows])
    return path


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run the command in a folder of its own, and check that it ends with this status."""
    monkeypatch.chdir(tmp_path)

    def call(*words, status=0):
        capsys.readouterr()
        try:
            ended = cli.main([str(word) for word in words])
        except SystemExit as exit:
            ended = exit.code
        result = Result(ended, *capsys.readouterr())
        assert result.status == status, result.err
        return result

    return call


@pytest.fixture
def table(tmp_path):
    return lambda *rows, name="rows.csv": write_table(tmp_path / name, rows)


@pytest.fixture(scope="session")
def train(tmp_path_factory):
    rows = zip(*samples.weather(), strict=True)
    return write_table(tmp_path_factory.mktemp("cli") / "train.csv", rows)


@pytest.fixture(scope="session")
def fitted(train, encoder):
    path = train.with_name("model")
    assert cli.main(["fit", str(train), "-o", str(path), "--encoder", encoder, "--frozen"]) == 0
    return path


@pytest.fixture
def model(fitted, copy_of):
    """A model of rain and sun that the command made, as the folder `model`."""
    return copy_of(fitted)
