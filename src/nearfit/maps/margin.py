"""Max-margin maps, with sampled or intruder negatives (Lazaridou, Dinu and Baroni 2015)."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from nearfit.core.arrays import normalize, top
from nearfit.core.errors import require
from nearfit.maps.linear import ridge
from nearfit.maps.search import nearest
from nearfit.maps.settings import Settings
from nearfit.maps.space import Floats, Ids

if TYPE_CHECKING:
    from scipy.sparse import csr_array

BATCH = 128
RATE = 0.1
SYNONYM_COSINE = 0.6


def barred_negatives(sources: Ids, gold: Ids, labels: Floats, meaning: bool) -> "csr_array":
    """Sparse [N, T]: the labels that are not wrong for each pair.

    Those are all that are listed for its source. With `meaning` they include its label's synonyms:
    the labels that share any source with it, and its close neighbours.
    """
    sparse = require("scipy.sparse", "maps", "Fitting a max-margin map, which auto tries too,")
    shape = (sources.max() + 1, len(labels))
    listed = sparse.csr_array((np.ones(len(gold), bool), (sources, gold)), shape=shape)
    if not meaning:
        return listed[sources]
    ids, cosines = nearest(labels, labels, 10)
    label, place = np.nonzero(cosines > SYNONYM_COSINE)
    close = sparse.csr_array(
        (np.ones(len(label), bool), (label, ids[label, place])), shape=(len(labels), len(labels))
    )
    return sparse.csr_array(listed.T @ listed + close)[gold]


def intruders(
    guess: Floats, truth: Floats, labels: Floats, barred: NDArray[np.bool_], k: int
) -> Ids:
    """The k labels with the highest cos(guess, label) - cos(truth, label), for unit rows."""
    scores = (guess - truth) @ labels.T
    scores[barred] = -np.inf
    return top(scores, min(k, len(labels)))[1]


def hinge_gradient(
    mapped: Floats, truth: Floats, wrong: Floats, counted: NDArray[np.bool_], margin: float
) -> Floats:
    """The gradient, by `mapped`, of Σ max(0, margin - cos(mapped, truth) + cos(mapped, wrong))."""
    # mapped, truth: [B, D]; wrong: [B, K, D]; counted: [B, K]
    length = np.maximum(np.linalg.norm(mapped, axis=1, keepdims=True), 1e-12)
    guess = mapped / length
    lead = (guess * truth).sum(axis=1, keepdims=True) - (wrong @ guess[:, :, None])[:, :, 0]
    active = ((lead < margin) & counted).astype(mapped.dtype)
    by_guess = (active[:, None, :] @ wrong)[:, 0] - active.sum(axis=1, keepdims=True) * truth
    return (by_guess - guess * (by_guess * guess).sum(axis=1, keepdims=True)) / length


def epochs(x: Floats, target: Floats, pairs: Ids, settings: Settings) -> Iterator[Floats]:
    """The matrix after each epoch of Adagrad, starting from ridge. x[i] belongs to pairs[i]."""
    used, gold = np.unique(pairs[:, 1], return_inverse=True)
    labels = target[used]
    barred = barred_negatives(pairs[:, 0], gold, labels, settings.meaning)
    random = np.random.default_rng(settings.seed)
    matrix = ridge(x, labels[gold], settings.shrink)[0].astype(np.float32)
    # Cosines ignore the matrix's scale, so the steps follow it.
    step = RATE * np.sqrt(np.mean(matrix**2))
    squares = np.full_like(matrix, 1e-12)
    for _ in range(settings.epochs):
        order = random.permutation(len(x))
        for start in range(0, len(x), BATCH):
            batch = order[start : start + BATCH]
            mapped, truth, batch_barred = (
                x[batch] @ matrix,
                labels[gold[batch]],
                barred[batch].toarray(),
            )
            if settings.method == "intruder":
                wrong = intruders(
                    normalize(mapped), truth, labels, batch_barred, settings.negatives
                )
            else:
                wrong = random.integers(len(labels), size=(len(batch), settings.negatives))
            counted = ~np.take_along_axis(batch_barred, wrong, 1)
            by_output = hinge_gradient(mapped, truth, labels[wrong], counted, settings.margin)
            gradient = x[batch].T @ by_output
            squares += gradient**2
            matrix = matrix - step * gradient / np.sqrt(squares)
        yield matrix
