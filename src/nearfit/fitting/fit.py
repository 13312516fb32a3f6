"""Make a base from the stored examples: train it, choose its settings, and encode the memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import cast

import numpy as np

from nearfit.arrays import Floats, Ints, Weights
from nearfit.base import INPUTS_AT_ONCE, Base
from nearfit.encoders.encoder import LAST, WORDS, Blocks, Encoder, Item
from nearfit.encoders.text import TextEncoder
from nearfit.errors import require_torch
from nearfit.estimators.head import Head
from nearfit.estimators.local import local_fit, mix
from nearfit.estimators.settings import Settings
from nearfit.features import FEWEST_UNITS, Features
from nearfit.fitting import held_out
from nearfit.fitting.margin import with_margin
from nearfit.fitting.selection import HeldOut, best_of, fit_settings
from nearfit.memory.points import points_of
from nearfit.memory.units import Units
from nearfit.progress import progress
from nearfit.records import Example
from nearfit.store.cache import Arrays
from nearfit.tasks.columns import Columns, coded
from nearfit.tasks.output import Calibration

SAMPLE_UNITS = 40_000  # enough to fit a head or a whitening, or to stand for the memory
FIRST_HEAD_UNITS, FIRST_HEAD_PENALTY = 4_000, 1 / 3  # for the head that fine-tuning starts from
FEWEST_TO_TRAIN, FEWEST_TO_TRY = 8, 48
# To a pair or a score, the topic can be all that matters, or only noise. So these are tried.
PENALTIES = (1 / 30, 1 / 3, 10 / 3, 10.0)
WORDS_SHARE, WORDS_AFTER_CONTRAST = 0.5, 0.3  # the usual share of words in the features
KEPT_REACH, KEPT_MIX = 0.7, 0.3  # A user's own model has seen far more than the memory holds.

Shape = tuple[float, float]  # of the features: the whitening's shrinkage, and the share of words


@dataclass(frozen=True)
class Fitted:
    base: Base
    settings: Settings
    pretrained: Weights  # the backbone's weights that training changed, as they were
    encoded: dict[int, Arrays]  # by serial


class Fitting:
    """Examples are referred to by their numbers; dev examples come after the stored ones."""

    def __init__(
        self, encoder: Encoder, head: Head, columns: Columns, examples: Sequence[Example], seed: int
    ) -> None:
        self.encoder, self.head, self.columns, self.examples = encoder, head, columns, examples
        self.output, self.random = columns.output, np.random.default_rng(seed)
        self.kept = bool(head.layers)  # A head that comes with its layers stays as it is.
        self.items: list[Item] = []
        with progress("Preparing", len(examples), "examples") as bar:
            for start in range(0, len(examples), INPUTS_AT_ONCE):
                part = examples[start : start + INPUTS_AT_ONCE]
                self.items += encoder.items([example.input for example in part])
                bar.update(len(part))
        self.starts = np.cumsum([0, *map(len, self.items)])
        targets, spans = [e.target for e in examples], [item.spans for item in self.items]
        self.codes, self.values = coded(self.output, targets, spans, columns.labels.ids)
        self._encode: Callable[[Sequence[Item]], Blocks] = lambda items: self.encoder.encode(items)
        self._all: Blocks = {}  # of all units, while the encoder stays as it is

    def run(
        self, serials: Sequence[int], usable: Sequence[int], frozen: bool, epochs: int | None
    ) -> Fitted:
        """Fit on the `usable` ones among the first examples, which are stored under `serials`."""
        stored, usable = len(serials), [n for n in usable if len(self.items[n])]
        learn, held = usable, list(range(stored, len(self.examples)))
        if not held:
            size = held_out.usual_size(len(usable), self.output.by_word)
            parts = held_out.split([self.examples[n] for n in usable], size, self.random)
            learn, held = ([usable[n] for n in part] for part in parts)
        if usable:
            self.encoder = self.encoder.scaled_to([self.items[n] for n in self._sample(usable)])
        varied = len({self.examples[n].target for n in learn}) > 1 and len(learn) >= FEWEST_TO_TRAIN
        tuning = varied and self.encoder.trainable and not frozen and not self.kept
        pretrained: Weights = {}
        if tuning or (hasattr(self.head, "module") and learn):
            shape, settings, pretrained = self._train(usable, learn, held, epochs)
            self._all = self._blocks(range(stored))
        else:
            self._all = self._blocks(range(len(self.items)))
            self._fit_head(self._sample(learn), self.output.head_penalty)
            shape, settings = self._choose(self._sample(learn), held, WORDS_SHARE)
            if len(learn) < len(usable):
                self._fit_head(self._sample(usable), self.output.head_penalty)
        sample = self._sample(usable)
        features = _features(self._blocks(sample), self._groups(sample), shape)
        if not self.kept:
            scale = self.output.scale(self.values[self._units(usable)])
            calibration = replace(settings.base_calibration, scale=scale)
            settings = replace(settings, base_calibration=calibration)
        base = Base(self.output, self.encoder, self.head, features)
        encoded = base.cached(self._all, self.items[:stored])
        return Fitted(base, settings, pretrained, dict(zip(serials, encoded, strict=True)))

    def _train(
        self, usable: Sequence[int], learn: Sequence[int], held: Sequence[int], epochs: int | None
    ) -> tuple[Shape, Settings, Weights]:
        require_torch("Fine-tuning the encoder, which --frozen leaves out,")
        from nearfit.training.finetuning import FineTuning

        self._fit_head(self._sample(learn, FIRST_HEAD_UNITS), FIRST_HEAD_PENALTY)
        examples = self.items, [example.target for example in self.examples]
        encoder, plain = cast(TextEncoder, self.encoder), self._encode
        tuning = FineTuning(encoder, self.head, self.columns, examples, self.random)
        recipe = tuning.recipe(usable, epochs)
        tuning.train(learn, recipe)
        self.head, self._encode = tuning.head(), tuning.encode
        if judges := [number for number in held if len(self.items[number])]:
            tuning.pull_back(lambda: self._base_loss(judges))
        words = WORDS_AFTER_CONTRAST if recipe.contrast else WORDS_SHARE
        shape, settings = self._choose(self._sample(learn), held, words)
        if late := sorted(set(usable) - set(learn)):
            tuning.finish(late, learn, recipe)
        self.encoder, self.head, self._encode = tuning.encoder(), tuning.head(), plain
        return shape, settings, tuning.pretrained

    def _sample(self, numbers: Sequence[int], units: int = SAMPLE_UNITS) -> list[int]:
        order = self.random.permutation(np.array(numbers, dtype=int))
        before = np.cumsum(sizes := np.diff(self.starts)[order]) - sizes
        return np.sort(order[before < units]).tolist()

    def _units(self, numbers: Sequence[int]) -> Ints:
        return np.array([u for n in numbers for u in range(*self.starts[n : n + 2])], dtype=int)

    def _targets(self, numbers: Sequence[int]) -> Floats:
        units = self._units(numbers)
        return self.columns.dense(self.codes[units], self.values[units])

    def _groups(self, numbers: Sequence[int]) -> Ints:
        """Number the units by their targets. Scores are grouped by tenths of their range."""
        if not len(units := self._units(numbers)):
            return units
        values = self.values[units] - self.values[units].min()
        bands = (10 * values / max(values.max(), 1e-30)).round()
        keys = np.column_stack([self.codes[units], bands])
        return np.unique(keys, axis=0, return_inverse=True)[1].ravel()

    def _blocks(self, numbers: Sequence[int]) -> Blocks:
        if self._all:
            units = self._units(numbers)
            return {name: block[units] for name, block in self._all.items()}
        items, filled = [self.items[number] for number in numbers], 0
        count, empty = sum(map(len, items)), self._encode([])
        blocks = {name: np.empty((count, own.shape[1]), np.float32) for name, own in empty.items()}
        with progress("Encoding", len(items), "examples") as bar:
            for start in range(0, len(items), 2 * INPUTS_AT_ONCE):
                part = items[start : start + 2 * INPUTS_AT_ONCE]
                own = slice(filled, filled := filled + sum(map(len, part)))
                for name, block in self._encode(part).items():
                    blocks[name][own] = block
                bar.update(len(part))
        return blocks

    def _fit_head(self, numbers: Sequence[int], penalty: float) -> None:
        if not self.kept:
            targets = self.columns.to_head(self._targets(numbers))
            head, vectors = self.head, self._blocks(numbers)[LAST]
            paired = bool(numbers) and isinstance(self.examples[0].input, tuple)
            if (paired or not self.output.per_label) and len(vectors) >= FEWEST_TO_TRY:
                penalty = min(PENALTIES, key=lambda p: head.tried(self.output, vectors, targets, p))
            self.head = head.fitted(self.output, vectors, targets, penalty)

    def _held_out(self, numbers: Sequence[int]) -> tuple[HeldOut, Blocks]:
        items, blocks = [self.items[number] for number in numbers], self._blocks(numbers)
        base = self.columns.from_head(self.head.logits(blocks, items))
        examples = [self.examples[number] for number in numbers]
        return HeldOut(examples, items, self.columns, base, self._targets(numbers)), blocks

    def _base_loss(self, numbers: Sequence[int]) -> float:
        held = self._held_out(numbers)[0]
        return float(held.losses(held.base).mean())

    def _choose(
        self, learn: Sequence[int], judges: Sequence[int], words: float
    ) -> tuple[Shape, Settings]:
        """Choose the shape of the features, and then the settings."""
        shape, settings = (1.0 if self.output.by_word else 5.0, 0.0), Settings.usual(self.output)
        if len(learn) >= FEWEST_UNITS:  # Words must be whitened.
            shape = shape[0], words
        if self.kept:
            settings = replace(settings, reach=KEPT_REACH, mix=KEPT_MIX)
        if not len(units := self._units(learn)) or not len(self._units(judges)):
            return shape, settings
        held, held_blocks = self._held_out(judges)
        blocks, groups = self._blocks(learn), self._groups(learn)

        def placed(shape: Shape) -> tuple[Units, Features, Floats]:
            features = _features(blocks, groups, shape)
            own = points_of([self.items[number] for number in learn], features.join(blocks))
            targets = self.codes[units], self.values[units]
            stored = Units(own.keys, own.vectors, *targets, units, units[:0], seen=len(learn))
            return stored, features, features.join(held_blocks)

        @cache
        def losses(shape: Shape) -> Floats:
            stored, _, queries = placed(shape)
            near = local_fit(stored, points_of(held.items, queries), settings)
            return held.losses(mix(stored, self.columns, near, held.base, replace(settings, mix=1)))

        if WORDS in blocks:
            shape = best_of(shape, [(shape[0], 0.2), (shape[0], 0.0)], losses)
        if not self.output.by_word:
            shape = best_of(shape, [(1.0, shape[1]), (0.1, shape[1])], losses)
        stored, features, queries = placed(shape)
        settings, estimates = fit_settings(held, stored, queries, settings)
        if not self.kept:  # A user's own model keeps its own scores.
            calibration = held.calibration(held.base, Calibration())
            settings = replace(settings, base_calibration=calibration)
        settings = held.settle(estimates, settings)
        return shape, with_margin(held, stored, features, queries, estimates, settings)


def _features(blocks: Blocks, groups: Ints, shape: Shape) -> Features:
    return Features.fitted(blocks, groups, shape[0], {LAST: 1 - shape[1], WORDS: shape[1]})
