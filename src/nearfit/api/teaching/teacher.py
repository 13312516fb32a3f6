"""What a teacher is, and which of its replies can be stored."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from nearfit.core.records import Example, Input, Schema, Target
from nearfit.formats.readers.cells import as_string
from nearfit.formats.readers.spans import read_spans
from nearfit.formats.readers.table import Fault, is_blank
from nearfit.store.history import LONGEST_NAME
from nearfit.store.labels import Labels

Ask: TypeAlias = Callable[[list[Any]], Iterable[Any]]


class Failure(Exception):
    """Why there is no answer for an input. It holds no input, reply or key, and may be logged."""


class UnknownLabel(Failure):
    """This is an answer, though none that can be stored."""


@dataclass(frozen=True)
class Question:
    input: Input
    nearest: Sequence[Example]


class Teacher(ABC):
    examples_shown = 0

    def __init__(self, name: str) -> None:
        self.name = "".join(filter(str.isprintable, name)).strip()[-LONGEST_NAME:] or "teacher"

    @abstractmethod
    def replies(
        self, questions: Sequence[Question], schema: Schema, labels: Labels
    ) -> Iterable[Any]:
        """Give a reply, or a `Failure`, for each."""

    def targets(
        self, questions: Sequence[Question], schema: Schema, labels: Labels
    ) -> Iterator[Target | Failure]:
        for question, reply in zip(questions, self.replies(questions, schema, labels), strict=True):
            try:
                yield _target(reply, question.input, schema, labels)
            except Failure as failure:
                yield failure


class FunctionTeacher(Teacher):
    def __init__(self, ask: Ask, name: str | None) -> None:
        super().__init__(name or getattr(ask, "__name__", type(ask).__name__))
        self._ask = ask

    def replies(self, questions: Sequence[Question], schema: Schema, labels: Labels) -> list[Any]:
        replies: list[Any] = []
        try:
            found = self._ask([question.input for question in questions])
            replies.extend(() if found is None or isinstance(found, str | Mapping) else found)
        except Exception as error:  # Its message may quote a key, so only its place is told.
            trace = error.__traceback__ and error.__traceback__.tb_next
            place = f" in line {trace.tb_lineno}" if trace else ""
            failure = Failure(f"it raised {type(error).__name__}{place}")
            replies += [failure] * (len(questions) - len(replies))
        if len(replies) == len(questions):
            return replies
        return [Failure("it did not give a list with one answer for each input")] * len(questions)


def _target(reply: Any, value: Any, schema: Schema, labels: Labels) -> Target:
    if isinstance(reply, Failure):
        raise reply
    if is_blank(reply):
        raise Failure("its reply was empty")
    if schema.task == "class":
        return _label(reply, labels)
    several = isinstance(reply, Iterable) and not isinstance(reply, str | Mapping)
    parts = reply if several else [reply]
    if schema.task == "multilabel":
        return tuple(sorted({_label(part, labels) for part in parts}))
    try:
        spans = read_spans(value, [*_located(parts, value)], None)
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
        found = (match.span() for match in re.finditer(re.escape(words.strip()), text))
        free = [(start, end) for start, end in found if 1 not in taken[start:end]]
        if not free:
            raise Failure("it gave an entity that is not in the text")
        start, last = min(free, key=lambda span: (_cuts_a_word(text, *span), span[0] < last))
        taken[start:last] = b"\1" * (last - start)
        yield start, last, part.get("label")


def _cuts_a_word(text: str, *edges: int) -> bool:
    return any(0 < edge < len(text) and text[edge - 1 : edge + 1].isalnum() for edge in edges)
