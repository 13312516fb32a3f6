"""The weights that were fitted once, on public training sets, by `python -m benchmarks.defaults`.

Those of the signals serve until held-out examples move them.
"""

import math

from nearfit.model.tasks.output import Output

FROZEN = {
    "class": {"local": 2.31, "log_local": 0.5, "centre": 6.29, "global": 0.41, "rest": 0.61},
    "multilabel": {"local": 8.1, "log_local": 0.24, "global": 0.35, "bias": -1.43},
    "entities": {"local": 2.72, "global": 0.84},
    "score": {"local": 0.4, "global": 0.2},  # Not fitted: a few scores are a noisy guide.
}
# Of `superseding.drift_terms`, in the log odds that a label's meaning has moved.
DRIFT = (-26.04, 9.94, -2.07, -0.74, -2.51, -0.49, 5.27, 4.49, -2.55)
# Of `superseding.reach_terms`, in the log odds that an input is on the topic that has moved.
REACH = (2.29, -4.51, -2.28, -0.58)
# In the log odds that a tagger with no held-out examples has a whole text right: the weights of
# its least sure word's log odds, of the logarithms of the text's and the memory's words, and of 1.
UNTRIED_TAGGER = (0.84, -0.44, 0.42, -2.27)
MOST_WORDS = 500  # With more, there are examples to hold out, or they are bare names.
# The base's share in the logits. A user's own model has seen far more than the memory holds.
OF_THE_BASE = {"unused": 0.0, "trained": 0.3, "kept": 0.8}


def default_weights(output: Output, origin: str) -> dict[str, float]:
    share = OF_THE_BASE[origin]
    weights = {name: weight * (1 - share) for name, weight in FROZEN[output.task].items()}
    return weights | {"base": share, "rest": FROZEN[output.task].get("rest", 0.0)}


def default_confidence(words: int) -> tuple[float, float, float]:
    """Give the weights of `confidence_terms` for a tagger that has stored this many words."""
    of_score, of_text, of_memory, bias = UNTRIED_TAGGER
    return of_score, of_text, bias + of_memory * math.log(min(max(words, 1), MOST_WORDS))
