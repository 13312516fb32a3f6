"""Whether the live accuracy's interval holds the truth, in a simulated stream of Banking77."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import common, features, sets
from benchmarks.jobs import Job
from benchmarks.tables import UNMEASURED, table
from nearfit.api import changes
from nearfit.api.handle import ModelHandle
from nearfit.api.live import live_accuracy
from nearfit.core.plan import Plan
from nearfit.core.records import Example

FITTED, STREAM, BATCH, RUNS = 1000, 2000, 100, 20
CORRECTED, REVIEWED = 0.3, 0.1  # of the wrong answers, and of all
AT_ONCE = 5  # corrections, as the manual advises for a topic that has moved


def _moves(handle: ModelHandle) -> set[tuple[str, str]]:
    live = live_accuracy(handle.store()) or {"moved": []}
    return {(move["from"], move["to"]) for move in live["moved"]}


def _served(
    handle: ModelHandle, stream: Sequence[Example], random: np.random.Generator
) -> tuple[float, set[tuple[str, str]]]:
    """Give the true accuracy, and every move that was reported on the way."""
    right, moves = [], set()
    for start in range(0, len(stream), BATCH):
        batch = stream[start : start + BATCH]
        answers = handle.predict_for(batch, Plan(evidence=0))
        right += (hits := [a.target == e.target for a, e in zip(answers, batch, strict=True)])
        wrong = [example for example, hit in zip(batch, hits, strict=True) if not hit]
        changes.add(handle, [example for example in wrong if random.random() < CORRECTED])
        changes.add(handle, [e for e in batch if random.random() < REVIEWED], random=True)
        moves |= _moves(handle)
    return float(np.mean(right)), moves


def stream(data: Path, seed: int) -> dict[str, Any]:
    """After the stream, some inputs of one intent are given another."""
    banking, random = sets.load(data, "banking77"), np.random.default_rng(seed)
    examples = sets.shuffled(banking.train, 0)
    stored, rest = examples[:FITTED], sets.shuffled(examples[FITTED:], seed)
    old, new = random.choice(sorted({str(e.target) for e in examples}), 2, replace=False).tolist()
    corrections = [replace(e, target=new) for e in banking.test if e.target == old][:AT_ONCE]
    with features.cached():
        fitted = common.kept_model(
            f"banking77-frozen-{FITTED}", lambda: common.fit(banking.schema, stored, frozen=True)
        )
        truth, early = _served(handle := common.scratch_copy(fitted), rest[:STREAM], random)
        live = live_accuracy(handle.store()) or {}
        changes.add(handle, corrections)
        late = _moves(handle)
    figures = {
        name: {key: live[name][key] for key in ("accuracy", "interval")}
        for name in ("random_sample", "biased_sample")
    }
    alarms = {"noticed": (old, new) in late, "false_alarm": bool(early | late - {(old, new)})}
    return {"truth": truth} | figures | alarms


JOBS = [Job(stream, (seed,)) for seed in range(RUNS)]


def tables() -> dict[str, str]:
    if not (runs := [run for job in JOBS if (run := job.result())]):
        return {"live accuracy": UNMEASURED}
    rows = [["The truth", f"{np.mean([run['truth'] for run in runs]):.1%}", "", ""]]
    for name in ("random_sample", "biased_sample"):
        low, high = np.array([run[name]["interval"] for run in runs]).T
        truth = np.array([run["truth"] for run in runs])
        mean = np.mean([run[name]["accuracy"] for run in runs])
        held = f"{((low <= truth) & (truth <= high)).sum()} of {len(runs)}"
        rows.append([f"`{name}`", f"{mean:.1%}", f"{100 * (high - low).mean():.1f} points", held])
    titles = "Figure", "Mean accuracy", "Width of the interval", "Runs where it holds the truth"
    noticed, false = (sum(run[key] for run in runs) for key in ("noticed", "false_alarm"))
    moves = f"The move was reported in {noticed} of {len(runs)} runs, and a false one in {false}."
    return {"live accuracy": f"{table(titles, rows)}\n\n{moves}"}
