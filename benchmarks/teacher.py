"""A stream of inputs, from label names alone, with a teacher whose answers are known."""

import csv
import json
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import nearfit
from benchmarks import common, features, sets
from benchmarks import rivals as rivals  # It puts TRACER on the path.
from benchmarks.jobs import Job
from benchmarks.tables import TITLES, percent, table
from nearfit.api import bases
from nearfit.api.handle import ModelHandle
from nearfit.api.teaching.answering import teaching
from nearfit.core.arrays import Floats, normalize
from nearfit.core.plan import Plan
from nearfit.core.records import Example, Schema, labels_of
from nearfit.encoders.encoder import LAST

Flags = NDArray[np.bool_]
ERRORS = (0.05, 0.02)
LAST_INPUTS, STEP = 1000, 250
NOISE, PEOPLE = 0.1, 200
REFIT_AFTER = (
    1000  # new traces. TRACER's manual asks for this many to start, and refits less often.
)
TYPES = {
    "PER": "a person",
    "ORG": "an organisation",
    "LOC": "a place",
    "MISC": "a nationality, an event or another name",
}


def _gpt4(data: Path) -> list[dict[str, str]]:
    with (data / "banking77/gpt4.csv").open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream))


def _inputs(data: Path, name: str, case: str, seed: int) -> list[Example]:
    """Give the stream, with its true answers."""
    if case in ("gpt4", "people"):
        return sets.shuffled([Example(row["text"], row["category"]) for row in _gpt4(data)], seed)
    dataset, random = sets.load(data, name), np.random.default_rng(seed)
    examples = sets.shuffled(dataset.train + dataset.test * (name != "conll2003"), seed)
    if case == "turn":
        return _turning(data, examples, random.choice(dataset.names, 5, replace=False).tolist())
    if case != "late":
        return examples
    late = set(random.permutation(dataset.names)[: len(dataset.names) // 5])
    early = [example for example in examples if example.target not in late]
    rest = early[len(examples) // 2 :] + [example for example in examples if example.target in late]
    return early[: len(examples) // 2] + sets.shuffled(rest, seed)


def _turning(data: Path, examples: Sequence[Example], first: list[str]) -> list[Example]:
    """Give 500 inputs of the first intents, then 300 of the three whose inputs are most alike."""
    names, targets = sets.load(data, "banking77").names, np.array([e.target for e in examples])
    vectors = _vectors(data, examples)
    centres = normalize(np.stack([vectors[targets == name].mean(0) for name in names]))
    is_first = np.isin(names, first)
    likeness = np.where(is_first, -1, (centres @ centres[is_first].T).max(1))
    later = [names[n] for n in likeness.argsort()[-3:]]
    before, after = ([e for e in examples if e.target in labels] for labels in (first, later))
    return before[:500] + after[:300]


def _vectors(data: Path, examples: Sequence[Example]) -> Floats:
    encoder = _start(sets.load(data, "banking77").schema, examples, []).snapshot().base.encoder
    return normalize(encoder.encode(encoder.items([e.input for e in examples]))[LAST])


def _start(schema: Schema, stream: Sequence[Example], people: Sequence[Example]) -> ModelHandle:
    names = sorted({name for example in stream for name in labels_of(example.target)})
    how = bases.Training(encoder=common.ENCODER, frozen=True)
    return bases.fit(schema, people, {name: TYPES.get(name) for name in names}, how)


def _figures(asked: Flags, alone: Flags, wrong: Flags) -> dict[str, Any]:
    return {
        "asked": float(asked.mean()),
        "asked_last": float(asked[-LAST_INPUTS:].mean()),
        "alone": int(alone.sum()),
        "wrong": int((wrong & alone).sum()),
        "inputs": len(asked),
        "calls": asked.cumsum()[STEP - 1 :: STEP].tolist(),
    }


@features.cached()
def stream(data: Path, name: str, case: str, error: float | None, seed: int) -> dict[str, Any]:
    examples, random = _inputs(data, name, case, seed), np.random.default_rng([1, seed])
    dataset, people = sets.load(data, name), []
    said: dict[Any, Any] = {example.input: example.target for example in examples}
    for value in said if case == "noisy" else ():
        if random.random() < NOISE:
            said[value] = str(random.choice([x for x in dataset.names if x != said[value]]))
    if case in ("gpt4", "people"):
        said = {row["text"]: row["gpt4"] for row in _gpt4(data)}
    if case == "people":  # The teacher's answers are known only for the file's own inputs.
        people, examples = examples[:PEOPLE], examples[PEOPLE:]
    handle = _start(dataset.schema, examples, people)
    taught = teaching(handle, partial(map, said.get), Plan(max_error=error), "t", 10**6)
    assert taught
    taught.random = random
    answers = taught.predict([example.input for example in examples], 0)
    by, pairs = np.array([a.answered_by for a in answers]), [*zip(answers, examples, strict=True)]
    wrong = np.array([answer.target != said[example.input] for answer, example in pairs])
    right = np.array([answer.target == example.target for answer, example in pairs])
    return _figures(by == "teacher", alone := by == "nearfit", wrong) | {
        "asked": taught.summary()["calls"] / len(examples),
        "right": right.mean(),
        "right_alone": right[alone].mean() if alone.any() else None,
        "teacher_right": np.mean([said[example.input] == example.target for example in examples]),
        "told": taught.summary(),
    }


def _traced(folder: Path, examples: Sequence[Example], vectors: Floats, error: float) -> Any:
    """Fit TRACER on all the teacher's answers so far, as its `update` does."""
    import tracer

    rows = (json.dumps({"input": e.input, "teacher": e.target}) for e in examples)
    (traces := folder / "traces.jsonl").write_text("\n".join(rows))
    config = tracer.FitConfig(
        target_teacher_agreement=1 - error,
        frontier_targets=(1 - error,),
        verbose=False,
        skip_candidates=("dt", "rf", "et", "gbt"),  # as its command does by default
    )
    if tracer.fit(
        traces, folder / "fit", embeddings=vectors, config=config
    ).manifest.selected_method:
        return tracer.load_router(folder / "fit")
    return None


def by_tracer(data: Path, error: float, seed: int) -> dict[str, Any]:
    examples = _inputs(data, "banking77", "plain", seed)
    with features.cached():
        vectors = _vectors(data, examples)
    asked, wrong = np.ones(len(examples), bool), np.zeros(len(examples), bool)
    router, fitted_on = None, 0
    with tempfile.TemporaryDirectory() as folder:
        for start in range(0, len(examples), STEP):
            if len(traces := np.flatnonzero(asked[:start])) >= fitted_on + REFIT_AFTER:
                known, fitted_on = [examples[n] for n in traces], len(traces)
                # A fit that misses the error leaves the last one in use.
                router = _traced(Path(folder), known, vectors[traces], error) or router
            if router:
                routed = router.predict_batch(vectors[(batch := slice(start, start + STEP))])
                asked[batch] = ~np.array(routed["handled"])
                wrong[batch] = np.not_equal(routed["labels"], [e.target for e in examples[batch]])
    return _figures(asked, ~asked, wrong)


def timing(data: Path, at_once: int) -> dict[str, Any]:
    """`single` answers the same stream, from the memory that the teacher leaves."""
    examples, schema = _inputs(data, "banking77", "plain", 0), sets.load(data, "banking77").schema
    said, model = {e.input: e.target for e in examples}, nearfit.Model(_start(schema, examples, []))
    batches = [
        [e.input for e in examples[n : n + at_once]] for n in range(0, len(examples), at_once)
    ]

    def seconds(**how: Any) -> float:
        return common.timed(lambda: [len(model.predict(batch, **how)) for batch in batches])[1]

    taught = seconds(teacher=partial(map, said.get), max_error=0.05)
    return {"taught": taught / len(examples), "single": seconds() / len(examples)}


def _jobs(work: Any, orders: int, *arguments: Any) -> list[Job]:
    return [Job(work, (*arguments, seed)) for seed in range(orders)]


ROWS = {
    ("Banking77", 0.05): _jobs(stream, 3, "banking77", "plain", 0.05),
    ("Banking77", 0.02): _jobs(stream, 1, "banking77", "plain", 0.02),
    **{("Banking77, by TRACER", e): _jobs(by_tracer, 1, e) for e in ERRORS},
    **{
        (title, error): _jobs(stream, orders, name, case, error)
        for title, orders, name, case, error in (
            ("800 inputs of Banking77 that turn to like intents", 5, "banking77", "turn", 0.02),
            ("Banking77; a fifth of the labels come halfway", 1, "banking77", "late", 0.05),
            *((TITLES[name], 1, name, "plain", 0.05) for name in ("clinc150", "trec", "rte")),
            (TITLES["conll2003"], 1, "conll2003", "plain", 0.1),
            ("GPT-4", 3, "banking77", "gpt4", None),
            (f"GPT-4, with {PEOPLE} of people's examples", 3, "banking77", "people", None),
            ("Wrong at random, one time in ten", 1, "banking77", "noisy", None),
            ("Never wrong", 1, "banking77", "plain", None),
        )
    },
}
TIMED = {"One by one": Job(timing, (1,)), "256 at a time": Job(timing, (256,))}
JOBS = [*(job for row in ROWS.values() for job in row), *TIMED.values()]


def _runs(key: tuple[str, float | None]) -> list[dict[str, Any]]:
    return [result for job in ROWS[key] if (result := job.result())]


def _shares(runs: Sequence[dict[str, Any]], *names: str) -> list[str]:
    return [percent(run[name] for run in runs) for name in names]


def tables() -> dict[str, str]:
    held, free = [], []
    for (title, error), runs in ((key, runs) for key in ROWS if (runs := _runs(key))):
        if error:
            wrong = percent(run["wrong"] / run["alone"] for run in runs if run["alone"])
            within = sum(run["wrong"] <= error * run["alone"] for run in runs)
            own = [wrong, f"{within} of {len(runs)}"] if wrong else ["none given", ""]
            held.append([title, f"{error:.0%}", *_shares(runs, "asked"), *own])
        else:
            truths = _shares(runs, "teacher_right", "right_alone")
            told = _shares([run["told"] for run in runs], "teacher_accuracy", "own_accuracy")
            both = [f"{truth} ({guess})" for truth, guess in zip(truths, told, strict=True)]
            free.append(
                [title, str(len(runs)), *_shares(runs, "asked", "asked_last", "right"), *both]
            )
    asked = ["Asked, %", f"Of the last {LAST_INPUTS:,}"]
    times = [
        [how, f"{1000 * run['taught']:.1f}", f"{run['taught'] / run['single']:.1f}×"]
        for how, job in TIMED.items()
        if (run := job.result())
    ]
    return {
        "teacher": table(
            ["Stream", "Allowed", asked[0], "Own answers wrong, %", "Orders within it"], held
        ),
        "teacher truth": table(
            ["Teacher", "Orders", *asked, "Right, %", "The teacher right", "Own answers right"],
            free,
        ),
        "teacher time": table(
            ["Inputs come", "ms an input", "Over `single` with no teacher"], times
        ),
    }


def plot(folder: Path) -> None:
    from matplotlib.figure import Figure

    axes = (figure := Figure((7, 3.6), layout="constrained")).add_subplot()
    lines = {
        "no classifier": (None, "#8a8f99"),
        "TRACER, 5% allowed": (("Banking77, by TRACER", 0.05), "#0072b2"),
        "nearfit, 2% allowed": (("Banking77", 0.02), "#e8836a"),
        "nearfit, 5% allowed": (("Banking77", 0.05), "#d1370f"),
    }
    if not (first := _runs(("Banking77", 0.05))):
        return
    seen = STEP * np.arange(len(first[0]["calls"]) + 1)
    for name, (key, colour) in lines.items():
        if runs := [[0, *run["calls"]] for run in _runs(key)] if key else [seen.tolist()]:
            calls = np.mean(runs, 0)
            axes.plot(seen, calls, color=colour, linestyle="-" if key else ":")
            axes.annotate(name, (seen[-1], calls[-1]), (6, -3), textcoords="offset points")
    axes.set(xlabel="inputs seen, on Banking77", ylabel="calls to the teacher", xlim=0, ylim=0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    figure.savefig(folder / "teacher.png", dpi=110)
