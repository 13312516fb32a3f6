"""A whole map: how it is fitted, asked and scored."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearfit.maps import metrics
from nearfit.maps.answers import Answer, Candidate, Evidence
from nearfit.maps.ranker import Ranker, Shortlist
from nearfit.maps.selection import choose
from nearfit.maps.settings import Settings
from nearfit.maps.space import BLOCK, Floats, Ids, Space, standardise
from nearfit.maps.training import project, train

EVIDENCE = 5


@dataclass(frozen=True)
class FittedMap:
    """Queries are `Space`s of standardised rows."""

    ranker: Ranker
    settings: Settings
    centre: Floats

    def standardised(self, space: Space) -> Space:
        return Space(space.names, standardise(space.rows, self.centre)[0])

    def _shortlists(self, queries: Space, k: int) -> Iterator[tuple[slice, Shortlist]]:
        for start in range(0, len(queries.names), BLOCK):
            block = slice(start, start + BLOCK)
            rows, names = queries.rows[block], queries.names[block]
            yield block, self.ranker.shortlist(rows, names, self.settings, k)

    def answers(self, queries: Space, k: int, unseen_only: bool) -> Iterator[Answer]:
        ranker, labels = self.ranker, self.ranker.labels.names
        seen = set(ranker.seen.tolist())
        for block, shortlist in self._shortlists(queries, k):
            ids, scores = shortlist.best(k, unseen_only)
            near, cosines = ranker.nearest_pairs(queries.rows[block], EVIDENCE)
            for row, name in enumerate(queries.names[block]):
                best = zip(ids[row].tolist(), scores[row].tolist(), strict=True)
                pairs = zip(near[row].tolist(), cosines[row].tolist(), strict=True)
                yield Answer(
                    name,
                    tuple(Candidate(labels[t], score, t in seen) for t, score in best),
                    tuple(Evidence(ranker.source.names[s], labels[t], c) for (s, t), c in pairs),
                )

    def evaluate(self, source: Space, pairs: Ids, coverage: float) -> metrics.Evaluation:
        queries = source.take(np.unique(pairs[:, 0]))
        shortlists = [shortlist for _, shortlist in self._shortlists(queries, metrics.HUB_DEPTH)]
        ranked, ranked_unseen = (
            np.vstack([shortlist.best(metrics.HUB_DEPTH, only)[0] for shortlist in shortlists])
            for only in (False, True)
        )
        labels, seen = self.ranker.labels, self.ranker.seen
        return metrics.evaluate(ranked, ranked_unseen, pairs, labels, seen, coverage)

    def transform(self, rows: Floats) -> Floats:
        mapped = np.empty((len(rows), self.ranker.matrix.shape[1]), np.float32)
        for start in range(0, len(rows), BLOCK):
            block = slice(start, start + BLOCK)
            mapped[block] = self.ranker.transform(rows[block], self.settings)
        return mapped


def fit(
    source: Space,
    target: Space,
    pairs: Ids,
    given: Mapping[str, Any],
    extras: Collection[str] | None,
) -> FittedMap:
    """Standardise the raw spaces, complete the `given` settings, and train."""
    # A target that must stay as it is cannot be centred, and a linear map has no offset to make
    # up for centring one side only. Centring a handful of vectors would leave little of them.
    centred = not given.get("keep_target") and min(len(source.names), len(target.names)) > 10
    (source_rows, centre), (target_rows, _) = (
        standardise(space.rows, None if centred else np.zeros(space.rows.shape[1], np.float32))
        for space in (source, target)
    )
    source, target = Space(source.names, source_rows), Space(target.names, target_rows)
    settings = choose(source, target, pairs, given, extras)
    forward, back = train(source_rows, target_rows, pairs, settings)
    labels = Space(target.names, project(target_rows, back, reuse=True))
    return FittedMap(Ranker(source, labels, pairs, forward), settings, centre)
