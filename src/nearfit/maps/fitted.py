"""A whole map: how it is fitted, asked, scored, and laid out for saving."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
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
class Fitted:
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
        for block, found in self._shortlists(queries, k):
            ids, scores = found.best(k, unseen_only)
            near, cosines = ranker.nearest_pairs(queries.rows[block], EVIDENCE)
            for row, name in enumerate(queries.names[block]):
                best = zip(ids[row].tolist(), scores[row].tolist(), strict=True)
                behind = zip(near[row].tolist(), cosines[row].tolist(), strict=True)
                yield Answer(
                    name,
                    tuple(Candidate(labels[t], score, t in seen) for t, score in best),
                    tuple(Evidence(ranker.source.names[s], labels[t], c) for (s, t), c in behind),
                )

    def evaluate(self, source: Space, pairs: Ids, coverage: float) -> metrics.Evaluation:
        queries = source.take(np.unique(pairs[:, 0]))
        found = [shortlist for _, shortlist in self._shortlists(queries, metrics.HUB_DEPTH)]
        ranked, ranked_unseen = (
            np.vstack([shortlist.best(metrics.HUB_DEPTH, only)[0] for shortlist in found])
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
) -> Fitted:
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
    return Fitted(Ranker(source, labels, pairs, forward), settings, centre)


def take_apart(fitted: Fitted) -> tuple[dict[str, Any], dict[str, Any]]:
    """Notes fit for JSON, and arrays. These names and their meanings are the saved format."""
    ranker = fitted.ranker
    notes = {
        "settings": asdict(fitted.settings),
        "sources": list(ranker.source.names),
        "labels": list(ranker.labels.names),
    }
    arrays = {
        "sources": ranker.source.rows,
        "labels": ranker.labels.rows,
        "pairs": ranker.pairs.astype(np.int64),
        "matrix": ranker.matrix,
        "centre": fitted.centre,
    }
    return notes, arrays


def put_together(notes: Mapping[str, Any], arrays: Mapping[str, Any]) -> Fitted:
    """Undo `take_apart`. Raises KeyError, TypeError or ValueError if the parts do not fit."""
    source, labels = (Space(notes[side], arrays[side]) for side in ("sources", "labels"))
    pairs, matrix, centre = arrays["pairs"].astype(np.intp), arrays["matrix"], arrays["centre"]
    sizes: Sequence[int] = len(source.names), len(labels.names)
    shapes = source.rows.shape, labels.rows.shape, centre.shape, pairs.shape[1:]
    width, shared = matrix.shape
    if shapes != ((sizes[0], width), (sizes[1], shared), (width,), (2,)):
        raise ValueError("its arrays differ in size")
    if pairs.min() < 0 or (pairs >= sizes).any():
        raise ValueError("a pair names a row that it lacks")
    return Fitted(Ranker(source, labels, pairs, matrix), Settings(**notes["settings"]), centre)
