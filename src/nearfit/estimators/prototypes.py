"""Give a fair chance to labels that have a name or a few examples, among those that have many.

The local fit favours the labels that fill a neighbourhood. So a new label also gets a prototype,
and a claim on the inputs that are nearer to it than other labels' examples are. The claim
fades as its examples come in.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nearfit.arrays import Floats, Ints, normalize, top
from nearfit.memory.units import Units
from nearfit.tasks.columns import Columns

PHRASES = ("{}", "This is about {}.", "I have a question about {}.")
NAME_WEIGHT = 2.0  # in examples
SHRINK, SHIFT = 0.3, 0.2  # of the map from names to inputs
SLOPE, BIAS, CROWDING, FADING, SHARPNESS = 1.2, 0.23, 0.64, 0.9, 20
FEWEST_TO_SETTLE = 30  # examples with which a label needs no help, if others have no more
LONE, UNOPPOSED = 0.4, 0.3  # taken off the bias
RARITY = 3  # A scarce label has at most a third of the examples of a usual one.
MOST_UNITS, MOST_ANCHORS = 4096, 512


@dataclass(frozen=True)
class Prototypes:
    columns: Ints  # [P]
    vectors: Floats  # [P, D]
    crowding: Floats  # [P]: a share of each one's cosine with other labels' nearest units
    strengths: Floats  # [P]
    biases: Floats  # [P]
    scarce: Ints  # [C]: whether a label that the base knows is helped

    def added(self, estimates: Floats, queries: Floats) -> Floats:
        nearness = (queries @ self.vectors.T - self.crowding) / (1 - self.crowding)
        claims = np.logaddexp(0, SHARPNESS * (SLOPE * nearness + self.biases)) / SHARPNESS
        estimates = estimates.copy()
        estimates[:, self.columns] += self.strengths * claims
        return estimates


def wording(name: str, description: str | None = None) -> str:
    words = re.sub(r"[_\s]+|(?<=[a-z])(?=[A-Z])", " ", name)
    return f"{words}: {description}" if description else words


def mapped(names: Floats, known: Floats, means: Floats, counts: Floats) -> Floats:
    """Move names to where their inputs would lie: a reverse ridge, shrunk toward the identity."""
    # names: [P, D]; known and means: [A, D], the names and mean inputs of labels with examples
    gram = known @ known.T + SHIFT + np.diag(SHRINK + NAME_WEIGHT / counts)
    return normalize(names + (names @ known.T + SHIFT) @ np.linalg.solve(gram, means - known))


def _sums(vectors: Floats, owners: Ints, count: int) -> Floats:
    # [U, D], [U, W] -> [C, D]
    sums = np.zeros((count + 1, vectors.shape[1]), np.float32)
    for own in owners.T:
        order = own.argsort(kind="stable")
        found, starts = np.unique(own[order], return_index=True)
        for column, members in zip(found, np.split(order, starts[1:]), strict=False):
            sums[column] += vectors[members].sum(0)
    return sums[:-1]


def _median(counts: Floats) -> float:
    """Give the size of the label that the middle example has."""
    ordered = np.sort(counts)
    return float(ordered[ordered.cumsum().searchsorted(ordered.sum() / 2)])


def prototypes(
    stored: Units, columns: Columns, few: int, embed: Callable[[list[str]], Floats]
) -> Prototypes | None:
    """`embed` gives texts their vectors in the space of the stored units.

    A label with fewer than `few` examples is helped however they came.
    """
    labels = columns.labels
    if not columns.output.labels_inputs:
        return None

    def meanings(places: Ints) -> Floats:
        names = np.array(labels.names, dtype=object)[places]
        texts = [wording(name, labels.descriptions.get(name)) for name in names]
        vectors = embed([phrase.format(text) for text in texts for phrase in PHRASES])
        return normalize(vectors.reshape(len(texts), len(PHRASES), -1).sum(1))

    units = np.flatnonzero(stored.visible)
    owners = columns.of(stored.codes[units])  # [N, W]
    counts = np.bincount(owners.ravel(), minlength=columns.count + 1)[:-1].astype(np.float32)
    named = np.array([name in labels.descriptions for name in labels.ids])
    new = named | columns.novel
    settled = counts[~new] if counts[~new].any() else counts
    scarce = (counts > 0) & (counts < few) & (RARITY * counts <= _median(counts))
    if not (new | scarce).any():
        return None
    typical = float(settled.sum() / max(1, np.count_nonzero(settled)))
    # A label that has been rare ever since its first example is rare, not new.
    firsts = np.full(columns.count + 1, len(units))
    np.minimum.at(firsts, owners, stored.ages(units)[:, None])
    due = np.where(named, math.inf, counts * len(units) / (len(units) - firsts[:-1]).clip(1))
    due = due.clip(1, max(typical, FEWEST_TO_SETTLE))
    strengths = (1 - np.log1p(counts, dtype=float) / np.log1p(due)).clip(0) ** FADING
    if scarce.any():
        helped = (1 - np.log1p(counts) / math.log1p(max(typical, FEWEST_TO_SETTLE))).clip(0)
        helped = helped**FADING * (2 - 2 * counts / few).clip(0, 1)
        strengths, new = np.maximum(strengths * new, helped * scarce), new | scarce
    chosen = np.flatnonzero(new & (strengths > 0) & (named | (counts > 0)))
    if not len(chosen):
        return None
    step = math.ceil(max(1, len(units)) / MOST_UNITS)
    sample, own = stored.gather(units[::step]), np.isin(owners, chosen).any(1)
    sums = _sums(stored.gather(units[own]), owners[own], columns.count)[chosen]
    if (by_name := named[chosen]).any():
        names, totals = meanings(chosen[by_name]), _sums(sample, owners[::step], columns.count)
        sizes = counts * ~new * totals.any(1)
        anchors = np.argsort(-sizes, kind="stable")[: min(MOST_ANCHORS, np.count_nonzero(sizes))]
        if len(anchors):
            names = mapped(names, meanings(anchors), normalize(totals[anchors]), counts[anchors])
        sums[by_name] += NAME_WEIGHT * names
    vectors = normalize(sums)
    cosines = sample @ vectors.T * ~(owners[::step, :, None] == chosen).any(1)
    cosines = np.pad(cosines.T, ((0, 0), (0, 1)))
    nearest = top(cosines, min(cosines.shape[1], max(1, round(typical / step))))[0]
    # One example is a poor guess at where a label lies, and in a set no other label holds it back.
    doubts = ~by_name * (
        LONE / counts[chosen].clip(1) ** 2 + UNOPPOSED * (not columns.output.exclusive)
    )
    biases = BIAS - bool(few) * doubts
    return Prototypes(
        chosen, vectors, CROWDING * nearest.mean(1), strengths[chosen], biases, scarce
    )
