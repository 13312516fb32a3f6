"""Images to words: a quarter of the classes unseen, searched among 5,000 words."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.jobs import Job
from benchmarks.maps import data, report
from benchmarks.tables import percent, table
from nearfit import Map

WORDS, SPLITS = 5000, 5
SETS = ("cifar100", "tiny-imagenet")
METHODS: dict[str, tuple[str, dict[str, Any]]] = {
    "ridge": ("`ridge`", {"method": "ridge"}),
    "margin": ("`margin`", {"method": "margin"}),
    "margin_5": ("`margin`, 5 chimeras", {"method": "margin", "chimeras": 5}),
    "intruder_5": ("`intruder`, 5 chimeras", {"method": "intruder", "chimeras": 5}),
    "margin_10": ("`margin`, 10 chimeras", {"method": "margin", "chimeras": 10}),
    "margin_5_meaning": (
        "`margin`, 5 chimeras, `meaning`",
        {"method": "margin", "chimeras": 5, "extras": ["meaning"]},
    ),
    "penalty": ("`ridge`, `seen-penalty`", {"method": "ridge", "extras": ["seen-penalty"]}),
    "auto": ("`auto`", {}),
}


@dataclass(frozen=True)
class Part:
    vectors: data.Named
    pairs: data.Pairs


def labels(english: data.Named, classes: list[str]) -> data.Named:
    """The classes' words and the most frequent other words of letters, in the file's order."""
    words, rows = english
    wanted = set(classes)
    others = (word for word in words if word.isalpha() and word not in wanted)
    wanted |= set(islice(others, WORDS - len(wanted)))
    kept = [row for row, word in enumerate(words) if word in wanted]
    return [words[row] for row in kept], rows[kept]


def split(files: list[str], words: list[str], rows: np.ndarray, seed: int) -> tuple[Part, Part]:
    """The test part has every image of the unseen classes, and a fifth of the other images."""
    random = np.random.default_rng(seed)
    classes = sorted(set(words))
    tested = np.isin(words, random.permutation(classes)[: len(classes) // 4])
    for word in classes:
        members = random.permutation(np.flatnonzero(np.array(words) == word))
        tested[members[: len(members) // 5]] = True
    train, test = (
        Part(([files[i] for i in ids], rows[ids]), [(files[i], words[i]) for i in ids])
        for ids in (np.flatnonzero(~tested), np.flatnonzero(tested))
    )
    return train, test


@data.quiet()
def labelled(folder: Path, name: str, method: str) -> dict[str, Any]:
    files, words, rows = data.image_features(folder, name)
    target, figures, chosen = labels(data.word_vectors(folder, "en"), words), [], []
    for seed in range(SPLITS):
        train, test = split(files, words, rows, seed)
        fitted = Map.fit(train.vectors, target, train.pairs, seed=seed, **METHODS[method][1])
        both = fitted.evaluate(test.pairs, vectors=test.vectors)
        seen = {word for _, word in train.pairs}
        new = [pair for pair in test.pairs if pair[1] not in seen]
        unseen = fitted.evaluate(new, vectors=test.vectors)
        precisions = both.unseen_only, both.unseen, both.seen, both.harmonic_mean
        figures.append([*(precision[1] for precision in precisions), unseen.pollution])
        chosen.append(report.chosen(fitted))
    return {"figures": figures, "chosen": chosen}


JOBS = [Job(labelled, (name, method)) for name in SETS for method in METHODS]


def tables() -> dict[str, str]:
    def rows(name: str) -> list[list[str]]:
        return [
            [title, *map(percent, np.transpose(run["figures"]))]
            for method, (title, _) in METHODS.items()
            if (run := Job(labelled, (name, method)).result())
        ]

    titles = "Method", "Unseen, seen barred", "Unseen", "Seen", "Harmonic mean", "Pollution"
    return {f"map {name}": table(titles, rows(name)) for name in SETS}
