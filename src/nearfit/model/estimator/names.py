"""The texts that stand for labels: a name, and from a taxonomy its synonyms and description.

A fit keeps them encoded, so that loading a model encodes none.
"""

import re
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from nearfit.core.arrays import Floats, Ints, normalize, runs
from nearfit.core.progress import progress
from nearfit.encoders.encoder import LAST, WORDS, Blocks
from nearfit.encoders.ngrams import Bits, overlap, trigrams
from nearfit.model.estimator.local import NearNames
from nearfit.model.memory.quantized import Copies
from nearfit.model.memory.units import Units
from nearfit.store.labels import Labels

TEXTS_AT_ONCE = 2048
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
        kept = {key: row for row, key in enumerate(zip(self.ids, self.checksums, strict=True))}
        firsts = {} if renamed else dict(zip(self.ids[::-1], self.checksums[::-1], strict=True))
        ids, checksums, rows, missing = [], [], [], list[str]()
        for label, number in labels.ids.items():
            for text in texts_of(labels, label):
                checksum = zlib.crc32(text.encode())
                checksum = (
                    checksum if label in labels.descriptions else firsts.get(number, checksum)
                )
                if (row := kept.get((number, checksum))) is None:
                    row = len(self.ids) + len(missing)
                    missing.append(text)
                ids.append(number)
                checksums.append(checksum)
                rows.append(row)
        if rows == list(range(len(self.ids))):
            return self
        parts = [self.blocks] * bool(self.blocks)
        with progress("Encoding", len(missing), "names") as bar:
            for start in range(0, len(missing), TEXTS_AT_ONCE):
                blocks = encode(texts := missing[start : start + TEXTS_AT_ONCE])
                parts.append({name: blocks[name] for name in (LAST, WORDS) if name in blocks})
                parts[-1][TRIGRAMS] = trigrams(texts)
                bar.update(len(texts))
        wanted = parts[0] if parts else ()
        return Names(
            ids, checksums, {n: np.concatenate([p[n] for p in parts])[rows] for n in wanted}
        )

    @cached_property
    def starts(self) -> Ints:
        """Each label's first row."""
        return np.flatnonzero(np.diff(self.ids, prepend=-1))

    def placed(self, join: Callable[[Blocks], Floats]) -> "NameVectors":
        """`join` makes vectors of blocks."""
        vectors = None
        for start in range(0, len(self.ids), TEXTS_AT_ONCE):
            part = join(
                {n: block[start : start + TEXTS_AT_ONCE] for n, block in self.blocks.items()}
            )
            vectors = np.empty((len(self.ids), part.shape[1]), "f4") if vectors is None else vectors
            vectors[start : start + len(part)] = part
        assert vectors is not None
        return NameVectors(vectors, self.starts, self.blocks[TRIGRAMS])


@dataclass(frozen=True, eq=False)
class NameVectors:
    vectors: Floats  # [T, D]
    starts: Ints  # [C]: each column's first row
    trigrams: Bits

    def moved(self, move: Callable[[Floats], Floats]) -> "NameVectors":
        return replace(self, vectors=normalize(move(self.vectors)))

    @cached_property
    def columns(self) -> Ints:
        return np.arange(len(self.starts)).repeat(self._sizes)

    @cached_property
    def centres(self) -> Floats:
        """The direction of each label's texts together: [C, D]."""
        single = len(self.starts) == len(self.vectors)
        return self.vectors if single else normalize(np.add.reduceat(self.vectors, self.starts))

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
        rows, copy = np.arange(len(self.vectors)), partial(Copies().of, self.vectors)
        return Units(rows, self.vectors, rows, rows, rows, rows[:0], quantized=copy)

    def nearest(self, queries: Floats, count: int) -> NearNames:
        cosines, rows = self._units.nearest(queries, count)
        return NearNames(self.vectors, cosines, rows, self.columns[rows])
