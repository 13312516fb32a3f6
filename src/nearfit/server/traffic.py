"""What a model's last answers were like."""

from collections import Counter, deque
from collections.abc import Iterable
from typing import Any, NamedTuple

from nearfit.api.handle import ModelHandle
from nearfit.core.predictions import Prediction
from nearfit.core.records import labels_of
from nearfit.model.margins import familiar_from

WINDOW, MOST_LABELS = 1000, 50
MEASURED = ("local", "top", "all", "teacher", "memory")  # the rungs that search the memory


class _Seen(NamedTuple):
    alone: bool
    labels: frozenset[str]
    nearness: float | None


class Traffic:
    def __init__(self) -> None:
        self._seen: deque[_Seen] = deque(maxlen=WINDOW)

    def record(self, answers: Iterable[Prediction]) -> None:
        self._seen.extend(
            [
                _Seen(
                    not own.no_answer and own.rung != "teacher",
                    frozenset(labels_of(own.target or ())),
                    own.nearness if own.rung in MEASURED else None,
                )
                for own in answers
                if own.no_answer != "blank"
            ]
        )

    def summary(self, handle: ModelHandle) -> dict[str, Any]:
        """A share is None while there is nothing to count."""
        seen, unfamiliar = self._seen.copy(), None
        labels = Counter(name for own in seen for name in own.labels).most_common(MOST_LABELS)
        if measured := [own.nearness for own in seen if own.nearness is not None]:
            least = familiar_from(handle.shared_snapshot())
            unfamiliar = sum(own < least for own in measured) / len(measured)
        return {
            "answers": len(seen),
            "alone": sum(own.alone for own in seen) / len(seen) if seen else None,
            "unfamiliar": unfamiliar,
            "labels": [(name, count / len(seen)) for name, count in labels],
        }
