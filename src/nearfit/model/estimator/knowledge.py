"""What the estimator knows at one moment: the stored units, and what they add up to by label."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from nearfit.core.arrays import Floats, Ints
from nearfit.model.estimator.label_map import NAME_WEIGHT, LabelMap
from nearfit.model.estimator.local import NAMES, NearNames
from nearfit.model.estimator.names import NameVectors
from nearfit.model.memory.totals import Totals
from nearfit.model.memory.units import Units
from nearfit.model.tasks.columns import Columns

HALF_SAY = 8  # examples of each of a customer's labels, with which their neighbours count for half
MOST_SHORTFALL = 20  # times as many examples; beyond that, the other signals change no more


@dataclass(frozen=True, eq=False)
class Knowledge:
    units: Units  # that may be neighbours
    columns: Columns
    memory: Units  # all units, of which the labels' vectors and counts are made
    totals: Totals
    names: NameVectors | None = None
    label_map: LabelMap | None = None
    unwhitened: Callable[[Floats], Floats] | None = None
    filtered: bool = False  # whether `units` are those of one customer, or the like
    _times_by_label: dict[int, Floats] = field(default_factory=dict, init=False)

    def narrowed(self, first: int, share: float) -> "Knowledge":
        """Give the same by the last coordinates, which have this share in a cosine."""
        return replace(
            self,
            units=self.units.narrowed(first, share),
            memory=self.memory.narrowed(first, share),
            totals=replace(self.totals, sums=self.totals.sums[:, first:] * share**-0.5),
            names=self.names and self.names.moved(lambda vectors: vectors[:, first:]),
            label_map=None,
            unwhitened=None,
        )

    def nearest_names(self, queries: Floats, count: int = NAMES + 1) -> NearNames | None:
        return self.names.nearest(queries, count) if self.names else None

    @cached_property
    def _of_examples(self) -> tuple[Ints, Floats]:
        """Give each column a row in the sums of the labels' examples. The last row is zeros."""
        places, totals = self.columns.of(self.totals.codes[:, None])[:, 0], self.totals.sums
        used = np.flatnonzero(np.append(self.counts, 0)[places] > 0)
        present, firsts = np.unique(places[used], return_index=True)
        rows = np.full(self.columns.count, len(present))
        rows[present] = np.arange(len(present))
        sums = np.zeros((len(present) + 1, totals.shape[1]), np.float32)
        sums[:-1] = totals[used[firsts]]
        for code in np.delete(used, firsts):  # merged
            sums[rows[places[code]]] += totals[code]
        return rows, sums

    def sums(self, columns: Ints) -> Floats:
        """Give these labels' vectors: each one's examples and names, added up."""
        rows, of_examples = self._of_examples
        sums = of_examples[rows[columns]]
        if self.names:
            sums += np.float32(NAME_WEIGHT) * self.names.centres(columns)
        return sums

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
        if column not in self._times_by_label:
            self._times_by_label[column] = np.sort(self._times[(self._labels == column).any(1)])
        return int(self._times_by_label[column].searchsorted(time))

    @cached_property
    def shortfalls(self) -> Floats:
        """A label that came late has few examples, and need not be rare.

        This is the logarithm of how many times as many it would have, had it always been there.
        """
        columns, times, labels = self.columns, self._times, self.columns.labels
        born = np.full(columns.count + 1, np.inf)
        np.minimum.at(born, self._labels.ravel(), times.repeat(self._labels.shape[1]))
        born, meant = born[:-1], self.counts / (self.counts + 1)  # A lone example may be a slip.
        if columns.output.labels_inputs and labels.descriptions:
            named, since, added = (
                columns.named,
                np.zeros(columns.count + 1),
                self.memory.timeline.named,
            )
            since[columns.of(np.array([*added], int)[:, None])[:, 0]] = [*added.values()]
            born, meant = (
                np.where(named, np.minimum(born, since[:-1]), born),
                np.where(named, 1, meant),
            )
        later = len(times) - np.sort(times, kind="stable").searchsorted(born)
        ratios = (len(times) + columns.count) / (later + columns.count)
        to_typical = (self.counts.mean() + 1) / (self.counts + 1)
        return meant * np.log(np.minimum(ratios, to_typical).clip(1, MOST_SHORTFALL))

    @cached_property
    def say(self) -> float:
        """The neighbours' say, up to 1. A customer's few examples cannot speak for all labels."""
        if not self.filtered:
            return 1.0
        counts = _counts(self.columns.of(self.units.codes[self.units.visible]), self.columns)
        each = float(np.median(counts[counts > 0])) if counts.any() else 0.0
        return min(1, max(each / (each + HALF_SAY), len(self.units) / max(1, len(self.memory))))


def _counts(labels: Ints, columns: Columns) -> Floats:
    return np.bincount(labels.ravel(), minlength=columns.count + 1)[:-1].astype(np.float32)
