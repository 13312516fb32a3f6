"""Write a taxonomy so that reading the file gives the same one back."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nearfit.core.errors import InputError
from nearfit.core.records import Taxonomy
from nearfit.formats.readers.concepts import COLUMNS, SYNONYM_SEPARATOR
from nearfit.formats.readers.table import brief
from nearfit.formats.readers.taxonomy import load_taxonomy
from nearfit.formats.writers import sinks


def write_taxonomy(path: str | os.PathLike[str], taxonomy: Taxonomy) -> None:
    """Write the format that the suffix names, or refuse if that format would lose anything."""
    path = Path(path)
    name = sinks.output_format(path, ("csv", "tsv", "xlsx", "jsonl", "json"))
    if not taxonomy:
        raise InputError(f"{path} was not written: there is no taxonomy.")
    with sinks.drafting(path) as draft:
        if name in ("jsonl", "json"):
            write = sinks.write_jsonl if name == "jsonl" else sinks.write_json
            write(draft, concept_records(taxonomy))
            return
        sinks.write_grid(draft, name, _grid(taxonomy))
        if lost := _first_loss(draft, taxonomy):
            raise InputError(f"{path}: .{name} would lose {lost}. Write .jsonl instead.")


def concept_records(taxonomy: Taxonomy) -> Iterator[dict[str, Any]]:
    for label, concept in taxonomy.items():
        yield {"label": label} | {field: value for field, value in vars(concept).items() if value}


def _grid(taxonomy: Taxonomy) -> Iterator[list[Any]]:
    yield list(COLUMNS)
    for record in concept_records(taxonomy):
        record["synonyms"] = SYNONYM_SEPARATOR.join(record.get("synonyms", ())) or None
        yield [record.get(column) for column in COLUMNS]


def _first_loss(path: Path, taxonomy: Taxonomy) -> str | None:
    """Read a draft back, and name the first thing that did not survive."""
    try:
        _, again, _ = load_taxonomy(path)
    except InputError:
        return "labels that it cannot hold"
    for label, concept in taxonomy.items():
        if label not in again:
            return f"the label {brief(label)}"
        for field, value in vars(concept).items():
            if getattr(again[label], field) != value:
                return f"the exact {field} of {brief(label)}"
    return None
