"""What every kind of encoder offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from nearfit.encoders.batches import Batch, Item
from nearfit.encoders.transformer import Deltas


class Encoder(nn.Module, ABC):
    width: int

    @property
    def layers(self) -> Sequence[nn.Module]:
        """The layers that gradient steps can tune."""
        return ()

    @abstractmethod
    def items(self, inputs: Sequence[Any], by_word: bool) -> list[Item]: ...

    @abstractmethod
    def embed(self, batch: Batch) -> Tensor: ...

    def run(
        self,
        states: Tensor,
        batch: Batch,
        layers: slice = slice(None),
        deltas: Deltas | None = None,
    ) -> Tensor:
        return states

    def vocabulary_states(self, batch: Batch) -> Tensor | None:
        """Give each token's vector out of context, which training leaves as it is."""
        return None

    def observe(self, items: Sequence[Item]) -> None:
        """Learn the scale of the inputs, before any is encoded."""

    @abstractmethod
    def write(self, folder: Path) -> dict[str, Any]:
        """Write what the weights do not hold, and give the settings that `read` takes."""
