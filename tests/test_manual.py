"""The manual's commands run as written and print what it shows, and its links lead somewhere."""

import contextlib
import io
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

import nearfit
from nearfit.cli import main
from nearfit.core.predictions import Entity, Pick, Suspect
from nearfit.maps.metrics import Evaluation

ROOT = Path(__file__).parent.parent
GUIDES = [ROOT / "README.md", *sorted(ROOT.glob("docs/guides/*.md"))]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
SET_UP_HERE = ("pip ", "cp -r demo ", "export ")
QUESTIONS = "text,category\r\nWhere is my card?,card_arrival\r\nI forgot my PIN,pin_blocked\r\n"
TWEETS = "off\tO\nto\tO\nNew\tB-location\nYork\tI-location\n\t\n#tired\tO\ntoday\tO\n"
DOWNLOADS = {  # small files in the layout of the public ones
    "train.csv": QUESTIONS,
    "test.csv": QUESTIONS,
    "wnut17train.conll": TWEETS,
    "emerging.test.annotated": TWEETS,
    "taxonomy-with-ids.en-US.txt": "# Version\n536 - Home\n663 - Home > Woks\n689 - Home > Lamps\n",
}


@pytest.fixture
def shell(tmp_path, monkeypatch, endpoint, capfd):
    """Run a line in a copy of the demo. A plain command of nearfit's needs no new process."""
    monkeypatch.chdir(shutil.copytree(ROOT / "demo", tmp_path / "demo"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), os.pathsep)
    monkeypatch.setenv("TEACHER", endpoint.url)
    monkeypatch.setenv("TEACHER_MODEL", "small")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1,localhost")
    endpoint.rule, ports, servers = lambda _: {"label": "delivery"}, {}, []
    with socket.socket() as first, socket.socket() as second:
        for name, free in {"8001": first, "8002": second}.items():
            free.bind(("127.0.0.1", 0))
            ports[name] = str(free.getsockname()[1])

    def run(line):
        line = re.sub("|".join(ports), lambda match: ports[match[0]], os.path.expandvars(line))
        words = shlex.split(line, comments=True)
        if words[-1] == "&":
            servers.append(subprocess.Popen(words[:-1], stderr=subprocess.DEVNULL))
        elif words[-1].startswith("https://"):
            name = words[-1].rpartition("/")[2]
            Path(name).write_text(DOWNLOADS[name])
        elif words[0] == "nearfit":
            with contextlib.redirect_stderr(sys.stdout):
                assert main(words[1:]) == 0, (line, capfd.readouterr().out)
        else:
            subprocess.run(words, check=True, stderr=subprocess.STDOUT)
        return capfd.readouterr().out

    yield run
    for server in servers:
        server.terminate()
        server.wait()


def is_shown(shown, printed):
    """`...` stands for anything, and decimals within a line vary a little with the machine."""
    parts = re.split(r"(?<=[ (])(\d+\.\d+)", shown)
    texts = (" ?".join(map(re.escape, text.split())) for text in parts[::2])
    pattern = r" ?(\d+\.\d+) ?".join(texts).replace(re.escape("..."), ".*?")
    match, figures = re.fullmatch(pattern, " ".join(printed.split())), [*map(float, parts[1::2])]
    return match and [*map(float, match.groups())] == pytest.approx(figures, 0.1)


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_a_guide_works_as_written(page, shell):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)
    assert {"console"} <= {language for language, _ in blocks} <= {"console", "sh", "python"}
    for language, block in blocks:
        if language == "python":
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                exec(block, {})
            assert printed.getvalue().splitlines() == re.findall(r"print\(.*\)  # (.*)", block)
        for line in block.splitlines() if language == "sh" else ():
            if not line.startswith(SET_UP_HERE):
                shell(line)
        for step in re.split(r"^\$ ", block, flags=re.M)[1:] if language == "console" else ():
            command, _, shown = step.partition("\n")
            assert is_shown(shown, printed := shell(command)), f"{command}\n{printed}"


def test_every_field_of_a_result_is_described(encoder):
    model = nearfit.fit(ROOT / "demo/tickets.csv", frozen=True, encoder=encoder)
    checked, answer = ROOT / "demo/checked.csv", model.predict("Hi", max_error=0.01)[0]
    scores = model.evaluate(checked, fail_under=0.5, against=model, limit=5)
    results = [answer.to_dict(), answer.evidence[0].to_dict(), scores, scores["against"]]
    results += [scores["methods"]["single"], model.add(checked, dry_run=True), model.tune()]
    results += [vars(model.add(checked, random=True)), model.log()[0]]
    model.predict("Ho", teacher=lambda _: ["billing"], teacher_model="t", max_error=0.01)
    results += [info := model.info(), info["teachers"]["t"], info["live"]["random_sample"]]
    results += [model.undo(), model.remove(1), model.import_labels(ROOT / "demo/products.csv")]
    names = {name for result in results for name in result}
    names |= {field.name for kind in (Entity, Pick, Suspect, Evaluation) for field in fields(kind)}
    manual = "".join((ROOT / f"docs/{x}.md").read_text("utf-8") for x in ("results", "maps"))
    assert names - {*re.findall(r"`(\w+)`", manual)} == set()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        assert (target := page.parent / file if file else page).exists()
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
