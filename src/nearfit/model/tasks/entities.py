"""Labelled spans in a text, found by tagging its words: outside, or a label's B or I."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np

from nearfit.core.arrays import Floats, Ints
from nearfit.core.predictions import Entity, Prediction
from nearfit.core.records import Partial
from nearfit.encoders.encoder import Item
from nearfit.model.tasks.output import Calibration, Output
from nearfit.store.labels import Labels

# The cost of an I tag that continues nothing. It is finite, since some taggers have no B.
STRAY = math.log(0.02)
JOINERS = ".-'\u2019&"
LOWEST_CUT = 0.15
CUT_PRIOR = 5  # right tags that are added to the held-out ones, so that a few errors move nothing


def best_path(logs: Floats) -> list[int]:
    """Find the likeliest tags by Viterbi's method. Tag 0 is O; then come each label's B and I."""
    inside = np.arange(2, logs.shape[1], 2)
    totals, steps = np.where(np.arange(logs.shape[1]) == 0, 0.0, -np.inf), []
    for row in logs:
        best = totals.argmax()
        sources = np.full(len(row), best)
        before = inside - (totals[inside - 1] > totals[inside])
        continues = totals[before] >= totals[best] + STRAY
        sources[inside[continues]] = before[continues]
        totals = totals[sources] + row
        totals[inside[~continues]] += STRAY
        steps.append(sources)
    path = [int(totals.argmax())]
    for sources in steps[:0:-1]:
        path.append(int(sources[path[-1]]))
    return path[::-1][: len(logs)]


def _one_token(text: str, end: int, start: int) -> bool:
    """Say whether two words are parts of one, as in "A." Many taggers put a B on every part."""
    return end == start and any(mark in text[end - 1 : start + 1] for mark in JOINERS)


class Entities(Output):
    task = "entities"
    by_word = True
    leading, per_label = 1, 2
    head_penalty = 0.1
    default = Calibration(cut=0.3)

    def codes(self, target: Any, spans: Ints, ids: Mapping[str, int]) -> list[list[int]]:
        tags = np.zeros((len(spans), 1), dtype=np.int64)
        for span in target:
            first = np.searchsorted(spans[:, 1], span.start, "right")
            last = np.searchsorted(spans[:, 0], span.end)
            if span.label in ids and first < last:
                tags[first:last] = self.code(ids[span.label], 1)
                tags[first] = self.code(ids[span.label], 0)
        return tags.tolist()

    def values(self, target: Any, codes: list[list[int]]) -> list[float]:
        return [float(bool(tag) or not isinstance(target, Partial)) for (tag,) in codes]

    def marked(self, values: Floats) -> Ints:
        return values > 0

    def decide(
        self, estimates: Floats, targets: Floats, calibration: Calibration, ids: Sequence[int]
    ) -> Calibration:
        """Half the F1 is the best cut for F1 (Lipton et al. 2014).

        New texts hold more new names than held-out ones do, and too high a cut costs far more than
        too low a one. So the tags' F1 is squared first.
        """
        given, wanted = estimates.argmax(1), targets.argmax(1)
        hits = np.count_nonzero(given[given == wanted]) + CUT_PRIOR
        f1 = 2 * hits / (np.count_nonzero(given) + np.count_nonzero(wanted) + 2 * CUT_PRIOR)
        return replace(calibration, cut=max(LOWEST_CUT, float(f1) ** 2 / 2))

    def answers(
        self,
        probabilities: Floats,
        inputs: Sequence[Any],
        items: Sequence[Item],
        labels: Labels,
        calibration: Calibration,
    ) -> list[Prediction]:
        ends = accumulate(map(len, items))
        return [
            self.answer(
                probabilities[end - len(item) : end], text, item.spans, labels.ids, calibration
            )
            for text, item, end in zip(inputs, items, ends, strict=True)
        ]

    def answer(
        self,
        probabilities: Floats,
        text: str,
        spans: Ints,
        ids: Mapping[str, int],
        calibration: Calibration,
    ) -> Prediction:
        claims = probabilities.copy()
        claims[:, 0] *= calibration.cut / (1 - calibration.cut)
        claims[np.ptp(probabilities, axis=1) < 1e-9, 0] = 1  # A model with no examples marks none.
        tags = claims.argmax(1)
        before = np.concatenate([[0], tags])[:-1]
        if ((tags > 0) & (tags % 2 == 0) & (before != tags) & (before != tags - 1)).any():
            tags = np.array(best_path(np.log(claims + 1e-300)))
        runs: list[list[int]] = []  # first word, end, label
        for word in np.flatnonzero(tags).tolist():
            label, inside = divmod(int(tags[word]) - 1, 2)
            follows = runs and runs[-1][1:] == [word, label]
            if follows and (inside or _one_token(text, spans[word - 1, 1], spans[word, 0])):
                runs[-1][1] += 1
            else:
                runs.append([word, word + 1, label])
        sure, names, entities = probabilities[np.arange(len(tags)), tags], list(ids), []
        for first, stop, label in runs:
            for word in range(first, stop):
                if word == first or tags[word] == self.code(label):
                    sure[word] = probabilities[word, self.code(label) : self.code(label + 1)].sum()
            start, end = int(spans[first, 0]), int(spans[stop - 1, 1])
            score = min(1.0, float(sure[first:stop].min()))
            entities.append(Entity(start, end, text[start:end], names[label], score))
        return Prediction(self.task, entities=tuple(entities), score=float(sure.min(initial=1)))

    def certain(
        self, target: Any, value: Any, ids: Mapping[str, int], score: float = 1.0
    ) -> Prediction:
        entities = (Entity(s.start, s.end, value[s.start : s.end], s.label, 1.0) for s in target)
        return Prediction(self.task, entities=tuple(entities), score=score)
