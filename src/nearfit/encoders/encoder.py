"""What every kind of encoder offers: inputs in, named arrays out.

A unit is what gets an answer: a word for entities, and otherwise the whole input.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np

from nearfit.core.arrays import Floats, Ints, Weights
from nearfit.core.records import Field

T = TypeVar("T")

# Arrays of any width, with a row for each unit.
Blocks: TypeAlias = dict[str, Floats]
LAST = "last"  # the encoder's output
WORDS = "words"  # the tokens' vectors out of context, which training leaves as they are
INNER = "inner"  # two layers in between, and for a pair how its texts differ
HEAD = "head"  # what a checkpoint's own head reads

DEPTH = 6  # A layer is named by its depth in sixths, however many layers there are.
INNER_DEPTHS = (2, 4)
DEPTHS = (*INNER_DEPTHS, 5, DEPTH)  # that a graph gives

NO_UNIT = -1
WHOLE, NO_VECTOR = np.zeros((1, 2), np.int64), np.zeros(0, np.float32)


def compact(blocks: Blocks, by_word: bool) -> Blocks:
    """Keep at half precision what is large, or is read by the global fit alone."""
    return {
        name: block.clip(-6e4, 6e4).astype(np.float16)
        if (by_word or name == INNER) and block.itemsize > 2
        else block
        for name, block in blocks.items()
    }


def layer_name(depth: int) -> str:
    return f"states_{depth}"


def at_depth(layers: Sequence[T], depth: int) -> T:
    """`layers` starts with the embeddings."""
    return layers[round(depth * (len(layers) - 1) / DEPTH)]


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
    """A prepared input: a text's windows, a vector, or a record's parts."""

    windows: Sequence[Window] = ()
    spans: Ints = field(default_factory=lambda: WHOLE)  # [U, 2]: each unit's place in the text
    text: str = ""  # if the units are words
    vector: Floats = field(default_factory=lambda: NO_VECTOR)
    # Where the tokenizer did not know some characters: a unit, their share in it, and they.
    unknown: Sequence[tuple[int, float, str]] = ()
    parts: Mapping[int, "Item"] = field(default_factory=dict)  # by their text fields' places

    def __len__(self) -> int:
        return len(self.spans)

    @property
    def size(self) -> int:
        return sum(map(len, self.windows)) or 1


class Encoder(ABC):
    """It never changes, so threads and models can share it."""

    runtime = "numpy"  # what runs it
    trainable = False
    fields: Sequence[Field] = ()  # of a record

    @abstractmethod
    def items(self, inputs: Sequence[Any]) -> list[Item]: ...

    @abstractmethod
    def encode(self, items: Sequence[Item], every: bool = True) -> Blocks:
        """Without `every`, it may leave out the blocks that only the global fit reads."""

    def words(self, items: Sequence[Item]) -> Blocks:
        """Give the block that costs next to nothing, if there is one."""
        return {}

    def size(self) -> tuple[Hashable, int]:
        """Name its large weights, and estimate the bytes that they take in use."""
        return id(self), 0

    def scaled_to(self, items: Sequence[Item]) -> "Encoder":
        """Give an encoder that has learnt the scale of these inputs."""
        return self

    @abstractmethod
    def write(self, folder: Path) -> tuple[dict[str, Any], Weights]:
        """Write any files of its own. Gives the settings and small weights to read it by."""
