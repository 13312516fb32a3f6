"""The steps of a renewal, which fits the estimators again on the memory's cached blocks."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from nearfit.core.plan import Plan
from nearfit.core.records import Example, Input
from nearfit.encoders.encoder import Item
from nearfit.model.base import Base
from nearfit.model.estimator.settings import Settings
from nearfit.model.memory.blocks import stored_blocks
from nearfit.model.predict import from_blocks
from nearfit.model.snapshot import Snapshot
from nearfit.store.bases import BaseRecord, Renewal
from nearfit.store.cache import Cache
from nearfit.store.examples import Store
from nearfit.training import cached, held_out
from nearfit.training.augmentation import in_sentences
from nearfit.training.corpus import Corpus
from nearfit.training.estimators import Learner
from nearfit.training.held_out import Split


@dataclass(frozen=True)
class TrainingSet:
    """Examples are referred to by their numbers: the stored ones, the dev ones, then made ones."""

    corpus: Corpus
    serials: list[int]  # of the stored ones
    usable: list[int]
    unseen: list[int]  # those of them that the base was not trained on
    dev: list[int]
    made: list[int]
    unlabelled: dict[int, Input]
    repeats: float  # as in `Settings`
    record: Renewal  # of the moment at which it was read, as yet with no settings


def agreement_of(store: Store) -> float:
    """Give the chance that a stored input, when it comes again, has the stored answer."""
    if not (older := store.repeated()):
        return 1.0
    newest = store.serials_of([*store.identical_to([*older.values()]).values()])
    examples = dict(sorted((older | store.by_serial(newest)).items()))
    serials = np.array(list(examples))
    times = store.timeline().of(serials, serials)
    return held_out.agreement(list(examples.values()), times.tolist())


def read_training_set(
    base: Base,
    record: BaseRecord,
    store: Store,
    cache: Cache,
    dev: Sequence[Example] = (),
    seed: int = 0,
) -> TrainingSet:
    with store.reading():
        clock, columns = store.clock, base.columns(store.labels.read())
        stored, restored = store.visible(clock), store.seen_before(record.clock)
        moment = Renewal(clock, store.for_output("").count(), store.history.last, clock, {})
        repeats, unlabelled = agreement_of(store), store.pool.read()
    serials, examples = list(stored), list(stored.values())
    made = in_sentences(examples, seed) if base.output.by_word and record.trained else []
    more = [*dev, *made]
    items = _units(base, examples) + base.encoder.items([example.input for example in more])
    corpus = Corpus(examples + more, items, columns, seed)
    usable = cached.fill(corpus, serials, stored_blocks(base, store, cache, 0, clock, {}))
    corpus.encode(others := list(range(len(examples), len(items))), base.encoder.encode)
    unseen = [n for n in usable if serials[n] > record.clock and serials[n] not in restored]
    parts = others[: len(dev)], others[len(dev) :]
    return TrainingSet(corpus, serials, usable, unseen, *parts, unlabelled, repeats, moment)


def _units(base: Base, examples: Sequence[Example]) -> list[Item]:
    """Only words need the tokenizer for that."""
    if not base.output.by_word:
        return [Item()] * len(examples)
    pages = (examples[start : start + 1000] for start in range(0, len(examples), 1000))
    items = (item for page in pages for item in base.encoder.items([e.input for e in page]))
    return [replace(item, windows=()) for item in items]


def held_out_splits(data: TrainingSet, settings: Settings) -> list[Split]:
    """Hold out examples that the base has not seen, if enough to stand for all."""
    corpus, by_word = data.corpus, data.corpus.output.by_word
    if not corpus.columns.count:
        return []
    size = held_out.fold_size(len(data.usable), by_word)
    candidates = data.unseen if settings.origin == "trained" else data.usable
    splits = held_out.splits(
        corpus.examples,
        data.usable,
        min(size, len(candidates) // 2),
        corpus.random,
        candidates,
        held_out.most_folds(by_word),
    )
    enough = min(size, held_out.ENOUGH) // 2
    return splits if sum(len(held) for _, held in splits) >= enough else []


def are_corrections(data: TrainingSet, snapshot: Snapshot, latest: Renewal) -> bool:
    """Say whether the examples since the latest fit were picked for being answered wrongly.

    They would then make the model seem worse than it is. It shows in that fit being right about
    them less than half as often as its scores say.
    """
    corpus = data.corpus
    new = [number for number in data.usable if data.serials[number] > latest.clock]
    labelled = corpus.output.per_label and snapshot.view.columns.count
    if not (snapshot.settings.held_out and labelled and 0 < len(new) <= latest.examples):
        return False
    asked = corpus.sample(new, held_out.MOST)
    before = snapshot.without([data.serials[number] for number in new])
    examples, items = [corpus.examples[n] for n in asked], [corpus.items[n] for n in asked]
    inputs, blocks = [example.input for example in examples], corpus.of(corpus.units(asked))
    answers = from_blocks(before, inputs, items, blocks, Plan(evidence=0))[0]
    right = sum(a.target == e.target for a, e in zip(answers, examples, strict=True))
    return 2 * right < sum(answer.score or 0 for answer in answers)


def refitted(
    data: TrainingSet, base: Base, settings: Settings, splits: Sequence[Split]
) -> tuple[Base, Renewal]:
    """Fit the estimators on all examples. With no `splits`, the settings stay as they are."""
    learner = Learner(data.corpus, data.made, with_global=True, fields=base.encoder.fields)
    learner.names = base.names(data.corpus.columns.labels, renamed=True)
    learner.pool = base.pool(data.unlabelled)
    for learn, held in splits:
        learner.attempt(None if settings.origin == "unused" else base.head, learn, held)
    late = sorted(set(data.usable) - set(splits[-1][0])) if splits else []
    settings = replace(learner.settled(settings), repeats=data.repeats)
    base = replace(base, estimators=learner.fitted(data.usable, late, settings))
    settings = replace(settings, fields=base.features.fields.weights)
    return base, replace(data.record, settings=asdict(settings))
