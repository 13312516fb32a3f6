"""Word translation: methods on one dictionary, with their gains over a baseline."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import common
from benchmarks.jobs import Job
from benchmarks.maps import data, report
from benchmarks.tables import percent, table
from nearfit import Map

METHODS: dict[str, tuple[str, dict[str, Any]]] = {
    "recipe": ("VecMap's recipe", {"method": "whitened", "retrieval": "csls"}),
    "auto": ("`auto`", {}),
    "no_spelling": ("`auto` without `spelling`", {"extras": ["self-learning", "local"]}),
    "ridge": ("`ridge`", {"method": "ridge"}),
    "margin": ("`margin`", {"method": "margin"}),
    "margin_meaning": ("`margin`, `meaning`", {"method": "margin", "extras": ["meaning"]}),
    "margin_chimeras": ("`margin`, 5 chimeras", {"method": "margin", "chimeras": 5}),
    "intruder": ("`intruder`", {"method": "intruder"}),
    "intruder_meaning": ("`intruder`, `meaning`", {"method": "intruder", "extras": ["meaning"]}),
}
# The first of each is the baseline.
BEST = ("recipe", "auto", "no_spelling")
OF_THE_PAPER = tuple(method for method in METHODS if method not in BEST)
DICTIONARIES = (("de", "paper"), ("de", "muse"), ("it", "paper"))
FIGURES = ("P@1", "Gain", "P@5", "P@10", "Hub share", "Pollution")


def _right(fitted: Map, test: data.Pairs, labels: set[str]) -> list[bool]:
    """For each covered test word, whether its top answer is listed."""
    listed = defaultdict(set)
    for word, translation in test:
        if translation in labels:
            listed[word].add(translation)
    answers = fitted.apply(list(listed), k=1)
    return [answer.label in listed[answer.input] for answer in answers if answer.label]


@data.quiet()
def translated(folder: Path, language: str, name: str, method: str) -> dict[str, Any]:
    source, target, train, test = data.dictionary(folder, language, name)
    options, figures, right = METHODS[method][1], [], []
    sampled = options.get("method") in ("margin", "intruder")
    for seed in common.SEEDS if sampled else common.SEEDS[:1]:
        fitted = Map.fit(source, target, train, seed=seed, **options)
        found = fitted.evaluate(test)
        figures.append([*found.precision.values(), found.hub_share, found.pollution])
        right.append(_right(fitted, test, set(target[0])))
    return {
        "figures": figures,
        "seeds_right": "".join(map(str, np.sum(right, 0))),  # a digit for each test word
        "labels": len(target[0]),
        "coverage": found.coverage,
        "chosen": report.chosen(fitted),
    }


JOBS = [
    *(Job(translated, (*dictionary, method)) for dictionary in DICTIONARIES for method in BEST),
    *(Job(translated, (*DICTIONARIES[0], method)) for method in OF_THE_PAPER),
]


def _rows(dictionary: tuple[str, str], methods: Sequence[str]) -> Iterator[list[str]]:
    runs = [Job(translated, (*dictionary, method)).result() for method in methods]
    if not all(runs):
        return
    right = [np.array([*run["seeds_right"]], int) / len(run["figures"]) for run in runs]
    for method, run, own in zip(methods, runs, right, strict=True):
        first, *others = np.transpose(run["figures"])
        gain = report.gain(own, right[0]) if method != methods[0] else ""
        yield [METHODS[method][0], percent(first), gain, *(percent([x.mean()]) for x in others)]


def tables() -> dict[str, str]:
    rows = []
    for language, name in DICTIONARIES:
        if own := list(_rows((language, name), BEST)):
            run = Job(translated, (language, name, BEST[0])).result()
            title = f"`en-{language}/{name}`: {run['labels']:,} labels"
            title += f", coverage {percent([run['coverage']])}"
            rows += [[title, *own[0]], *(["", *row] for row in own[1:])]
    return {
        "map words": table(["Dictionary", "Method", *FIGURES], rows),
        "map margin": table(["Method", *FIGURES], _rows(DICTIONARIES[0], OF_THE_PAPER)),
    }
