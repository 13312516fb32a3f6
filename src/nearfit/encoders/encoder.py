"""What every kind of encoder offers: inputs in, named arrays out.

A unit is what gets an answer: a word for entities, and otherwise the whole input.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from nearfit.arrays import Floats, Ints, Weights

# Arrays of any width, with a row for each unit.
Blocks: TypeAlias = dict[str, Floats]
LAST = "last"  # the encoder's output
WORDS = "words"  # the tokens' vectors out of context, which training leaves as they are
HEAD = "head"  # what a checkpoint's own head reads

NO_UNIT = -1
WHOLE = np.zeros((1, 2), dtype=np.int64)


@dataclass(frozen=True, eq=False)
class Window:
    """As many tokens as the encoder reads at once."""

    # [T, 5]: a token's id, segment and mark; the unit that it is pooled into; 1 if it is the
    # first of that unit here.
    tokens: Ints

    def __len__(self) -> int:
        return len(self.tokens)


@dataclass(frozen=True, eq=False)
class Item:
    """A prepared input: a text's windows, or a vector."""

    windows: Sequence[Window] = ()
    spans: Ints = field(default_factory=lambda: WHOLE)  # [U, 2]: each unit's place in the text
    text: str = ""  # if the units are words
    vector: Any = None

    def __len__(self) -> int:
        return len(self.spans)

    @property
    def size(self) -> int:
        return sum(map(len, self.windows)) or 1


class Encoder(ABC):
    """It never changes, so threads and models can share it."""

    runtime = "numpy"  # what runs it
    trainable = False

    @abstractmethod
    def items(self, inputs: Sequence[Any]) -> list[Item]: ...

    @abstractmethod
    def encode(self, items: Sequence[Item]) -> Blocks: ...

    def words(self, items: Sequence[Item]) -> Blocks:
        """Give the block that costs next to nothing, if there is one."""
        return {}

    def scaled_to(self, items: Sequence[Item]) -> "Encoder":
        """Give an encoder that has learnt the scale of these inputs."""
        return self

    @abstractmethod
    def write(self, folder: Path) -> tuple[dict[str, Any], Weights]:
        """Write any files of its own. Gives the settings and small weights to read it by."""
