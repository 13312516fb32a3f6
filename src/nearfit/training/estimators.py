"""Fit what lies between the encoder and an answer: whitening, map, global fit and weights."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np

from nearfit.core.arrays import Floats, Ints, normalize
from nearfit.core.records import Field
from nearfit.encoders.encoder import LAST, WORDS
from nearfit.encoders.ngrams import trigrams
from nearfit.model.base import Estimators
from nearfit.model.estimator import screening
from nearfit.model.estimator.estimator import in_blocks, measured
from nearfit.model.estimator.global_fit import GlobalFit
from nearfit.model.estimator.head import Head
from nearfit.model.estimator.knowledge import Knowledge
from nearfit.model.estimator.label_map import LabelMap
from nearfit.model.estimator.names import Names
from nearfit.model.estimator.ranking import OF_NEIGHBOURS, SIGNALS, Priors, Signals
from nearfit.model.estimator.settings import Settings
from nearfit.model.features import FEWEST_UNITS, Features
from nearfit.model.fields import Fields
from nearfit.model.memory.keys import keys_of
from nearfit.model.memory.totals import Totals
from nearfit.model.memory.units import Units
from nearfit.model.pool import Pool
from nearfit.model.tasks.columns import PADDING, Columns
from nearfit.training.corpus import Corpus, groups
from nearfit.training.fields import weigh
from nearfit.training.held_out import FOLDS
from nearfit.training.scoring import least_for_words
from nearfit.training.trainer import Trainer

MOST_UNITS = 300_000  # that the global fit is trained on
MOST_FOR_WHITENING = 20_000  # units, and as many names
FEWEST_UNITS_TO_TRAIN = 100  # With fewer, the global fit adds nothing to the map.
FEWEST_FOR_FAST = 80  # examples. Fewer cannot show when the words alone go wrong.
WORDS_SHARE = 0.3  # in a cosine. The words out of context keep what the last layer blurs.
# Of the whitening. A text's vector is made for cosines as it is; other vectors need more change.
SHRINK_FOR_TEXTS, SHRINK = 8.0, 1.0


@dataclass(frozen=True)
class Trial:
    """What the estimator measured for some examples that it was fitted without."""

    numbers: Sequence[int]
    signals: Signals  # of the units that were searched for
    of_words: Signals | None  # the same from the words alone, for `fast`
    screened: tuple[Floats, Floats] | None  # for a tagger: its prior, and each word's share
    with_pool: Signals | None


class Learner:
    """Try the estimator on held-out examples, settle its weights, and then fit it on all."""

    def __init__(
        self, corpus: Corpus, made: Sequence[int], with_global: bool, fields: Sequence[Field]
    ) -> None:
        """`made` are examples that teach, but are not in the memory."""
        self.corpus, self.names, self._made = corpus, Names(), list(made)
        self.pool = Pool()
        self._with_global, self._trials = with_global, list[Trial]()
        self._trainer: Trainer | None = None
        self._taught: list[int] = []
        self._fields, self._weighed_by = Fields(fields), list[int]([-1])

    def weighed(self, numbers: Sequence[int]) -> Fields:
        """Weigh a record's fields by these examples."""
        if self._weighed_by != list(numbers):
            self._fields = weigh(self.corpus, numbers, self._fields.fields)
            self._weighed_by = list(numbers)
        return self._fields

    def attempt(self, head: Head | None, learn: Sequence[int], held: Sequence[int]) -> None:
        """Neither the encoder nor the `head`, if it is used, may have been taught those `held`."""
        corpus, output = self.corpus, self.corpus.output
        if not len(corpus.marked(learn)) or not len(units := corpus.units(held)):
            return
        global_fit, blocks = self._trained(learn, held), corpus.of(units)
        features = self._features([*(sample := corpus.sample(learn)), *self._made])
        known = self._placed(features, sample, corpus.random, global_fit, head)
        items, columns = [corpus.items[n] for n in held], known.columns
        inputs = self._fields.wording([corpus.examples[n].input for n in held])
        weighed = self._fields.weighed(blocks)
        priors = Priors(
            columns.from_head(head.logits(blocks, items)) if head else None,
            columns.from_global(global_fit.estimate(output, weighed, inputs, items))
            if global_fit
            else None,
            trigrams(inputs) if known.names else None,
        )
        queries, screened, of_words = features.join(blocks), None, None
        if output.by_word and priors.global_fit is not None:
            screened = priors.global_fit, screening.shares_by_prior(priors.global_fit)
            queries, priors = queries[asked := np.flatnonzero(screened[1])], priors.of(asked)
        enough = len(learn) + len(held) >= FEWEST_FOR_FAST
        if enough and WORDS in features.shares and output.labels_inputs:
            first, share = features.tail(WORDS)
            words = known.narrowed(first, share)
            of_words = _measured(words, normalize(queries[:, first:]), Priors())
        signals, with_pool = _measured(known, queries, priors), None
        if self._pool_can_teach:
            features = features.with_pool(self.pool, columns.count)
            # It takes no random numbers from the rest, so a pool that is dropped changes nothing.
            known = self._placed(features, sample, deepcopy(corpus.random), global_fit, head)
            with_pool = _measured(known, features.join(blocks), priors)
        self._trials.append(Trial(held, signals, of_words, screened, with_pool))

    @property
    def _pool_can_teach(self) -> bool:
        return self.pool.can_teach(self.corpus.columns.count, len(self.corpus.examples))

    def settled(self, start: Settings) -> Settings:
        """Give the settings that the trials support. With none, they stay as they are."""
        units = len(self.corpus.marked(range(len(self.corpus.examples) - len(self._made))))
        default = Settings.default(self.corpus.output, start.origin, units)
        start = replace(start, pool=self._pool_untried(start))
        if not (trials := self._trials):
            untried = not start.held_out and self.corpus.output.by_word
            return (
                replace(start, single=default.single, shared=default.shared) if untried else start
            )
        held = self.corpus.held_out([number for trial in trials for number in trial.numbers])
        signals, screened = _joined([trial.signals for trial in trials]), None
        if parts := [trial.screened for trial in trials if trial.screened]:
            screened = np.concatenate([p[0] for p in parts]), np.concatenate([p[1] for p in parts])
        single, estimates = held.ranked(signals, default.single, SIGNALS, screened)
        if parts_with_pool := [trial.with_pool for trial in trials if trial.with_pool]:
            with_pool = _joined(parts_with_pool)
            scorer, its_estimates = held.ranked(with_pool, default.single, SIGNALS)
            if held.is_better(its_estimates, estimates):
                signals, single, estimates = with_pool, scorer, its_estimates
            else:
                start = replace(start, pool="hurts")
        others = [name for name in SIGNALS if name not in OF_NEIGHBOURS]
        shared = held.ranked(signals, default.shared, others, screened)[0]
        settings = replace(start, single=single, shared=shared, held_out=len(held.examples))
        if len(of_words := [trial.of_words for trial in trials if trial.of_words]) < len(trials):
            return replace(settings, words=None)
        frozen = Settings.default(self.corpus.output, "unused").single
        words, quick = held.ranked(_joined(of_words), frozen, SIGNALS)
        least = least_for_words(held, held.answers(quick, words.calibration), estimates, single)
        return replace(settings, words=words, words_from=least)

    def _pool_untried(self, start: Settings) -> str:
        """Say what becomes of the pool, unless the trials speak against it."""
        if start.held_out and not self._trials and self.pool.can_teach(0, 0):
            return start.pool  # The weights stay, and were fitted with that choice.
        return "used" if self._pool_can_teach else "small" if len(self.pool.ids) else ""

    def forget(self) -> None:
        """Drop the global fit that was tried, since the blocks have changed."""
        self._trainer = None

    def fitted(self, numbers: Sequence[int], late: Sequence[int], settings: Settings) -> Estimators:
        """`late` are those of these examples that the last trial was fitted without."""
        # What is taught last is learnt less well. So if that is much, and training is quick, it
        # starts again.
        if len(late) * (FOLDS + 1) > len(numbers) and not self.corpus.output.by_word:
            self._trainer = None
        if self._trainer and late:
            self._trainer.finish(late, self._taught)
        global_fit = self._trainer.fitted() if self._trainer else self._trained(numbers)
        self._trainer = None
        features = self._features([*(sample := self.corpus.sample(numbers)), *self._made])
        if settings.pool == "used":
            features = features.with_pool(self.pool, self.corpus.columns.count)
        known = self._placed(features, sample, self.corpus.random)
        return Estimators(features, known.label_map, global_fit, self.names, self.pool)

    def _trained(self, numbers: Sequence[int], later: Sequence[int] = ()) -> GlobalFit | None:
        corpus, fields, self._trainer = self.corpus, self.weighed(numbers), None
        self._taught = corpus.sample(numbers, MOST_UNITS) + self._made
        units = corpus.marked([*self._taught, *later])
        if not self._with_global or len(units) < FEWEST_UNITS_TO_TRAIN:
            return None
        if not groups(corpus.codes[units], corpus.values[units]).any():
            return None
        self._trainer = Trainer(corpus, [*self._taught, *later], fields)
        self._trainer.teach(self._taught)
        return self._trainer.fitted()

    def _placed(
        self,
        features: Features,
        numbers: Sequence[int],
        random: np.random.Generator,
        global_fit: GlobalFit | None = None,
        head: Head | None = None,
    ) -> Knowledge:
        """Make a memory of these examples, and fit the map to it."""
        corpus, labels, units = self.corpus, self.corpus.columns.labels, self.corpus.units(numbers)
        vectors = np.empty((len(units), features.width), np.float32)
        for part in np.array_split(np.arange(len(units)), len(units) // 4096 + 1):
            vectors[part] = features.join(corpus.of(units[part], features.shares))
        marked = corpus.output.marked(values := corpus.values[units])
        keys = keys_of(range(len(numbers)), [len(corpus.items[number]) for number in numbers])
        stored = Units(keys, vectors, corpus.codes[units], values, units, np.flatnonzero(~marked))
        totals = Totals.empty(features.width).with_units(vectors, stored.codes, marked.nonzero()[0])
        columns = Columns(
            corpus.output,
            labels,
            head.codes if head else (),
            global_fit.codes if global_fit else (),
        )
        known = Knowledge(
            stored,
            columns,
            stored,
            totals,
            self.names.placed(features.join) if self.names.blocks else None,
        )
        owners = columns.of(stored.codes)
        members, places = np.nonzero((owners < columns.count) & marked[:, None])
        if not corpus.output.per_label or len(members) < FEWEST_UNITS:
            return known
        width = features.width_of(LAST)
        sums = known.sums(np.arange(columns.count))[:, :width]
        label_map = LabelMap.fitted(vectors[members, :width], owners[members, places], sums, random)
        return replace(known, label_map=label_map)

    def _features(self, numbers: Sequence[int]) -> Features:
        corpus, by_word = self.corpus, self.corpus.output.by_word
        units = corpus.marked(numbers)
        # Words need whitening, but only they hold the symbols that the tokenizer lacks.
        synonyms = len(self.names.ids) - len(self.names.starts)
        wanted = len(units) + synonyms >= FEWEST_UNITS or any(
            corpus.items[n].unknown for n in numbers
        )
        words = WORDS_SHARE * (wanted and not by_word)
        shares, units = (
            {LAST: 1 - words, WORDS: words},
            units[:: len(units) // MOST_FOR_WHITENING + 1],
        )
        blocks = corpus.of(units, filter(shares.get, shares))
        codes, values = corpus.codes[units], corpus.values[units]
        if self.names.blocks and (len(units) or synonyms):
            ids = np.array(self.names.ids)
            rows = np.flatnonzero(ids % (len(ids) // MOST_FOR_WHITENING + 1) == 0)  # whole labels
            named = np.full((len(rows), codes.shape[1]), PADDING)
            named[:, 0] = ids[rows]
            blocks = {n: np.concatenate([b, self.names.blocks[n][rows]]) for n, b in blocks.items()}
            codes, values = np.concatenate([codes, named]), np.append(values, np.ones(len(named)))
        shrink = SHRINK_FOR_TEXTS if WORDS in corpus.blocks and not by_word else SHRINK
        return Features.fitted(blocks, groups(codes, values), shrink, shares, self._fields)


def _measured(known: Knowledge, queries: Floats, priors: Priors) -> Signals:
    def of_block(block: Ints) -> Signals:
        return measured(known, queries[block], priors.of(block))[0]

    return _joined(in_blocks(len(queries), of_block))


def _joined(parts: Sequence[Signals]) -> Signals:
    arrays = zip(*((part.shortlist, part.values, part.offsets) for part in parts), strict=True)
    shortlist, values, offsets = map(np.concatenate, arrays)
    return Signals(shortlist, values, offsets, parts[0].count)
