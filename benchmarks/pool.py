"""What unlabelled inputs add to a few examples, also where they are skewed or out of scope."""

from collections import Counter
from pathlib import Path
from typing import Any

from benchmarks import common, features, sets
from benchmarks.jobs import Job, results
from benchmarks.labels import each_label
from benchmarks.tables import TITLES, percent, table
from nearfit.api import bases
from nearfit.core.records import Example
from nearfit.store.pool import sample_of

SIZE, SHOTS = 5000, (0, 1, 3, 10)
OPENINGS = ("", "Hi, ", "Hello. ", "Quick question: ", "Good morning. ")
ENDINGS = ("", " Thanks.", " Please help.")
CASES = {
    ("banking77", "plain"): TITLES["banking77"],
    ("banking77", "skewed"): "The same, one label being half of the pool",
    ("clinc150", "plain"): TITLES["clinc150"],
    ("clinc150", "foreign"): "The same, a third of the pool having no label",
    ("trec", "plain"): TITLES["trec"],
}


def _pool(data: Path, rest: list[Example], kind: str) -> list[Any]:
    inputs, odd = [example.input for example in rest], list[Any]()
    if kind == "skewed":  # No label has that many, so each is put in several ways.
        label = Counter(example.target for example in rest).most_common(1)[0][0]
        theirs = [example.input for example in rest if example.target == label]
        odd = [f"{a}{text}{z}" for a in OPENINGS for z in ENDINGS for text in theirs][: SIZE // 2]
    if kind == "foreign":
        odd = [example.input for example in sets.load(data, "trec").train[: SIZE // 3]]
    return odd + inputs[: SIZE - len(odd)]


def taught(data: Path, name: str, kind: str, shots: int, seed: int) -> dict[str, Any]:
    found = sets.load(data, name)
    few, names = each_label(found.train, shots, seed), dict.fromkeys(found.names)
    known = {example.input for example in few}
    rest = [e for e in sets.shuffled(found.train, seed + 10) if e.input not in known]
    figures: dict[str, Any] = {}
    with features.cached():
        for title, pool in {"without": None, "with": sample_of(_pool(data, rest, kind))}.items():
            how = bases.Training(common.ENCODER, frozen=True, seed=seed, pool=pool)
            handle = bases.fit(found.schema, few, {} if shots else names, how)
            row = common.scores(handle, found.test, "single")["single"]
            figures[title] = {key: row[key] for key in ("score", "calibration_error")}
    return figures | {"pool": handle.snapshot().settings.pool}


JOBS = [Job(taught, (*case, n, seed)) for seed in common.SEEDS for case in CASES for n in SHOTS]


def tables() -> dict[str, str]:
    def cell(runs: list[dict[str, Any]]) -> str:
        before, after = ([run[key]["score"] for run in runs] for key in ("without", "with"))
        mean = sum(before) / max(len(before), 1)
        return f"{percent([mean])} → {percent(after)}" if runs else ""

    rows = [[x, *(cell(results(taught, *case, n)) for n in SHOTS)] for case, x in CASES.items()]
    return {"pool": table(["Examples a label", *map(str, SHOTS)], rows)}
