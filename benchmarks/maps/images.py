"""Images to words: a quarter of the classes unseen, searched among 5,000 words."""

from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from benchmarks.maps import data, report
from nearfit import Map

WORDS = 5000
TABLES: dict[str, dict[str, dict[str, Any]]] = {
    "paper": {
        "`ridge`": {"method": "ridge"},
        "`margin`": {"method": "margin"},
        "`margin`, 5 chimeras": {"method": "margin", "chimeras": 5},
        "`intruder`, 5 chimeras": {"method": "intruder", "chimeras": 5},
        "`margin`, 10 chimeras": {"method": "margin", "chimeras": 10},
        "`margin`, 5 chimeras, `meaning`": {
            "method": "margin",
            "chimeras": 5,
            "extras": ["meaning"],
        },
    },
    "auto": {
        "`ridge`, `seen-penalty`": {"method": "ridge", "extras": ["seen-penalty"]},
        "`auto`": {},
    },
    "likeness": {"`auto` without `likeness`": {"extras": ["local", "meaning", "seen-penalty"]}},
}


@dataclass(frozen=True)
class Part:
    vectors: data.Named
    pairs: list[tuple[str, str]]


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


def main() -> None:
    parser = data.parser(__doc__)
    parser.add_argument("images", choices=["cifar100", "tiny-imagenet"])
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    arguments = parser.parse_args()
    files, words, rows = data.image_features(arguments.data, arguments.images)
    target = labels(data.word_vectors(arguments.data, "en"), words)

    report.header("Method", "Unseen, seen barred", "Unseen", "Seen", "Harmonic mean", "Pollution")
    notes = []
    for title, options in TABLES[arguments.table].items():
        figures = []
        for seed in arguments.seeds:
            train, test = split(files, words, rows, seed)
            fitted = Map.fit(train.vectors, target, train.pairs, seed=seed, **options)
            both = fitted.evaluate(test.pairs, vectors=test.vectors)
            seen = {word for _, word in train.pairs}
            new = [pair for pair in test.pairs if pair[1] not in seen]
            unseen = fitted.evaluate(new, vectors=test.vectors)
            precisions = both.unseen_only, both.unseen, both.seen, both.harmonic_mean
            figures.append([*(p[1] for p in precisions), unseen.pollution])
            if not options:
                notes.append(f"split {seed}: {report.chosen(fitted)}")
        report.row(title, *(report.percent(column) for column in zip(*figures, strict=True)))
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
