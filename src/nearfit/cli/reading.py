"""The flags that say how to read a file. Each is a field of `readers.ReadOptions`."""

import argparse
from typing import Any

_FLAGS: dict[str, dict[str, Any]] = {
    "task": {"metavar": "TASK", "help": "class, multilabel, score or entities (default: inferred)"},
    "text": {"action": "append", "metavar": "COL", "help": "the text column; twice for a pair"},
    "fields": {
        "action": "append",
        "metavar": "COL",
        "help": "a field of a record; once for each. COL:text, COL:category or COL:number says "
        "its kind (default: inferred)",
    },
    "image": {"metavar": "COL", "help": "the column of image paths"},
    "vector": {
        "action": "append",
        "metavar": "COL",
        "help": "the column of vectors; or repeat it, with one number in each column",
    },
    "label": {
        "action": "append",
        "metavar": "COL",
        "help": "the column of labels, scores, entities or tags; repeat it for a set of labels",
    },
    "targets": {
        "action": "append",
        "metavar": "COL",
        "help": "one of several outputs; once for each. COL:class, COL:multilabel or COL:score "
        "says its task (default: inferred)",
    },
    "label_separator": {"metavar": "TEXT", "help": "what stands between the labels in one cell"},
    "id": {"metavar": "COL", "help": "the column of your own ids; a known id is updated"},
    "meta": {"action": "append", "metavar": "COL", "help": "a column to keep with each example"},
    "time": {"metavar": "COL", "help": "the column of each example's date, such as 2026-03-01"},
    "tenant": {"metavar": "COL", "help": "the column of customers, who are then kept apart"},
    "partial": {
        "action": "store_const",
        "const": True,
        "help": "not all entities are marked, so the other words teach nothing",
    },
    "format": {
        "metavar": "NAME",
        "help": "csv, tsv, jsonl, json, yaml, xlsx, parquet, conll, fasttext, label-first, lines, "
        "zip or npy (default: from the file's name and first lines)",
    },
    "header": {
        "action": argparse.BooleanOptionalAction,
        "help": "whether a table's first row names its columns (default: inferred)",
    },
    "encoding": {"metavar": "NAME", "help": "such as cp1252 or utf-16 (default: utf-8)"},
    "delimiter": {"metavar": "CHAR", "help": "what stands between cells (default: inferred)"},
    "quoting": {
        "metavar": "HOW",
        "help": "csv if quotes wrap cells, none if they are text (default: inferred)",
    },
    "sheet": {"metavar": "NAME", "help": "the sheet of a workbook, or the list in a JSON object"},
}
_LABELLED_ONLY = {"task", "label", "targets", "label_separator", "partial"}
_LABELLED_ONLY |= {"id", "meta", "time", "tenant"}


def add_reading_flags(parser: argparse.ArgumentParser, *, labelled: bool) -> None:
    """Add the flags for a file of examples, or with `labelled=False` for a file of inputs."""
    group = parser.add_argument_group("reading the file", "COL is a name, or a number from 1.")
    for name, settings in _FLAGS.items():
        if labelled or name not in _LABELLED_ONLY:
            flag = "--" + name.replace("_", "-").removesuffix("s")
            # A prefix keeps these apart from a command's own arguments, such as `id`.
            group.add_argument(flag, dest=f"read_{name}", **settings)


def reading_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Give the flags that were set, as keywords."""
    values = {name: getattr(arguments, f"read_{name}", None) for name in _FLAGS}
    return {name: value for name, value in values.items() if value is not None}
