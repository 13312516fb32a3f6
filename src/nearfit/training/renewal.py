"""Fit the estimators and their settings again, on the memory's cached blocks."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial

import numpy as np

from nearfit.core.plan import Plan
from nearfit.core.records import Example
from nearfit.encoders.encoder import HEAD, INNER, LAST, WORDS, Item
from nearfit.model.base import Base
from nearfit.model.estimator.settings import Settings
from nearfit.model.memory.blocks import stored_blocks
from nearfit.model.memory.keys import keys_of
from nearfit.model.predict import from_blocks
from nearfit.model.snapshot import Snapshot
from nearfit.store.bases import (
    BaseRecord,
    Renewal,
    read_bases,
    read_postponement,
    write_bases,
    write_postponement,
)
from nearfit.store.cache import UNIT_BITS, Cache
from nearfit.store.examples import Store
from nearfit.store.history import Change
from nearfit.store.timeline import Timeline
from nearfit.training import held_out
from nearfit.training.augmentation import in_sentences
from nearfit.training.corpus import Corpus
from nearfit.training.estimators import Learner
from nearfit.training.held_out import Split

GROWTH, FEWEST_NEW = 0.3, 32  # the share and number of examples that are new, for one to be due
NOTABLE = 0.02  # of its examples


def is_due(store: Store, record: BaseRecord) -> bool:
    latest = record.latest
    mark = max(FEWEST_NEW, GROWTH * latest.examples)
    # The clock is quicker to read than a count, and is never behind it.
    if store.clock - latest.clock < mark or store.count(latest.clock) < mark:
        return False
    return store.clock >= read_postponement(store.db).get(latest.name, 0)


def postpone(store: Store, record: BaseRecord) -> int:
    """After a renewal has failed, wait as long for the next. Gives that many examples."""
    wait = max(FEWEST_NEW, int(GROWTH * store.count()))
    write_postponement(store.db, record.latest.name, store.clock + wait)
    return wait


def holds_erased(store: Store, base: BaseRecord, renewal: Renewal, erasure: int) -> bool:
    """Say whether a renewal saw an example that a change erased, and that its base did not."""
    saw = partial(store.history.gone_but_seen, erasure)
    return bool(saw(renewal.clock) - saw(base.clock))


def holds_undone(base: BaseRecord, renewal: Renewal, undone: Change) -> bool:
    """Say whether a renewal owes much to a change. A small share is not worth a new one."""
    notable = renewal.change == undone.number or undone.size >= NOTABLE * renewal.examples
    return notable and undone.size > 0 and base.clock < undone.clock <= renewal.clock


def is_outdated(store: Store, base: BaseRecord, renewal: Renewal) -> bool:
    """Say whether what it learnt was erased or undone while it was being fitted."""
    history = store.history
    return any(
        holds_erased(store, base, renewal, change.number)
        if change.kind != "undo"
        else holds_undone(base, renewal, history.change(change.details["undoes"]))
        for change in history.after(renewal.change, "remove", "withdraw", "undo")
    )


def agreement_of(store: Store) -> float:
    """Give the chance that a stored input, when it comes again, has the stored answer."""
    if not (older := store.repeated()):
        return 1.0
    twins = store.identical([example.input for example in older.values()], store.clock)
    newest = store.serials_of([example.id for example in twins.values()], [])
    examples = dict(sorted((older | store.by_serial(newest)).items()))
    serials = np.array(list(examples))
    times = Timeline.read(store.db, bool(store.schema.time_column)).of(serials, serials)
    return held_out.agreement(list(examples.values()), times.tolist())


def drop_renewals(store: Store, outdated: Callable[[BaseRecord, Renewal], bool]) -> None:
    bases = read_bases(store.db)
    kept = [replace(b, renewals=[r for r in b.renewals if not outdated(b, r)]) for b in bases]
    if kept != bases:
        write_bases(store.db, kept)


@dataclass(frozen=True)
class Renewed:
    base: Base
    record: Renewal


class Renewing:
    """Examples are referred to by their numbers: the stored ones, the dev ones, then made ones."""

    def __init__(
        self,
        base: Base,
        record: BaseRecord,
        settings: Settings,
        store: Store,
        cache: Cache,
        dev: Sequence[Example] = (),
        seed: int = 0,
    ) -> None:
        with store.db.reading():
            self.clock, columns = store.clock, base.columns(store.labels.read())
            stored, self._count = store.visible(self.clock), store.count()
            self._change, self._restored = store.history.last, store.seen_before(record.clock)
            self._repeats = agreement_of(store)
        self._base, self._record, self.serials = base, record, list(stored)
        self._settings = settings
        examples = list(stored.values())
        made = in_sentences(examples, seed) if base.output.by_word and record.trained else []
        more = [*dev, *made]
        self.dev = list(range(len(examples), len(examples) + len(dev)))
        self._made = list(range(len(examples) + len(dev), len(examples) + len(more)))
        items = self._items(examples) + base.encoder.items([example.input for example in more])
        self.corpus = corpus = Corpus(examples + more, items, columns, seed)
        keys = keys_of(self.serials, [*map(len, items[: len(examples)])])
        found = np.zeros(len(keys), dtype=bool)
        for _, cached in stored_blocks(base, store, cache, 0, self.clock, {}) if len(keys) else ():
            units = keys.searchsorted(cached["keys"]).clip(max=len(keys) - 1)
            wanted = keys[units] == cached["keys"]
            names = (name for name in (LAST, INNER, WORDS, HEAD) if name in cached)
            corpus.put(units[wanted], {name: cached[name][wanted] for name in names})
            found[units[wanted]] = True
        corpus.encode([*self.dev, *self._made], base.encoder.encode)
        # Some may have been removed meanwhile.
        whole_ones = set((keys[found] >> UNIT_BITS).tolist())
        self.usable = [number for number, serial in enumerate(stored) if serial in whole_ones]
        self._learner = Learner(corpus, self._made, with_global=True)
        self._learner.names = base.names(columns.labels, renamed=True)

    def _items(self, examples: Sequence[Example]) -> list[Item]:
        """Give each example's units. Only words need the tokenizer for that."""
        if not self._base.output.by_word:
            return [Item()] * len(examples)
        lots = (examples[start : start + 1000] for start in range(0, len(examples), 1000))
        items = (item for lot in lots for item in self._base.encoder.items([e.input for e in lot]))
        return [replace(item, windows=()) for item in items]

    def splits(self) -> list[Split]:
        """Hold out examples that the base has not seen, if enough to stand for all."""
        if not self.corpus.columns.count:
            return []
        record, restored, serials = self._record, self._restored, self.serials
        unseen, corpus = self.usable, self.corpus
        size = held_out.fold_size(len(unseen), self._base.output.by_word)
        if self._settings.origin == "trained":
            unseen = [n for n in unseen if serials[n] > record.clock and serials[n] not in restored]
        most = held_out.most_folds(corpus.output.by_word)
        found = held_out.splits(
            corpus.examples, self.usable, min(size, len(unseen) // 2), corpus.random, unseen, most
        )
        enough = min(size, held_out.ENOUGH) // 2
        return found if sum(len(held) for _, held in found) >= enough else []

    def are_corrections(self, snapshot: Snapshot) -> bool:
        """Say whether the new examples were picked for being answered wrongly.

        They would then make the model seem worse than it is. It shows in the last fit being right
        about them less than half as often as its scores say.
        """
        corpus, latest = self.corpus, self._record.latest
        new = [number for number in self.usable if self.serials[number] > latest.clock]
        labelled = corpus.output.per_label and snapshot.view.columns.count
        if not (self._settings.held_out and labelled and 0 < len(new) <= latest.examples):
            return False
        asked, snapshot = (
            corpus.sample(new, held_out.MOST),
            snapshot.without([self.serials[n] for n in new]),
        )
        examples, items = [corpus.examples[n] for n in asked], [corpus.items[n] for n in asked]
        inputs, blocks = [example.input for example in examples], corpus.of(corpus.units(asked))
        answers = from_blocks(snapshot, inputs, items, blocks, Plan(evidence=0))[0]
        right = sum(a.target == e.target for a, e in zip(answers, examples, strict=True))
        return 2 * right < sum(answer.score or 0 for answer in answers)

    def run(self, splits: Sequence[Split], settings: Settings | None = None) -> Renewed:
        """With no `splits`, the weights stay as they are, or become those of `settings`."""
        learner, on_dev = (
            self._learner,
            bool(self.dev or (self._record.latest.on_dev and not splits)),
        )
        for learn, held in splits:
            learner.attempt(
                None if self._settings.origin == "unused" else self._base.head, learn, held
            )
        late = sorted(set(self.usable) - set(splits[-1][0])) if splits else []
        settings = replace(learner.settled(settings or self._settings), repeats=self._repeats)
        base = replace(self._base, estimators=learner.fitted(self.usable, late))
        cells = self.clock, self._count, self._change, self.clock, asdict(settings), on_dev
        return Renewed(base, Renewal(*cells))
