"""What held-out examples have taught the estimator. It changes in a fit and in a renewal."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

from nearfit.model.estimator.defaults import default_confidence, default_weights
from nearfit.model.estimator.ranking import OF_NEIGHBOURS
from nearfit.model.tasks.output import Calibration, Output

# What the base is to the estimator: unused, trained on the first examples, or a user's own model.
Origin: TypeAlias = Literal["unused", "trained", "kept"]
DEVIATIONS = 1.5  # by which held-out errors must lie within an allowed rate


def origin_of(output: Output, kept: bool, fine_tuned: bool) -> Origin:
    """A head on a frozen encoder adds nothing to the map, but a score has no map."""
    return "kept" if kept else "trained" if fine_tuned or not output.per_label else "unused"


@dataclass(frozen=True)
class Scorer:
    """How one way of answering gets its scores, and how often those were wrong."""

    weights: dict[str, float] = field(default_factory=dict)  # by signal; none for the base
    calibration: Calibration = field(default_factory=Calibration)
    # Falling scores, each with the number of held-out answers at or above it, and of wrong ones.
    errors: Sequence[Sequence[float]] = ()
    familiar: float = 0.0  # for classes: the nearness that all but the rarest of those inputs had
    mean_error: float | None = None  # for numbers: how far the held-out answers were off

    def least_score(self, max_error: float) -> float:
        """Give the score from which at most this share of the answers is wrong.

        For true scores, 1 - max_error is safe. Held-out answers can raise that, or lower it. But
        it stops where answers are wrong twice as often as allowed, however many sure ones make up
        for those, since other inputs may have fewer sure ones.
        """
        least, within = 1 - max_error, 1.0
        lowest = max(self.errors, key=lambda row: 2 * max_error * row[1] - row[2], default=[1])[0]
        for score, count, wrong in self.errors:
            if wrong <= max_error * count:
                within = score
            if wrong + 1 + DEVIATIONS * (wrong + 1) ** 0.5 <= max_error * count:
                least = min(least, max(score, lowest))
        above = [(count, wrong) for score, count, wrong in self.errors if score >= least]
        return max(least, within) if above and above[-1][1] > max_error * above[-1][0] else least


@dataclass(frozen=True)
class Settings:
    origin: Origin
    base: Scorer
    single: Scorer
    shared: Scorer  # with no neighbours, as for a customer who has no examples
    words: Scorer | None = None  # for `fast`; None until held-out examples have judged it
    words_from: float = 1.0  # the score from which `fast` answers from the words alone
    held_out: int = 0  # examples that all this was judged on
    repeats: float = 1.0  # the chance that an input which is stored has the stored answer
    fields: Sequence[float] = ()  # the weights of a record's fields, for `info`
    pool: str = ""  # what became of one: "used", "hurts" or "small"

    @classmethod
    def default(cls, output: Output, origin: Origin, units: int = 0) -> "Settings":
        """`units` are those in the memory."""
        calibration = output.default
        if output.by_word and origin != "kept":
            calibration = replace(calibration, confidence=default_confidence(units))
        single = Scorer(default_weights(output, origin), calibration)
        weights = {name: w for name, w in single.weights.items() if name not in OF_NEIGHBOURS}
        return cls(origin, Scorer(), single, replace(single, weights=weights))

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Settings":
        scorers = {
            name: Scorer(**dict[str, Any](value, calibration=Calibration(**value["calibration"])))
            for name, value in fields.items()
            if isinstance(value, dict)
        }
        return cls(**dict(fields, **scorers))

    def between(self, share: float) -> Scorer:
        """Give the scorer for neighbours that have this share of their usual say."""
        single, shared = self.single.weights, self.shared.weights
        weights = {n: share * w + (1 - share) * shared.get(n, 0) for n, w in single.items()}
        return replace(self.single if share > 0.5 else self.shared, weights=weights, familiar=0.0)
