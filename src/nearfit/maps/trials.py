"""Settings put to the test on held-out training pairs."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from nearfit.maps import held_out
from nearfit.maps.metrics import gold_ranks, harmonic_mean
from nearfit.maps.ranker import SHORTLIST, Ranker, Shortlist
from nearfit.maps.settings import Settings
from nearfit.maps.space import Floats, Ids, Space
from nearfit.maps.training import project, train

# Trials search only the first labels and the paired ones, to keep them quick.
LABELS = 20_000
SEEN_PENALTIES = np.arange(41) / 50


class Trials:
    def __init__(self, source: Space, target: Space, pairs: Ids, seed: int) -> None:
        kept = np.union1d(np.arange(min(LABELS, len(target.names))), pairs[:, 1])
        self._source, self._target = source, target.take(kept)
        self._pairs = np.column_stack([pairs[:, 0], np.searchsorted(kept, pairs[:, 1])])
        self.classes = held_out.has_classes(pairs)
        # If every class has examples, the map will never meet an unseen one.
        self._by_label = len(np.unique(pairs[:, 1])) < len(target.names) or not self.classes
        self.folds = held_out.folds(self._pairs, self._by_label, seed)
        self._unseen = np.array([flag for fold in self.folds for flag in fold.unseen], bool)
        self._judged = self._unseen if self._by_label else ~self._unseen
        # Trials that differ only in a later step share the earlier ones.
        self._rankers = lru_cache(maxsize=1)(self._train)
        self._scans = lru_cache(maxsize=8)(self._scan)

    @property
    def size(self) -> int:
        """How many held-out sources judge a trial."""
        return int(self._judged.sum())

    def reciprocal_ranks(self, settings: Settings) -> Floats:
        """Each judged source's reciprocal rank.

        Sources of withheld labels are ranked among the unseen labels alone: the pull of the seen
        ones is left to the seen penalty.
        """
        return 1 / self._ranks(self._rescored(settings), unseen_only=self._by_label)[self._judged]

    def seen_penalty(self, settings: Settings) -> float:
        """The penalty that is fairest to seen and unseen labels, when all of them compete.

        With classes it gives the best harmonic mean of the two P@1. With one source a label there
        is nothing to test the seen labels on, so it is the least that leaves them no more of the
        top answers than their share of the labels.
        """
        if not self._by_label:
            return 0.0
        shortlists = self._rescored(replace(settings, seen_penalty=0.0))
        lead = np.concatenate([_lead_of_seen(each) for each in shortlists])
        wins = lead > SEEN_PENALTIES[:, None]  # [penalties, Q]: the top answer is a seen label.
        if not self.classes or self._unseen.all():
            seen = np.mean([len(ranker.seen) for ranker in self._trained(settings)])
            fair = wins[:, self._unseen].mean(axis=1) <= seen / len(self._target.names)
            return float(SEEN_PENALTIES[fair.argmax() if fair.any() else -1])
        seen_alone = [
            Shortlist(s.ids[:, s.unseen :], s.scores[:, s.unseen :], 0) for s in shortlists
        ]
        right = np.where(wins, self._ranks(seen_alone, False), self._ranks(shortlists, True)) == 1
        means = [harmonic_mean(r[self._unseen].mean(), r[~self._unseen].mean()) for r in right]
        return float(SEEN_PENALTIES[np.argmax(np.array(means))])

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

    def _rescored(self, settings: Settings) -> list[Shortlist]:
        scans = self._scans(_before_rescoring(settings))
        return [
            ranker.rescore(scan, [self._source.names[row] for row in fold.queries], settings)
            for ranker, scan, fold in zip(self._trained(settings), scans, self.folds, strict=True)
        ]

    def _ranks(self, shortlists: list[Shortlist], unseen_only: bool) -> Floats:
        return np.concatenate(
            [
                gold_ranks(shortlist.best(SHORTLIST, unseen_only)[0], fold.queries, self._pairs)
                for shortlist, fold in zip(shortlists, self.folds, strict=True)
            ]
        )


def _lead_of_seen(shortlist: Shortlist) -> Floats:
    unseen, seen = np.hsplit(shortlist.scores, [shortlist.unseen])
    return seen.max(axis=1) - unseen.max(axis=1, initial=-np.inf)


def _before_rescoring(settings: Settings) -> Settings:
    return replace(settings, retrieval="cosine", spelling=0.0, seen_penalty=0.0)
