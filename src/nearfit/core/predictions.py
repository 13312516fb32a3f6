"""Answers and their evidence, as plain typed data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from reprlib import repr as brief
from typing import Any, ClassVar, cast

from nearfit.core import markup
from nearfit.core.records import (
    TARGET_FIELDS,
    Example,
    Input,
    Record,
    Schema,
    Span,
    Target,
    Targets,
    Task,
    example_json,
    input_json,
    labels_of,
    target_json,
    target_value,
)
from nearfit.core.scores import Scores

_PLACED = ("start", "end", "text", "label")
_NOTES = ("no_answer", "guess", "answered_by")


@dataclass(frozen=True)
class Evidence:
    """A stored example behind an answer. `weight` is its part in that answer.

    A name, synonym or description in a taxonomy has the id 0.
    """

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
    def fields(self) -> dict[str, str | float] | None:
        return input_json(self.example.input).get("fields")

    @property
    def label(self) -> Target:
        return self.mention.label if self.mention else self.example.target

    def __repr__(self) -> str:
        text = f", text={brief(self.text)}" * (self.text is not None)
        text += f", fields={brief(self.fields)}" * (self.fields is not None)
        parts = f"id={self.id}, label={brief(self.label)}{text}"
        return f"Evidence({parts}, similarity={self.similarity:.2f}, weight={self.weight:.2f})"

    def to_dict(self) -> dict[str, Any]:
        fields = example_json(self.task, self.example)
        if self.mention:
            del fields["entities"]
            fields.pop("partial", None)
            fields |= {"start": self.mention.start, "end": self.mention.end, "label": self.label}
        fields["id"] = self.id or None
        return fields | {"similarity": self.similarity, "weight": self.weight}


@dataclass(frozen=True)
class Entity:
    """A span that was found. `text` is always `input[start:end]`."""

    start: int
    end: int
    text: str
    label: str
    score: float
    evidence: tuple[Evidence, ...] = field(default=(), repr=False)

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"evidence": [item.to_dict() for item in self.evidence]}


class _ScoresField:
    """A field that is read as a dict. Given `Scores`, it makes that when first read."""

    def __get__(self, answer: "Prediction | None", owner: type) -> dict[str, float]:
        if answer is None:
            return cast(dict[str, float], None)  # `dataclass` asks the class for the default.
        if not isinstance(scores := vars(answer)["scores"], dict):
            scores = scores.as_dict() if scores else {}
            vars(answer)["scores"] = scores
        return scores

    def __set__(self, answer: "Prediction", scores: dict[str, float] | Scores) -> None:
        vars(answer)["scores"] = scores


@dataclass(frozen=True)
class Prediction:
    """The answer for one input, in `label`, `labels`, `value` or `entities` by task.

    With several outputs, `targets` has an answer of its own for each.
    """

    task: Task
    label: str | None = None
    labels: tuple[str, ...] = ()
    value: float | None = None
    entities: tuple[Entity, ...] = ()
    score: float | None = None  # how sure the answer is, from 0 to 1
    scores: _ScoresField = _ScoresField()  # by label
    base: "Prediction | None" = None
    evidence: tuple[Evidence, ...] = ()
    rung: str = "base"  # the last step that shaped the answer
    stopped_early: bool = False  # the budget ran out before the next rung
    # "blank"; "unsure" when no label is likely enough; "skipped" for a base that `fast` did not
    # run; "no labels" for one of several outputs that has none
    no_answer: str | None = None
    guess: str | None = (
        None  # the likeliest class, if it is withheld, too unsure, or was asked about
    )
    answered_by: str | None = None  # with a teacher: "nearfit", "teacher" or "memory"
    names: Mapping[str, str] = field(default_factory=dict)  # in a taxonomy, of the labels in here
    top_labels: int | None = field(default=None, compare=False)  # whose scores `to_dict` has
    margin: float = field(default=1.0, compare=False)  # margins.py describes these two.
    nearness: float = field(default=1.0, compare=False)
    input: Input | None = field(default=None, compare=False)  # in Python, to show it by
    model: str | None = field(default=None, compare=False)  # the identity of the one that gave it
    change: int = field(default=0, compare=False)  # the last in that model's log, at the time
    targets: Mapping[str, "Prediction"] = field(default_factory=dict)

    SHOWN: ClassVar = "input", "answer", "score", "nearest example"

    def __post_init__(self) -> None:
        if self.base and not self.model:  # Its base comes from the same state.
            vars(self).update(model=self.base.model, change=self.base.change)

    @classmethod
    def of_several(cls, targets: Mapping[str, "Prediction"]) -> "Prediction":
        parts = [*targets.values()]
        return cls(
            "several",
            targets=targets,
            no_answer="blank" if all(part.no_answer == "blank" for part in parts) else None,
            margin=min(part.margin for part in parts),
            nearness=min(part.nearness for part in parts),
            model=parts[0].model,
            change=min(part.change for part in parts),
        )

    def of_output(self, name: str) -> "Prediction":
        return self.targets[name] if name else self

    def given_by(self, model: str, change: int) -> "Prediction":
        base = self.base and self.base.having(model=model, change=change)
        return self.having(model=model, change=change, base=base)

    def having(self, **changes: Any) -> "Prediction":
        """Do as `dataclasses.replace` does, in a tenth of the time."""
        changed = object.__new__(Prediction)
        vars(changed).update(vars(self), **changes)
        return changed

    def withheld(self) -> "Prediction":
        """Give it as an answer that is too unsure to be given."""
        return self.having(label=None, labels=(), entities=(), guess=self.label, no_answer="unsure")

    @property
    def packed_scores(self) -> Scores:
        """The same as `scores`, with no dictionary of all labels made."""
        scores = vars(self)["scores"]
        return scores if isinstance(scores, Scores) else Scores.of(scores or {})

    def top_scores(self) -> dict[str, float]:
        return self.packed_scores.top(self.top_labels) if self.top_labels else self.scores

    @property
    def name(self) -> str | None:
        """What a taxonomy calls the class."""
        return self.names.get(self.label or "")

    @property
    def predicted_name(self) -> str:
        return " | ".join(self.names.get(label, "") for label in labels_of(self.target or ()))

    @property
    def adapted(self) -> bool:
        return self.rung != "base" or any(part.adapted for part in self.targets.values())

    @property
    def target(self) -> Target | None:
        """The answer in the form of an example's target."""
        if self.task == "several":
            given = (
                (name, part.target) for name, part in self.targets.items() if not part.no_answer
            )
            return Targets((name, target) for name, target in given if target is not None)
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
        state = {"model": self.model, "change": self.change} if self.model else {}
        notes = {name: note for name in _NOTES if (note := getattr(self, name))}
        if self.task == "several":
            parts = {name: a.having(model=None).to_dict() for name, a in self.targets.items()}
            return {"targets": parts} | state | notes
        fields = self._answer()
        if self.task in ("class", "multilabel"):
            fields["scores"] = self.top_scores()
        fields |= {"name": self.name} if self.name else {}
        fields |= {"names": dict(self.names)} if self.names else {}
        fields |= {
            "adapted": self.adapted,
            "rung": self.rung,
            "base": (self.base or self)._answer(),
            "evidence": [item.to_dict() for item in self.evidence],
        }
        return fields | state | ({"stopped_early": True} if self.stopped_early else {}) | notes

    @classmethod
    def empty(cls, schema: Schema) -> "Prediction":
        """Give an answer whose `cells` name the columns of this model's answers."""
        return cls(schema.task, targets={c.name: cls(c.task) for c in schema.targets})

    def cells(self, extra: Sequence[str] = ()) -> dict[str, Any]:
        """Give its row of a table. `extra` names the attributes that get a column too."""
        if self.task == "several":
            return {
                f"{name}_{column}" if place else f"predicted_{name}": cell
                for name, part in self.targets.items()
                for place, (column, cell) in enumerate(part.cells(extra).items())
            }
        value: Any = list(self.labels) if self.task == "multilabel" else self.target
        if self.task == "entities":
            value = [{k: v for k, v in vars(e).items() if k in _PLACED} for e in self.entities]
        evidence = chain(self.evidence, *(entity.evidence for entity in self.entities))
        return {
            f"predicted_{TARGET_FIELDS[self.task]}": value,
            "confidence": self.score,
            "evidence_ids": " ".join(dict.fromkeys(str(item.id) for item in evidence if item.id)),
            "no_answer": self.no_answer,
        } | {name: getattr(self, name) for name in extra}

    def __repr__(self) -> str:
        if self.task == "several":
            return f"Prediction(targets={dict(self.targets)!r})"
        value: Any = self.target
        if self.task == "entities":
            value = [(entity.text, entity.label) for entity in self.entities]
        parts = [f"{TARGET_FIELDS[self.task]}={brief(value) if self.entities else repr(value)}"]
        parts += [f"name={self.name!r}"] if self.name else []
        parts += [f"score={self.score:.2f}"] if self.score is not None else []
        parts += [f"{name}={note!r}" for name in _NOTES if (note := getattr(self, name))]
        return f"Prediction({', '.join(parts)})"

    def shown(self) -> tuple[Any, ...]:
        """Give what a notebook shows under the headings SHOWN."""
        value, answer = _said(self.input), f"{_said(self.target)} {self.name or ''}".strip()
        if self.task == "entities":
            value = markup.highlighted(value, self.entities)
            answer = ", ".join(dict.fromkeys(entity.label for entity in self.entities))
        if self.no_answer:
            answer = f"{self.no_answer}: {self.guess or answer}".removesuffix(": ")
        evidence = chain(self.evidence, *(part.evidence for part in self.targets.values()))
        nearest = (f"{_said(e.example.input)} ({_said(e.label)})" for e in evidence)
        return value, answer, self.score, next(nearest, None)

    def _repr_html_(self) -> str:
        if self.task == "several":
            parts = ((name, *part.shown()[1:]) for name, part in self.targets.items())
            return markup.table(("output", *self.SHOWN[1:]), parts, _said(self.input))
        rows = ((e.id, _said(e.example.input), _said(e.label), e.similarity) for e in self.evidence)
        evidence = markup.table(("id", "evidence", "label", "similarity"), rows)
        return markup.table(self.SHOWN[:3], [self.shown()[:3]]) + evidence * bool(self.evidence)


