"""Examples and their parts, as plain typed data."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Kind: TypeAlias = Literal["text", "pair", "image", "vector", "record"]
FieldKind: TypeAlias = Literal["text", "category", "number"]
Task: TypeAlias = Literal["class", "multilabel", "score", "entities", "several"]
TARGET_FIELDS: dict[Task, str] = {
    "class": "label",
    "multilabel": "labels",
    "score": "value",
    "entities": "entities",
    "several": "targets",
}
MODEL_LABELLED = "model_labelled"  # the key in an example's metadata that names its teacher
TIME = "time"  # the key in a dated model's metadata that holds an example's time: ISO 8601, in UTC


@dataclass(frozen=True, order=True)
class Span:
    """A labelled stretch of a text, in code points, its end excluded."""

    start: int
    end: int
    label: str


class Partial(tuple[Span, ...]):
    """The spans of a text that is only partly marked. Its other words teach nothing."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Partial) and tuple(self) == tuple(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = tuple.__hash__


class EmptyCell(tuple[str, ...]):
    """No labels for one of several outputs. Unlike (), it takes none from a stored example."""


@dataclass(frozen=True)
class Picture:
    """An image file's bytes, and the name that it is shown by."""

    name: str
    data: bytes = field(repr=False)


T = TypeVar("T")


class _Named(Mapping[str, T]):
    """A dictionary that never changes."""

    def __init__(self, parts: Mapping[str, T] | Iterable[tuple[str, T]] = ()) -> None:
        self._parts = dict(parts)

    def __getitem__(self, name: str) -> T:
        return self._parts[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._parts)

    def __len__(self) -> int:
        return len(self._parts)

    def __hash__(self) -> int:
        return hash(frozenset(self._parts.items()))

    def __repr__(self) -> str:
        return repr(self._parts)


class Record(_Named[str | float]):
    """An input of several fields. One that is empty or missing is left out."""


class Targets(_Named["Target"]):
    """What an example gives several outputs. One that it says nothing about is left out."""


# By kind: a text, two texts, a picture, a vector, a record.
Input: TypeAlias = str | tuple[str, str] | Picture | NDArray[np.float32] | Record
# By task: a label, sorted distinct labels, a number, sorted spans that do not overlap, several.
Target: TypeAlias = str | tuple[str, ...] | float | tuple[Span, ...] | Targets


@dataclass(frozen=True, eq=False)
class Example:
    """A labelled input. `key` and `meta` are the user's own; `id` is given by the store."""

    input: Input
    target: Target
    key: str | None = None
    meta: Mapping[str, Any] = field(default_factory=dict)
    id: int = 0
    batch: int = 0  # in an export: examples that were stored later have a higher one


@dataclass(frozen=True)
class Concept:
    """What a taxonomy says of a label."""

    name: str = ""  # in words, where the label is a code or a path
    synonyms: tuple[str, ...] = ()
    description: str = ""
    parent: str | None = None  # a label
    id: str | None = None  # by which editions know it, where the label is a path


Taxonomy: TypeAlias = Mapping[str, Concept]  # by label


@dataclass(frozen=True)
class Field:
    """A part of a record."""

    name: str
    kind: FieldKind


@dataclass(frozen=True)
class TargetColumn:
    """One of several outputs: a class, a label set or a score. Its name has no "=" in it."""

    name: str
    task: Task
    label_separator: str | None = None


@dataclass(frozen=True)
class Schema:
    """What a model takes and gives, and the columns that its training file used."""

    kind: Kind
    task: Task
    input_columns: tuple[str, ...] = ()
    label_column: str | None = None
    key_column: str | None = None
    meta_columns: tuple[str, ...] = ()
    label_separator: str | None = None
    width: int | None = None  # of a vector
    time_column: str | None = None
    tenant_column: str | None = None  # the key in each example's metadata that names its customer
    fields: tuple[Field, ...] = ()  # of a record
    targets: tuple[TargetColumn, ...] = ()  # if the task is "several"

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of its outputs. A model's only output has the empty name."""
        return tuple(column.name for column in self.targets) or ("",)

    def of_output(self, name: str) -> "Schema":
        """Give the schema of a model that has just this one of the outputs."""
        if not name:
            return self
        (column,) = (column for column in self.targets if column.name == name)
        parts = {"label_column": name, "label_separator": column.label_separator}
        return replace(self, task=column.task, targets=(), **parts)  # type: ignore[arg-type]


def full_label(output: str, label: str) -> str:
    """Among several outputs, a label is known as OUTPUT=LABEL."""
    return f"{output}={label}" if output else label


def own_label(output: str, label: str) -> str | None:
    """Undo `full_label`. Gives None for another output's label."""
    prefix = full_label(output, "")
    return label.removeprefix(prefix) if label.startswith(prefix) else None


def for_output(output: str, examples: Iterable[Example]) -> dict[int, Example]:
    """Give the examples that teach one output, by their places, each with just that target."""
    if not output:
        return dict(enumerate(examples))
    return {
        place: replace(example, target=parts[output])
        for place, example in enumerate(examples)
        if output in (parts := parts_of(example.target))
    }


