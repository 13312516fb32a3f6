"""How good ranked labels are, and how much they suffer from hubs and pollution."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from nearfit.maps.space import Floats, Ids, Space

CUTOFFS = (1, 5, 10)
HUB_DEPTH = 20  # The k of Nₖ.
HUB_COUNT = 5  # A hub has an Nₖ above this.
WORST_HUBS = 10

Precision = dict[int, float | None]


@dataclass(frozen=True)
class Evaluation:
    """A map's scores on test pairs. A share is a fraction, or None where it is undefined."""

    inputs: int
    coverage: float
    precision: Precision
    seen_inputs: int
    seen: Precision
    unseen: Precision
    harmonic_mean: Precision
    unseen_only: Precision
    hub_share: float
    pollution: float
    hub_histogram: dict[int, int]
    hubs: dict[str, int]

    def to_dict(self) -> dict[str, Any]:
        return {
            name: {str(key): item for key, item in value.items()}
            if isinstance(value, dict)
            else value
            for name, value in asdict(self).items()
        }


def gold_ranks(ranked: Ids, rows: Ids, pairs: Ids) -> Floats:
    """The place, from 1, of each source row's first listed label; infinity if it is not ranked."""
    base = max(ranked.max(initial=0), pairs[:, 1].max()) + 1
    right = np.isin(rows[:, None] * base + ranked, pairs[:, 0] * base + pairs[:, 1])
    return np.where(right, np.arange(1, ranked.shape[1] + 1), np.inf).min(axis=1, initial=np.inf)


def harmonic_mean(a: float | None, b: float | None) -> float | None:
    if a is None or b is None:
        return None
    return 2 * a * b / (a + b) if a + b else 0.0


def _precision(ranks: Floats) -> Precision:
    return {k: float(np.mean(ranks <= k)) if len(ranks) else None for k in CUTOFFS}


def evaluate(
    ranked: Ids, ranked_unseen: Ids, pairs: Ids, labels: Space, seen: Ids, coverage: float
) -> Evaluation:
    """Score the 20 best labels, and the best unseen ones, of each distinct source in `pairs`."""
    rows = np.unique(pairs[:, 0])
    ranks = gold_ranks(ranked, rows, pairs)
    is_seen = np.isin(rows, pairs[np.isin(pairs[:, 1], seen), 0])
    on_seen, on_unseen = _precision(ranks[is_seen]), _precision(ranks[~is_seen])
    counts = np.bincount(ranked.ravel(), minlength=len(labels.names))
    worst = np.argsort(-counts, kind="stable")[:WORST_HUBS]
    return Evaluation(
        inputs=len(rows),
        coverage=coverage,
        precision=_precision(ranks),
        seen_inputs=int(is_seen.sum()),
        seen=on_seen,
        unseen=on_unseen,
        harmonic_mean={k: harmonic_mean(on_seen[k], on_unseen[k]) for k in CUTOFFS},
        unseen_only=_precision(gold_ranks(ranked_unseen, rows, pairs)[~is_seen]),
        hub_share=float(np.mean(counts[ranked[:, 0]] > HUB_COUNT)),
        pollution=float(np.mean(np.isin(ranked[:, 0], seen))),
        hub_histogram={n: int(many) for n, many in enumerate(np.bincount(counts)) if many},
        hubs={labels.names[hub]: int(counts[hub]) for hub in worst if counts[hub] > HUB_COUNT},
    )
