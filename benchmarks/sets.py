"""The labelled data sets, as examples. A layout that only one of them has is converted here."""

import csv
import gzip
import os
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from nearfit.core.records import Example, Schema, labels_of
from nearfit.formats.readers import ReadOptions, read_examples

# Settings are chosen with BENCH_DEV=1: the test sets are then cut from the training sets.
DEV = bool(os.environ.get("BENCH_DEV"))

# The training file, the test file, and how they are read.
PLAIN: dict[str, tuple[str, str, dict[str, Any]]] = {
    "banking77": ("train.csv", "test.csv", {}),
    "conll2003": ("eng.train.gz", "eng.testb", {}),
    "wnut17": ("wnut17train.conll", "emerging.test.annotated", {}),
    "sst2": ("train.tsv.gz", "dev.tsv", {}),
    "rte": ("train.tsv", "dev.tsv", {}),
    "trec": ("train_5500.label", "TREC_10.label", {"format": "label-first", "encoding": "latin-1"}),
    "esco": ("train.csv", "test.csv", {}),
    "stsb": (
        "sts-train.csv",
        "sts-test.csv",
        {"header": False, "delimiter": "\t", "quoting": "none", "text": (6, 7), "label": 5},
    ),
    "goemotions": (
        "train.tsv.gz",
        "test.tsv",
        {"header": False, "text": 1, "label": 2, "label_separator": ","},
    ),
}


@dataclass(frozen=True)
class DataSet:
    schema: Schema
    train: list[Example]
    test: list[Example]
    unused: tuple[str, ...] = ()  # labels that may have no example

    @property
    def names(self) -> list[str]:
        return sorted({*self.unused, *(name for e in self.train for name in labels_of(e.target))})

    def renamed(self, names: dict[str, str]) -> "DataSet":
        """Give the labels other names. An example with a label that has none is left out."""

        def part(examples: list[Example]) -> list[Example]:
            return [
                replace(
                    e, target=names[t] if isinstance(t, str) else tuple(sorted(map(names.get, t)))
                )
                for e in examples
                if names.keys() >= {*labels_of(t := e.target)}
            ]

        return DataSet(self.schema, part(self.train), part(self.test), tuple(names.values()))


def read(path: Path, **options: Any) -> tuple[Schema, list[Example]]:
    schema, examples = read_examples(path, None, ReadOptions(**options))
    return schema, [replace(example, key=None) for example in examples]


def shuffled(examples: list[Example], seed: int) -> list[Example]:
    return [examples[n] for n in np.random.default_rng(seed).permutation(len(examples))]


@cache
def load(data: Path, name: str) -> DataSet:
    """Give a set by its folder's name; an essay prompt is asap1 to asap8."""
    found = _published(data, name)
    if not DEV:
        return found
    examples, size = shuffled(found.train, 99), min(3000, len(found.train) // 5)
    return replace(found, train=examples[size:], test=examples[:size])


def _published(data: Path, name: str) -> DataSet:
    if name in PLAIN:
        train, test, options = PLAIN[name]
        found = DataSet(
            *read(data / name / train, **options), read(data / name / test, **options)[1]
        )
        return found.renamed(names) if (names := _names(data, name)) else found
    if name == "trec4":
        found = _published(data, "trec")
        kinds = {"HUM": "person", "LOC": "place", "NUM": "number", "DESC": "description"}
        coarse = {label: kinds.get(label.partition(":")[0]) for label in found.names}
        return found.renamed({label: kind for label, kind in coarse.items() if kind})
    if name in ("banking4", "clinc4"):  # Four intents, drawn at random.
        found = _published(data, "banking77" if name == "banking4" else "clinc150")
        return found.renamed(
            {x: x for x in np.random.default_rng(0).choice(found.names, 4, False).tolist()}
        )
    if name == "digits":
        from sklearn.datasets import load_digits

        pixels, digits = load_digits(return_X_y=True)
        examples = shuffled([*map(Example, pixels.astype("f4"), map(str, digits))], 0)
        return DataSet(Schema("vector", "class", width=64), examples[600:], examples[:600])
    if name == "clinc150":
        return DataSet(*clinc(data, "train"), clinc(data, "test")[1])
    if name.startswith("asap"):
        folds = [_essays(data, fold, name[-1]) for fold in range(5)]
        return DataSet(Schema("text", "score"), [e for fold in folds[1:] for e in fold], folds[0])
    schema, examples = _pictures(data) if name == "cifar100" else read(data / name / "ner.json.gz")
    examples = shuffled(examples, 0)  # These two come with no split.
    return DataSet(schema, examples[len(examples) // 5 :], examples[: len(examples) // 5])


def _names(data: Path, name: str) -> dict[str, str]:
    """Give the names of labels that a set has only codes for."""
    if name == "goemotions":
        return {str(n): x for n, x in enumerate((data / name / "emotions.txt").read_text().split())}
    if name == "esco":
        with (data / name / "labels.csv").open(encoding="utf-8") as stream:
            return {row["label"]: row["name"] for row in csv.DictReader(stream)}
    return {}


def clinc(data: Path, split: str) -> tuple[Schema, list[Example]]:
    return read(data / "clinc150" / "data_full.json.gz", sheet=split, text=1, label=2)


def _essays(data: Path, fold: int, prompt: str) -> list[Example]:
    lines = (
        gzip.decompress((data / "asap" / f"fold{fold}.tsv.gz").read_bytes()).decode().split("\n")
    )
    header, *rows = (line.rstrip("\r").split("\t") for line in lines if line.strip())
    kind, essay, score = map(header.index, ("essay_set", "essay", "domain1_score"))
    return [
        Example(row[essay].strip('"'), float(row[score])) for row in rows if row[kind] == prompt
    ]


def _pictures(data: Path) -> tuple[Schema, list[Example]]:
    return read(data / "cifar100" / "images.zip")
