"""The examples that a fit works on, with their units' targets and blocks."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from nearfit.core.arrays import Floats, Ints, runs
from nearfit.core.progress import progress
from nearfit.core.records import Example
from nearfit.encoders.encoder import Blocks, Item, compact
from nearfit.model.base import INPUTS_AT_ONCE
from nearfit.model.tasks.columns import Columns, coded
from nearfit.training.scoring import HeldOut

SAMPLE_UNITS = 40_000  # enough to fit a head or a whitening, or to stand for the memory


def groups(codes: Ints, values: Floats) -> Ints:
    """Number units by their targets. Scores are grouped by tenths of their range."""
    if not len(codes):
        return np.zeros(0, int)
    values = values - values.min()
    bands = (10 * values / max(values.max(), 1e-30)).round()
    return np.unique(np.column_stack([codes, bands]), axis=0, return_inverse=True)[1].ravel()


class Corpus:
    """Examples are referred to by their numbers."""

    def __init__(
        self, examples: Sequence[Example], items: Sequence[Item], columns: Columns, seed: int
    ) -> None:
        self.examples, self.items, self.columns = examples, items, columns
        self.output, self.random = columns.output, np.random.default_rng(seed)
        self.starts = np.cumsum([0, *map(len, items)])
        targets, spans = [e.target for e in examples], [item.spans for item in items]
        self.codes, self.values = coded(self.output, targets, spans, columns.labels.ids)
        self.blocks: Blocks = {}  # as the cache keeps them

    def sample(self, numbers: Sequence[int], units: int = SAMPLE_UNITS) -> list[int]:
        order = self.random.permutation(np.array(numbers, dtype=int))
        before = np.cumsum(sizes := np.diff(self.starts)[order]) - sizes
        return np.sort(order[before < units]).tolist()

    def units(self, numbers: Sequence[int]) -> Ints:
        chosen = np.array(numbers, dtype=int)
        return runs(self.starts[chosen], self.starts[chosen + 1] - self.starts[chosen])

    def marked(self, numbers: Sequence[int]) -> Ints:
        """Give the units that have a target."""
        units = self.units(numbers)
        return units[self.output.marked(self.values[units])]

    def targets(self, units: Ints) -> Floats:
        return self.columns.dense(self.codes[units], self.values[units])

    def of(self, units: Ints, names: Iterable[str] = ()) -> Blocks:
        chosen = [name for name in names or self.blocks if name in self.blocks]
        return {name: self.blocks[name][units].astype(np.float32, copy=False) for name in chosen}

    def held_out(self, numbers: Sequence[int]) -> HeldOut:
        examples, items = [self.examples[n] for n in numbers], [self.items[n] for n in numbers]
        scale = self.columns.scale(self.codes, self.values)
        return HeldOut(examples, items, self.columns, self.targets(self.units(numbers)), scale)

    def put(self, units: Ints, blocks: Blocks) -> None:
        for name, block in blocks.items():
            if name not in self.blocks:  # Pages that are never written take no memory.
                self.blocks[name] = np.zeros((self.starts[-1], block.shape[1]), block.dtype)
            self.blocks[name][units] = block

    def encode(self, numbers: Sequence[int], encode: Callable[[Sequence[Item]], Blocks]) -> None:
        with progress("Encoding", len(numbers), "examples") as bar:
            for start in range(0, max(len(numbers), 1), 2 * INPUTS_AT_ONCE):
                part = numbers[start : start + 2 * INPUTS_AT_ONCE]
                blocks = encode([self.items[number] for number in part])
                self.put(self.units(part), compact(blocks, self.output.by_word))
                bar.update(len(part))
