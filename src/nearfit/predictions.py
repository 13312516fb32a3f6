"""Answers and their evidence, as plain typed data."""

from dataclasses import dataclass, field
from typing import Any

from nearfit.records import Example, Span, Target, Task, example_json, input_json, target_json


@dataclass(frozen=True)
class Evidence:
    """A stored example behind an answer. `weight` is its share in the local fit."""

    example: Example
    task: Task
    similarity: float
    weight: float
    mention: Span | None = None  # for entities: the stored words that matched

    @property
    def id(self) -> int:
        return self.example.id

    @property
    def text(self) -> str | None:
        return input_json(self.example.input).get("text")

    @property
    def label(self) -> Target:
        return self.mention.label if self.mention else self.example.target

    def to_dict(self) -> dict[str, Any]:
        found = example_json(self.task, self.example)
        if self.mention:
            del found["entities"]
            found.pop("partial", None)
            found |= {"start": self.mention.start, "end": self.mention.end, "label": self.label}
        return found | {"similarity": self.similarity, "weight": self.weight}


@dataclass(frozen=True)
class Entity:
    """A span that was found. `text` is always `input[start:end]`."""

    start: int
    end: int
    text: str
    label: str
    score: float
    evidence: tuple[Evidence, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"evidence": [item.to_dict() for item in self.evidence]}


@dataclass(frozen=True)
class Prediction:
    """The answer for one input, in `label`, `labels`, `value` or `entities` by task."""

    task: Task
    label: str | None = None
    labels: tuple[str, ...] = ()
    value: float | None = None
    entities: tuple[Entity, ...] = ()
    score: float | None = None  # how sure the answer is, from 0 to 1
    scores: dict[str, float] = field(default_factory=dict)
    base: "Prediction | None" = None
    evidence: tuple[Evidence, ...] = ()
    rung: str = "base"  # the last step that shaped the answer
    stopped_early: bool = False  # the budget ran out before the next rung
    # "blank"; "unsure" when no label is likely enough; "skipped" for a base that `fast` did not run
    no_answer: str | None = None

    @property
    def adapted(self) -> bool:
        return self.rung != "base"

    @property
    def target(self) -> Target | None:
        """The answer in the form of an example's target."""
        if self.task == "entities":
            return tuple(Span(e.start, e.end, e.label) for e in self.entities)
        if self.task == "multilabel":
            return self.labels
        return self.label if self.task == "class" else self.value

    def _answer(self) -> dict[str, Any]:
        if self.task == "entities":
            return {"entities": [e.to_dict() for e in self.entities], "score": self.score}
        return target_json(self.task, self.target) | {"score": self.score}

    def to_dict(self) -> dict[str, Any]:
        found = self._answer()
        if self.task in ("class", "multilabel"):
            found["scores"] = self.scores
        found |= {
            "adapted": self.adapted,
            "rung": self.rung,
            "base": (self.base or self)._answer(),
            "evidence": [item.to_dict() for item in self.evidence],
        }
        if self.stopped_early:
            found["stopped_early"] = True
        if self.no_answer:
            found["no_answer"] = self.no_answer
        return found


@dataclass(frozen=True)
class Suspect:
    """A stored example whose label is probably wrong, and what the rest of the memory says."""

    example: Example
    suggestion: Prediction
    doubt: float  # from 0 to 1
    reason: str  # "contradiction" if a newer example has the same input, else "neighbours"

    def to_dict(self) -> dict[str, Any]:
        suggestion = self.suggestion.to_dict()
        for name in ("scores", "base", "adapted", "rung"):
            suggestion.pop(name, None)
        example = example_json(self.suggestion.task, self.example)
        return example | {"doubt": self.doubt, "reason": self.reason, "suggestion": suggestion}
