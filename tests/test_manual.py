"""The manual's examples run as they are written, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from nearfit.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.S | re.M)


@pytest.fixture(autouse=True)
def in_the_demo(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "demo", tmp_path / "demo"))


def test_the_readmes_commands_print_what_it_shows(capsys):
    def roughly(text):
        return re.sub(r"\d\.\d\d", "N", text).split()

    _, *steps = re.split(r"^\$ ", "".join(blocks("README.md", "console")), flags=re.M)
    assert steps
    for step in steps:
        command, _, shown = step.partition("\n")
        assert main(shlex.split(command)[1:]) == 0
        assert roughly(capsys.readouterr().out) == roughly(shown)


@pytest.mark.parametrize("page", ["README.md", "docs/records.md"])
def test_a_pages_python_prints_what_it_says(page, capsys):
    (code,) = blocks(page, "python")
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", code)


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("quickstart", ["delivery", "returns", "jobs"]),
        ("taxonomies", ["22 Pans", "13 Lawn mowers"]),
        ("records", ["queue: billing", "priority: high"]),
    ],
)
def test_a_guides_commands_give_the_answers_that_it_names(page, expected, capsys):
    lines = "".join(blocks(f"docs/{page}.md", "sh")).splitlines()
    for line in (line for line in lines if line.startswith("nearfit ")):
        assert main(shlex.split(line)[1:]) == 0
    answers = re.findall(r"^  (\w[\w :]*) \(\d", capsys.readouterr().out, re.M)
    assert answers == expected


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
