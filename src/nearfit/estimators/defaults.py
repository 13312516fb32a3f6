"""The weights that were fitted once, on public training sets, by `python -m benchmarks.defaults`.

Those of the signals serve until held-out examples move them.
"""

from nearfit.tasks.output import Output

FROZEN = {
    "class": {
        "local": 1.82,
        "log_local": 0.8,
        "centre": 3.29,
        "map": 1.93,
        "global": 0.33,
        "rest": 0.6,
    },
    "multilabel": {"local": 6.64, "log_local": 0.07, "global": 0.46, "bias": -1.45},
    "entities": {"local": 4.25, "log_local": 0.09, "global": 0.67},
    "score": {"local": 0.7, "global": 0.5},  # Not fitted: about the mean of the estimates.
}
# Of `superseding.drift_terms`, in the log odds that a label's meaning has moved.
DRIFT = (-19.78, 9.63, -3.45, -0.72, -1.97, -0.73, 2.95)
# The base's share in the logits. A user's own model has seen far more than the memory holds.
OF_THE_BASE = {"frozen": 0.0, "fine-tuned": 0.3, "kept": 0.8}


def default_weights(output: Output, origin: str) -> dict[str, float]:
    share = OF_THE_BASE[origin]
    weights = {name: weight * (1 - share) for name, weight in FROZEN[output.task].items()}
    return weights | {"base": share, "rest": FROZEN[output.task].get("rest", 0.0)}
