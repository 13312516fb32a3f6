"""Make a base from the stored examples: train it, choose its settings, and encode the memory."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

from nearfit.core.arrays import Floats, Weights
from nearfit.core.errors import require_torch
from nearfit.core.progress import progress
from nearfit.core.records import Example, Input, Partial
from nearfit.encoders.encoder import LAST, Blocks, Encoder, Item
from nearfit.encoders.text import TextEncoder
from nearfit.model.base import INPUTS_AT_ONCE, Base
from nearfit.model.estimator.head import Head
from nearfit.model.estimator.names import Names
from nearfit.model.estimator.settings import Settings, origin_of
from nearfit.model.fields import Fields
from nearfit.model.pool import Pool
from nearfit.model.tasks.columns import Columns
from nearfit.store.cache import Arrays
from nearfit.training import cached, held_out
from nearfit.training.augmentation import in_sentences
from nearfit.training.corpus import Corpus
from nearfit.training.estimators import Learner

FIRST_HEAD_UNITS, FIRST_HEAD_PENALTY = 4_000, 1 / 3  # for the head that fine-tuning starts from
FEWEST_TO_TRAIN, FEWEST_TO_TRY = 8, 48
# To a pair or a score, the topic can be all that matters, or only noise. So these are tried.
PENALTIES = (1 / 30, 1 / 3, 10 / 3, 10.0)


@dataclass(frozen=True)
class Fitted:
    base: Base
    settings: Settings
    pretrained: Weights  # the backbone's weights that training changed, as they were
    encoded: dict[int, Arrays]  # by serial


class Fitting:
    """Examples are referred to by their numbers: the stored ones, the dev ones, then made ones."""

    def __init__(
        self,
        encoder: Encoder,
        head: Head,
        columns: Columns,
        examples: Sequence[Example],
        dev: Sequence[Example],
        seed: int,
        by_name: bool,
        ready: Sequence[Item | None],
    ) -> None:
        """`by_name` says that a label's name is an input like any other.

        `ready` has each example's item, if another output has had it made.
        """
        self._by_name = by_name
        self.encoder, self.head, self.output = encoder, head, columns.output
        self.kept = bool(head.layers)  # A head that comes with its layers stays as it is.
        made = in_sentences(examples, seed) if self.output.by_word and not self.kept else []
        self._dev = list(range(len(examples), len(examples) + len(dev)))
        examples = [*examples, *dev, *made]
        self._made = list(range(len(examples) - len(made), len(examples)))
        items = {number: item for number, item in enumerate(ready) if item is not None}
        missing = [number for number in range(len(examples)) if number not in items]
        with progress("Preparing", len(missing), "examples") as bar:
            for start in range(0, len(missing), INPUTS_AT_ONCE):
                part = missing[start : start + INPUTS_AT_ONCE]
                items |= zip(part, encoder.items([examples[n].input for n in part]), strict=True)
                bar.update(len(part))
        self.corpus = Corpus(examples, [items[n] for n in range(len(examples))], columns, seed)

    def run(
        self,
        serials: Sequence[int],
        usable: Sequence[int],
        frozen: bool,
        epochs: int | None,
        unlabelled: Mapping[int, Input],
        chunks: Iterable[tuple[int, Arrays]] | None,
        pool: Pool,
    ) -> Fitted:
        """Fit on the `usable` ones among the first examples, which are stored under `serials`.

        `chunks` has their blocks, if the encoder is to stay just as it is. `pool` then has those
        of some `unlabelled` inputs.
        """
        corpus, self._unlabelled, self._pool = self.corpus, unlabelled, pool
        usable = [number for number in usable if len(corpus.items[number])]
        if usable and chunks is None:
            self.encoder = self.encoder.scaled_to([corpus.items[n] for n in corpus.sample(usable)])
        taught = [corpus.examples[number].target for number in [*usable, *self._made]]
        varied = len(set(taught)) > 1 and len(taught) >= FEWEST_TO_TRAIN
        tuning = varied and self.encoder.trainable and not frozen and not self.kept
        tuning = tuning or (hasattr(self.head, "module") and bool(usable))
        origin = origin_of(self.output, self.kept, tuning)
        size = held_out.fold_size(len(usable), self.output.by_word)
        splits = (
            [(usable, self._dev)]
            if self._dev
            else held_out.splits(
                corpus.examples,
                usable,
                size,
                corpus.random,
                most=1 if tuning else held_out.most_folds(self.output.by_word),
            )
        )
        late = sorted(set(usable) - set(splits[-1][0])) if splits else []
        self._settings, pretrained = Settings.default(self.output, origin), {}
        # On a whole text, a global fit adds nothing to an encoder that has just been taught.
        with_global = self.output.by_word or not tuning
        learner = Learner(corpus, self._made, with_global, self.encoder.fields)
        if tuning:
            pretrained = self._train(learner, *(splits or [(usable, [])])[0], late, epochs)
            corpus.encode([*range(len(serials)), *self._made], self.encoder.encode)
            self._encode_the_rest(learner, self.encoder.encode)
        else:
            filled = {*cached.fill(corpus, serials, chunks or ())}
            rest = [number for number in range(len(corpus.items)) if number not in filled]
            corpus.encode(rest, self.encoder.encode)
            self._encode_the_rest(learner, self.encoder.encode)
            for number, (learn, held) in enumerate(splits):
                if not number or origin == "trained":
                    sample = corpus.sample([*learn, *self._made])
                    self._fit_head(sample, self.output.head_penalty, learner.weighed(learn))
                    self._score_the_base(held)
                learner.attempt(None if origin == "unused" else self.head, learn, held)
            if late or not splits:
                sample = corpus.sample([*usable, *self._made])
                self._fit_head(sample, self.output.head_penalty, learner.weighed(usable))
        estimators = learner.fitted(usable, late, settings := learner.settled(self._settings))
        settings = replace(settings, fields=estimators.features.fields.weights)
        if not (self.kept or self.output.per_label):  # A user's own model keeps its own scores.
            units = corpus.units(usable)
            scale = corpus.columns.scale(corpus.codes[units], corpus.values[units])
            calibration = replace(settings.base.calibration, scale=scale)
            settings = replace(settings, base=replace(settings.base, calibration=calibration))
        base = Base(self.output, self.encoder, self.head, estimators, self._by_name)
        encoded = base.cached(corpus.blocks, corpus.items[: len(serials)])
        return Fitted(base, settings, pretrained, dict(zip(serials, encoded, strict=True)))

    def _encode_the_rest(
        self, learner: Learner, encode: Callable[[Sequence[Item]], Blocks]
    ) -> None:
        """Give the learner the labels' names and the pool."""

        def blocks(inputs: Sequence[Input]) -> Blocks:
            return encode(self.encoder.items(inputs))

        learner.names = Names().of(self.corpus.columns.labels, blocks) if self._by_name else Names()
        learner.pool = self._pool.of(self._unlabelled, blocks)

    def _base_estimates(self, numbers: Sequence[int]) -> Floats:
        corpus = self.corpus
        blocks, items = corpus.of(corpus.units(numbers)), [corpus.items[n] for n in numbers]
        return corpus.columns.from_head(self.head.logits(blocks, items))

    def _score_the_base(self, held: Sequence[int]) -> None:
        base = self.corpus.held_out(held).of_the_base(self._base_estimates(held), not self.kept)
        self._settings = replace(self._settings, base=base)

    def _train(
        self,
        learner: Learner,
        learn: Sequence[int],
        held: Sequence[int],
        late: Sequence[int],
        epochs: int | None,
    ) -> Weights:
        require_torch("Give --frozen to skip fine-tuning. Fine-tuning")
        from nearfit.training.finetuning.finetuning import FineTuning

        corpus, taught = self.corpus, [*learn, *self._made]
        if hasattr(self.head, "module"):  # Its loss needs a tag for every word.
            taught = [n for n in taught if not isinstance(corpus.examples[n].target, Partial)]
        corpus.encode(first := corpus.sample(taught, FIRST_HEAD_UNITS), self.encoder.encode)
        self._fit_head(first, FIRST_HEAD_PENALTY, Fields())
        examples = corpus.items, [example.target for example in corpus.examples]
        encoder = cast(TextEncoder, self.encoder)
        tuning = FineTuning(encoder, self.head, corpus.columns, examples, corpus.random)
        recipe = tuning.recipe([*taught, *late], epochs)
        tuning.train(taught, recipe)
        self.head = tuning.head()
        if judges := [number for number in held if len(corpus.items[number])]:

            def loss() -> float:
                corpus.encode(judges, tuning.encode)
                return corpus.held_out(judges).loss(self._base_estimates(judges))

            tuning.pull_back(loss)
            corpus.encode([*(sample := corpus.sample(learn)), *judges, *self._made], tuning.encode)
            self._score_the_base(judges)
            self._encode_the_rest(learner, tuning.encode)
            learner.attempt(self.head, sample, judges)
            learner.forget()
        if late:
            tuning.finish(late, taught, recipe)
        self.encoder, self.head = tuning.encoder(), tuning.head()
        return tuning.pretrained

    def _fit_head(self, numbers: Sequence[int], penalty: float, fields: Fields) -> None:
        if not self.kept:
            corpus, units = self.corpus, self.corpus.marked(numbers)
            targets = corpus.columns.to_head(corpus.targets(units))
            head, vectors = self.head, fields.weighed(corpus.of(units, [LAST]))[LAST]
            paired = bool(numbers) and isinstance(corpus.examples[0].input, tuple)
            if (paired or not self.output.per_label) and len(vectors) >= FEWEST_TO_TRY:
                penalty = min(PENALTIES, key=lambda p: head.tried(self.output, vectors, targets, p))
            self.head = head.fitted(self.output, vectors, targets, penalty).reading(fields)
