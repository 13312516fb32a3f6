"""Rank a shortlist of labels by a weighted sum of a few signals. Its softmax is the score."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearfit.core.arrays import Floats, Ints, softmax, top
from nearfit.encoders.ngrams import Bits
from nearfit.model.estimator.knowledge import Knowledge
from nearfit.model.estimator.label_map import SHARPNESS
from nearfit.model.estimator.local import NearNames, Neighbours
from nearfit.model.tasks.output import Output

SIGNALS = (
    "local",  # the local fit's estimate
    "log_local",
    "nearest",  # the cosine of the label's nearest example or name
    "centre",  # that of the label's vector
    "map",  # the same, once the input is mapped
    "global",  # the logarithm of the global fit's probability
    "base",  # and of the base's
    "count",  # and of the label's number of examples
    "spelling",  # the best match of the input's letters with those of one of the label's names
    "bias",
    "rest",  # and of the number of labels that are not on the shortlist, for those together
)
OF_NEIGHBOURS = SIGNALS[:3]
SHORTLIST = 64  # labels; the right one is all but never the answer from further down
NOISE, LEAST = 0.02, 1e-4  # below which a local estimate, and a probability, tell nothing more
TRUSTED_FROM = 10  # examples of a label, with which the global fit's opinion of it counts for half


@dataclass(frozen=True)
class Priors:
    """What the trained parts estimate for some units: [U, C], or None for one that is not used."""

    base: Floats | None = None
    global_fit: Floats | None = None
    trigrams: Bits | None = None  # of the inputs, to match with the labels' names

    def of(self, units: Ints) -> "Priors":
        parts: list[Any] = [self.base, self.global_fit, self.trigrams]
        return Priors(*(None if part is None else part[units] for part in parts))


@dataclass(frozen=True)
class Signals:
    """If there are more labels than the shortlist has, a last place stands for all the others."""

    shortlist: Ints  # [U, S]
    values: Floats  # [U, S or S + 1, len(SIGNALS)]
    offsets: Floats  # [U, S or S + 1], which held-out examples cannot show the worth of
    count: int  # of all columns

    def logits(self, weights: Mapping[str, float]) -> Floats:
        return (
            self.values @ np.array([weights.get(name, 0) for name in SIGNALS], "f4") + self.offsets
        )

    def nearness(self) -> Floats:
        return self.values[..., SIGNALS.index("nearest")].max(1, initial=0)

    def estimates(
        self, output: Output, weights: Mapping[str, float], familiar: float = 0
    ) -> Floats:
        """Give every column its probability, or its number: [U, C].

        The weights were fitted to inputs with at least a `familiar` nearness. Further out, they
        count for less.
        """
        logits, size = self.logits(weights).astype(float), self.shortlist.shape[1]
        if familiar > 0:
            logits *= (self.nearness()[:, None] / familiar).clip(0.01, 1)
        listed = output.activate(logits)
        if size == self.count:
            return listed
        estimates = (listed[:, -1:] / (self.count - size)).repeat(self.count, 1)
        np.put_along_axis(estimates, self.shortlist, listed[:, :-1], 1)
        return estimates

    def targets(self, targets: Floats) -> Floats:
        """Line targets [U, C] up with the places."""
        if self.shortlist.shape[1] == self.count:
            return targets
        listed = np.take_along_axis(targets, self.shortlist, 1)
        return np.column_stack([listed, (targets.sum(1) - listed.sum(1)).clip(0, 1)])


def signals(
    known: Knowledge,
    queries: Floats,
    priors: Priors,
    near: Neighbours,
    local: Floats,
    names: NearNames | None,
) -> Signals:
    """`local` is the local fit's estimate."""
    columns, output = known.columns, known.columns.output
    if not output.per_label:
        return _of_a_number(known, priors, near, local)
    nearest, rows = _nearest(known, near, names), np.arange(len(queries))[:, None]
    shortlist = np.arange(columns.count) + 0 * rows
    if others := max(0, columns.count - SHORTLIST):
        chances = sum(p for p in (priors.base, priors.global_fit) if p is not None)
        shortlist = top(nearest + chances, SHORTLIST)[1]
    centres, mapped = _cosines(known, queries, shortlist)
    local, counts, size = local[rows, shortlist], known.counts[shortlist], shortlist.shape[1]
    # A trained part knows little of a label that has few examples, and nothing of a new one. The
    # map stands in for it; or for words the local fit, since those of no entity have no centre.
    stand_in = local.clip(0, 1) if output.by_word else softmax(SHARPNESS * mapped)

    def logits(prior: Floats | None, trust: Floats) -> Floats:
        chances = (
            stand_in if prior is None else stand_in + trust * (prior[rows, shortlist] - stand_in)
        )
        return np.log((chances + LEAST) / (1 if output.exclusive else 1 - chances + LEAST))

    values = np.zeros((len(queries), size + bool(others), len(SIGNALS)), np.float32)
    listed = (
        local,
        np.log(local.clip(0) + NOISE),
        # Labels that no neighbour has are as near as the last one.
        np.maximum(nearest[rows, shortlist], near.cosines[:, -1:].max(1, initial=-1)[:, None]),
        centres,
        mapped,
        logits(priors.global_fit, columns.in_global[shortlist] * counts / (counts + TRUSTED_FROM)),
        0 if priors.base is None else logits(priors.base, ~columns.novel[shortlist]),
        np.log1p(counts) + known.shortfalls[shortlist] - np.log1p(known.counts.mean()),
        0
        if known.names is None or priors.trigrams is None
        else known.names.spelling(priors.trigrams, shortlist),
        1,
    )
    for place, signal in enumerate(listed):
        values[:, :size, place] = signal
    offsets = np.zeros(values.shape[:2], np.float32)
    # It makes up for the neighbours that other labels have. Far from all, they have none.
    offsets[:, :size] = known.shortfalls[shortlist] * local.sum(1, keepdims=True).clip(0, 1)
    if others:  # They are like the weaker half of the shortlist.
        values[:, -1] = values[:, size // 2 : size].mean(1)
        values[:, -1, -1] = np.log(others)
    return Signals(shortlist, values, offsets, columns.count)


def _nearest(known: Knowledge, near: Neighbours, names: NearNames | None) -> Floats:
    labels = known.columns.of(known.units.codes[near.units])  # [U, K, W]
    nearest = np.full((len(labels), known.columns.count + 1), -1, np.float32)
    if names:  # The names that are not listed are as near as the last one.
        nearest[:] = names.cosines[:, -1:]
        np.maximum.at(nearest, (np.arange(len(labels))[:, None], names.columns), names.cosines)
    places = labels + nearest.shape[1] * np.arange(len(labels))[:, None, None]
    np.maximum.at(nearest.ravel(), places.ravel(), near.cosines.repeat(labels.shape[2]))
    return nearest[:, :-1]


def _cosines(known: Knowledge, queries: Floats, shortlist: Ints) -> tuple[Floats, Floats]:
    """Give those of the listed labels' vectors with the queries, and with the mapped queries."""
    both = np.zeros((len(queries), 2, queries.shape[1]), np.float32)
    mapped = known.label_map(queries) if known.label_map else queries
    both[:, 0], both[:, 1, : mapped.shape[1]] = queries, mapped
    listed, places = np.unique(shortlist, return_inverse=True)
    sums, places = known.sums(listed), places.reshape(shortlist.shape)
    products = (both.reshape(-1, queries.shape[1]) @ sums.T).reshape(len(queries), 2, len(sums))
    whole, part = (
        np.sqrt(np.einsum("cd,cd->c", vectors, vectors)).clip(1e-6)[places]
        for vectors in (sums, sums[:, : mapped.shape[1]])
    )
    rows = np.arange(len(queries))[:, None]
    return products[rows, 0, places] / whole, products[rows, 1, places] / part


def _of_a_number(known: Knowledge, priors: Priors, near: Neighbours, local: Floats) -> Signals:
    """The signals are each estimate's distance from the most basic one."""
    trained = [prior for prior in (priors.base, priors.global_fit) if prior is not None]
    start = trained[0] if trained else np.full_like(local, known.mean)
    values = np.zeros((len(local), 1, len(SIGNALS)), np.float32)
    values[..., SIGNALS.index("local")] = local - near.weights.sum(1, keepdims=True) * start
    values[..., SIGNALS.index("global")] = trained[-1] - start if trained else 0
    return Signals(np.zeros((len(local), 1), int), values, start, 1)
