"""What the last answers of one of a model's outputs were like."""

from collections import Counter, deque
from collections.abc import Iterable
from typing import Any, NamedTuple

from nearfit.core.predictions import Prediction
from nearfit.core.records import labels_of
from nearfit.model.margins import familiar_from
from nearfit.model.snapshot import Snapshot

WINDOW, MOST_LABELS = 1000, 50
MEASURED = ("local", "top", "all", "teacher", "memory")  # the rungs that search the memory
GROWTH = 0.1  # of the memory, after which its nearness is measured again


class Familiarity:
    """The nearness below which an input is unfamiliar. Each renewal has a scale of its own."""

    def __init__(self) -> None:
        self.least, self._fit, self._units = 1.0, ("", ""), 0

    def follow(self, snapshot: Snapshot) -> None:
        fit, units = (snapshot.name, snapshot.renewal), len(snapshot.view.units)
        if fit != self._fit or abs(units - self._units) > GROWTH * self._units:
            self.least, self._fit, self._units = familiar_from(snapshot), fit, units


class _Seen(NamedTuple):
    alone: bool
    labels: frozenset[str]
    unfamiliar: bool | None


class Traffic:
    def __init__(self) -> None:
        self._seen: deque[_Seen] = deque(maxlen=WINDOW)

    def record(self, answers: Iterable[Prediction], familiarity: Familiarity) -> None:
        self._seen.extend(
            [
                _Seen(
                    not answer.no_answer and answer.rung != "teacher",
                    frozenset(labels_of(answer.target or ())),
                    answer.nearness < familiarity.least if answer.rung in MEASURED else None,
                )
                for answer in answers
                if answer.no_answer != "blank"
            ]
        )

    def summary(self) -> dict[str, Any]:
        """A share is None while there is nothing to count."""
        seen = self._seen.copy()
        labels = Counter(name for answer in seen for name in answer.labels)
        measured = [answer.unfamiliar for answer in seen if answer.unfamiliar is not None]
        return {
            "answers": len(seen),
            "alone": sum(answer.alone for answer in seen) / len(seen) if seen else None,
            "unfamiliar": sum(measured) / len(measured) if measured else None,
            "labels": [
                (name, count / len(seen)) for name, count in labels.most_common(MOST_LABELS)
            ],
        }
