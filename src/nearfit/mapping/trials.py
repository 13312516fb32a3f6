"""Settings put to the test on held-out training pairs."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from nearfit.mapping import held_out
from nearfit.mapping.metrics import gold_ranks, harmonic_mean
from nearfit.mapping.ranker import SHORTLIST, Ranker, Shortlist
from nearfit.mapping.settings import Settings
from nearfit.mapping.space import Floats, Ids, Space
from nearfit.mapping.training import project, train

# Trials search the first labels and the paired ones, which orders settings as the whole would.
LABELS = 20_000


class Trials:
    def __init__(self, source: Space, target: Space, pairs: Ids, seed: int) -> None:
        kept = np.union1d(np.arange(min(LABELS, len(target.names))), pairs[:, 1])
        self._source, self._target = source, target.take(kept)
        self._pairs = np.column_stack([pairs[:, 0], np.searchsorted(kept, pairs[:, 1])])
        # If every label has an example, the map will never meet an unseen one.
        by_label = len(np.unique(pairs[:, 1])) < len(target.names) or not held_out.has_classes(
            pairs
        )
        self.classes = by_label and held_out.has_classes(pairs)
        self.folds = held_out.folds(self._pairs, by_label, seed)
        # Trials that differ only in a later step share the earlier ones.
        self._rankers = lru_cache(maxsize=1)(self._train)
        self._scans = lru_cache(maxsize=8)(self._scan)

    def _train(self, settings: Settings) -> list[Ranker]:
        rankers = []
        for fold in self.folds:
            forward, back = train(self._source.rows, self._target.rows, fold.train, settings)
            labels = Space(self._target.names, project(self._target.rows, back))
            rankers.append(Ranker(self._source, labels, fold.train, forward))
        return rankers

    def _trained(self, settings: Settings) -> list[Ranker]:
        return self._rankers(replace(_before_rescoring(settings), local=0.0, likeness=0.0))

    def _scan(self, settings: Settings) -> list[Shortlist]:
        return [
            ranker.scan(self._source.rows[fold.queries], settings, SHORTLIST)
            for ranker, fold in zip(self._trained(settings), self.folds, strict=True)
        ]

    def _ranks(self, settings: Settings, unseen_only: bool) -> Floats:
        ranks = []
        scans = self._scans(_before_rescoring(settings))
        for ranker, found, fold in zip(self._trained(settings), scans, self.folds, strict=True):
            names = [self._source.names[row] for row in fold.queries]
            ranked, _ = ranker.rescore(found, names, settings).best(SHORTLIST, unseen_only)
            ranks.append(gold_ranks(ranked, fold.queries, self._pairs))
        return np.concatenate(ranks)

    @property
    def _unseen(self) -> np.ndarray:
        return np.concatenate([fold.unseen for fold in self.folds])

    def merits(self, settings: Settings) -> Floats:
        """Each held-out source's reciprocal rank. Classes are judged among unseen labels alone."""
        ranks = self._ranks(settings, unseen_only=self.classes)
        return 1 / (ranks[self._unseen] if self.classes else ranks)

    def balance(self, settings: Settings) -> float:
        """P@1 with all labels competing: for classes, the harmonic mean of seen and unseen."""
        right, unseen = self._ranks(settings, unseen_only=False) == 1, self._unseen
        if not self.classes or unseen.all():
            return float(right.mean())
        return harmonic_mean(float(right[unseen].mean()), float(right[~unseen].mean())) or 0.0


def _before_rescoring(settings: Settings) -> Settings:
    return replace(settings, retrieval="cosine", spelling=0.0, seen_penalty=0.0)
