"""What `nearfit next` picks, beside random picks and the least margin."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import nearfit
from benchmarks import common, features, sets
from benchmarks.jobs import Job, results
from benchmarks.tables import UNMEASURED, table
from nearfit.api import bases, changes
from nearfit.api.handle import ModelHandle
from nearfit.api.picking import picks
from nearfit.core.plan import Plan
from nearfit.core.records import Example

ROUND, GOAL = 100, 0.9
STORED, POOL, MISSING, PICKS = 3000, 5000, 10, 50
WAYS = {"next": "`next`", "margin": "The least margin", "random": "At random"}


def _picked(handle: ModelHandle, pool: Sequence[Example], way: str, count: int) -> list[int]:
    """The pool is shuffled."""
    inputs = [example.input for example in pool]
    if way == "next":
        return [pick.row for pick in picks(handle, inputs, count)]
    if way == "random":
        return [*range(count)]
    likeliest = (sorted(a.scores.values())[-2:] for a in handle.predict(inputs, Plan(evidence=0)))
    return np.argsort([first - second for second, first in likeliest])[:count].tolist()


def labels_needed(data: Path, way: str, seed: int) -> dict[str, Any]:
    """Start from the names and one random round. Between two rounds, the count is interpolated."""
    found, scores = sets.load(data, "banking77"), [0.0]
    pool, names = sets.shuffled(found.train, seed), sorted({str(e.target) for e in found.train})
    how = bases.Training(encoder=common.ENCODER, frozen=True)
    with features.cached():
        handle = bases.fit(found.schema, [], dict.fromkeys(names), how)
        while scores[-1] < GOAL:
            rows = _picked(handle, pool, way if scores[1:] else "random", ROUND)
            changes.add(handle, [pool[row] for row in rows])
            taken = set(rows)
            pool = [example for row, example in enumerate(pool) if row not in taken]
            right = np.equal(common.targets(handle, found.test), [e.target for e in found.test])
            scores.append(float(right.mean()))
    rounds = len(scores) - 2 + (GOAL - scores[-2]) / (scores[-1] - scores[-2])
    return {"labels": ROUND * rounds, "scores": scores[1:]}


def missing(data: Path, draw: int) -> dict[str, Any]:
    found = sets.load(data, "clinc150")
    examples, names = sets.shuffled(found.train, draw), sorted({str(e.target) for e in found.train})
    lacking = set(np.random.default_rng(draw).permutation(names)[:MISSING])
    known = [example for example in examples if example.target not in lacking]
    new = [example for example in examples if example.target in lacking][: POOL // 20]
    pool = sets.shuffled(known[STORED : STORED + POOL - len(new)] + new, draw)
    with features.cached():
        handle = common.fit(found.schema, known[:STORED], frozen=True)
        rows = {way: _picked(handle, pool, way, PICKS) for way in WAYS}
    return {way: len({pool[row].target for row in own} & lacking) for way, own in rows.items()}


def growth(data: Path) -> dict[str, Any]:
    found = sets.load(data, "clinc150")
    examples = sets.shuffled(found.train + found.test + sets.clinc(data, "val")[1], 0)
    model = nearfit.Model(common.fit(found.schema, examples[:2500], frozen=True))
    pool = [example.input for example in examples[2500:]]
    model.next(pool[:100])
    sizes = len(pool) // 10, len(pool)
    return {
        "seconds": [common.timed(lambda n=n: model.next(pool[:n], PICKS))[1] for n in sizes],
        "sizes": sizes,
    }


DRAWS = [Job(missing, (draw,)) for draw in range(10)]
JOBS = [
    *(Job(labels_needed, (way, seed)) for way in WAYS for seed in common.SEEDS),
    *DRAWS,
    Job(growth),
]


def tables() -> dict[str, str]:
    rows, draws = [], [found for job in DRAWS if (found := job.result())]
    for way, title in WAYS.items():
        needed = [run["labels"] for run in results(labels_needed, way)]
        counts = [run[way] for run in draws]
        cells = (
            f"{np.mean(own):,.{digits}f} ({min(own):,.0f} to {max(own):,.0f})" if own else ""
            for own, digits in ((needed, 0), (counts, 1))
        )
        rows.append([title, *cells])
    told = UNMEASURED
    if run := Job(growth).result():
        (few, many), (short, long) = run["sizes"], run["seconds"]
        told = f"A pool of {many:,} texts takes {long:.0f} s: "
        told += f"{long / short:.1f} times as long as one of {few:,}."
    titles = "Picks", f"Labels for {GOAL:.0%} on Banking77", f"Missing intents found, of {MISSING}"
    return {"next": table(titles, rows), "next time": told}
