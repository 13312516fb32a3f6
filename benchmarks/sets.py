"""The labelled data sets, as examples. A layout that only one of them has is converted here."""

import gzip
import os
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from nearfit.readers import ReadOptions, read_examples
from nearfit.records import Example, Schema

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
    return DataSet(found.schema, examples[size:], examples[:size])


def _published(data: Path, name: str) -> DataSet:
    if name in PLAIN:
        train, test, options = PLAIN[name]
        return DataSet(
            *read(data / name / train, **options), read(data / name / test, **options)[1]
        )
    if name == "clinc150":
        return DataSet(*clinc(data, "train"), clinc(data, "test")[1])
    if name.startswith("asap"):
        folds = [_essays(data, fold, name[-1]) for fold in range(5)]
        return DataSet(Schema("text", "score"), [e for fold in folds[1:] for e in fold], folds[0])
    schema, examples = _pictures(data) if name == "cifar100" else read(data / name / "ner.json.gz")
    examples = shuffled(examples, 0)  # These two come with no split.
    return DataSet(schema, examples[len(examples) // 5 :], examples[: len(examples) // 5])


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
