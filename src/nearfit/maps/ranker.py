"""A trained map at work: from source vectors to ranked labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearfit.maps import hubness, likeness, local, spelling
from nearfit.maps.search import best_first, nearest
from nearfit.maps.settings import Settings
from nearfit.maps.space import Floats, Ids, Space, unit
from nearfit.maps.training import project

# Hub penalties and spelling reorder this many unseen labels, and as many seen ones. A penalty for
# every label of a large vocabulary would cost more than all the rest of a fit.
SHORTLIST = 50
FEW_LABELS = 1000  # Up to this many are all reordered.


@dataclass(frozen=True)
class Shortlist:
    """Each query's best unseen labels, then its best seen ones, in no order within the two."""

    ids: Ids  # [Q, K]
    scores: Floats
    unseen: int  # How many of the K columns hold unseen labels.

    def best(self, k: int, unseen_only: bool = False) -> tuple[Ids, Floats]:
        end = self.unseen if unseen_only else None
        return best_first(self.ids[:, :end], self.scores[:, :end], k)


class Ranker:
    def __init__(self, source: Space, labels: Space, pairs: Ids, matrix: Floats) -> None:
        """`labels` are already in the shared space, into which `matrix` takes the source."""
        self.source, self.labels, self.pairs, self.matrix = source, labels, pairs, matrix
        self.seen = np.unique(pairs[:, 1])
        self._penalties: dict[str, Floats] = {}

    @cached_property
    def _bank(self) -> Floats:
        return project(self.source.rows[: hubness.BANK], self.matrix)

    @cached_property
    def _mapped_pairs(self) -> tuple[Floats, Floats]:
        sources, labels = self.pairs.T
        return project(self.source.rows[sources], self.matrix), self.labels.rows[labels]

    @cached_property
    def _likeness(self) -> Floats:
        return likeness.direction(self.labels.rows, self.seen)

    def transform(self, rows: Floats, settings: Settings) -> Floats:
        queries = project(rows, self.matrix)
        if settings.local:
            queries = unit(
                queries + settings.local * local.correction(queries, *self._mapped_pairs)
            )
        return queries

    def nearest_pairs(self, rows: Floats, k: int) -> tuple[Ids, Floats]:
        """[Q, k, 2] pairs whose mapped sources are nearest to the mapped rows, and the cosines."""
        places, cosines = nearest(project(rows, self.matrix), self._mapped_pairs[0], k)
        return self.pairs[places], cosines

    def scan(self, rows: Floats, settings: Settings, k: int) -> Shortlist:
        """The k nearest labels of each kind, before `rescore`."""
        queries, seen_rows = self.transform(rows, settings), self.labels.rows[self.seen]
        if settings.likeness:
            queries = queries + settings.likeness * self._likeness
        unseen_ids, unseen_scores = nearest(queries, self.labels.rows, k, skip=self.seen)
        places, seen_scores = nearest(queries, seen_rows, k)
        ids = np.hstack([unseen_ids, self.seen[places]])
        return Shortlist(ids, np.hstack([unseen_scores, seen_scores]), unseen_ids.shape[1])

    def rescore(
        self, shortlist: Shortlist, names: Sequence[str] | None, settings: Settings
    ) -> Shortlist:
        scores = shortlist.scores.copy()
        scores[:, shortlist.unseen :] -= settings.seen_penalty
        if settings.retrieval != "cosine":
            scores -= self._penalty(shortlist.ids, settings.retrieval)
        if settings.spelling and names is not None:
            scores += settings.spelling * spelling.similarity(
                names, self.labels.names, shortlist.ids
            )
        return Shortlist(shortlist.ids, scores, shortlist.unseen)

    def shortlist(
        self, rows: Floats, names: Sequence[str] | None, settings: Settings, k: int
    ) -> Shortlist:
        """Scored candidates that hold each row's k best labels."""
        if settings.retrieval != "cosine" or settings.spelling:
            k = max(k, SHORTLIST if len(self.labels.rows) > FEW_LABELS else FEW_LABELS)
        return self.rescore(self.scan(rows, settings, k), names, settings)

    def _penalty(self, ids: Ids, retrieval: str) -> Floats:
        # Threads may both fill in a label, with the same value.
        if retrieval not in self._penalties:
            self._penalties[retrieval] = np.full(len(self.labels.rows), np.nan, np.float32)
        known = self._penalties[retrieval]
        new = np.unique(ids[np.isnan(known[ids])])
        known[new] = hubness.PENALTIES[retrieval](self.labels.rows[new], self._bank)
        return known[ids]
