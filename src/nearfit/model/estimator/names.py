"""The encoded names of the labels. A fit keeps them, so that loading a model encodes none."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from nearfit.encoders.encoder import LAST, WORDS, Blocks
from nearfit.model.estimator.label_map import wording
from nearfit.store.labels import Labels


@dataclass(frozen=True, eq=False)
class Names:
    ids: Sequence[int] = ()
    checksums: Sequence[int] = ()  # of the texts that were encoded
    blocks: Blocks = field(default_factory=dict)

    def of(
        self, labels: Labels, encode: Callable[[list[str]], Blocks], renamed: bool = False
    ) -> "Names":
        """Give the names of these labels, encoding those that are missing or have changed.

        A label that was not added by name keeps its old one, unless `renamed` is set. So renaming
        it changes no answer before the next renewal.
        """
        texts = [wording(name, labels.descriptions.get(name)) for name in labels.ids]
        checksums = [zlib.crc32(text.encode()) for text in texts]
        kept, rows, missing = {number: row for row, number in enumerate(self.ids)}, [], list[str]()
        for (name, number), text, checksum in zip(
            labels.ids.items(), texts, checksums, strict=True
        ):
            row, must_match = kept.get(number), renamed or name in labels.descriptions
            if row is None or (must_match and self.checksums[row] != checksum):
                row = len(self.ids) + len(missing)
                missing.append(text)
            rows.append(row)
        parts = [blocks for blocks in (self.blocks, missing and encode(missing)) if blocks]
        wanted = [name for name in (LAST, WORDS) if parts and name in parts[0]]
        blocks = {name: np.concatenate([part[name] for part in parts])[rows] for name in wanted}
        return Names([*labels.ids.values()], checksums, blocks)
