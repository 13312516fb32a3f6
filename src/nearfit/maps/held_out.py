"""Training pairs set aside to stand for the labels that a map will meet later."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nearfit.maps.space import Ids

FOLDS = 5
ENOUGH_LABELS = 1000
MOST_QUERIES = 1000


@dataclass(frozen=True)
class Fold:
    train: Ids  # [N, 2]
    queries: Ids  # Source rows, none of which is in `train`.
    unseen: NDArray[np.bool_]  # For each query: it has no label in `train`.


def has_classes(pairs: Ids) -> bool:
    """Whether most labels have several sources, as with images and unlike a dictionary."""
    return bool(np.median(np.unique(pairs[:, 1], return_counts=True)[1]) >= 2)


def folds(pairs: Ids, by_label: bool, seed: int) -> list[Fold]:
    """Up to five folds, each without a fifth of the sources; fewer once they hold enough labels.

    `by_label` takes away whole labels with all their sources. Classes then also give up a tenth of
    their other sources, to show what the seen labels lose.
    """
    random = np.random.default_rng(seed)
    sources, source_of = np.unique(pairs[:, 0], return_inverse=True)
    groups, group_of = np.unique(pairs[:, 1 if by_label else 0], return_inverse=True)
    order = random.permutation(len(groups))
    if not has_classes(pairs):
        # Vector files end with their rarest words, which are the most like those that have no pair.
        last = np.zeros(len(groups), np.intp)
        np.maximum.at(last, group_of, pairs[:, 0])
        order = np.argsort(np.argsort(-last, kind="stable"))
    turn = order[group_of]  # [N]
    source_turn = np.full(len(sources), len(groups))
    np.minimum.at(source_turn, source_of, turn)
    earlier = np.searchsorted(np.sort(source_turn), turn)  # Sources taken before this pair's turn.
    fold_of = FOLDS * earlier // len(sources)

    result, labels = [], 0
    for number in range(FOLDS):
        held = np.isin(sources, pairs[fold_of == number, 0])
        if not held.any():
            continue
        if by_label and has_classes(pairs):
            held |= random.random(len(sources)) < 0.1
        train, test = pairs[~held[source_of]], pairs[held[source_of]]
        if len(np.unique(train[:, 1])) < 2:
            continue
        queries = np.sort(random.permutation(sources[held])[:MOST_QUERIES])
        seen_sources = test[np.isin(test[:, 1], train[:, 1]), 0]
        result.append(Fold(train, queries, ~np.isin(queries, seen_sources)))
        labels += len(np.unique(pairs[fold_of == number, 1]))
        if labels >= ENOUGH_LABELS:
            break
    return result
