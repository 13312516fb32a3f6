"""The shapes of replies, for the OpenAPI document. More keys may be added to any of them."""

from typing import Any, Literal

from pydantic import BaseModel, Field, create_model

from nearfit.readers.names import INPUT_FIELDS, TARGET_FIELDS
from nearfit.records import Schema, Task
from nearfit.server.bodies import Span

_TARGETS: dict[Task, Any] = {
    "class": str | None,
    "multilabel": list[str],
    "score": float | None,
    "entities": list[Span],
}


class Refusal(BaseModel):
    detail: str = Field(description="What was wrong, and what to do.")


class Health(BaseModel):
    status: Literal["ok"]


class Added(BaseModel):
    ids: list[int] = Field(description="In the order of the request.")


class Removed(BaseModel):
    removed: int
    still_in_base: bool = Field(description="The base was trained on it, until the next refit.")


class Labels(BaseModel):
    labels: dict[str, int] = Field(description="The number of uses of each label.")


class Refit(BaseModel):
    state: Literal["idle", "running", "done", "failed"]
    error: str | None = None


class Info(BaseModel):
    task: Literal["class", "multilabel", "score", "entities", "map"]
    format: int
    labels: dict[str, int] | int = Field(description="Each label's uses; a map's number of labels.")
    examples: int | None = None
    encoder: str | None = None
    runtime: str | None = Field(None, description="What runs the encoder on a CPU.")
    refit: Refit | None = None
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


def _shape(name: str, *parts: dict[str, Any], **more: Any) -> Any:
    fields = {key: value for part in (*parts, more) for key, value in part.items()}
    return create_model(name, **fields)


def for_model(schema: Schema) -> dict[str, Any]:
    """Give the shapes that depend on a model's task, by the name of their list."""
    target = {TARGET_FIELDS[schema.task]: _TARGETS[schema.task]}
    shown = () if schema.kind == "vector" else INPUT_FIELDS[schema.kind]
    own = {name: _optional(str, "Hidden from the read-only token.") for name in (*shown, "key")}
    stored = {"id": int, **own, "meta": _optional(dict[str, Any])}
    if schema.task == "entities":
        stored["partial"] = _optional(bool, "Unmarked words teach nothing.")
    evidence = _shape(
        "Evidence",
        stored,
        {"label": _optional(str)} if schema.task == "entities" else target,
        similarity=float,
        weight=(float, Field(description="The example's share in the local fit.")),
    )
    answer = target | {"score": (float | None, Field(description="How sure, from 0 to 1."))}
    base = _shape("Answer", answer)
    prediction = _shape(
        "Prediction",
        answer,
        {"scores": dict[str, float]} if schema.task in ("class", "multilabel") else {},
        base=base,
        evidence=list[evidence],  # type: ignore[valid-type]
        adapted=bool,
        rung=(str, Field(description="The last step that shaped the answer.")),
        stopped_early=_optional(bool, "The budget ran out before the next rung."),
        no_answer=_optional(Literal["blank", "unsure"]),
    )
    reason = Literal["neighbours", "contradiction"]
    items = {
        "predictions": prediction,
        "examples": _shape("Example", stored, target),
        "suspects": _shape("Suspect", stored, target, doubt=float, reason=reason, suggestion=base),
    }
    return {
        name: _shape(
            name.title(),
            {"total": int} if name == "examples" else {},
            {name: list[item]},  # type: ignore[valid-type]
        )
        for name, item in items.items()
    }
