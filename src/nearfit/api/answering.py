"""Answer with each of a model's outputs, by its own part of the plan."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from nearfit.core.errors import InputError
from nearfit.core.plan import Plan
from nearfit.core.predictions import Prediction
from nearfit.core.records import Input, Schema, own_label
from nearfit.formats.readers.table import listing
from nearfit.model.predict import chunks, predict
from nearfit.model.scope import narrowed
from nearfit.model.sharing import with_one_pass
from nearfit.model.snapshot import Snapshot
from nearfit.model.tasks import OUTPUTS
from nearfit.model.taxonomy import presented, with_ancestors
from nearfit.training.paper import methods


def by_output(schema: Schema, given: Mapping[str, float], option: str) -> dict[str, float]:
    """Check the outputs that an option names. A model's only one goes by its column's name."""
    known = {name or schema.label_column or "": name for name in schema.outputs}
    for name in (name for name in given if name not in known):
        remedy = f"It has {listing([*known])}." if schema.targets else "Give one number."
        raise InputError(f"{option} names {name!r}, and the model has no such output. {remedy}")
    return {known[name]: value for name, value in given.items()}


def plans(schema: Schema, plan: Plan) -> dict[str, Plan]:
    """Give each output's plan. What is asked of all leaves out the scores that cannot do it."""
    if not (schema.targets or plan.max_errors):
        return {"": plan}
    rates, each = by_output(schema, dict(plan.max_errors), "--max-error"), {}
    tasks = {name: schema.of_output(name).task for name in schema.outputs}
    for name, task in tasks.items():
        spared = task == "score" and {*tasks.values()} != {task}
        each[name] = replace(
            plan,
            method="single" if spared and plan.method == "fast" else plan.method,
            max_error=rates.get(name, None if spared else plan.max_error),
            max_errors=(),
            labels=tuple(filter(None, (own_label(name, label) for label in plan.labels))),
        )
    return each


def answers(
    snapshots: Mapping[str, Snapshot], inputs: Sequence[Input], plan: Plan
) -> list[Prediction]:
    if only := snapshots.get(""):
        return _of_one(only, inputs, plans(only.store.schema, plan)[""])
    widest = max(snapshots.values(), key=lambda snapshot: snapshot.view.columns.count)
    for label in plan.labels:
        widest.store.for_output("").labels.existing(label)
    each, joined = plans(widest.store.whole, plan), []
    # `full` pools the neighbours of all its inputs.
    for chunk in [inputs] if plan.method == "full" else chunks(widest, inputs):
        parts = (_of_one(s, chunk, each[name]) for name, s in with_one_pass(snapshots).items())
        rows = zip(*parts, strict=True)
        joined += [Prediction.of_several(dict(zip(each, row, strict=True))) for row in rows]
    return joined


def _of_one(snapshot: Snapshot, inputs: Sequence[Input], plan: Plan) -> list[Prediction]:
    task = snapshot.store.schema.task
    if plan.max_error and task == "score":
        raise InputError("An error rate is for classes, label sets and entities, not scores.")
    if plan.max_error and plan.method == "vote":
        raise InputError(
            "A vote's scores are not calibrated, so they hold no error rate. Use single."
        )
    if plan.method == "fast" and not OUTPUTS[task].labels_inputs:
        raise InputError(f"The method fast is for classes and label sets. For {task}, use single.")
    history, view = snapshot.store.history, snapshot.view
    state = view.derived("state", lambda: (history.identity, history.last_at(view.clock)))
    if snapshot.store.output and not view.columns.count:  # The other outputs can still answer.
        return [Prediction(task, no_answer="no labels").given_by(*state)] * len(inputs)
    snapshot = narrowed(snapshot, plan)
    given = with_ancestors(snapshot, predict(snapshot, inputs, plan, methods), plan)
    given = presented(snapshot.view.columns.labels, given, plan.top_labels)
    return [answer.given_by(*state) for answer in given]
