"""What a teacher is, and which of its replies can be stored."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

from nearfit.api.teaching.failures import Breaker, Declined, Failure, UnknownLabel
from nearfit.core.predictions import Prediction
from nearfit.core.records import Example, Input, Schema, Target, Task
from nearfit.formats.readers.cells import as_string
from nearfit.formats.readers.spans import read_spans
from nearfit.formats.readers.table import Fault, is_blank
from nearfit.store.examples import Store
from nearfit.store.history import LONGEST_NAME
from nearfit.store.labels import Labels

Said: TypeAlias = Mapping[str, Target | Failure]  # of one input, for each output that is asked for


class Output(NamedTuple):
    task: Task
    labels: Labels


@dataclass(frozen=True)
class Form:
    """What a teacher is asked for: every output but the scores."""

    schema: Schema
    outputs: Mapping[str, Output]

    @classmethod
    def of(cls, store: Store) -> "Form":
        parts = {name: store.for_output(name) for name in teachable(store.schema)}
        outputs = {name: Output(s.schema.task, s.labels.read()) for name, s in parts.items()}
        return cls(store.schema, outputs)

    def failed(self, failure: Failure) -> Said:
        return dict.fromkeys(self.outputs, failure)

    def parts(self, answer: Any) -> Mapping[str, Any]:
        """Give each output's part of a teacher's answer."""
        if isinstance(answer, Failure) or not self.schema.targets:
            return dict.fromkeys(self.outputs, answer)
        if not isinstance(answer, Mapping):
            return self.failed(Failure("its reply was not a dictionary with a key for each output"))
        left_out = Declined("its reply had nothing under that key")
        return {n: left_out if is_blank(answer.get(n)) else answer[n] for n in self.outputs}

    def read(self, parts: Mapping[str, Any], value: Input) -> Said:
        """Give what each part of an answer for an input is stored as, or why it cannot be."""
        return {name: _as_target(part, value, *self.outputs[name]) for name, part in parts.items()}


def teachable(schema: Schema) -> list[str]:
    return [name for name in schema.outputs if schema.of_output(name).task != "score"]


def usable(said: Said) -> dict[str, Target]:
    return {name: target for name, target in said.items() if not isinstance(target, Failure)}


@dataclass(frozen=True)
class Question:
    input: Input
    nearest: Sequence[Example]
    guess: Prediction  # nearfit's own


@dataclass(frozen=True)
class Reply:
    said: Said
    tokens: int = 0  # that it cost, if the teacher says


class Teacher(ABC):
    examples_shown = 0

    def __init__(self, name: str) -> None:
        self.name = "".join(filter(str.isprintable, name)).strip()[-LONGEST_NAME:] or "teacher"
        self.breaker = Breaker()

    @abstractmethod
    def replies(self, questions: Sequence[Question], form: Form) -> Iterable[Reply]:
        """Give one for each, in order."""


def _as_target(answer: Any, value: Input, task: Task, labels: Labels) -> Target | Failure:
    try:
        return answer if isinstance(answer, Failure) else _target(answer, value, task, labels)
    except Failure as failure:
        return failure


def _target(reply: Any, value: Input, task: Task, labels: Labels) -> Target:
    if is_blank(reply):
        raise Failure("its reply was empty")
    if task == "class":
        return _label(reply, labels)
    several = isinstance(reply, Iterable) and not isinstance(reply, str | Mapping)
    parts = reply if several else [reply]
    if task == "multilabel":
        return tuple(sorted({_label(part, labels) for part in parts}))
    try:
        spans = read_spans(text := str(value), [*_located(parts, text)], None)
    except Fault:
        raise Failure("its entities overlap, or are not spans of the text") from None
    return tuple(replace(span, label=_label(span.label, labels)) for span in spans)


def _label(reply: Any, labels: Labels) -> str:
    try:
        name = as_string(reply, "a label").strip()
    except Fault:
        raise Failure("its reply was no label") from None
    alike = (
        [name] if name in labels.ids else [n for n in labels.ids if n.casefold() == name.casefold()]
    )
    if len(alike) != 1:
        raise UnknownLabel("it gave a label that the model lacks (`nearfit labels add` adds one)")
    return alike[0]


def _located(parts: Iterable[Any], text: str) -> Iterator[Any]:
    """A language model cannot count characters, so it may give an entity's words, in order."""
    taken, last = bytearray(len(text)), 0
    for part in parts:
        if not isinstance(part, Mapping) or "start" in part:
            yield part
            continue
        if not (isinstance(words := part.get("text"), str) and words.strip()):
            raise Failure("it gave an entity with no words")
        matches = (match.span() for match in re.finditer(re.escape(words.strip()), text))
        free = [(start, end) for start, end in matches if 1 not in taken[start:end]]
        if not free:
            raise Failure("it gave an entity that is not in the text")
        start, last = min(free, key=lambda span: (_cuts_a_word(text, *span), span[0] < last))
        taken[start:last] = b"\1" * (last - start)
        yield start, last, part.get("label")


def _cuts_a_word(text: str, *edges: int) -> bool:
    return any(0 < edge < len(text) and text[edge - 1 : edge + 1].isalnum() for edge in edges)
