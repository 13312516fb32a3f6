"""The encoder for records: each text field through one encoder, and a number for every field.

A block has the text fields' blocks side by side, with zeros for an empty one. LAST and WORDS then
have one more column for each field: a number itself, a category's hash, a text's length, or NaN if
it is missing. Nothing here depends on the output; `model/fields.py` weighs the fields for each.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from nearfit.core.arrays import Floats, Weights
from nearfit.core.records import Field
from nearfit.encoders.encoder import INNER, LAST, Blocks, Encoder, Item
from nearfit.encoders.function import Embed, FunctionEncoder
from nearfit.encoders.ngrams import hashed

HASH_BITS = 24  # as many as a float32 holds exactly
LARGEST = 1e37  # so that the difference of two numbers is a float32 too


@dataclass(frozen=True, eq=False)
class RecordEncoder(Encoder):
    fields: Sequence[Field] = ()
    text: Encoder | None = None  # if any field is a text

    @property
    def runtime(self) -> str:  # type: ignore[override]
        return self.text.runtime if self.text else "numpy"

    @property
    def function(self) -> Embed:
        """The user's own. There is no such attribute unless it encodes the texts."""
        return cast(FunctionEncoder, self.text).function

    def size(self) -> tuple[Hashable, int]:
        return self.text.size() if self.text else super().size()

    def write(self, folder: Path) -> tuple[dict[str, Any], Weights]:
        return self.text.write(folder) if self.text else ({}, {})

    @property
    def _texts(self) -> list[str]:
        return [field.name for field in self.fields if field.kind == "text"]

    def items(self, inputs: Sequence[Any]) -> list[Item]:
        """A plain text, such as a label's name, is a record with only its first text field."""
        names = self._texts
        records = [{names[0]: value} if isinstance(value, str) else value for value in inputs]
        texts = list(dict.fromkeys(r[name] for r in records for name in names if name in r))
        items = dict(zip(texts, self.text.items(texts) if self.text else (), strict=True))
        return [
            Item(
                vector=np.array([_number(f, record.get(f.name)) for f in self.fields], np.float32),
                parts={n: items[record[name]] for n, name in enumerate(names) if name in record},
            )
            for record in records
        ]

    def scaled_to(self, items: Sequence[Item]) -> "RecordEncoder":
        parts = [part for item in items for part in item.parts.values()]
        return replace(self, text=self.text.scaled_to(parts)) if self.text and parts else self

    def encode(self, items: Sequence[Item], every: bool = True) -> Blocks:
        if not (text := self.text):
            return {LAST: self._numbers(items)}
        return self._side_by_side(items, lambda parts: text.encode(parts, every))

    def words(self, items: Sequence[Item]) -> Blocks:
        return self._side_by_side(items, self.text.words) if self.text else {}

    def _numbers(self, items: Sequence[Item]) -> Floats:
        return np.array([item.vector for item in items], np.float32).reshape(-1, len(self.fields))

    def _side_by_side(
        self, items: Sequence[Item], encode: Callable[[list[Item]], Blocks]
    ) -> Blocks:
        """A text that comes more than once is encoded once."""
        count, rows = len(self._texts), dict[Item, int]()
        cells = {
            number * count + place: rows.setdefault(part, len(rows))
            for number, item in enumerate(items)
            for place, part in item.parts.items()
        }
        blocks, numbers = {}, self._numbers(items)
        for name, block in encode(list(rows)).items():
            wide = np.zeros((len(items) * count, block.shape[1]), np.float32)
            wide[list(cells)] = block[list(cells.values())]
            texts = wide.reshape(len(items), count * block.shape[1])
            blocks[name] = texts if name == INNER else np.concatenate([texts, numbers], 1)
        return blocks


def _number(field: Field, value: Any) -> float:
    if value is None:
        return np.nan
    if field.kind == "category":
        return hashed([value])[0] >> (32 - HASH_BITS)
    return len(value) if field.kind == "text" else min(max(float(value), -LARGEST), LARGEST)
