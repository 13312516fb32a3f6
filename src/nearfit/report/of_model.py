"""The report on a model: what tuning changed on a test set."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from markupsafe import Markup

from nearfit.api import evaluation
from nearfit.api.description import describe
from nearfit.api.evaluation import Run
from nearfit.api.handle import ModelHandle
from nearfit.core import metrics
from nearfit.core.plan import Plan
from nearfit.core.records import Example, for_output
from nearfit.report import outcomes, sweeps
from nearfit.report.charts import Chart, Line, scale, steps
from nearfit.report.outcomes import Outcome
from nearfit.report.rendering import duration, render

SWEPT, TIMED = 1000, 200  # inputs in the sweeps over K and over the budget
NEIGHBOURS_SHOWN, CHANGES_SHOWN, CONFUSIONS_SHOWN = 3, 1000, 10
TITLES = {
    "accuracy": "Accuracy",
    "micro_f1": "Micro F1",
    "span_f1": "Entity F1",
    "qwk": "Quadratic weighted kappa",
    "pearson": "Pearson correlation",
}


def _sweep_chart(
    metric: str, title: str, name: str, scores: Mapping[str, float | None], base: float | None
) -> Chart:
    level = Line("base", [(0, base), (len(scores) - 1, base)], "guide")
    return Chart(
        steps(title, scores),
        scale(TITLES[metric], [*scores.values(), base], percent=True),
        [level, Line(name, list(enumerate(scores.values())))],
    )


def _sweeps(handle: ModelHandle, metric: str, all_: Sequence[Outcome]) -> dict[str, Any]:
    before = {outcome.example: outcome.before for outcome in all_}

    def swept(sweep: Callable[..., Any], most: int) -> tuple[Any, float | None, int]:
        some = evaluation.sample(list(before), most)
        base = metrics.score(metric, [e.target for e in some], [before[e] for e in some])
        return sweep(handle, some, metric), base, len(some)

    by_k, base, size = swept(sweeps.by_neighbours, SWEPT)
    chart = _sweep_chart(metric, "K", "local fit", {f"{k}": s for k, s in by_k.items()}, base)
    neighbours = {"rows": by_k, "chart": chart, "inputs": size}
    timed, base, size = swept(sweeps.by_budget, TIMED)
    scores = {duration(row.budget): row.score for row in timed}
    chart = _sweep_chart(metric, "Budget", "single", scores, base)
    return {"neighbours": neighbours, "budgets": {"rows": timed, "chart": chart, "inputs": size}}


def _calibration(task: str, examples: Sequence[Example], runs: Mapping[str, Run]) -> dict[str, Any]:
    bands, errors = {}, {}
    for name in ("base", "single"):
        if task == "score":
            bands[name] = outcomes.value_bands([e.target for e in examples], runs[name].targets)
        elif claims := outcomes.claims(examples, runs[name].answers):
            scores, right = zip(*claims, strict=True)
            bands[name] = metrics.reliability(scores, right)
            errors[name] = metrics.calibration_error(scores, right)
    if task == "score":
        values = [value for points in bands.values() for band in points for value in band[:2]]
        x, y = scale("Value given", values), scale("Mean right value", values)
    else:
        x, y = (scale(title, (0, 1), percent=True) for title in ("Score", "Share right"))
    lines = [Line("ideal", [(end, end) for end in (min(x.ticks), max(x.ticks))], "guide")]
    for name, points in bands.items():
        lines.append(
            Line(name, [band[:2] for band in points], "second" if name == "base" else "main")
        )
    return {"chart": Chart(x, y, lines), "errors": errors, "bands": bands}


def model_report(handle: ModelHandle, examples: Sequence[Example], name: str, test: str) -> str:
    taught = {output: for_output(output, examples) for output in handle.schema.outputs}
    parts = {
        output: _figures(handle.for_output(output), [*theirs.values()])
        for output, theirs in taught.items()
        if theirs
    }
    taxonomy = handle.store().labels.read().taxonomy
    names = {label: concept.name for label, concept in taxonomy.items()}
    facts = {"name": name, "test": test, "inputs": len(examples), "info": describe(handle)}
    sections = {
        output: Markup(
            render("output.html", names=names, prefix=f"{place}-" * bool(output), **part)
        )
        for place, (output, part) in enumerate(parts.items())
    }
    return render("model.html", sections=sections, **facts)


def _figures(handle: ModelHandle, examples: Sequence[Example]) -> dict[str, Any]:
    task = handle.schema.task
    stored = evaluation.warn_of_oddities(handle, examples)
    runs = {
        method: evaluation.run(handle, examples, Plan(method, evidence=NEIGHBOURS_SHOWN * shown))
        for method, shown in (("base", False), ("vote", False), ("single", True))
    }
    summary = evaluation.summary(task, examples, runs, handle.store())
    metric = summary["metric"]
    results = [
        Outcome(*pair, metric) for pair in zip(examples, runs["single"].answers, strict=True)
    ]
    changed = [outcome for outcome in results if outcome.before != outcome.after]
    if task == "score":
        changed.sort(key=lambda outcome: -abs(outcome.after - outcome.before))
    return dict(
        info=describe(handle),
        summary=summary,
        metric=TITLES[metric],
        stored=stored,
        counts=Counter(
            (outcome.before == outcome.gold, outcome.after == outcome.gold) for outcome in results
        ),
        changed=changed,
        most_changes=CHANGES_SHOWN,
        by_label=outcomes.changes_by_label(changed),
        confusions=outcomes.confusions(results).most_common(CONFUSIONS_SHOWN),
        calibration=_calibration(task, examples, runs),
        **_sweeps(handle, metric, results),
    )
