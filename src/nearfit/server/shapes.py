"""The shapes of replies, for the OpenAPI document. More keys may be added to any of them."""

from functools import reduce
from operator import or_
from typing import Any, Literal

from pydantic import BaseModel, Field, create_model

from nearfit.core.records import TARGET_FIELDS, Schema, Task
from nearfit.formats.readers.names import INPUT_FIELDS
from nearfit.server.bodies import Span

_TARGETS: dict[Task, Any] = {
    "class": str | None,
    "multilabel": list[str],
    "score": float | None,
    "entities": list[Span],
    "several": dict[str, str | list[str] | float],
}
_OF_SEVERAL: tuple[Task, ...] = ("class", "multilabel", "score")


class Refusal(BaseModel):
    detail: str = Field(description="What was wrong, and what to do.")


class Health(BaseModel):
    status: Literal["ok"]


class Changed(BaseModel):
    change: int | None = Field(description="Its number in the log; null if nothing was new.")
    warnings: list[str] | None = None


class Added(Changed):
    ids: list[int] = Field(description="In the order of the request.")
    added: int
    updated: int = Field(description="Stored examples that were changed.")
    new_labels: dict[str, list[str]] | None = Field(None, description="And what each resembles.")


class Edited(Added):
    version: int = Field(description="The example's, now.")


class Preview(BaseModel):
    dry_run: Literal[True]
    added: int
    updated: int
    unchanged: int
    updates: list[dict[str, Any]] = Field(description="Each `before` and `after`.")
    new_labels: list[dict[str, Any]] = Field(description="Each with what it `resembles`.")
    contradictions: list[dict[str, Any]] = Field(description="Rows, and what neighbours `said`.")
    asked: int = Field(description="Nearby stored examples, each answered without itself.")
    flips: list[dict[str, Any]] = Field(description="Those whose answers would change.")


class Undone(Changed):
    undoes: int
    added: int
    updated: int
    removed: int = Field(description="Examples that were taken out. The log keeps them.")
    kept: list[int] | None = Field(None, description="Examples that were changed since, and stay.")


class Step(BaseModel):
    id: int
    before: dict[str, Any] | None = Field(None, description="The example that was replaced.")
    after: dict[str, Any] | None = None
    erased: bool | None = None


class Change(BaseModel):
    change: int
    at: str = Field(description="In UTC.")
    by: str | None
    kind: str = Field(description="Such as add, edit, undo, remove, teacher or rename label.")
    model_labelled: bool | None = Field(None, description="`by` is a teacher.")
    added: int | None = None
    updated: int | None = None
    removed: int | None = None
    pool: int | None = Field(None, description="Unlabelled inputs that were erased.")
    undoes: int | None = None
    undone_by: int | None
    examples: list[Step] = Field(description="The first ten; all of them with `change`.")


class Changes(BaseModel):
    changes: list[Change]


class Served(BaseModel):
    name: str
    loaded: bool


class Models(BaseModel):
    models: list[Served]


class Removed(Changed):
    removed: int
    erased: list[int] = Field(description="It, and with `copies` those too.")
    still_held_by: list[int] = Field(description="Other examples that have the same input.")
    still_in_base: bool = Field(description="A fine-tuned or an earlier base was trained on it.")


class Labels(Changed):
    labels: dict[str, int] = Field(description="The number of uses of each label.")


class Refit(BaseModel):
    state: Literal["idle", "running", "done", "failed"]
    error: str | None = None


class Info(BaseModel):
    task: Literal["class", "multilabel", "score", "entities", "several", "map", "models"]
    identity: str | None = Field(None, description="It is new with every fit or save.")
    name: str | None = Field(None, description="The model's, in a folder of models.")
    format: int | None = None
    labels: dict[str, int] | int | None = Field(None, description="Each one's uses; a map's count.")
    fields: list[dict[str, str]] | None = Field(None, description="Each `name` and `kind`.")
    targets: dict[str, dict[str, Any]] | None = Field(
        None, description="Of several outputs, each one's `task`, `labels`, `settings` and `live`."
    )
    change: int | None = Field(None, description="The last one in the log.")
    examples: int | None = None
    pool: int | None = Field(None, description="The unlabelled inputs that are kept.")
    encoder: str | None = None
    runtime: str | None = Field(None, description="What runs the encoder on a CPU.")
    refit: Refit | None = None
    teachers: dict[str, dict[str, Any]] | None = Field(None, description="Each one's figures.")
    live: dict[str, Any] | None = Field(None, description="Accuracy on inputs that were labelled.")
    taxonomy: dict[str, Any] | None = Field(None, description="Its numbers of labels and leaves.")
    names: dict[str, str] | None = Field(None, description="Those of the taxonomy's labels.")
    tenant_key: str | None = Field(None, description="The key in `meta` that names a customer.")
    tenant: str | None = Field(None, description="The customer whom all this is about.")
    tenants: dict[str, int] | None = Field(None, description="With none: each one's examples.")
    owner: bool | None = Field(None, description="The caller has the full token, or needs none.")
    read_only: bool = Field(description="The caller has the read-only token.")


