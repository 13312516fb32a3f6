"""Write results into the manual, between marks that name each table."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

DOCS = Path(__file__).parent.parent / "docs"
PAGES = (*DOCS.glob("*.md"), DOCS.parent / "README.md")
UNMEASURED = "Not measured yet."
TITLES = {
    "banking77": "Banking77",
    "clinc150": "CLINC150",
    "trec": "TREC, fine",
    "sst2": "SST-2",
    "rte": "RTE",
    "conll2003": "CoNLL-2003",
    "wnut17": "WNUT-17",
}


def table(titles: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    lines = [titles, ["---"] * len(titles), *(row for row in rows if any(row[1:]))]
    if len(lines) == 2:
        return UNMEASURED
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def percent(shares: Iterable[float | None]) -> str:
    """Give the mean, and the standard deviation if there are several."""
    values = [100 * share for share in shares if share is not None]
    spread = f" ± {np.std(values, ddof=1):.1f}" if len(values) > 1 else ""
    return f"{np.mean(values):z.1f}{spread}" if values else ""


def gain(value: float, interval: Sequence[float]) -> str:
    return f"{100 * value:+.1f} ({100 * interval[0]:+.1f} to {100 * interval[1]:+.1f})"


def publish(name: str, text: str) -> None:
    """Fill the table in, on the pages that have a place for it."""
    marked = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    for page in PAGES:
        filled = marked.sub(lambda m: f"{m[1]}\n{text}\n\n{m[2]}", page.read_text("utf-8"))
        page.write_text(filled, encoding="utf-8")
