"""The texts that stand for labels: a name, and from a taxonomy its synonyms and description.

A fit keeps them encoded, so that loading a model encodes none.
"""

import re
import zlib
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from nearfit.core.arrays import Floats, Ints, normalize, room_for, runs
from nearfit.core.progress import progress
from nearfit.encoders.encoder import LAST, WORDS, Blocks
from nearfit.encoders.ngrams import Bits, overlap, trigrams
from nearfit.model.estimator.local import NearNames
from nearfit.model.memory.quantized import Copies
from nearfit.model.memory.units import Units
from nearfit.store.labels import Labels

TEXTS_AT_ONCE = 2048
SPARE_ROWS = 4096  # for the labels that are added later
TRIGRAMS = "trigrams"  # a block, beside the encoder's


def wording(labels: Labels, label: str) -> str:
    """Give a label's name in words."""
    concept = labels.taxonomy.get(label)
    return (concept and concept.name) or re.sub(r"[_\s]+|(?<=[a-z])(?=[A-Z])", " ", label)


def texts_of(labels: Labels, label: str) -> list[str]:
    name, description = wording(labels, label), labels.descriptions.get(label)
    described = [f"{name}: {description}"] if description else []
    if not (concept := labels.taxonomy.get(label)):
        return described or [name]
    # The last part of a path, such as "Accessories", may say little without the others.
    path = [label] if label.endswith(f" > {name}") else []
    return list(dict.fromkeys([name, *concept.synonyms, *described, *path]))


@dataclass(frozen=True, eq=False)
class Names:
    """A row for each text. Those of one label lie together, and the labels are in their order."""

    ids: Sequence[int] = ()  # of each text's label
    checksums: Sequence[int] = ()
    blocks: Blocks = field(default_factory=dict)

    def of(
        self, labels: Labels, encode: Callable[[list[str]], Blocks], renamed: bool = False
    ) -> "Names":
        """Give the names of these labels, encoding those that are missing or have changed.

        A label that was not added by name keeps its old one, unless `renamed` is set. So renaming
        it changes no answer before the next renewal.
        """
        first = bisect_left(self.ids, min(labels.ids.values(), default=0))
        keys = list(zip(self.ids[first:], self.checksums[first:], strict=True))
        kept = {key: row for row, key in enumerate(keys, first)}
        firsts = {} if renamed else dict(keys[::-1])
        ids, checksums, rows, missing = [], [], list[int](), dict[int, str]()
        for label, number in labels.ids.items():
            for text in texts_of(labels, label):
                checksum = zlib.crc32(text.encode())
                checksum = (
                    checksum if label in labels.descriptions else firsts.get(number, checksum)
                )
                if (number, checksum) not in kept:
                    missing[len(rows)] = text
                ids.append(number)
                checksums.append(checksum)
                rows.append(kept.get((number, checksum), 0))
        if not missing and rows == list(range(len(self.ids))):
            return self
        blocks = {name: block[rows] for name, block in self.blocks.items() if len(block)}
        places = list(missing)
        with progress("Encoding", len(missing), "names") as bar:
            for start in range(0, len(missing), TEXTS_AT_ONCE):
                part = places[start : start + TEXTS_AT_ONCE]
                encoded = encode(texts := [missing[row] for row in part])
                encoded = {name: encoded[name] for name in (LAST, WORDS) if name in encoded}
                encoded[TRIGRAMS] = trigrams(texts)
                blocks = blocks or {name: room_for(b, len(rows)) for name, b in encoded.items()}
                for name, block in blocks.items():
                    block[part] = encoded[name]
                bar.update(len(texts))
        return Names(ids, checksums, blocks)

    @cached_property
    def starts(self) -> Ints:
        """Each label's first row."""
        return np.flatnonzero(np.diff(self.ids, prepend=-1))

    def placed(self, join: Callable[[Blocks], Floats]) -> "NameVectors":
        """`join` makes vectors of blocks."""
        count, room = len(self.ids), None
        for start in range(0, count, TEXTS_AT_ONCE):
            part = join(
                {n: block[start : start + TEXTS_AT_ONCE] for n, block in self.blocks.items()}
            )
            room = room_for(part, count + SPARE_ROWS) if room is None else room
            room[start : start + len(part)] = part
        assert room is not None
        return NameVectors.of(room[:count], self.starts, self.blocks[TRIGRAMS], room)


@dataclass(frozen=True, eq=False)
class NameVectors:
    vectors: Floats  # [T, D]
    starts: Ints  # [C]: each column's first row
    trigrams: Bits
    means: Floats  # the direction of each column's texts together, up to the last with several
    room: Floats  # that begins with the vectors
    copies: Copies = field(default_factory=Copies)

    @classmethod
    def of(
        cls, vectors: Floats, starts: Ints, trigrams: Bits, room: Floats | None = None
    ) -> "NameVectors":
        ends = np.append(starts[1:], len(vectors))
        count = np.flatnonzero(ends - starts > 1).max(initial=-1) + 1
        means = np.empty((count, vectors.shape[1]), np.float32)
        for column, (start, end) in enumerate(zip(starts[:count], ends, strict=False)):
            vectors[start:end].sum(0, out=means[column])  # np.add.reduceat is far slower.
        return cls(vectors, starts, trigrams, normalize(means), vectors if room is None else room)

    def moved(self, move: Callable[[Floats], Floats]) -> "NameVectors":
        return self.of(normalize(move(self.vectors)), self.starts, self.trigrams)

    def extended(self, more: "NameVectors") -> "NameVectors | None":
        """Add columns that have one text each, in the spare room. It can be done only once."""
        first, end = len(self.vectors), len(self.vectors) + len(more.vectors)
        if end > len(self.room) or len(more.means):
            return None
        self.room[first:end] = more.vectors
        starts = np.append(self.starts, first + more.starts)
        bits = np.concatenate([self.trigrams, more.trigrams])
        return replace(self, vectors=self.room[:end], starts=starts, trigrams=bits)

    @cached_property
    def columns(self) -> Ints:
        return np.arange(len(self.starts)).repeat(self._sizes)

    def centres(self, columns: Ints) -> Floats:
        """Give the direction of each of these columns' texts together."""
        if len(self.means) == len(self.starts):
            return self.means[columns]
        centres, early = self.vectors[self.starts[columns]], columns < len(self.means)
        centres[early] = self.means[columns[early]]
        return centres

    @cached_property
    def _sizes(self) -> Ints:
        return np.diff(self.starts, append=len(self.vectors))

    def spelling(self, queries: Bits, shortlist: Ints) -> Floats:
        """Give each listed label's best match of letters with its query: [Q, S]."""
        sizes = self._sizes[shortlist]
        texts = self.trigrams[runs(self.starts[shortlist].ravel(), sizes.ravel())]
        matches = overlap(texts, queries.repeat(sizes.sum(1), 0))
        return np.maximum.reduceat(matches, sizes.cumsum() - sizes.ravel()).reshape(sizes.shape)

    @cached_property
    def _units(self) -> Units:
        rows, copy = np.arange(len(self.vectors)), partial(self.copies.of, self.vectors)
        return Units(rows, self.vectors, rows, rows, rows, rows[:0], quantized=copy)

    def nearest(self, queries: Floats, count: int) -> NearNames:
        cosines, rows = self._units.nearest(queries, count)
        return NearNames(self.vectors, cosines, rows, self.columns[rows])