class Candidate(BaseModel):
    label: str
    score: float
    seen: bool = Field(description="The label has a training pair.")


class Pair(BaseModel):
    source: str | None = Field(None, description="Hidden from the read-only token.")
    label: str
    similarity: float


class MapAnswer(BaseModel):
    input: str
    label: str | None = Field(description="Null if the input has no vector.")
    score: float | None
    candidates: list[Candidate]
    evidence: list[Pair]


class MapAnswers(BaseModel):
    predictions: list[MapAnswer]


def _optional(kind: Any, description: str | None = None) -> Any:
    return kind | None, Field(None, description=description)


def _shape(name: str, /, *parts: dict[str, Any], **more: Any) -> Any:
    fields = {key: value for part in (*parts, more) for key, value in part.items()}
    return create_model(name, **fields)


def _stored(schema: Schema) -> dict[str, Any]:
    """Give the fields of a stored example, but for its target."""
    shown = () if schema.kind == "vector" else INPUT_FIELDS[schema.kind]
    kinds = dict.fromkeys(shown, dict[str, str | float] if schema.kind == "record" else str)
    hidden = "Hidden from the read-only token."
    texts = {name: _optional(kind, hidden) for name, kind in (kinds | {"key": str}).items()}
    stored = {"id": int, **texts, "meta": _optional(dict[str, Any])}
    if schema.task == "entities":
        stored["partial"] = _optional(bool, "Unmarked words teach nothing.")
    return stored


def _target(task: Task) -> dict[str, Any]:
    return {TARGET_FIELDS[task]: _TARGETS[task]}


def _answers(schema: Schema, task: Task, state: dict[str, Any]) -> tuple[Any, Any]:
    """Give the shapes of one output's answer: a bare one, and one with its evidence."""
    prefix = task.title() if schema.task == "several" else ""
    mention = {
        name: _optional(field.annotation, field.description)
        for name, field in Span.model_fields.items()
    }
    evidence = _shape(
        f"{prefix}Evidence",
        _stored(schema),
        mention if task == "entities" else _target(task),
        id=(
            int | None,
            Field(description="Null for a name, synonym or description in the taxonomy."),
        ),
        similarity=float,
        weight=(float, Field(description="The example's share in the local fit.")),
    )
    answer = _target(task)
    if task == "entities":
        fields = {"text": str, "score": float, "evidence": list[evidence]}  # type: ignore[valid-type]
        entity = create_model("Entity", __base__=Span, **fields)  # type: ignore[call-overload]
        answer = {"entities": list[entity]}  # type: ignore[valid-type]
    answer |= {"score": (float | None, Field(description="How sure, from 0 to 1."))}
    base = _shape(f"{prefix}Answer", answer)
    return base, _shape(
        f"{prefix}Prediction",
        answer,
        {"scores": dict[str, float]} if task in ("class", "multilabel") else {},
        state,
        base=base,
        name=_optional(str, "With a taxonomy: the name of the class."),
        names=_optional(dict[str, str], "With a taxonomy: those of all the labels in this answer."),
        evidence=list[evidence],  # type: ignore[valid-type]
        adapted=bool,
        rung=(str, Field(description="The last step that shaped the answer.")),
        stopped_early=_optional(bool, "The budget ran out before the next step."),
        guess=_optional(str, "The class that was likeliest, if it is not the answer given."),
    )


def for_model(schema: Schema) -> dict[str, Any]:
    """Give the shapes that depend on a model's task, by the name of their list."""
    notes = {
        "no_answer": _optional(Literal["blank", "unsure", "no labels"]),
        "answered_by": _optional(Literal["nearfit", "teacher", "memory"], "If there is a teacher."),
    }
    state = {
        "model": (str, Field(description="The identity of the model that gave it.")),
        "change": (int, Field(description="The last change in its log that counted, or 0.")),
    }
    doubt: dict[str, Any] = {"doubt": float}
    doubt["reason"] = Literal["neighbours", "contradiction", "superseded"]
    if schema.task == "several":
        shapes = zip(*(_answers(schema, task, notes) for task in _OF_SEVERAL), strict=True)
        base, any_task = (reduce(or_, members) for members in shapes)
        targets = dict[str, any_task], Field(description="Each output's own answer.")  # type: ignore[valid-type]
        prediction = _shape("Prediction", {"targets": targets}, state, notes)
        doubt["output"] = str, Field(description="The one that is in doubt.")
    else:
        base, prediction = _answers(schema, schema.task, state | notes)
    version = int, Field(description="The change that wrote it, or 0. An edit names it.")
    stored = _stored(schema) | {"version": version} | _target(schema.task)
    items = {
        "predictions": prediction,
        "examples": _shape("Example", stored),
        "suspects": _shape("Suspect", stored, doubt, suggestion=base),
    }
    return {"example": items["examples"]} | {
        name: _shape(
            name.title(),
            {"total": int} if name == "examples" else {},
            {name: list[item]},  # type: ignore[valid-type]
        )
        for name, item in items.items()
    }
