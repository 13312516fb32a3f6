"""What a map says about one input."""

from dataclasses import dataclass
from typing import Any, NamedTuple


class Candidate(NamedTuple):
    label: str
    score: float
    seen: bool  # The label has a training pair.


class Evidence(NamedTuple):
    source: str
    label: str
    similarity: float


@dataclass(frozen=True)
class Answer:
    """An input's best labels and nearest training pairs. Both are empty if it has no vector."""

    input: str
    candidates: tuple[Candidate, ...] = ()
    evidence: tuple[Evidence, ...] = ()

    @property
    def label(self) -> str | None:
        return self.candidates[0].label if self.candidates else None

    @property
    def score(self) -> float | None:
        return self.candidates[0].score if self.candidates else None

    def to_dict(self) -> dict[str, Any]:
        return {
            "input": self.input,
            "label": self.label,
            "score": self.score,
            "candidates": [candidate._asdict() for candidate in self.candidates],
            "evidence": [pair._asdict() for pair in self.evidence],
        }
