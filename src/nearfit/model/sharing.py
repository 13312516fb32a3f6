"""Let several outputs answer from one pass of the encoder."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from nearfit.core.arrays import Weights
from nearfit.encoders.encoder import Blocks, Encoder, Item
from nearfit.model.snapshot import Snapshot


class _Remembering(Encoder):
    """It keeps all that it has worked out, so it serves one chunk of inputs."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._items: dict[int, tuple[Any, Item]] = {}  # by the input's id, which it keeps in use
        self._blocks: dict[tuple[Item, ...], Blocks] = {}

    def items(self, inputs: Sequence[Any]) -> list[Item]:
        if new := [value for value in inputs if id(value) not in self._items]:
            self._items |= {id(p[0]): p for p in zip(new, self._encoder.items(new), strict=True)}
        return [self._items[id(value)][1] for value in inputs]

    def encode(self, items: Sequence[Item], every: bool = True) -> Blocks:
        if (key := tuple(items)) not in self._blocks:
            self._blocks[key] = self._encoder.encode(items)
        return self._blocks[key]

    def write(self, folder: Path) -> tuple[dict[str, Any], Weights]:
        return self._encoder.write(folder)


def with_one_pass(snapshots: Mapping[str, Snapshot]) -> Mapping[str, Snapshot]:
    """The snapshots are those of one base."""
    first, *others = snapshots.values()
    if not others:
        return snapshots
    encoder = _Remembering(first.base.encoder)
    return {name: replace(snapshot, stand_in=encoder) for name, snapshot in snapshots.items()}
