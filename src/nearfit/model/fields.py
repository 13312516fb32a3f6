"""Weigh a record's fields for one output, and so give it the blocks that one text would have.

The texts are added up by their weights, so that any of them can stand in for another that is
missing. Each category and number then gets coordinates of its own. The cosine of two records is
thus a weighted sum over their fields. A kernel of it is a product, and so sees them interact.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from nearfit.core.arrays import Floats, Weights, normalize
from nearfit.core.records import Field, Input, Record
from nearfit.encoders.encoder import INNER, LAST, WORDS, Blocks

HASHED = 32  # coordinates for the categories that are rare or new
BEYOND = 0.15  # the share of a number's code that tells how far below its range it is, or above
FAINT = 0.15  # of the heaviest text's weight. The global fit reads no lighter text by itself.


def category_code(hashes: Floats, common: Floats) -> Floats:
    """Give each common category an axis, and any other a direction by its hash."""
    hashes = np.nan_to_num(hashes, nan=-1)  # To be missing is one more category.
    own = hashes[:, None] == common
    bits = (hashes.astype(np.int64) + 2).astype(np.uint64)
    for factor in np.array([0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64):  # of SplitMix64
        bits = (bits ^ bits >> np.uint64(29)) * factor
    signs = (bits[:, None] >> np.arange(64 - HASHED, 64, dtype=np.uint64) & np.uint64(1)) - 0.5
    other = signs * (2 / HASHED**0.5) * ~own.any(1, keepdims=True)
    return np.concatenate([own, other], 1, dtype=np.float32)


def number_code(numbers: Floats, edges: Floats) -> Floats:
    """Give vectors whose cosine falls with the number of `edges` between two numbers.

    A number turns one pair of coordinates for each bin that it has passed, as in the piecewise
    linear encoding of Gorishniy et al. 2022. The bins at both ends have no limit.
    """
    given, edges = numbers[:, None].astype(float), edges.astype(float)
    spread = edges[-1] - edges[0] or abs(edges[0]) or 1
    beyond = np.log1p(np.concatenate([edges[0] - given, given - edges[-1]], 1).clip(0) / spread)
    inside = ((given - edges[:-1]) / np.diff(edges)).clip(0, 1)
    angles = np.pi / 2 * np.concatenate([beyond / (1 + beyond), inside], 1)
    shares = np.append([BEYOND] * 2, np.full(len(edges) - 1, 1 - 2 * BEYOND) / (len(edges) - 1))
    lengths = np.sqrt(shares / shares.sum())
    parts = lengths * np.cos(angles), lengths * np.sin(angles), np.isnan(given)
    return np.nan_to_num(np.concatenate(parts, 1, dtype=np.float32))


@dataclass(frozen=True, eq=False)
class Fields:
    """With no fields, the input is one text or the like, and everything stays as it is."""

    fields: Sequence[Field] = ()
    # By name, and together 1. A score may depend on a text's length, which is then its value.
    of_texts: dict[str, float] = field(default_factory=dict)
    of_values: dict[str, float] = field(default_factory=dict)
    seen: Sequence[Floats] = ()  # for each of the latter: the common categories, or the bins' edges

    @classmethod
    def read(cls, settings: dict[str, Any] | None, weights: Weights) -> "Fields":
        if not settings:
            return cls()
        seen = [weights[str(place)] for place in range(len(settings["values"]))]
        fields = [Field(*pair) for pair in settings["fields"]]
        return cls(fields, settings["texts"], settings["values"], seen)

    def write(self) -> tuple[dict[str, Any] | None, Weights]:
        fields = [(part.name, part.kind) for part in self.fields]
        settings = {"fields": fields, "texts": self.of_texts, "values": self.of_values}
        return settings if fields else None, {str(n): part for n, part in enumerate(self.seen)}

    @property
    def weights(self) -> list[float]:
        return [self.of_texts.get(f.name, 0) + self.of_values.get(f.name, 0) for f in self.fields]

    @cached_property
    def main(self) -> str:
        """Name the text field that weighs most, if there is one."""
        return max(self.of_texts, key=self.of_texts.__getitem__, default="")

    @cached_property
    def width(self) -> int:
        """Count the coordinates of the categories and numbers, which come last."""
        return sum(code.shape[1] for code in self.codes(np.zeros((0, len(self.fields)))))

    def codes(self, block: Floats) -> list[Floats]:
        """Give unit vectors for each field that has a value."""
        columns = dict(zip(self.fields, block[:, -len(self.fields) :].T, strict=True))
        valued = [part for part in self.fields if part.name in self.of_values]
        return [
            (category_code if part.kind == "category" else number_code)(columns[part], seen)
            for part, seen in zip(valued, self.seen, strict=True)
        ]

    def texts(self, block: Floats) -> Floats:
        """Give the text fields' unit vectors, or zeros: [U, T, D]."""
        count, width = len(self.of_texts), block.shape[1] - len(self.fields)
        return normalize(block[:, :width].reshape(len(block), count, width // max(count, 1)))

    def weighed(self, blocks: Blocks) -> Blocks:
        """Turn the encoder's blocks into those of one input."""
        if not self.fields:
            return blocks
        names, weighed = [name for name in (LAST, WORDS) if name in blocks], {}
        codes = zip(self.of_values.values(), self.codes(blocks[names[0]]), strict=True)
        values = [weight**0.5 * code for weight, code in codes]
        weights = np.array([*self.of_texts.values()], np.float32)
        for name in names:
            text = normalize(weights @ self.texts(blocks[name])) * weights.sum() ** 0.5
            weighed[name] = normalize(np.concatenate([text, *values], 1))
        if INNER in blocks:  # Here the texts stay apart, so that the global fit can tell which.
            parts = dict(zip(self.of_texts, np.hsplit(blocks[INNER], len(weights)), strict=True))
            weighed[INNER] = np.concatenate([parts[name] for name in self._heavy], 1)
        return weighed

    @cached_property
    def _heavy(self) -> list[str]:
        least = FAINT * max(self.of_texts.values(), default=0)
        return [name for name, weight in self.of_texts.items() if weight >= least]

    def wording(self, inputs: Sequence[Input]) -> Sequence[Input]:
        """Give each record's texts that matter as one, for what reads words and letters."""
        return [
            "\n".join(str(value[name]) for name in self._heavy if name in value)
            if isinstance(value, Record)
            else value
            for value in inputs
        ]
