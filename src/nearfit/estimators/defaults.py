"""The signals' weights until held-out examples move them.

Those of a frozen base were fitted once, on small samples of public training sets, by
`python -m benchmarks.defaults`.
"""

from nearfit.tasks.output import Output

FROZEN = {
    "class": {
        "local": 2.0,
        "log_local": 0.3,
        "nearest": 2.0,
        "centre": 4.0,
        "map": 10.0,
        "global": 0.2,
        "count": 0.0,
        "rest": 0.5,
    },
    "multilabel": {
        "local": 3.0,
        "log_local": 0.3,
        "nearest": 0.0,
        "centre": 0.0,
        "map": 2.0,
        "global": 0.4,
        "count": 0.0,
        "bias": -1.0,
        "rest": 0.5,
    },
    "entities": {"local": 2.0, "log_local": 0.2, "global": 0.7, "rest": 0.5},
    "score": {"local": 0.7, "global": 0.5},
}
# The base's share in the logits. A user's own model has seen far more than the memory holds.
OF_THE_BASE = {"frozen": 0.0, "fine-tuned": 0.3, "kept": 0.8}


def default_weights(output: Output, origin: str) -> dict[str, float]:
    share = OF_THE_BASE[origin]
    weights = {name: weight * (1 - share) for name, weight in FROZEN[output.task].items()}
    return weights | {"base": share, "rest": FROZEN[output.task].get("rest", 0.0)}
