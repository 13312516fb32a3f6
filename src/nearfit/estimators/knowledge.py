"""What the estimator knows at one moment: the stored units, and what they add up to by label."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nearfit.arrays import Floats, Ints, normalize
from nearfit.estimators.label_map import NAME_WEIGHT, LabelMap
from nearfit.memory.units import Units
from nearfit.tasks.columns import Columns

MOST_SHORTFALL = 20  # times as many examples; beyond that, the other signals change no more


@dataclass(frozen=True, eq=False)
class Knowledge:
    units: Units  # that may be neighbours
    columns: Columns
    memory: Units  # all units, of which the labels' vectors and counts are made
    totals: Floats  # [codes, D]: the sums of their vectors
    names: Floats | None = None  # [C, D]: the vectors of the labels' names
    label_map: LabelMap | None = None
    filtered: bool = False  # whether `units` are those of one customer, or the like

    def narrowed(self, first: int, share: float) -> "Knowledge":
        """Give the same by the last coordinates, which have this share in a cosine."""
        return replace(
            self,
            units=self.units.narrowed(first, share),
            memory=self.memory.narrowed(first, share),
            totals=self.totals[:, first:] * share**-0.5,
            names=None if self.names is None else normalize(self.names[:, first:]),
            label_map=None,
        )

    @cached_property
    def sums(self) -> Floats:
        """Each label's examples and name, added up: [C, D]."""
        sums = np.zeros((self.columns.count + 1, self.totals.shape[1]), np.float32)
        places = self.columns.of(np.arange(len(self.totals))[:, None])[:, 0]
        present, firsts = np.unique(places, return_index=True)
        sums[present] = self.totals[firsts]
        for code in np.setdiff1d(np.flatnonzero(places < self.columns.count), firsts):  # merged
            sums[places[code]] += self.totals[code]
        sums = sums[:-1] * (self.counts > 0)[:, None]
        return sums if self.names is None else sums + np.float32(NAME_WEIGHT) * self.names

    @cached_property
    def lengths(self) -> tuple[Floats, Floats]:
        """Those of `sums`: whole, and in the coordinates that the map gives."""
        mapped = self.sums[:, : len(self.label_map.matrix)] if self.label_map else self.sums
        whole, part = (np.sqrt(np.einsum("cd,cd->c", s, s)).clip(1e-6) for s in (self.sums, mapped))
        return whole, part

    @cached_property
    def _labels(self) -> Ints:
        return self.columns.of(self.memory.codes[self.memory.visible])

    @cached_property
    def _times(self) -> Floats:
        return self.memory.times(np.flatnonzero(self.memory.visible))

    @cached_property
    def counts(self) -> Floats:
        return _counts(self._labels, self.columns)

    @cached_property
    def mean(self) -> float:
        """That of the stored scores."""
        return float(self.memory.values[self.memory.visible].mean()) if len(self.memory) else 0.0

    def count_before(self, column: int, time: float) -> int:
        return int(np.count_nonzero((self._labels == column).any(1) & (self._times < time)))

    @cached_property
    def shortfalls(self) -> Floats:
        """The logarithm of how many times as many examples each label would have, had it been
        there from the start. A label that came late has few, and need not be rare.
        """
        columns, times, labels = self.columns, self._times, self.columns.labels
        born = np.full(columns.count + 1, np.inf)
        np.minimum.at(born, self._labels.ravel(), times.repeat(self._labels.shape[1]))
        born = born[:-1]
        if columns.output.labels_inputs and labels.descriptions:
            since = self.memory.timeline.named
            named = (
                since.get(n, 0) if x in labels.descriptions else np.inf
                for x, n in labels.ids.items()
            )
            born = np.minimum(born, np.fromiter(named, float))
        born[np.isinf(born)] = 0
        later = len(times) - np.sort(times, kind="stable").searchsorted(born)
        ratios = (len(times) + columns.count) / (later + columns.count)
        to_typical = (self.counts.mean() + 1) / (self.counts + 1)
        return np.log(np.minimum(ratios, to_typical).clip(1, MOST_SHORTFALL), dtype=np.float32)

    @cached_property
    def density(self) -> float:
        """The middle number of examples of the labels that `units` have."""
        counts = _counts(self.columns.of(self.units.codes[self.units.visible]), self.columns)
        return float(np.median(counts[counts > 0])) if counts.any() else 0.0


def _counts(labels: Ints, columns: Columns) -> Floats:
    return np.bincount(labels.ravel(), minlength=columns.count + 1)[:-1].astype(np.float32)