def parts_of(target: Target) -> Mapping[str, Target]:
    """Give a target by output."""
    return target if isinstance(target, Targets) else {"": target}


def texts_in(value: Input) -> tuple[str, ...]:
    """Give the texts that an input is made of. A record's numbers are written out."""
    if isinstance(value, Record):
        return tuple(part if isinstance(part, str) else f"{part:.15g}" for part in value.values())
    return (value,) if isinstance(value, str) else value if isinstance(value, tuple) else ()


def labels_of(target: Target) -> tuple[str, ...]:
    """List the label names in a target, once for each use."""
    if isinstance(target, Targets):
        return tuple(full_label(name, x) for name, part in target.items() for x in labels_of(part))
    if isinstance(target, str):
        return (target,)
    if isinstance(target, tuple):
        return tuple(part.label if isinstance(part, Span) else part for part in target)
    return ()


def teacher_of(example: Example) -> str | None:
    """Name the model that labelled an example, if no person did."""
    return name if isinstance(name := example.meta.get(MODEL_LABELLED), str) else None


def tenant_name(value: object) -> str | None:
    """Give the customer that a cell names, if it names one. 7 and "7" are the same customer."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return (str(value).strip() or None) if type(value) in (str, int) else None


def tenant_of(schema: Schema, example: Example) -> str | None:
    return tenant_name(example.meta.get(schema.tenant_column)) if schema.tenant_column else None


def as_a_persons(example: Example) -> Example:
    if not teacher_of(example):
        return example
    return replace(example, meta={k: v for k, v in example.meta.items() if k != MODEL_LABELLED})


def is_name(example: Example) -> bool:
    """Say whether an example is one entity and nothing else, as from a list of names."""
    spans: Any = example.target
    if not (isinstance(spans, tuple) and len(spans) == 1 and isinstance(spans[0], Span)):
        return False
    text = str(example.input)
    return text[spans[0].start : spans[0].end] == text.strip()


def input_json(value: Input) -> dict[str, Any]:
    """Give an input's fields as they appear in evidence and listings."""
    if isinstance(value, str):
        return {"text": value}
    if isinstance(value, tuple):
        return {"text": value[0], "text_pair": value[1]}
    if isinstance(value, Picture):
        return {"image": value.name}
    if isinstance(value, Record):
        return {"fields": dict(value)}
    return {"vector": value.tolist()}


def target_json(task: Task, target: Any) -> dict[str, Any]:
    """Give a target under its task's key: label, labels, value, entities or targets."""
    if task == "several":
        return {"targets": {n: list(t) if isinstance(t, tuple) else t for n, t in target.items()}}
    if task == "class":
        return {"label": target}
    if task == "multilabel":
        return {"labels": list(target)}
    if task == "score":
        return {"value": target}
    spans = [{"start": s.start, "end": s.end, "label": s.label} for s in target]
    return {"entities": spans} | ({"partial": True} if isinstance(target, Partial) else {})


def target_value(task: Task, target: Any) -> Any:
    """Give a target as plain data, without its key."""
    return target_json(task, target)[TARGET_FIELDS[task]]


def renamed(target: Target, names: Mapping[str, str]) -> Target:
    """Give the labels in a target their new names, all at once."""
    if isinstance(target, Targets):
        return Targets((name, renamed(t, _own_names(name, t, names))) for name, t in target.items())
    if not isinstance(target, tuple):
        return names.get(target, target) if isinstance(target, str) else target
    parts: set[Any] = {
        replace(p, label=names.get(p.label, p.label)) if isinstance(p, Span) else names.get(p, p)
        for p in target
    }
    return type(target)(sorted(parts))


def _own_names(output: str, target: Target, names: Mapping[str, str]) -> dict[str, str]:
    given = {label: names.get(full_label(output, label)) for label in labels_of(target)}
    return {label: own_label(output, new) or label for label, new in given.items() if new}


def relabelled(target: Target, old: str, new: str | None) -> Target | None:
    """Replace a label in a target, or take it out. Gives None if that leaves no answer."""
    if isinstance(target, Targets):
        output, _, label = old.partition("=")
        left = {
            name: relabelled(t, label, new and own_label(name, new)) if name == output else t
            for name, t in target.items()
        }
        return Targets({name: t for name, t in left.items() if t is not None}) or None
    if not isinstance(target, tuple):
        return new if target == old else target
    if new:
        return renamed(target, {old: new})
    parts: list[Any] = list(target)
    return type(target)(part for part in parts if labels_of((part,)) != (old,))


def example_json(task: Task, example: Example) -> dict[str, Any]:
    """Give an example as it appears in evidence and listings. A vector is left out."""
    fields = {"id": example.id, **input_json(example.input), **target_json(task, example.target)}
    fields.pop("vector", None)
    if example.key is not None:
        fields["key"] = example.key
    return fields | ({"meta": dict(example.meta)} if example.meta else {})
