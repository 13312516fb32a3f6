"""How a model scores that was fitted on a tenth of the examples, with the rest added."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks import baselines, common, features, sets
from benchmarks.baselines import CLASSES, CLASSIFIERS, ENTITIES
from benchmarks.jobs import Job, results
from benchmarks.tables import TITLES, percent, table
from nearfit.api.handle import ModelHandle

FEW = 50  # sentences
HEADLINE = (*CLASSES, "conll2003")


def _scored(handle: ModelHandle, data: Path, name: str) -> dict[str, Any]:
    found = common.scores(handle, sets.load(data, name).test, "single")["single"]
    return found | {"base": found["score"] - found["gain"]}


def grown(data: Path, name: str, base: str, seed: int) -> dict[str, Any]:
    return _scored(common.opened(common.grown_model(data, name, base, seed)), data, name)


def voted(data: Path, name: str, seed: int) -> dict[str, Any]:
    """The nearest neighbours, with the grown model's encoder and examples."""
    handle = common.opened(common.grown_model(data, name, "fine-tuned", seed))
    return common.scores(handle, sets.load(data, name).test, "vote")["vote"]


def few(data: Path, name: str, seed: int) -> dict[str, Any]:
    found = sets.load(data, name)
    train = sets.shuffled(found.train, seed)[:FEW]
    with features.cached():
        return _scored(common.fit(found.schema, train, frozen=True, seed=seed), data, name)


RUNS = [(name, seed) for seed in common.SEEDS for name in TITLES if name in HEADLINE or not seed]
JOBS = [
    *(Job(grown, (name, "fine-tuned", seed)) for name, seed in RUNS),
    *(Job(voted, run) for run in RUNS),
    *(Job(grown, (name, "frozen", 0)) for name in TITLES),
    *(Job(few, (name, seed)) for name in ENTITIES for seed in common.SEEDS),
    *(Job(grown, (name, "roberta", 0)) for name in ENTITIES),
]


def _cell(work: Any, *arguments: Any, key: str = "score") -> str:
    return percent(run[key] for run in results(work, *arguments))


def _baseline(work: Any, *arguments: Any) -> str:
    return percent([Job(work, arguments).result().get("score")])


def tables() -> dict[str, str]:
    def row(title: str, cell: Callable[[str], str]) -> list[str]:
        return [title, *map(cell, TITLES)]

    def rival(system: str) -> Callable[[str], str]:
        return lambda name: _baseline(baselines.rival, name, system)

    rows = [
        row("**nearfit**", lambda name: _cell(grown, name, "fine-tuned")),
        row("nearfit, `--frozen`", lambda name: _cell(grown, name, "frozen")),
        row("Trained on the tenth alone", lambda n: _cell(grown, n, "fine-tuned", key="base")),
        row("Nearest neighbours", lambda name: _cell(voted, name)),
        row("Retrained on all", lambda name: _baseline(baselines.retrained, name)),
        *(row(title, rival(system)) for system, title in CLASSIFIERS.items()),
        row("transformers' `Trainer`", rival("transformers")),
    ]
    titles = ["", *TITLES.values()]
    shown = [0, *(1 + [*TITLES].index(name) for name in HEADLINE)]
    headline = [[line[n] for n in shown] for line in (titles, *rows)]
    entities = [
        ["roberta-base, frozen and grown", *(_cell(grown, n, "roberta") for n in ENTITIES)],
        [f"MiniLM, frozen, from {FEW} sentences", *(_cell(few, n) for n in ENTITIES)],
        ["Its base model alone", *(_cell(few, n, key="base") for n in ENTITIES)],
    ]
    return {
        "headline": table(headline[0], headline[1:]),
        "accuracy": table(titles, rows),
        "entities": table(["", *map(TITLES.get, ENTITIES)], entities),
    }
