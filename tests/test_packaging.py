"""The two distributions, and what each says when a package is missing."""

import re
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest

from nearfit import cli
from nearfit.core.errors import NearfitError, require, require_torch

ROOT = Path(__file__).parent.parent
FULL, LIGHT = (
    tomllib.loads((p / "pyproject.toml").read_text())["project"] for p in (ROOT, ROOT / "light")
)
CLONE, REPLACE = "In a clone of nearfit, run: ", "pip uninstall -y nearfit-light && pip install "


@pytest.fixture
def install(tmp_path, monkeypatch):
    def pretend(name):
        (tmp_path / "METADATA").write_text(f"Name: {name}\nVersion: 7\nProvides-Extra: server\n")
        installed = {name: [metadata.PathDistribution(tmp_path)]}
        monkeypatch.setattr(metadata, "distributions", lambda name: installed.get(name, []))

    return pretend


def test_the_distributions_agree():
    for key in ("version", "requires-python", "license", "scripts"):
        assert LIGHT[key] == FULL[key]
    left_out = set(FULL["dependencies"]) ^ set(LIGHT["dependencies"])
    names = {line.partition(">")[0] for line in left_out}
    assert names == {"scipy", "torch", "transformers", "usearch"}
    for name, lines in LIGHT["optional-dependencies"].items():
        assert lines == FULL["optional-dependencies"][name]


@pytest.mark.parametrize(
    ("name", "extra", "command"),
    [
        ("nearfit", "server", "pip install '.[server]'"),
        ("nearfit-light", "server", "pip install './light[server]'"),
        ("nearfit-light", "images", f"{REPLACE}'.[images]'"),
    ],
)
def test_an_extra_is_added_to_the_distribution_that_is_installed(install, name, extra, command):
    install(name)
    with pytest.raises(NearfitError) as caught:
        require("absent.module", extra, "This")
    assert str(caught.value) == f"This needs the package absent. {CLONE}{command}"


@pytest.mark.parametrize("missing", ["torch", "transformers"])
def test_without_torch_the_full_nearfit_replaces_the_light_one(install, monkeypatch, missing):
    require_torch("Training")
    install("nearfit-light")
    monkeypatch.setitem(sys.modules, missing, None)
    with pytest.raises(NearfitError, match=r"^Training needs torch") as caught:
        require_torch("Training")
    assert str(caught.value).endswith(f"{CLONE}{REPLACE}.")


@pytest.mark.parametrize("name", ["nearfit", "nearfit-light"])
def test_either_distribution_tells_its_version(install, capsys, name):
    install(name)
    with pytest.raises(SystemExit, match="0"):
        cli.main(["--version"])
    assert capsys.readouterr().out == "nearfit 7\n"


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [("nearfit.cli", "importlib.metadata"), ("nearfit.api.map, nearfit.server.running", "scipy")],
)
def test_what_is_seldom_needed_is_not_imported(modules, unwanted):
    code = f"import sys, {modules}; print(*sys.modules)"
    assert unwanted not in subprocess.check_output([sys.executable, "-c", code], text=True).split()


def test_the_image_has_every_extra_that_the_server_can_ask_for():
    extras = re.search(r"light\[(.*?)\]", (ROOT / "Dockerfile").read_text())[1].split(",")
    parts = ("server", "api/teaching", "formats/readers", "model/memory")
    code = "".join(f.read_text() for p in parts for f in (ROOT / "src/nearfit" / p).rglob("*.py"))
    asked = {*re.findall(r'require\("[\w.]+", "(\w+)"', code)} & {*LIGHT["optional-dependencies"]}
    assert {"teacher"} < asked <= {*extras} <= {*LIGHT["optional-dependencies"]}
