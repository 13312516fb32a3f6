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


def fitted(data: Path, name: str) -> dict[str, Any]:
    found = sets.load(data, name)
    how = {"encoder": ENCODERS[name]} if name in ENCODERS else {}
    return common.scores(common.fit(found.schema, found.train, **how), found.test, "base", "single")


JOBS = [Job(fitted, (name,)) for name in [*ROWS, *ESSAYS]]


def tables() -> dict[str, str]:
    rows, methods = [], ("base", "single")
    if all(runs := [Job(fitted, (name,)).result() for name in ESSAYS]):
        means = [percent([np.mean([run[m]["score"] for run in runs])]) for m in methods]
        rows.append(["ASAP, mean of 8 prompts, fold 0", "QWK", *means, ""])
    for name, titles in ROWS.items():
        if run := Job(fitted, (name,)).result():
            change = gain(run["single"]["gain"], run["single"]["interval"])
            rows.append([*titles, *(percent([run[m]["score"]]) for m in methods), change])
            if name == "goemotions":
                macro = (percent([run[m]["macro_f1"]]) for m in methods)
                rows.append([titles[0], "macro-F1", *macro, ""])
    return {"kinds": table(["Set", "Metric", "`base`", "`single`", "Gain"], rows)}
