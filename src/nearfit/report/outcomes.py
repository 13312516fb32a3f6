"""Set each answer beside the right one and the base's: what was fixed, broken and confused."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearfit.api.evaluation import where_marked
from nearfit.core import metrics
from nearfit.core.predictions import Entity, Evidence, Prediction
from nearfit.core.records import Example, Span, labels_of

BANDS = 10  # of values


@dataclass(frozen=True)
class Outcome:
    """As in `eval`, an answer counts only where the test set is marked."""

    example: Example
    answer: Prediction
    metric: str

    @property
    def change(self) -> int:
        """1 if it was fixed, -1 if it was broken."""
        return metrics.change(self.metric, self.gold, self.before, self.after)

    @property
    def gold(self) -> Any:
        target = self.example.target
        return tuple(target) if isinstance(target, tuple) else target

    @property
    def before(self) -> Any:
        return where_marked(self.example.target, (self.answer.base or self.answer).target)

    @property
    def after(self) -> Any:
        return where_marked(self.example.target, self.answer.target)

    @property
    def focus(self) -> int:
        """Where the first entity that changed starts."""
        return min(set(self.before) ^ set(self.after)).start

    @property
    def evidence(self) -> Sequence[Evidence]:
        """The neighbours of the first new entity, or else of the whole answer."""
        new = (e for e in _counted(self.example, self.answer) if _span(e) not in self.before)
        return next(new, self.answer).evidence


def _span(entity: Entity) -> Span:
    return Span(entity.start, entity.end, entity.label)


def _counted(example: Example, answer: Prediction) -> list[Entity]:
    return [e for e in answer.entities if where_marked(example.target, (_span(e),))]


def changes_by_label(outcomes: Sequence[Outcome]) -> Counter[tuple[str, int]]:
    """Count the fixes (1) and breaks (-1) of each label.

    A class or an entity counts for the test set's label, so that the counts add up to `eval`'s.
    A label set counts for each label that came or went.
    """
    counts: Counter[tuple[str, int]] = Counter()
    for outcome in outcomes:
        if not isinstance(outcome.gold, tuple):
            counts.update((label, outcome.change) for label in labels_of(outcome.gold))
            continue
        moved = set(outcome.before) ^ set(outcome.after)
        for part in moved & set(outcome.gold) if outcome.answer.task == "entities" else moved:
            right = (part in outcome.after) == (part in outcome.gold)
            counts[labels_of((part,))[0], 1 if right else -1] += 1
    return counts


@dataclass(frozen=True)
class Confusion:
    wanted: str | float | None  # None where nothing was
    given: str | float | None
    other_bounds: bool = False


def _span_confusions(missed: list[Span], extra: list[Span]) -> Iterator[Confusion]:
    unpaired = list(extra)
    for span in missed:
        overlap = next((s for s in unpaired if s.start < span.end and span.start < s.end), None)
        if overlap:
            unpaired.remove(overlap)
            moved = (overlap.start, overlap.end) != (span.start, span.end)
            yield Confusion(span.label, overlap.label, moved)
        else:
            yield Confusion(span.label, None)
    yield from (Confusion(None, span.label) for span in unpaired)


def _confusions(outcome: Outcome) -> Iterator[Confusion]:
    if not isinstance(outcome.gold, tuple):
        yield Confusion(outcome.gold, outcome.after)
        return
    missed, extra = (
        sorted({*outcome.gold} - {*outcome.after}),
        sorted({*outcome.after} - {*outcome.gold}),
    )
    if outcome.answer.task == "entities":
        yield from _span_confusions(missed, extra)
    else:
        yield from (Confusion(a, b) for a in missed or [None] for b in extra or [None])


def confusions(outcomes: Sequence[Outcome]) -> Counter[Confusion]:
    return Counter(
        c for outcome in outcomes if outcome.after != outcome.gold for c in _confusions(outcome)
    )


def claims(examples: Sequence[Example], answers: Sequence[Prediction]) -> list[tuple[float, bool]]:
    """Give each answer's score, and whether it was right. Each entity is an answer."""
    pairs = list(zip(examples, answers, strict=True))
    if answers[0].task == "entities":
        return [
            (entity.score, _span(entity) in example.target)  # type: ignore[operator]
            for example, answer in pairs
            for entity in _counted(example, answer)
        ]
    return [(a.score, a.target == e.target) for e, a in pairs if a.score is not None]


def value_bands(gold: Sequence[Any], predicted: Sequence[Any]) -> list[tuple[float, float, int]]:
    """For each band of given values: their mean, the mean of the right ones, and the count."""
    values = np.array(predicted)
    bands = np.digitize(values, np.linspace(values.min(), values.max(), BANDS + 1)[1:-1])
    return metrics.band_means(bands, values, np.array(gold))
