"""Line up stored targets and the base's head with the labels that a model has now."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nearfit.encoders.batches import Item
from nearfit.store.labels import Labels
from nearfit.tasks.output import Output

PADDING = -1


def coded(
    output: Output, targets: Sequence[Any], spans: Sequence[NDArray[Any]], ids: Mapping[str, int]
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """Give the targets of examples' rows, by label id: codes [R, W] and their value [R]."""
    rows = [
        row
        for target, own in zip(targets, spans, strict=True)
        for row in output.codes(target, own, ids)
    ]
    width = max([1, *map(len, rows)])
    codes = np.array([row + [PADDING] * (width - len(row)) for row in rows], dtype=np.int32)
    values = np.repeat([output.value(target) for target in targets], [len(own) for own in spans])
    return codes.reshape(-1, width), values.astype(np.float32)


def all_codes(output: Output, labels: Labels) -> list[int]:
    parts = range(output.per_label)
    own = [output.code(number, part) for number in labels.ids.values() for part in parts]
    return [*range(output.leading), *own]


class Columns:
    def __init__(
        self, output: Output, labels: Labels, head: Sequence[int], device: torch.device
    ) -> None:
        self.output, self.labels = output, labels
        codes = all_codes(output, labels)
        self.count = len(codes)
        # A removed label's rows go to a spare last column, or for words to "outside".
        highest = max([0, *labels.ids.values(), *labels.merged])
        table = np.full(output.code(highest + 1) + 1, 0 if output.by_word else self.count)
        table[codes] = range(self.count)
        for old, new in labels.merged.items():
            for part in range(output.per_label):
                table[output.code(old, part)] = table[output.code(new, part)]
        self._table = torch.from_numpy(table).to(device)
        self._head = self.of(torch.tensor(head, dtype=torch.long, device=device)[:, None])[:, 0]
        self.novel = ~torch.isin(torch.arange(self.count, device=device), self._head)
        self.any_novel = bool(self.novel.any())

    def of(self, codes: Tensor) -> Tensor:
        # [..., W] -> [..., W]
        columns = self._table[codes.clamp(max=len(self._table) - 1).long()]
        if codes.shape[-1] > 1:  # Two labels of one row may have been merged.
            columns = columns.sort().values
            columns[..., 1:].masked_fill_(columns[..., 1:] == columns[..., :-1], self.count)
        return columns

    def are_novel(self, codes: Tensor) -> Tensor:
        """Say which rows have a label that the base does not know."""
        return torch.nn.functional.pad(self.novel, (0, 1))[self.of(codes)].any(-1)

    def weighted(self, codes: Tensor, amounts: Tensor) -> Tensor:
        """Sum the targets of each query's neighbours."""
        # [Q, K, W], [Q, K] -> [Q, C]
        sums = amounts.new_zeros(len(codes), self.count + 1)
        amounts = amounts[..., None].expand(codes.shape)
        return sums.scatter_add_(1, self.of(codes).flatten(1), amounts.flatten(1))[:, :-1]

    def dense(self, codes: Tensor, values: Tensor) -> Tensor:
        return self.weighted(codes[:, None], values[:, None])

    def targets(self, targets: Sequence[Any], items: Sequence[Item]) -> Tensor:
        rows = coded(self.output, targets, [item.spans for item in items], self.labels.ids)
        return self.dense(*(torch.from_numpy(part).to(self._table.device) for part in rows))

    def from_head(self, logits: Tensor) -> Tensor:
        """Give the base's estimate. It is zero for the labels that the base does not know."""
        # [R, H] -> [R, C]
        sums = logits.new_zeros(len(logits), self.count + 1)
        sums = sums.index_add_(1, self._head, self.output.activate(logits))[:, :-1]
        if self.output.exclusive:
            return sums / sums.sum(1, keepdim=True).clamp(min=1e-30)
        return sums.clamp(max=1) if self.output.per_label else sums

    def to_head(self, targets: Tensor) -> Tensor:
        # [R, C] -> [R, H]
        return torch.nn.functional.pad(targets, (0, 1))[:, self._head]
