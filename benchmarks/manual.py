"""The manual's tables, and the results that they are made of."""

import importlib
from collections import Counter, defaultdict
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from benchmarks import jobs, tables

PARTS = ("accuracy", "laws", "labels", "taxonomy", "pool", "records", "teacher", "picking")
PARTS += ("watching", "runtime", "footprint", "paper")
PARTS += ("maps.words", "maps.pictures", "maps.images", "maps.brains", "maps.cost")
OF_OTHERS = ("baselines-", "taxonomy-peer-", "teacher-by_tracer-")  # jobs that no change outdates


def part(name: str) -> ModuleType:
    return importlib.import_module(f"benchmarks.{name}")


def _origins(used: Mapping[str, dict[str, Any]]) -> str:
    groups: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for name, result in sorted(used.items()):
        what = "retrains and other libraries" if name.startswith(OF_OTHERS) else name.split("-")[0]
        groups[result["commit"], result["hardware"]][what] += 1
    rows = [
        [*origin, ", ".join(f"{what} ({count})" for what, count in counts.items())]
        for origin, counts in sorted(groups.items(), key=lambda group: -group[1].total())
    ]
    return tables.table(["Commit", "Hardware", "Parts, with their numbers of runs"], rows)


def contents() -> tuple[dict[str, str], dict[str, dict[str, Any]]]:
    """Give the tables by name, and the results that they use."""
    jobs.used()
    texts = {name: text for each in PARTS for name, text in part(each).tables().items()}
    used = jobs.used()
    return texts | {"origins": _origins(used)}, used


def write() -> None:
    texts, used = contents()
    jobs.publish(used)
    for name, text in texts.items():
        tables.publish(name, text)
    for name in ("teacher", "maps.pictures"):
        part(name).plot(tables.DOCS / "img")