def _said(value: Any) -> str:
    """Put an input or a target in words."""
    if isinstance(value, Record | Targets):
        return "; ".join(f"{name}: {_said(part)}" for name, part in value.items())
    if isinstance(value, tuple):
        return " | ".join(map(_said, value))
    if hasattr(value, "shape"):
        return brief(value.astype(float).round(3).tolist())
    return "" if value is None else str(getattr(value, "name", getattr(value, "label", value)))


@dataclass(frozen=True)
class Suspect:
    """A stored example whose label is probably wrong, and what the rest of the memory says."""

    example: Example
    suggestion: Prediction
    doubt: float  # from 0 to 1
    reason: str  # "contradiction", "superseded" or "neighbours"; see docs/results.md
    output: str = ""  # of several, the one in doubt; `example` has only its target

    def to_dict(self) -> dict[str, Any]:
        suggestion = self.suggestion.to_dict()
        for name in ("scores", "base", "adapted", "rung"):
            suggestion.pop(name, None)
        example = example_json(self.suggestion.task, self.example)
        example |= {"output": self.output} if self.output else {}
        return example | {"doubt": self.doubt, "reason": self.reason, "suggestion": suggestion}


@dataclass(frozen=True)
class Pick:
    """An input that is worth labelling."""

    input: Input
    row: int  # its place in the pool, from 0
    reason: str  # "unfamiliar" if nothing stored is like it, or else "unsure" or "typical"
    stands_for: int  # inputs of the pool, itself too, that are nearest to it once it is stored
    guess: Prediction

    SHOWN: ClassVar = "input", "reason", "stands for", "guess", "score"

    def cells(self) -> dict[str, Any]:
        guess = target_value(self.guess.task, self.guess.target)
        fields = {"reason": self.reason, "stands_for": self.stands_for}
        return fields | {"guess": guess, "score": self.guess.score}

    def to_dict(self) -> dict[str, Any]:
        return input_json(self.input) | {"row": self.row} | self.cells()

    def __repr__(self) -> str:
        parts = f"reason={self.reason!r}, stands_for={self.stands_for}"
        return f"Pick({brief(_said(self.input))}, {parts}, guess={self.guess!r})"

    def shown(self) -> tuple[Any, ...]:
        value, guess, score, _ = replace(self.guess, input=self.input).shown()
        return value, self.reason, self.stands_for, guess, score
