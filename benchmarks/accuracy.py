"""How a model scores that was fitted on a tenth of the examples, with the rest added."""

from pathlib import Path
from typing import Any

from benchmarks import baselines, common, sets
from benchmarks.baselines import CLASSES, CLASSIFIERS, ENTITIES
from benchmarks.jobs import Job, results
from benchmarks.tables import TITLES, percent, table
from nearfit.api.description import describe
from nearfit.api.handle import ModelHandle

FEW = 50  # sentences


def _scored(handle: ModelHandle, data: Path, name: str) -> dict[str, Any]:
    found = common.scores(handle, sets.load(data, name).test, "single")["single"]
    return found | {
        "base": found["score"] - found["gain"],
        "settings": describe(handle)["settings"],
    }


def grown(data: Path, name: str, base: str, seed: int) -> dict[str, Any]:
    return _scored(common.opened(common.stale_model(data, name, base, seed)), data, name)


def few(data: Path, name: str, seed: int) -> dict[str, Any]:
    found = sets.load(data, name)
    train = sets.shuffled(found.train, seed)[:FEW]
    return _scored(common.fit(found.schema, train, frozen=True, seed=seed), data, name)


JOBS = [
    *(Job(grown, (name, base, 0)) for base in ("frozen", "fine-tuned") for name in TITLES),
    *(Job(grown, (name, "fine-tuned", seed)) for seed in common.SEEDS[1:] for name in ENTITIES),
    *(Job(few, (name, seed)) for name in ENTITIES for seed in common.SEEDS),
    *(Job(grown, (name, "roberta", 0)) for name in ENTITIES),
]


def _cell(work: Any, *arguments: Any, key: str = "score") -> str:
    return percent(run[key] for run in results(work, *arguments))


def _baseline(work: Any, *arguments: Any) -> str:
    return percent([Job(work, arguments).result().get("score")])


def tables() -> dict[str, str]:
    main = [
        [
            title,
            _cell(grown, name, "fine-tuned", key="base"),
            _cell(grown, name, "fine-tuned"),
            _cell(grown, name, "frozen"),
            _baseline(baselines.retrained, name),
        ]
        for name, title in TITLES.items()
    ]
    ours = {"nearfit, grown": "fine-tuned", "nearfit, frozen and grown": "frozen"}
    classes = [[title, *(_cell(grown, n, base) for n in CLASSES)] for title, base in ours.items()]
    for system, title in CLASSIFIERS.items():
        classes.append([title, *(_baseline(baselines.rival, n, system) for n in CLASSES)])
    entities = [
        ["roberta-base, frozen and grown", *(_cell(grown, n, "roberta") for n in ENTITIES)],
        [
            "MiniLM, fine-tuned on all by transformers' `Trainer`",
            *(_baseline(baselines.rival, n, "transformers") for n in ENTITIES),
        ],
        [f"MiniLM, frozen, from {FEW} sentences", *(_cell(few, n) for n in ENTITIES)],
        ["Its `base`", *(_cell(few, n, key="base") for n in ENTITIES)],
    ]
    titles = ["Set", "Trained on a tenth", "nearfit", "nearfit, frozen", "Retrained on all"]
    return {
        "grown": table(titles, main),
        "rivals": table(["", *map(TITLES.get, CLASSES)], classes),
        "entities": table(["", *map(TITLES.get, ENTITIES)], entities),
    }
