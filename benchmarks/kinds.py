"""The other kinds of input and output, and other encoders: each fitted once, with the defaults."""

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import common, sets
from benchmarks.jobs import Job
from benchmarks.tables import gain, percent, table

ESSAYS = [f"asap{prompt}" for prompt in range(1, 9)]
ENCODERS = {
    "ja-ner": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "conll2003": "dslim/bert-base-NER",
}
ROWS = {
    "goemotions": ("GoEmotions", "micro-F1"),
    "stsb": ("STS-B", "Pearson"),
    "cifar100": ("CIFAR-100, DINOv2-small", "accuracy"),
    "ja-ner": ("ja-ner, multilingual MiniLM-L12", "span F1"),
    "conll2003": ("CoNLL-2003, dslim/bert-base-NER kept", "span F1"),
}


def fitted(data: Path, name: str, **how: Any) -> dict[str, Any]:
    found = sets.load(data, name)
    how |= {"encoder": ENCODERS[name]} if name in ENCODERS else {}
    return common.scores(common.fit(found.schema, found.train, **how), found.test, "base", "single")


def frozen(data: Path, name: str) -> dict[str, Any]:
    return fitted(data, name, frozen=True)


JOBS = [
    *(Job(fitted, (name,)) for name in [*ROWS, *ESSAYS]),
    *(Job(frozen, (name,)) for name in ESSAYS),
]


def _essays() -> str:
    rows = []
    for work, title in ((fitted, "fine-tuned"), (frozen, "frozen")):
        scores = [Job(work, (name,)).result().get("single", {}).get("score") for name in ESSAYS]
        mean = None if None in scores else np.mean(scores)
        rows.append([title, *(percent([score]) for score in [*scores, mean])])
    return table(["Prompt", *(name[-1] for name in ESSAYS), "Mean"], rows)


def tables() -> dict[str, str]:
    rows, methods = [], ("base", "single")
    for name, titles in ROWS.items():
        if run := Job(fitted, (name,)).result():
            change = gain(run["single"]["gain"], run["single"]["interval"])
            rows.append([*titles, *(percent([run[m]["score"]]) for m in methods), change])
            if name == "goemotions":
                macro = (percent([run[m]["macro_f1"]]) for m in methods)
                rows.append([titles[0], "macro-F1", *macro, ""])
    kinds = table(["Set", "Metric", "`base`", "`single`", "Gain"], rows)
    return {"kinds": kinds, "essays": _essays()}
