"""A stream of inputs, from label names alone, with the true labels as the teacher."""

import json
import tempfile
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import numpy as np

import nearfit
from benchmarks import common, encodings, sets
from benchmarks import rivals as rivals  # It puts TRACER on the path.
from benchmarks.jobs import Job
from benchmarks.tables import TITLES, UNMEASURED, percent, table
from nearfit.api import bases
from nearfit.api.handle import ModelHandle
from nearfit.api.teaching.answering import teaching
from nearfit.core.arrays import normalize
from nearfit.core.plan import Plan
from nearfit.core.records import Example
from nearfit.encoders.encoder import LAST

ORDERS, FEW_ORDERS, ERRORS = 20, 3, (0.05, 0.02)
LAST_INPUTS, STEP = 3000, 250
NOISE = 0.1
REFIT_AFTER = (
    1000  # new traces. TRACER's manual asks for this many to start, and refits less often.
)
CASES = {
    "late": "a fifth of the labels come halfway",
    "noisy": "the teacher is wrong one time in ten",
}


def _inputs(data: Path, name: str, case: str, seed: int) -> list[Example]:
    found = sets.load(data, name)
    examples = sets.shuffled(found.train + found.test, seed)
    if case != "late":
        return examples
    names = sorted({str(example.target) for example in examples})
    late = set(np.random.default_rng(seed).permutation(names)[: len(names) // 5])
    early = [example for example in examples if example.target not in late]
    rest = early[len(examples) // 2 :] + [example for example in examples if example.target in late]
    return early[: len(examples) // 2] + sets.shuffled(rest, seed)


def _empty(data: Path, name: str) -> ModelHandle:
    """A model of pairs needs an example of each label."""
    found = sets.load(data, name)
    first = {str(example.target): example for example in found.train}
    if found.schema.kind == "pair":
        return common.fit(found.schema, [*first.values()], frozen=True)
    how = bases.Training(encoder=common.ENCODER, frozen=True)
    return bases.fit(found.schema, [], dict.fromkeys(sorted(first)), how)


def _figures(asked: Any, alone: Any, wrong: Any) -> dict[str, Any]:
    return {
        "asked": float(asked.mean()),
        "asked_last": float(asked[-LAST_INPUTS:].mean()),
        "alone": int(alone.sum()),
        "wrong": int((wrong & alone).sum()),
        "inputs": len(asked),
        "calls": asked.cumsum()[STEP - 1 :: STEP].tolist(),
    }


def stream(data: Path, name: str, case: str, error: float, seed: int) -> dict[str, Any]:
    examples, random = _inputs(data, name, case, seed), np.random.default_rng([1, seed])
    said: dict[Any, Any] = {example.input: example.target for example in examples}
    names = sorted({*said.values()})
    for value in said if case == "noisy" else ():
        if random.random() < NOISE:
            said[value] = str(random.choice([own for own in names if own != said[value]]))
    with encodings.remembered() if isinstance(examples[0].input, str) else nullcontext():
        handle = _empty(data, name)
        taught = teaching(handle, lambda own: map(said.get, own), Plan(max_error=error), "t", 10**6)
        assert taught
        taught.random = random
        answers = taught.predict([example.input for example in examples], 0)
    by = np.array([answer.answered_by for answer in answers])
    wrong = [a.label != said[e.input] for a, e in zip(answers, examples, strict=True)]
    return _figures(by == "teacher", by == "nearfit", np.array(wrong)) | {"told": taught.summary()}


def _traced(folder: Path, examples: Sequence[Example], vectors: Any, error: float) -> Any:
    """Fit TRACER on all the teacher's answers so far, as its `update` does."""
    import tracer

    rows = (json.dumps({"input": own.input, "teacher": own.target}) for own in examples)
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
    encoder = _empty(data, "banking77").snapshot().base.encoder
    with encodings.remembered():
        vectors = normalize(encoder.encode(encoder.items([e.input for e in examples]))[LAST])
    asked, wrong = np.ones(len(examples), bool), np.zeros(len(examples), bool)
    router, fitted_on = None, 0
    with tempfile.TemporaryDirectory() as folder:
        for start in range(0, len(examples), STEP):
            if len(traces := np.flatnonzero(asked[:start])) >= fitted_on + REFIT_AFTER:
                known, fitted_on = [examples[n] for n in traces], len(traces)
                # A fit that misses the error leaves the last one in use.
                router = _traced(Path(folder), known, vectors[traces], error) or router
            if router:
                found = router.predict_batch(vectors[(lot := slice(start, start + STEP))])
                asked[lot] = ~np.array(found["handled"])
                wrong[lot] = np.not_equal(found["labels"], [e.target for e in examples[lot]])
    return _figures(asked, ~asked, wrong)


def timing(data: Path, at_once: int) -> dict[str, Any]:
    """`single` answers the same stream, from the memory that the teacher leaves."""
    examples = _inputs(data, "banking77", "plain", 0)
    said, model = {e.input: e.target for e in examples}, nearfit.Model(_empty(data, "banking77"))
    lots = [[e.input for e in examples[n : n + at_once]] for n in range(0, len(examples), at_once)]

    def seconds(**how: Any) -> float:
        return common.timed(lambda: [len(model.predict(lot, **how)) for lot in lots])[1]

    taught = seconds(teacher=lambda own: map(said.get, own), max_error=0.05)
    return {"taught": taught / len(examples), "single": seconds() / len(examples)}


def _jobs(work: Any, orders: int, *arguments: Any) -> list[Job]:
    return [Job(work, (*arguments, seed)) for seed in range(orders)]


ROWS = {
    **{("Banking77", e): _jobs(stream, ORDERS, "banking77", "plain", e) for e in ERRORS},
    **{("Banking77, by TRACER", e): _jobs(by_tracer, 1, e) for e in ERRORS},
    **{
        (f"Banking77; {title}", 0.05): _jobs(stream, FEW_ORDERS, "banking77", case, 0.05)
        for case, title in CASES.items()
    },
    **{
        (TITLES[name], 0.05): _jobs(stream, orders, name, "plain", 0.05)
        for name, orders in (("clinc150", 1), ("trec", FEW_ORDERS), ("rte", 1))
    },
}
TIMED = {"one by one": Job(timing, (1,)), "256 at a time": Job(timing, (256,))}
JOBS = [*(job for row in ROWS.values() for job in row), *TIMED.values()]


def _runs(key: tuple[str, float]) -> list[dict[str, Any]]:
    return [found for job in ROWS[key] if (found := job.result())]


def tables() -> dict[str, str]:
    rows = []
    for (title, error), runs in ((key, _runs(key)) for key in ROWS):
        errors = [run["wrong"] / run["alone"] for run in runs if run["alone"]]
        held = sum(run["wrong"] <= error * run["alone"] for run in runs)
        shares = [percent(run[name] for run in runs) for name in ("asked", "asked_last")]
        overall = percent(run["wrong"] / run["inputs"] for run in runs)
        own = [f"{error:.0%}", *shares, percent(errors), overall, f"{held} of {len(runs)}"]
        rows += [[title, *own]] * bool(runs)
    titles = "Stream", "Allowed", "Asked, %", f"Of the last {LAST_INPUTS:,}", "Own answers wrong, %"
    times = [
        f"{run['taught'] / run['single']:.1f}× {how} ({1000 * run['taught']:.1f} ms)"
        for how, job in TIMED.items()
        if (run := job.result())
    ]
    return {
        "teacher": table([*titles, "As a share of all inputs", "Orders within it"], rows),
        "teacher time": f"Over the time of `single`: {', and '.join(times)}."
        if times
        else UNMEASURED,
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
        with suppress(IndexError):
            runs = [[0, *run["calls"]] for run in _runs(key)] if key else [seen]
            calls = np.mean(runs, 0)[: len(runs[0])]
            axes.plot(seen, calls, color=colour, linestyle="-" if key else ":")
            axes.annotate(name, (seen[-1], calls[-1]), (6, -3), textcoords="offset points")
    axes.set(xlabel="inputs seen, on Banking77", ylabel="calls to the teacher", xlim=0, ylim=0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    figure.savefig(folder / "teacher.png", dpi=110)
