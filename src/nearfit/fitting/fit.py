"""Make a base from the stored examples: train it, choose its settings, and encode the memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

from nearfit.arrays import Weights
from nearfit.base import INPUTS_AT_ONCE, Base
from nearfit.encoders.encoder import LAST, Encoder, Item
from nearfit.encoders.text import TextEncoder
from nearfit.errors import require_torch
from nearfit.estimators.head import Head
from nearfit.estimators.settings import Settings
from nearfit.fitting import held_out
from nearfit.fitting.corpus import Corpus
from nearfit.fitting.estimators import Choice
from nearfit.fitting.names import in_sentences
from nearfit.progress import progress
from nearfit.records import Example, Partial
from nearfit.store.cache import Arrays
from nearfit.tasks.columns import Columns

FIRST_HEAD_UNITS, FIRST_HEAD_PENALTY = 4_000, 1 / 3  # for the head that fine-tuning starts from
FEWEST_TO_TRAIN, FEWEST_TO_TRY = 8, 48
# To a pair or a score, the topic can be all that matters, or only noise. So these are tried.
PENALTIES = (1 / 30, 1 / 3, 10 / 3, 10.0)
WORDS_AFTER_CONTRAST = 0.3  # the usual share of words in the features
KEPT_REACH, KEPT_MIX = 0.7, 0.3  # A user's own model has seen far more than the memory holds.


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
    ) -> None:
        self.encoder, self.head, self.output = encoder, head, columns.output
        self.kept = bool(head.layers)  # A head that comes with its layers stays as it is.
        made = in_sentences(examples, seed) if self.output.by_word and not self.kept else []
        self._dev = list(range(len(examples), len(examples) + len(dev)))
        examples, items = [*examples, *dev, *made], list[Item]()
        self._made = list(range(len(examples) - len(made), len(examples)))
        with progress("Preparing", len(examples), "examples") as bar:
            for start in range(0, len(examples), INPUTS_AT_ONCE):
                part = examples[start : start + INPUTS_AT_ONCE]
                items += encoder.items([example.input for example in part])
                bar.update(len(part))
        self.corpus = Corpus(examples, items, columns, seed)

    def run(
        self, serials: Sequence[int], usable: Sequence[int], frozen: bool, epochs: int | None
    ) -> Fitted:
        """Fit on the `usable` ones among the first examples, which are stored under `serials`."""
        corpus = self.corpus
        usable = [number for number in usable if len(corpus.items[number])]
        learn, held = usable, self._dev
        if not held:
            size = held_out.usual_size(len(usable), self.output.by_word)
            parts = held_out.split([corpus.examples[n] for n in usable], size, corpus.random)
            learn, held = ([usable[n] for n in part] for part in parts)
        late = sorted(set(usable) - set(learn))
        if usable:
            self.encoder = self.encoder.scaled_to([corpus.items[n] for n in corpus.sample(usable)])
        taught = [corpus.examples[number].target for number in [*learn, *self._made]]
        varied = len(set(taught)) > 1 and len(taught) >= FEWEST_TO_TRAIN
        tuning = varied and self.encoder.trainable and not frozen and not self.kept
        choice, pretrained = Choice(corpus, self._usual(tuning), self._made), {}
        if tuning or (hasattr(self.head, "module") and learn):
            pretrained = self._train(choice, learn, held, late, epochs)
            corpus.encode([*range(len(serials)), *self._made], self.encoder.encode)
        else:
            corpus.encode(range(len(corpus.items)), self.encoder.encode)
            self._fit_head(corpus.sample([*learn, *self._made]), self.output.head_penalty)
            choice.judge(self.head, learn, held, calibrate=not self.kept)
            if late:
                self._fit_head(corpus.sample([*usable, *self._made]), self.output.head_penalty)
        found = choice.fitted(usable, late)
        settings = found.settings
        if not self.kept:  # A user's own model keeps its own scores.
            scale = self.output.scale(corpus.values[corpus.units(usable)])
            calibration = replace(settings.base_calibration, scale=scale)
            settings = replace(settings, base_calibration=calibration)
        base = Base(self.output, self.encoder, self.head, found.features, found.global_fit)
        encoded = base.cached(corpus.blocks, corpus.items[: len(serials)])
        return Fitted(base, settings, pretrained, dict(zip(serials, encoded, strict=True)))

    def _usual(self, tuning: bool) -> Settings:
        settings = Settings.usual(self.output)
        if self.kept:
            return replace(settings, reach=KEPT_REACH, mix=KEPT_MIX)
        # A tagger gains from reading in order, however few its examples.
        return replace(settings, global_share=self.output.by_word * (0.5 if tuning else 1.0))

    def _train(
        self,
        choice: Choice,
        learn: Sequence[int],
        held: Sequence[int],
        late: Sequence[int],
        epochs: int | None,
    ) -> Weights:
        require_torch("Fine-tuning the encoder, which --frozen leaves out,")
        from nearfit.training.finetuning import FineTuning

        corpus, taught = self.corpus, [*learn, *self._made]
        if hasattr(self.head, "module"):  # Its loss needs a tag for every word.
            taught = [n for n in taught if not isinstance(corpus.examples[n].target, Partial)]
        corpus.encode(first := corpus.sample(taught, FIRST_HEAD_UNITS), self.encoder.encode)
        self._fit_head(first, FIRST_HEAD_PENALTY)
        examples = corpus.items, [example.target for example in corpus.examples]
        encoder = cast(TextEncoder, self.encoder)
        tuning = FineTuning(encoder, self.head, corpus.columns, examples, corpus.random)
        recipe = tuning.recipe([*taught, *late], epochs)
        tuning.train(taught, recipe)
        self.head = tuning.head()
        if judges := [number for number in held if len(corpus.items[number])]:

            def loss() -> float:
                corpus.encode(judges, tuning.encode)
                found = corpus.held_out(self.head, judges)[0]
                return float(found.losses(found.base).mean())

            tuning.pull_back(loss)
            corpus.encode([*(sample := corpus.sample(learn)), *judges, *self._made], tuning.encode)
        if recipe.contrast:
            choice.settings = replace(choice.settings, words=WORDS_AFTER_CONTRAST)
        if judges:
            # On a whole text, a global fit adds nothing to an encoder that has just been taught.
            choice.judge(self.head, sample, judges, with_global=self.output.by_word, calibrate=True)
            choice.forget()
        if late:
            tuning.finish(late, taught, recipe)
        self.encoder, self.head = tuning.encoder(), tuning.head()
        return tuning.pretrained

    def _fit_head(self, numbers: Sequence[int], penalty: float) -> None:
        if not self.kept:
            corpus, units = self.corpus, self.corpus.marked(numbers)
            targets = corpus.columns.to_head(corpus.targets(units))
            head, vectors = self.head, corpus.of(units, [LAST])[LAST]
            paired = bool(numbers) and isinstance(corpus.examples[0].input, tuple)
            if (paired or not self.output.per_label) and len(vectors) >= FEWEST_TO_TRY:
                penalty = min(PENALTIES, key=lambda p: head.tried(self.output, vectors, targets, p))
            self.head = head.fitted(self.output, vectors, targets, penalty)
