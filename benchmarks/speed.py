"""Time and memory, as ratios to a peer in the same run. Run this part with one worker."""

import json
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

import nearfit
from benchmarks import common, rivals, sets
from benchmarks.common import timed
from benchmarks.jobs import Job
from benchmarks.tables import TITLES, table
from nearfit import metrics

INPUTS, ROUNDS = 400, 3
MEASURE = """import json, sys, time, benchmarks.memory
from nearfit import fit
given, predict = json.load(sys.stdin), fit(["hot", "cold"], ["a", "b"], frozen=True).predict
began = time.perf_counter()
{}
print([time.perf_counter() - began, benchmarks.memory.peak()])"""


def _forward() -> Callable[[str], Any]:
    """Give a plain transformers forward pass, tokenizing included."""
    from transformers import AutoModel, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(common.ENCODER)
    model = AutoModel.from_pretrained(common.ENCODER)
    return torch.inference_mode()(lambda text: model(**tokenizer(text, return_tensors="pt")))


def _in_turns(texts: Sequence[Any], *works: Callable[[Any], Any]) -> list[float]:
    """Give each one's mean seconds for a text. They take turns, 20 texts at a time."""
    for work in works:
        work(texts[0])
    blocks = [texts[start : start + 20] for start in range(1, len(texts), 20)]
    seconds = [[timed(lambda w=w, b=b: [*map(w, b)])[1] for w in works] for b in blocks]
    return (np.sum(seconds, 0) / (len(texts) - 1)).tolist()


def _asked(data: Path, name: str, count: int | None = INPUTS) -> list[str]:
    return rivals.texts(sets.shuffled(sets.load(data, name).test, 0)[:count])


def _copy(data: Path) -> nearfit.Model:
    model = nearfit.Model(common.scratch_copy(common.stale_model(data, "banking77")))
    model.predict("warm up")
    return model


def _child(code: str, *arguments: Any, **how: Any) -> str:
    """Run Python in a process of its own, and give the last line that it prints."""
    output = subprocess.check_output([sys.executable, "-c", code, *arguments], text=True, **how)
    return output.strip().rpartition("\n")[2]


def one_input(data: Path, name: str) -> dict[str, Any]:
    model, texts = nearfit.load(common.stale_model(data, name)), _asked(data, name)
    ours, plain = _in_turns(texts, model.predict, _forward())
    rows = [[f"`single`, one input, stale {TITLES[name]}", ours, "a forward pass", plain]]
    if name == "banking77":
        (paper,) = _in_turns(texts[:3], lambda text: model.predict(text, method="paper", k=1000))
        rows.append(["`paper`, K = 1000", paper, "`single`", ours])
    return {"rows": rows}


def one_example(data: Path) -> dict[str, Any]:
    model = _copy(data)
    label = next(iter(model.info()["labels"]))
    ours, plain = _in_turns(
        _asked(data, "banking77"), lambda t: model.add([t], [label]), _forward()
    )
    return {"rows": [["`add` of one example to 10,000, on disk", ours, "a forward pass", plain]]}


def bulk(data: Path) -> dict[str, Any]:
    from sentence_transformers import SentenceTransformer

    test, peer = sets.load(data, "banking77").test, SentenceTransformer(common.ENCODER)
    texts, labels, seconds = rivals.texts(test), rivals.labels(test), []
    for _ in range(ROUNDS):
        model = _copy(data)
        works = (peer.encode, model.predict, lambda texts, model=model: model.add(texts, labels))
        seconds.append([timed(lambda work=work: work(texts))[1] for work in works])
    encode, predict, add = np.median(seconds, 0).tolist()
    train = sets.load(data, "banking77")
    frozen = timed(lambda: common.fit(train.schema, train.train, frozen=True))[1]
    whole = timed(lambda: peer.encode(rivals.texts(train.train)))[1]
    peer_name = "sentence-transformers encoding them"
    return {
        "rows": [
            ["`single`, 3,080 inputs in bulk", predict, peer_name, encode],
            ["`add`, 3,080 examples", add, peer_name, encode],
            ["`fit --frozen`, 10,003 examples", frozen, peer_name, whole],
        ]
    }


def fitting(data: Path) -> dict[str, Any]:
    """Fit both with the same encoder, epochs, batch size and learning rate."""
    found = sets.load(data, "banking77")
    train = sets.shuffled(found.train, 0)
    live, ours = timed(lambda: common.fit(found.schema, train, epochs=3))
    how = {"per_device_train_batch_size": 32, "learning_rate": 2e-4, "num_train_epochs": 3}
    peer = rivals.Transformers(found.schema, **how)
    theirs = timed(lambda: peer.learn(train, train))[1]
    given = common.targets(live, found.test, "base"), peer.answers(found.test)["transformers"]
    a, b = (metrics.score("accuracy", rivals.labels(found.test), own) for own in given)
    new, adaptive = found.test[::30][:100], rivals.Adaptive(found.schema)
    adaptive.learn(train, train)
    add, other = timed(lambda: live.add(new))[1], timed(lambda: adaptive.learn(new, ()))[1]
    return {
        "rows": [
            [f"`fit`, Banking77 (`base` {a:.1%})", ours, f"`Trainer` ({b:.1%})", theirs],
            ["`add`, 100 examples", add, "that `fit`", ours],
            ["`add`, 100 examples", add, "adaptive-classifier", other],
        ]
    }


def tenfold(data: Path) -> dict[str, Any]:
    """Give `fit` ten times the rows, and `predict` a text ten times as long."""
    train = sets.shuffled(sets.load(data, "banking77").train, 0)
    words = " ".join(rivals.texts(train)).split()
    works = {
        "`fit --frozen`, {:,} examples": ("fit(*given, frozen=True)", 1000),
        "`predict`, {:,} words": ("predict(*given)", 5000),
    }
    rows, peaks = [], []
    for title, (call, least) in works.items():
        cells = []
        for size in (10 * least, least):
            some = [rivals.texts(train[:size]), rivals.labels(train[:size])]
            given = some if "fit" in call else [[" ".join(words[:size])]]
            seconds, peak = json.loads(_child(MEASURE.format(call), input=json.dumps(given)))
            cells += [title.format(size), seconds]
            peaks.append(f"{title.format(size)}: {peak:.2f} GB")
        rows.append(cells)
    return {"rows": rows, "note": f"Peak memory of {'; '.join(peaks)}."}


JOBS = [
    *(Job(one_input, (name,)) for name in ("banking77", "conll2003")),
    *map(Job, (one_example, bulk, fitting, tenfold)),
]


def _time(seconds: float) -> str:
    if seconds >= 100:
        return f"{seconds:,.0f} s"
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def tables() -> dict[str, str]:
    runs = [job.result() for job in JOBS]
    rows = [
        [ours, _time(a), theirs, _time(b), f"{a / b:,.0f}" if a > 100 * b else f"{a / b:.3g}"]
        for run in runs
        for ours, a, theirs, b in run.get("rows", ())
    ]
    notes = [run["note"] for run in runs if "note" in run]
    return {
        "speed": "\n\n".join([table(["What", "Time", "Against", "Time", "Ratio"], rows), *notes])
    }
