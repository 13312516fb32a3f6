"""Line up stored targets and the base's head with the labels that a model has now."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from nearfit.core.arrays import Floats, Ints, sigmoid
from nearfit.core.predictions import Prediction
from nearfit.core.records import Input, Target
from nearfit.encoders.encoder import Item
from nearfit.model.tasks.output import Calibration, Output, confidence_terms
from nearfit.store.labels import Labels

PADDING = -1


def coded(
    output: Output, targets: Sequence[Target | None], spans: Sequence[Ints], ids: Mapping[str, int]
) -> tuple[Ints, Floats]:
    """Give the targets of examples' units, by label id: codes [U, W] and their value [U]."""
    rows, values = [], []
    for target, places in zip(targets, spans, strict=True):
        rows += (of_units := output.codes(target, places, ids))
        values += output.values(target, of_units)
    width = max([1, *map(len, rows)])
    codes = np.array([row + [PADDING] * (width - len(row)) for row in rows], dtype=np.int32)
    return codes.reshape(-1, width), np.array(values, dtype=np.float32)


def all_codes(output: Output, labels: Labels) -> list[int]:
    codes: list[int] = _codes(output, labels).tolist()
    return codes


def _codes(output: Output, labels: Labels) -> Ints:
    firsts = output.leading + output.per_label * np.fromiter(labels.ids.values(), np.int64)
    return np.append(np.arange(output.leading), firsts[:, None] + np.arange(output.per_label))


class Columns:
    def __init__(
        self, output: Output, labels: Labels, head: Sequence[int], fitted: Sequence[int] = ()
    ) -> None:
        """`head` and `fitted` are the codes of the base's columns, and of the global fit's."""
        self.output, self.labels = output, labels
        codes = _codes(output, labels)
        self.count = len(codes)
        # A removed label's units go to a spare last column, or for words to "outside".
        end = max(codes.max(initial=0) + 1, output.code(max(labels.merged, default=0) + 1))
        self._table = np.full(end + 1, 0 if output.by_word else self.count)
        self._table[codes] = np.arange(self.count)
        for old, new in labels.merged.items():
            for part in range(output.per_label):
                self._table[output.code(old, part)] = self._table[output.code(new, part)]
        self._head, self._fitted = (
            self.of(np.array(part, dtype=int)[:, None])[:, 0] for part in (head, fitted)
        )
        self.novel = ~np.isin(np.arange(self.count), self._head)  # to the base
        self.in_global = np.isin(np.arange(self.count), self._fitted)

    @cached_property
    def named(self) -> Ints:
        """Say which labels came by name."""
        return np.fromiter(map(self.labels.descriptions.__contains__, self.labels.ids), bool)

    def of(self, codes: Ints) -> Ints:
        # [..., W] -> [..., W]
        columns = self._table[np.minimum(codes, len(self._table) - 1)]
        if codes.shape[-1] > 1:  # Two labels of one unit may have been merged.
            columns.sort()
            columns[..., 1:][columns[..., 1:] == columns[..., :-1]] = self.count
        return columns

    def scale(self, codes: Ints, values: Floats) -> Sequence[float]:
        """Give what these targets say of the range that answers must keep to."""
        return self.output.scale((self.of(codes) < self.count).sum(1), values)

    def among(self, chosen: Ints, codes: Ints) -> Ints:
        """Say which units have one of the chosen columns."""
        return np.asarray(np.append(chosen, False)[self.of(codes)].any(-1))

    def _sums(self, columns: Ints, amounts: Floats) -> Floats:
        # [Q, N], [Q, N] -> [Q, C]
        count, width = len(amounts), self.count + 1
        places = columns + np.arange(0, count * width, width)[:, None]
        sums = np.bincount(places.ravel(), amounts.ravel(), count * width)
        return sums.reshape(count, width)[:, :-1].astype(np.float32)

    def weighted(self, codes: Ints, amounts: Floats) -> Floats:
        """Sum the targets of each query's neighbours."""
        # [Q, K, W], [Q, K] -> [Q, C]
        queries, k, width = codes.shape
        return self._sums(self.of(codes).reshape(queries, k * width), amounts.repeat(width, 1))

    def dense(self, codes: Ints, values: Floats) -> Floats:
        return self.weighted(codes[:, None], values[:, None])

    def targets(self, targets: Sequence[Target | None], items: Sequence[Item]) -> Floats:
        return self.dense(*coded(self.output, targets, [i.spans for i in items], self.labels.ids))

    def from_head(self, logits: Floats) -> Floats:
        """Give the base's estimate. It is zero for the labels that the base does not know."""
        # [U, H] -> [U, C]
        return self._lined_up(self._head, self.output.activate(logits))

    def from_global(self, estimates: Floats) -> Floats:
        return self._lined_up(self._fitted, estimates)

    def _lined_up(self, columns: Ints, estimates: Floats) -> Floats:
        same = len(columns) == self.count and (columns == np.arange(self.count)).all()
        sums = estimates.astype(np.float32) if same else self._sums(columns, estimates)
        if self.output.exclusive:
            sums += ~sums.any(1, keepdims=True)  # What knows none of the labels prefers none.
            return sums / sums.sum(1, keepdims=True)
        return np.minimum(sums, 1) if self.output.per_label else sums

    def to_head(self, targets: Floats) -> Floats:
        # [U, C] -> [U, H]
        return np.pad(targets, ((0, 0), (0, 1)))[:, self._head]

    def answers(
        self,
        estimates: Floats,
        inputs: Sequence[Input],
        items: Sequence[Item],
        calibration: Calibration,
    ) -> list[Prediction]:
        """Calibrate the estimates, and decode them into an answer for each input."""
        probabilities = self.output.calibrated(estimates, calibration)
        answers = self.output.answers(probabilities, inputs, items, self.labels, calibration)
        if not calibration.confidence:
            return answers
        scores = np.array([answer.score for answer in answers])
        terms = confidence_terms(scores, np.array([*map(len, items)]))
        chances = sigmoid(terms @ calibration.confidence).tolist()
        return [
            answer.having(score=chance) for answer, chance in zip(answers, chances, strict=True)
        ]
