"""Set the weights of a record's fields, so that each example is best predicted from the others.

The predictor is kernel ridge regression, as in the local fit. Its leave-one-out error has a closed
form, and so has that error's gradient (Rasmussen and Williams 2006, section 5.4.2).
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nearfit.core.arrays import Floats, Ints, normalize, softmax
from nearfit.core.optimize import minimize
from nearfit.core.records import Field
from nearfit.encoders.encoder import LAST
from nearfit.model.estimator.local import GAMMA, RIDGE
from nearfit.model.features import widening
from nearfit.model.fields import Fields
from nearfit.training.corpus import Corpus
from nearfit.training.held_out import FEWEST, likeness

MOST_EXAMPLES, MOST_LABELS, STEPS = 800, 100, 20  # An example needs others of its label.
MOST_COMMON, BINS = 64, 12  # of a field's categories, and of its numbers
BESIDE_TEXT = 0.1  # the weight of all categories and numbers together, until examples say more
UNUSED = 0.2  # beside all fields' weights, at the start
PRIOR_WIDTH = 2.0  # by which the logarithm of a default weight may be off
LEAST = 0.002  # Even a useless field tells a near copy from its other neighbours.


def weigh(corpus: Corpus, numbers: Sequence[int], fields: Sequence[Field]) -> Fields:
    """Give the fields their weights for the corpus's output, by these examples."""
    if not fields:
        return Fields()
    default = _default(fields, corpus.blocks[LAST][corpus.units(numbers), -len(fields) :], corpus)
    units = _sample(corpus, numbers)
    if len(units) < FEWEST or len(default.of_texts) + len(default.of_values) < 2:
        return default
    targets = corpus.targets(units)
    if not (targets := targets[:, np.ptp(targets, axis=0) > 0]).size:
        return default
    return _fitted(default, corpus.blocks[LAST][units], targets)


def _default(fields: Sequence[Field], columns: Floats, corpus: Corpus) -> Fields:
    """Texts weigh as much as they are long, and far more than the other fields."""
    lengths, seen = {}, {}
    for field, column in zip(fields, columns.T, strict=True):
        given = column[~np.isnan(column)]
        if field.kind == "text":
            lengths[field.name] = float(given.mean()) if len(given) else 0.0
        if field.kind == "category":
            hashes, counts = np.unique(np.nan_to_num(column, nan=-1), return_counts=True)
            seen[field.name] = hashes[np.argsort(-counts, kind="stable")[:MOST_COMMON]]
        elif field.kind == "number" or not corpus.output.per_label:
            edges = np.quantile(given, np.linspace(0, 1, BINS + 1)) if len(given) else [0]
            seen[field.name] = np.unique(np.array(edges, np.float32))
    shortest = min(filter(None, lengths.values()), default=1)
    lengths = {name: length or shortest for name, length in lengths.items()}
    of_values = BESIDE_TEXT * bool(seen) if lengths else 1
    texts = {name: (1 - of_values) * n / sum(lengths.values()) for name, n in lengths.items()}
    return Fields(fields, texts, {name: of_values / len(seen) for name in seen}, [*seen.values()])


def _sample(corpus: Corpus, numbers: Sequence[int]) -> Ints:
    """Choose examples of few enough labels. None is a copy of another, which would give it away."""
    order = np.random.default_rng(0).permutation(np.array(numbers, int))
    firsts = corpus.codes[corpus.starts[order], 0]
    order = order[np.isin(firsts, [*dict.fromkeys(firsts.tolist())][:MOST_LABELS])]
    distinct = {likeness(corpus.examples[n].input): n for n in order[:MOST_EXAMPLES].tolist()}
    return corpus.units([*distinct.values()])


def _fitted(default: Fields, block: Floats, targets: Floats) -> Fields:
    texts, codes, count = default.texts(block), default.codes(block), len(default.of_texts)
    if len(given := texts[texts.any(2)]) > 1:
        texts = texts @ widening(given)
    owners = np.arange(1, len(codes) + 2).repeat([texts.shape[2], *(c.shape[1] for c in codes)])
    targets = ((targets - targets.mean(0)) / targets.std()).astype(np.float32)
    of_texts, of_values = (np.array([*of.values()]) for of in (default.of_texts, default.of_values))
    # The logarithms of: more ridge; the shares in the kernel of no field, the texts and each other
    # field; and the texts' shares in their sum. The first two keep a useless field from getting
    # weight only because it smooths the fit.
    prior = np.log([RIDGE, UNUSED, of_texts.sum() or 1e-9, *of_values, *of_texts])
    edges = [1, len(codes) + 3]

    def loss(point: Floats) -> tuple[float, Floats]:
        ridge, in_kernel, in_sum = np.split(point.astype(np.float32), edges)
        ridge, shares, in_sum = np.exp(ridge.clip(-7, 7)), softmax(in_kernel), softmax(in_sum)
        summed = in_sum @ texts
        vectors = np.concatenate([text := normalize(summed), *codes], 1)
        kernel = np.exp(GAMMA * ((vectors * shares[owners]) @ vectors.T + shares[0] - 1))
        error, by_kernel = _left_out(kernel + np.diag((RIDGE + ridge).repeat(len(kernel))), targets)
        by_cosines = GAMMA * by_kernel * kernel
        pulls = by_cosines @ vectors
        by_shares = np.bincount(owners, (pulls * vectors).sum(0), len(shares))
        by_shares[0] = by_cosines.sum()
        by_text = 2 * shares[1] * pulls[:, : text.shape[1]]
        by_text -= text * (by_text * text).sum(1, keepdims=True)
        by_text /= np.linalg.norm(summed, axis=1, keepdims=True).clip(1e-12)
        parts = (
            ridge * by_kernel.trace(),
            shares * (by_shares - shares @ by_shares),
            in_sum * np.einsum("ud,utd->t", by_text, texts),
        )
        pull = (point - prior) / (PRIOR_WIDTH**2 * len(targets))
        return error + pull @ (point - prior) / 2, np.concatenate(parts) + pull

    _, in_kernel, in_sum = np.split(minimize(loss, prior, STEPS), edges)
    shares = softmax(in_kernel[1:])
    weights = np.append(shares[0] * softmax(in_sum), shares[1:]).clip(LEAST)
    weights = (weights / weights.sum()).tolist()
    return replace(
        default,
        of_texts=dict(zip(default.of_texts, weights[:count], strict=True)),
        of_values=dict(zip(default.of_values, weights[count:], strict=True)),
    )


def _left_out(kernel: Floats, targets: Floats) -> tuple[float, Floats]:
    """Give the logarithm of the squared leave-one-out error, and its gradient by the kernel."""
    inverse = np.linalg.inv(kernel)
    diagonal, weights = inverse.diagonal()[:, None], inverse @ targets
    misses = weights / diagonal
    error = float(np.square(misses).sum(dtype=float)) + 1e-3 * targets.size
    cross = (inverse @ (misses / diagonal)) @ weights.T
    squares = np.square(misses).sum(1) / diagonal[:, 0]
    return float(np.log(error)), (2 * (inverse * squares) @ inverse - cross - cross.T) / error
