"""Everything that decides a map, apart from its data."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from numbers import Real
from typing import Any

from nearfit.core.errors import InputError, check_choice, check_count

# No numpy here: the command line lists these in its help.
METHODS = ("ridge", "reverse", "margin", "intruder", "orthogonal", "whitened", "cca", "bilinear")
MOVE_THE_TARGET = ("reverse", "whitened", "cca")
RETRIEVALS = ("cosine", "csls", "softmax")
EXTRAS = (
    "self-learning",
    "local",
    "spelling",
    "likeness",
    "seen-penalty",
    "meaning",
    "reliability",
)


@dataclass(frozen=True)
class Settings:
    # How the matrices are trained.
    method: str = "ridge"
    shrink: float = 1.0
    margin: float = 0.5
    negatives: int = 20
    epochs: int = 20
    chimeras: int = 0
    meaning: bool = False
    reliability: bool = False
    self_learning: bool = False
    keep_target: bool = False
    seed: int = 0
    # How labels are ranked.
    retrieval: str = "cosine"
    local: float = 0.0
    likeness: float = 0.0
    spelling: float = 0.0
    seen_penalty: float = 0.0


# Where a method's defaults differ from the above. Chosen on held-out training pairs.
METHOD_DEFAULTS: dict[str, dict[str, float]] = {
    "whitened": {"shrink": 0.0},
    "intruder": {"margin": 0.7, "negatives": 1, "epochs": 10},
}

_LEAST = {"chimeras": 0, "negatives": 1, "epochs": 1, "seed": 0}


def checked(extras: Collection[str] | None, **options: Any) -> dict[str, Any]:
    """The options that are not None, once they and the extras are known to make sense."""
    given = {name: value for name, value in options.items() if value is not None}
    if isinstance(extras, str):
        raise InputError(f"Give the extras as a list, such as [{extras!r}].")
    for extra in extras or ():
        check_choice("extra", extra, EXTRAS)
    method = given.get("method", "auto")
    check_choice("method", method, ("auto", *METHODS))
    check_choice("retrieval", given.get("retrieval", "cosine"), RETRIEVALS)
    for name, value in given.items():
        if name in _LEAST:
            check_count(name, value, _LEAST[name])
            given[name] = int(value)
        elif name in ("shrink", "margin"):
            if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
                raise InputError(f"{name} is {value!r}. Give a number, 0 or more.")
            given[name] = float(value)
    _check_use(method, given)
    return given


def _check_use(method: str, given: dict[str, Any]) -> None:
    if given.get("keep_target") and method in MOVE_THE_TARGET:
        others = ", ".join(other for other in METHODS if other not in MOVE_THE_TARGET)
        raise InputError(f"The method {method} moves the target. To keep it, use: auto, {others}.")
    for name in ("margin", "negatives", "epochs"):
        if name in given and method not in ("auto", "margin", "intruder"):
            raise InputError(f"The method {method} has no {name}; only margin and intruder do.")
