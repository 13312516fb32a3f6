"""Choose the unlabelled inputs that are most worth a person's time.

This is greedy facility location. Each pick is the input that most raises the pool's similarity to
what is stored or already picked, where an input counts for more the less sure the model is of it.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nearfit.api import answering
from nearfit.api.handle import ModelHandle
from nearfit.core import threads
from nearfit.core.arrays import Floats, Ints, normalize, top
from nearfit.core.plan import Plan
from nearfit.core.predictions import Pick
from nearfit.core.progress import progress
from nearfit.core.records import Input
from nearfit.model.margins import familiar_from, unit_nearness
from nearfit.model.memory.units import FLOATS_AT_ONCE
from nearfit.model.predict import chunks, from_blocks, is_blank, require_labels
from nearfit.model.snapshot import Snapshot
from nearfit.store.codec import digest

DOUBT = 4.0  # An input's weight is exp(-DOUBT * margin).
ITSELF = 0.1  # what a pick gains from itself, so that a group comes before an outlier
CANDIDATES = 1500  # at a time, so that the work grows in step with the pool
REACH = 64  # A candidate gains from its nearest inputs: this many, or 1 in this many if more.
NEAR_COPY, SURE = 0.9, 0.45  # a cosine, and a margin


class Selection(NamedTuple):
    row: int
    reason: str
    stands_for: int


class Pool:
    """What picking needs to know of some inputs. It keeps none of them.

    With several outputs, an input is as unsure as its least sure answer. How alike inputs are is
    judged by the output with the most labels.
    """

    def __init__(self, snapshots: Mapping[str, Snapshot]) -> None:
        self._leading = max(snapshots, key=lambda name: snapshots[name].view.columns.count)
        require_labels(snapshot := snapshots[self._leading])
        self.size, self.stored = 0, list[int]()  # the rows that the memory holds
        self._features, self._familiar = snapshot.base.features, familiar_from(snapshot)
        # In few dimensions, even unlike inputs have a high cosine.
        self._near_copy = (
            min(self._familiar, 0.995) if NEAR_COPY < self._familiar < 1 else NEAR_COPY
        )
        self._rows: dict[bytes, list[int]] = {}  # of each input that is neither stored nor blank
        self._points: list[Floats] = []
        self._wholes: list[Floats] = []  # of texts whose point is one of their words
        self._signals: list[tuple[float, float]] = []

    def add(self, snapshots: Mapping[str, Snapshot], inputs: Sequence[Input]) -> None:
        each = ({*s.store.identical(inputs, s.view.clock)} for s in snapshots.values())
        stored, new = set.intersection(*each), []
        for number, value in enumerate(inputs):
            if number in stored:
                self.stored.append(self.size + number)
            elif not is_blank(value):
                rows = self._rows.setdefault(digest(value), [])
                new += [] if rows else [value]
                rows.append(self.size + number)
        self.size += len(inputs)
        for chunk in chunks(snapshots[self._leading], new):
            with threads.one_blas_thread:
                self._survey(snapshots, chunk)

    def _survey(self, snapshots: Mapping[str, Snapshot], inputs: Sequence[Input]) -> None:
        snapshot, plan = snapshots[self._leading], Plan("local", evidence=0)
        items = snapshot.base.encoder.items(inputs)
        blocks = snapshot.base.encoder.encode(items)
        answers, estimates = from_blocks(snapshot, inputs, items, blocks, plan)
        others = [
            from_blocks(other, inputs, items, blocks, plan)[0]
            for other in snapshots.values()
            if other is not snapshot and other.base.output.per_label and other.view.columns.count
        ]
        for row in zip(answers, *others, strict=True):
            self._signals.append((min(answer.margin for answer in row), row[0].nearness))
        vectors = self._features.join(blocks)
        if not snapshot.base.output.by_word:
            self._points.append(vectors)
            return
        ends = np.cumsum([*map(len, items)])[:-1]
        cosines = np.split(unit_nearness(len(vectors), estimates.near), ends)
        nothing = np.zeros((1, vectors.shape[1]), np.float32)
        for words, nearest in zip(np.split(vectors, ends), cosines, strict=True):
            self._points.append(words[[nearest.argmin()]] if len(words) else nothing)
            self._wholes.append(normalize(words.sum(0, keepdims=True)))

    def choices(self, limit: int) -> list[Selection]:
        if not self._rows:
            return []
        self._points = [points := np.concatenate(self._points)]
        wholes = np.concatenate(self._wholes) if self._wholes else points
        rows, (margins, nearness) = [*self._rows.values()], np.array(self._signals, "f4").T
        copies = np.array([*map(len, rows)])
        weights = copies * np.exp(-DOUBT * margins)
        cover, owners = nearness.clip(0), np.full(len(rows), -1)
        free, chosen = np.ones(len(rows), bool), []
        for best in _greedy(points, weights, copies, cover, free):
            cosines = points @ points[best]
            cosines[best] = 1.1  # It stands for itself.
            owners[cosines > cover] = best
            np.maximum(cover, cosines.clip(max=1), out=cover)
            free &= (cosines if wholes is points else wholes @ wholes[best]) < self._near_copy
            free[best] = False
            chosen.append(best)
            if len(chosen) == limit:
                break
        owners[chosen] = chosen
        counts = Counter(np.repeat(owners, copies).tolist())
        unfamiliar = nearness < self._familiar
        reasons = np.select([unfamiliar, margins < SURE], ["unfamiliar", "unsure"], "typical")
        return [Selection(rows[n][0], str(reasons[n]), counts[n]) for n in chosen]

    def by_margin(self) -> list[int]:
        """Give the rows that are neither stored nor blank: the least sure first, copies last."""
        order = np.argsort([margin for margin, _ in self._signals], kind="stable")
        rows = [*self._rows.values()]
        return [rows[n][0] for n in order] + [row for n in order for row in rows[n][1:]]


def _greedy(
    points: Floats, weights: Floats, copies: Ints, cover: Floats, free: Ints
) -> Iterator[int]:
    """Yield the best point that is free. Between two, the caller updates `cover` and `free`."""
    reach = min(len(points), max(REACH, len(points) // REACH))
    step = max(16, FLOATS_AT_ONCE // len(points))
    while free.any():
        wants = np.where(free, weights * (1 - cover), -1)
        candidates = np.argsort(-wants, kind="stable")[: min(CANDIDATES, int(free.sum()))]
        parts = (
            top(points[candidates[n : n + step]] @ points.T, reach)
            for n in range(0, len(candidates), step)
        )
        cosines, near = map(np.concatenate, zip(*parts, strict=True))
        shares = np.where(
            near == candidates[:, None], 1 - (1 - ITSELF) / copies[candidates, None], 1
        )
        worth = shares * weights[near] * weights[candidates, None] ** 0.5
        # Once these are half covered, others may want more.
        enough = wants[candidates].sum() / 2 if len(candidates) == CANDIDATES else -np.inf
        while free[candidates].any():
            gains = ((cosines - cover[near]).clip(0) * worth).sum(1)
            yield int(candidates[np.where(free[candidates], gains, -1).argmax()])
            if (weights * (1 - cover) * free)[candidates].sum() < enough:
                break


def picks(handle: ModelHandle, inputs: Sequence[Input], limit: int) -> list[Pick]:
    pool = Pool(snapshots := handle.snapshots())
    with progress("Reading the pool", len(inputs), "inputs") as bar:
        for chunk in chunks(next(iter(snapshots.values())), inputs):
            pool.add(snapshots, chunk)
            bar.update(len(chunk))
    chosen = pool.choices(limit)
    guesses = answering.answers(snapshots, [inputs[choice.row] for choice in chosen], Plan())
    pairs = zip(chosen, guesses, strict=True)
    return [Pick(inputs[choice.row], guess=guess, **choice._asdict()) for choice, guess in pairs]
