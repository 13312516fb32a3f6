"""Make a base from the stored examples: train it, choose its settings, and encode the memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import torch
from torch import Tensor

from nearfit.adapt import held_out
from nearfit.adapt.bank import Bank
from nearfit.adapt.choosing import Jury, best_of, fit_settings
from nearfit.adapt.local import blend, local_fit
from nearfit.adapt.memory import INPUTS_AT_ONCE, Encoded, split_rows
from nearfit.adapt.newcomers import wording
from nearfit.adapt.points import points_of
from nearfit.adapt.settings import Settings
from nearfit.encoders.batches import Item
from nearfit.encoders.encoder import Encoder
from nearfit.progress import progress
from nearfit.records import Example, Schema
from nearfit.store.labels import Labels
from nearfit.tasks import OUTPUTS
from nearfit.tasks.columns import Columns, all_codes, coded
from nearfit.tasks.head import Head, HeadShape
from nearfit.tasks.network import HEADS, Network
from nearfit.tasks.output import Calibration
from nearfit.tasks.scores import scale_of
from nearfit.tasks.space import FEWEST_ROWS, Space
from nearfit.tasks.training import Recipe, lessons_of, pull_back, train

SAMPLE_ROWS = 40_000  # enough to fit a head or a space, or to stand for the memory
FIRST_HEAD_ROWS = 4_000  # for the head that fine-tuning starts from
FEWEST_TO_TRAIN, FEWEST_TO_TRY = 8, 48
FEWEST_TO_CONTRAST = 1000  # examples that a late one needs beside it, to meet others of its class
FREEDOM = {"class": 30.0, "entities": 10.0, "multilabel": 10.0, "score": 2.0}  # of a frozen head
# To a pair or a score, the topic can be all that matters, or only noise. So these are tried.
FREEDOMS = (30.0, 3.0, 0.3, 0.1)
WORDS, WORDS_AFTER_CONTRAST = 0.5, 0.3  # the usual share of words in the space
KEPT_REACH, KEPT_MIX = 0.7, 0.3  # A user's own model has seen far more than the memory holds.


@dataclass(frozen=True)
class Fitted:
    network: Network
    settings: Settings
    pretrained: dict[str, Tensor]  # the encoder's weights that training changed, as they were
    encoded: dict[int, Encoded]  # by serial


class Fitting:
    """Examples are referred to by their numbers; dev examples come after the stored ones."""

    def __init__(
        self,
        schema: Schema,
        encoder: Encoder,
        kept: Head | None,
        labels: Labels,
        examples: Sequence[Example],
        seed: int,
        kind: str = "linear",
    ) -> None:
        output, length = OUTPUTS[schema.task], (schema.kind, schema.task) == ("text", "score")
        shape = HeadShape(all_codes(output, labels), kind=kind, length=length)
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            head = kept or HEADS[kind](encoder.width, shape)
        self.network = Network(schema, encoder, head, Space(encoder.width))
        self.columns = Columns(output, labels, head.shape.codes, self.network.device)
        self.output, self.kept, self.examples = output, kept is not None, examples
        self.random = np.random.default_rng(seed)
        self.items: list[Item] = []
        with progress("Preparing", len(examples), "examples") as bar:
            for start in range(0, len(examples), INPUTS_AT_ONCE):
                part = examples[start : start + INPUTS_AT_ONCE]
                self.items += self.network.items([example.input for example in part])
                bar.update(len(part))
        self.starts = np.cumsum([0, *map(len, self.items)])
        rows = coded(
            output, [e.target for e in examples], [i.spans for i in self.items], labels.ids
        )
        self.codes, self.values = (torch.from_numpy(part).to(self.network.device) for part in rows)
        self._views: Tensor | None = None  # of all rows, while the encoder stays as it is

    def run(
        self, serials: Sequence[int], usable: Sequence[int], frozen: bool, epochs: int | None
    ) -> Fitted:
        """Fit on the `usable` ones among the first examples, which are stored under `serials`."""
        stored = len(serials)
        network, usable = self.network, [n for n in usable if len(self.items[n])]
        learn, held = usable, list(range(stored, len(self.examples)))
        if not held:
            size = held_out.usual_size(len(usable), self.output.by_word)
            parts = held_out.split([self.examples[n] for n in usable], size, self.random)
            learn, held = ([usable[n] for n in part] for part in parts)
        if usable:
            network.encoder.observe([self.items[n] for n in self._sample(usable)])
        varied = len({self.examples[n].target for n in learn}) > 1 and len(learn) >= FEWEST_TO_TRAIN
        tuning = varied and network.tunable and not frozen and not self.kept
        late = sorted(set(usable) - set(learn))
        pretrained, words = {}, WORDS
        if tuning:
            weights = network.encoder.state_dict().items()
            pretrained = {
                k: v.cpu().clone() for k, v in weights if not k.endswith("embeddings.words")
            }
        if training := tuning or (network.head.reads_in_order and bool(learn)):
            recipe = Recipe.suited(network, [self.items[n] for n in usable], epochs)
            self._fit_head(self._sample(learn, FIRST_HEAD_ROWS), recipe.freedom)
            self._train(learn, recipe, "Training")
            words = WORDS_AFTER_CONTRAST if recipe.contrast else WORDS
            if pretrained and (judges := [n for n in held if len(self.items[n])]):
                pull_back(network.encoder, pretrained, lambda: self._base_loss(judges))
        else:
            self._views = self._read(range(len(self.items)), rough=False)
            self._fit_head(self._sample(learn), FREEDOM[self.output.task])
        shape, settings = self._choose(self._sample(learn), held, words)
        if training:
            if late:  # The held-out examples are taught last, among some of the others.
                count = max(len(late), FEWEST_TO_CONTRAST * recipe.contrast)
                others = self.random.permutation(learn)[:count].tolist()
                self._train(
                    late + others, replace(recipe, epochs=2, rate=recipe.rate / 3), "Finishing"
                )
            self._views = self._read(range(stored), rough=False)
        elif late:
            self._fit_head(self._sample(usable), FREEDOM[self.output.task])
        sample = self._sample(usable)
        network.space = Space.fitted(self._read(sample), self._groups(sample), *shape)
        if not self.output.per_label and not self.kept:
            scale = scale_of(self.values[self._rows(usable)])
            settings = replace(
                settings, base_calibration=replace(settings.base_calibration, scale=scale)
            )
        encoded = dict(zip(serials, self._encoded(stored), strict=True))
        return Fitted(network, settings, pretrained, encoded)

    def _sample(self, numbers: Sequence[int], rows: int = SAMPLE_ROWS) -> list[int]:
        order = self.random.permutation(np.array(numbers, dtype=int))
        before = np.cumsum(sizes := np.diff(self.starts)[order]) - sizes
        return np.sort(order[before < rows]).tolist()

    def _rows(self, numbers: Sequence[int]) -> Tensor:
        rows = [row for n in numbers for row in range(self.starts[n], self.starts[n + 1])]
        return torch.tensor(rows, dtype=torch.long, device=self.network.device)

    def _targets(self, rows: Tensor) -> Tensor:
        return self.columns.dense(self.codes[rows], self.values[rows])

    def _groups(self, numbers: Sequence[int]) -> Tensor:
        """Number the rows by their targets. Scores are grouped by tenths of their range."""
        rows = self._rows(numbers)
        if not len(rows):
            return rows
        values = self.values[rows] - self.values[rows].min()
        bands = (10 * values / values.max().clamp(min=1e-30)).round()
        return torch.cat([self.codes[rows], bands[:, None].int()], 1).unique(
            dim=0, return_inverse=True
        )[1]

    def _read(self, numbers: Sequence[int], rough: bool = True) -> Tensor:
        if self._views is not None:
            return self._views[self._rows(numbers)]
        items, filled = [self.items[number] for number in numbers], 0
        views = torch.zeros(0, 1, self.network.encoder.width, device=self.network.device)
        if not items:  # The space of a model with no examples still needs its shape.
            return self.network.read(self.network.items(["a"])).views[:0]
        with progress("Encoding", len(items), "examples") as bar:
            for start in range(0, len(items), 4 * INPUTS_AT_ONCE):
                part = self.network.read(items[start : start + 4 * INPUTS_AT_ONCE], rough).views
                if not start:
                    views = part.new_empty(sum(map(len, items)), *part.shape[1:])
                views[filled : filled + len(part)] = part
                filled += len(part)
                bar.update(min(4 * INPUTS_AT_ONCE, len(items) - start))
        return views

    def _encoded(self, stored: int) -> list[Encoded]:
        encoded: list[Encoded] = []
        assert self._views is not None
        for start in range(0, stored, INPUTS_AT_ONCE):
            end = min(stored, start + INPUTS_AT_ONCE)
            vectors = self.network.space(self._views[self.starts[start] : self.starts[end]])
            encoded += split_rows(vectors, [item.spans for item in self.items[start:end]])
        return encoded

    def _fit_head(self, numbers: Sequence[int], freedom: float) -> None:
        if not self.kept:
            targets = self.columns.to_head(self._targets(self._rows(numbers)))
            head, rows = self.network.head, self._read(numbers)[:, 0]
            if (self.network.paired or not self.output.per_label) and len(rows) >= FEWEST_TO_TRY:
                freedom = min(FREEDOMS, key=lambda f: head.tried(self.output, rows, targets, f))
            head.fit(self.output, rows, targets, freedom)

    def _train(self, numbers: Sequence[int], recipe: Recipe, title: str) -> None:
        targets = [self.examples[number].target for number in numbers]
        items = [self.items[number] for number in numbers]
        if recipe.contrast:  # A class's name is one more example of it.
            names = sorted(set(map(str, targets)))
            items += self.network.items([wording(name) for name in names])
            targets += names
        steps = recipe.steps(self.network, lessons_of(self.columns, items, targets), self.random)
        with progress(title, len(steps), "steps") as bar:
            train(self.network, self.columns, steps, recipe, self.random, bar.update)

    def _jury(self, held: Sequence[int]) -> tuple[Jury, Tensor]:
        """Give the examples as a jury, and their views."""
        items = [self.items[number] for number in held]
        reading = self.network.read(items, rough=self._views is None)
        base, targets = self.columns.from_head(reading.logits), self._targets(self._rows(held))
        examples = [self.examples[number] for number in held]
        return Jury(examples, items, self.columns, base, targets), reading.views

    def _base_loss(self, held: Sequence[int]) -> float:
        jury = self._jury(held)[0]
        return float(jury.losses(jury.base).mean())

    def _choose(
        self, learn: Sequence[int], held: Sequence[int], words: float
    ) -> tuple[tuple[float, float], Settings]:
        """Choose the space's shrinkage and the share of words in it, and then the settings."""
        shape, settings = (1.0 if self.output.by_word else 5.0, 0.0), Settings.usual(self.output)
        if not self.output.by_word and len(learn) >= FEWEST_ROWS:  # Words must be whitened.
            shape = shape[0], words
        if self.kept:
            settings = replace(settings, reach=KEPT_REACH, mix=KEPT_MIX)
        if not len(rows := self._rows(learn)) or not len(self._rows(held)):
            return shape, settings
        jury, held_views = self._jury(held)
        base, views, groups = jury.base, self._read(learn), self._groups(learn)

        def placed(shape: tuple[float, float]) -> tuple[Bank, Tensor]:
            space = Space.fitted(views, groups, *shape)
            own = points_of([self.items[number] for number in learn], space(views))
            targets = self.codes[rows], self.values[rows]
            bank = Bank(own.keys, own.vectors, *targets, rows, rows[:0], seen=len(learn))
            return bank, space(held_views)

        @cache
        def losses(shape: tuple[float, float]) -> Tensor:
            bank, queries = placed(shape)
            near = local_fit(bank, points_of(jury.items, queries), settings)
            return jury.losses(blend(bank, self.columns, near, base, replace(settings, mix=1.0)))

        if views.shape[1] > 1:
            shape = best_of(shape, [(shape[0], 0.2), (shape[0], 0.0)], losses)
        if not self.output.by_word:
            shape = best_of(shape, [(1.0, shape[1]), (0.1, shape[1])], losses)
        settings, estimates = fit_settings(jury, *placed(shape), settings)
        if not self.kept:  # A user's own model keeps its own scores.
            settings = replace(settings, base_calibration=jury.calibration(base, Calibration()))
        return shape, jury.settle(estimates, settings)
