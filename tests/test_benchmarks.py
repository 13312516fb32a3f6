"""A benchmark's figures belong to the code that made them."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
PART = """
from benchmarks.jobs import Job

def work(data):
    print("measuring")
    return {}

JOB = Job(work)
"""
TABLES = """
import json
from benchmarks import manual
tables, used = manual.contents()
print(json.dumps([tables, [*used]]))
"""
RUN = """
from benchmarks import common, jobs, part
print(common.CACHE)
if MEASURE:
    jobs.run([part.JOB], None, 1)
result = part.JOB.result()
jobs.publish(jobs.used())
print(result["commit"], result["code"] == part.JOB.code)
"""


def test_the_manuals_tables_are_those_of_the_published_results(tmp_path):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("BENCH_")}
    environment["BENCH_CACHE"] = str(tmp_path)
    command = [sys.executable, "-c", TABLES]
    tables, used = json.loads(subprocess.check_output(command, cwd=ROOT, env=environment))
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    manual = "".join(page.read_text("utf-8") for page in pages)
    shown = re.findall(r"<!-- (?!end)([^\n]*) -->\n(.*?)<!-- end -->", manual, re.S)
    assert {name for name, _ in shown} == tables.keys()
    assert {file.stem for file in ROOT.glob("benchmarks/results/*/*")} == {*used}
    for name, text in shown:
        assert text.strip() == tables[name] != "Not measured yet.", name


def test_a_result_is_kept_until_its_code_changes(tmp_path):
    tree = tmp_path / "tree"
    for folder in ("src", "benchmarks"):
        ignored = shutil.ignore_patterns("results", "__pycache__")
        shutil.copytree(ROOT / folder, tree / folder, ignore=ignored)
    shutil.copy(ROOT / ".gitignore", tree)
    (tree / "benchmarks/part.py").write_text(PART)
    environment = {k: v for k, v in os.environ.items() if not k.startswith("GIT_")}
    environment |= {"PYTHONPATH": "src", "BENCH_CACHE": str(tmp_path / "cache")}

    def call(*words):
        return subprocess.check_output(words, cwd=tree, env=environment, text=True).strip()

    def run(measure):
        return call(sys.executable, "-c", RUN.replace("MEASURE", str(measure))).split("\n", 1)

    def edit(name):
        with (tree / name).open("a") as file:
            file.write("# edited\n")

    call("git", "init", "-q")
    call("git", "add", ".")
    call("git", "-c", "user.name=a", "-c", "user.email=a@example.org", "commit", "-qm", "a")
    commit = call("git", "rev-parse", "--short", "HEAD")
    models, told = run(True)
    assert re.fullmatch(rf"measuring\npart-work: \d+ s\n{commit} True", told)

    edit("README.md")
    edit("benchmarks/kills.py")
    assert run(True) == [models, told.splitlines()[-1]]

    edit("benchmarks/part.py")
    same, told = run(False)
    assert same == models
    assert told == f"{commit} False"

    call("git", "checkout", "-q", "benchmarks/part.py")
    edit("src/nearfit/core/limits.py")
    other, told = run(True)
    assert other != models
    assert "measuring" in told
    (published,) = tree.glob("benchmarks/results/*/*.json")
    assert json.loads(published.read_text())["commit"] == f"{commit}-dirty"
