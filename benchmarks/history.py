"""What the log costs, and what a hundred models take in one server."""

import os
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import nearfit
from benchmarks import common, rivals, sets
from benchmarks.common import timed
from benchmarks.footprint import served
from benchmarks.jobs import Job
from benchmarks.memory import peak
from benchmarks.tables import table
from nearfit.store.history import Entry

STORED, TURNS, LOT = 500, 100, 500
SMALL_LOG, LARGE_LOG, MODELS = 500, 5_000, 100


def _texts(data: Path, folder: Path) -> list[Any]:
    found = sets.load(data, "banking77")
    train = sets.shuffled(found.train, 0)
    nearfit.Model(common.fit(found.schema, train[:STORED], frozen=True)).save(folder)
    return train[STORED:]


def _with_and_without(model: nearfit.Model, inputs: list[Any], labels: list[Any], size: int) -> Any:
    """Give the median seconds of an add, logged and not. They take turns, and none renews."""
    seconds: list[list[float]] = [[], []]
    with mock.patch("nearfit.api.changes.is_due", return_value=False):
        for turn, start in enumerate(range(0, len(inputs), size)):
            work = partial(model.add, inputs[start : start + size], labels[start : start + size])
            with mock.patch.object(Entry, "example", (Entry.example, lambda *_: None)[turn % 2]):
                seconds[turn % 2].append(timed(work)[1])
    return [float(np.median(own)) for own in seconds]


def logging(data: Path) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        rest, rows = _texts(data, Path(scratch, "texts")), {}
        vectors = list(np.random.default_rng(0).normal(size=(len(rest), 64)))
        nearfit.fit(vectors[:STORED], rivals.labels(rest[:STORED])).save(Path(scratch, "vectors"))
        for name, inputs in (("texts", rivals.texts(rest)), ("vectors", vectors)):
            model, labels = nearfit.load(Path(scratch, name)), rivals.labels(rest)
            for what, size, count in (("one", 1, 4 * TURNS), (f"{LOT}", LOT, 12 * LOT)):
                own = inputs[-count:], labels[-count:]
                title = f"`add` of {what} {name[:-1] if size == 1 else name}"
                rows[title] = _with_and_without(model, *own, size)
    return {"rows": rows}


def growing(_: Path) -> dict[str, Any]:
    """Each change relabels one stored example, so that only the log grows."""
    vectors = np.random.default_rng(0).normal(size=(LARGE_LOG, 16))
    rows = [{"key": n, "vector": own, "label": "ab"[n % 2]} for n, own in enumerate(vectors)]
    models, seconds = [], {}
    for size in (LARGE_LOG, SMALL_LOG):
        models.append(model := nearfit.fit(rows))
        for row in rows[:size]:
            model.add([row | {"label": "c"}])
    works = {
        "`log`": lambda model, _: model.log(),
        "`log` of one example": lambda model, turn: model.log(turn + 1),
        "`undo` of an early change": lambda model, turn: model.undo(turn + 1),
    }
    for name, work in works.items():
        turns = [[timed(partial(work, model, n))[1] for model in models] for n in range(TURNS)]
        seconds[name] = np.median(turns, 0).tolist()
    return {"rows": seconds}


def many_models(data: Path) -> dict[str, Any]:
    """The models are copies, but a server shares only their encoder, as it would for any."""

    def copy(source: str, target: str) -> None:
        (os.link if source.endswith("encoder.safetensors") else shutil.copy)(source, target)

    with tempfile.TemporaryDirectory() as scratch:
        texts, peaks = rivals.texts(_texts(data, Path(scratch, "0"))[:5]), []
        for number in range(1, MODELS):
            shutil.copytree(Path(scratch, "0"), Path(scratch, f"{number}"), copy_function=copy)
        with served([sys.executable, "-m", "nearfit", "serve", scratch]) as (process, post):
            for number in range(MODELS):
                post(f"/models/{number}/predict", inputs=texts)
                peaks.append(1000 * peak(process))
    return {"peaks": [peaks[-1], peaks[0]]}


JOBS = [*map(Job, (logging, growing, many_models))]


def tables() -> dict[str, str]:
    def times(work: Any) -> list[list[str]]:
        rows = Job(work).result().get("rows", {}).items()
        return [[what, f"{1e3 * a:.2f}", f"{1e3 * b:.2f}", f"{a / b:.2f}"] for what, (a, b) in rows]

    peaks = Job(many_models).result().get("peaks")
    memory = (
        [["Peak, MB", *(f"{own:.0f}" for own in peaks), f"{peaks[0] / peaks[1]:.2f}"]]
        if peaks
        else []
    )
    sizes = (f"After {size:,} changes, ms" for size in (LARGE_LOG, SMALL_LOG))
    return {
        "logging": table(["", "Logged, ms", "Not logged, ms", "Ratio"], times(logging)),
        "growing": table(["", *sizes, "Ratio"], times(growing)),
        "models": table(["", f"{MODELS} models", "One", "Ratio"], memory),
    }
