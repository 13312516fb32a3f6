"""What superseding looks at: the neighbours of some queries, with their times and targets."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearfit.core.arrays import Floats, Ints
from nearfit.model.estimator.knowledge import Knowledge
from nearfit.model.estimator.local import K, Neighbours
from nearfit.model.memory.units import Units

SEARCHED = 2 * K  # neighbours: a few corrections lie scattered among many older examples
SHARED_TIME = -1.0  # of the examples that are not a customer's own


@dataclass(frozen=True)
class Neighbourhood:
    """Each array is [Q, K], nearest first."""

    known: Knowledge
    queries: Floats  # [Q, D]
    stored: Units
    units: Ints  # of `stored`
    distances: Floats  # 1 - cosine
    times: Floats
    places: Ints  # in the `Neighbours` that it was made from, or past their end

    @classmethod
    def of(cls, known: Knowledge, queries: Floats, near: Neighbours) -> "Neighbourhood":
        times, places = known.units.times(near.units), np.indices(near.units.shape)[1]
        around = cls(known, queries, known.units, near.units, 1 - near.cosines, times, places)
        return around._with_shared() if known.filtered else around

    def _with_shared(self) -> "Neighbourhood":
        """Add everybody else's examples, as older than the customer's.

        They only show where the customer departs from the shared meaning of a label.
        """
        memory, count = self.known.memory, self.units.shape[1]
        cosines, shared = memory.nearest(self.queries, SEARCHED if count else 0)
        keys = self.stored.keys[self.units]
        cosines[np.isin(memory.keys[shared], keys)] = -1
        distances = np.hstack([self.distances, 1 - cosines])
        order = distances.argsort(1, kind="stable")[:, : min(SEARCHED, max(count, shared.shape[1]))]
        units = np.hstack([memory.keys.searchsorted(keys), shared])
        times = np.hstack([self.times, np.full(shared.shape, SHARED_TIME)])
        units, distances, times = (
            np.take_along_axis(a, order, 1) for a in (units, distances, times)
        )
        return Neighbourhood(self.known, self.queries, memory, units, distances, times, order)

    @cached_property
    def labels(self) -> Ints:
        """The columns of each neighbour's target: [Q, K, W]."""
        return self.known.columns.of(self.stored.codes[self.units])

    @cached_property
    def keys(self) -> Floats:
        """A number that only neighbours with one target share."""
        roots = (self.labels + np.pi) ** 0.5 * (self.labels < self.known.columns.count)
        return roots.sum(2) * self.stored.values[self.units]

    def target(self, query: int, neighbour: int) -> Floats:
        unit = self.units[query, [neighbour]]
        return self.known.columns.dense(self.stored.codes[unit], self.stored.values[unit])[0]

    def vectors(self, query: int, neighbours: Ints) -> Floats:
        return self.stored.gather(self.units[query, neighbours])

    def one_of_each_example(self, query: int, neighbours: Ints) -> Ints:
        """Keep the nearest of each example's units. One text's words are no separate witnesses."""
        serials = self.stored.serials(self.units[query, neighbours])
        return neighbours[np.sort(np.unique(serials, return_index=True)[1])]

    def plain_points(self, query: int, neighbours: Ints) -> Floats:
        """Give the query and then these neighbours with no whitening, if that can be undone.

        Whitening hides how examples of one label differ.
        """
        points = np.vstack([self.queries[query], self.vectors(query, neighbours)])
        return self.known.unwhitened(points) if self.known.unwhitened else points

    def plain_distances(self, query: int, neighbours: Ints) -> Floats | None:
        if not self.known.unwhitened:
            return None
        points = self.plain_points(query, neighbours)
        return 1 - points[1:] @ points[0]

    def count_before(self, query: int, neighbour: int, time: float) -> float:
        """Count the older examples of the rarest of a neighbour's labels, in the whole memory."""
        known, labels = self.known, self.labels[query, neighbour].tolist()
        real = [column for column in labels if column < known.columns.count and not known.filtered]
        return min((known.count_before(column, time) for column in real), default=np.inf)
