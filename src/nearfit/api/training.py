"""The changes to a model that take training or held-out examples: fit, refit and tune."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace

from nearfit.api import changes
from nearfit.api.handle import ModelHandle
from nearfit.core import devices
from nearfit.core.errors import InputError, StoreError, check_choice, check_count, require_torch
from nearfit.core.records import Example, Schema, in_time_order, labels_of
from nearfit.encoders.encoder import LAST, Encoder
from nearfit.encoders.function import Embed
from nearfit.encoders.modules import POOLINGS
from nearfit.model.base import Base, has_names
from nearfit.model.estimator.head import Head
from nearfit.model.estimator.settings import Scorer, Settings
from nearfit.model.tasks import OUTPUTS
from nearfit.model.tasks.columns import Columns, all_codes
from nearfit.store.bases import BaseRecord, read_bases
from nearfit.store.folder import Folder
from nearfit.store.history import Author
from nearfit.store.labels import Labels
from nearfit.training import held_out, start
from nearfit.training.fit import Fitting
from nearfit.training.renewal import Renewed, Renewing, agreement_of
from nearfit.training.start import Start

log = logging.getLogger("nearfit")

HEADS = ("linear", "bilstm-crf")


@dataclass(frozen=True)
class Training:
    """How a base is made. In a refit, None keeps what the last base had."""

    encoder: str | Embed | None = None
    frozen: bool | None = None
    epochs: int | None = None
    seed: int = 0
    dev: Sequence[Example] = ()
    head: str | None = None
    prompt: str | None = None
    pooling: str | None = None
    by: Author | None = None  # for the log; a first fit is not in it

    def __post_init__(self) -> None:
        if self.epochs is not None:
            check_count("epochs", self.epochs)
        check_count("seed", self.seed, 0)
        if self.head is not None:
            check_choice("head", self.head, HEADS)
        if self.pooling is not None:
            check_choice("pooling", self.pooling, POOLINGS)
        if self.prompt is not None and not isinstance(self.prompt, str):
            raise InputError(f"The prompt is {self.prompt!r}. Give a text.")


def fit(
    schema: Schema, examples: Sequence[Example], named: Mapping[str, str | None], how: Training
) -> ModelHandle:
    """Make a model in a temporary folder. `named` has labels to add by name, with descriptions."""
    origin = start.pretrained(schema, how.encoder, examples, how.prompt, how.pooling)
    handle = _holding(schema, [examples[number] for number in in_time_order(schema, examples)])
    with handle.writing() as store:
        for label, description in named.items():
            changes.describe(store, label, description)
    _make_base(handle, origin, how, keep=False)
    return handle


def refit(handle: ModelHandle, how: Training, backup: bool) -> None:
    """Train a new base from the pretrained weights, so that nothing removed lives on in it."""
    store = handle.store()
    store.db.snapshot().check()
    old, own = read_bases(store.db)[0], None
    if how.encoder:
        origin = start.pretrained(store.schema, how.encoder, list(store), how.prompt, how.pooling)
    else:
        base = _before_training(handle, old)
        origin = Start(old.encoder, start.overridden(base.encoder, how.prompt, how.pooling))
        own = None if old.trained else (base.head, old.labels)
    frozen = old.frozen if how.frozen is None else how.frozen
    how = replace(how, frozen=frozen, head=how.head or old.head, epochs=how.epochs or old.epochs)
    _make_base(handle, origin, how, backup, own)
    handle.keep_up()


def _before_training(handle: ModelHandle, record: BaseRecord) -> Base:
    store = handle.store()
    return Base.read(handle.folder.base_files(store, record), store.schema, handle.function, True)


def _holding(schema: Schema, examples: Sequence[Example]) -> ModelHandle:
    handle = ModelHandle(Folder.scratch(schema))
    with handle.writing() as store:
        store.add(examples)
    return handle


@devices.or_on_cpu
def _make_base(
    handle: ModelHandle,
    origin: Start,
    how: Training,
    keep: bool,
    own: tuple[Head, list[int]] | None = None,
) -> None:
    """`own` is a checkpoint's head that the last base had kept, and the ids of its labels."""
    kind, kept, output = how.head or "linear", origin.kept, OUTPUTS[handle.schema.task]
    if kind != "linear":
        if not output.by_word:
            raise InputError(f"The head {kind} tags entities. For this task, leave out --head.")
        kept = own = None
    with handle.writing() as store:
        clock = store.clock
        stored, hidden = store.between(0, clock), store.repeated()
        usable = [number for number, serial in enumerate(stored) if serial not in hidden]
        examples = list(stored.values())
        names = [name for number in usable for name in labels_of(examples[number].target)]
        ids = store.labels.ensure([*(kept.names if kept else ()), *names])
        taught = Labels(dict(sorted(ids.items(), key=lambda entry: entry[1])), {}, {})
        labels, repeats = store.labels.read(), agreement_of(store)
        if not own:  # Those that only the last base knew are gone with it.
            named = {name: n for name, n in labels.ids.items() if name in labels.descriptions}
            every = sorted((ids | named).items(), key=lambda entry: entry[1])
            labels = Labels(dict(every), labels.descriptions, {})
    if kept:
        own = kept.build(output, ids), [ids[name] for name in kept.names]
    encoder = start.arranged(origin.encoder, bool(own), bool(how.frozen), len(usable))
    head, known = own or (
        _new_head(kind, encoder, all_codes(output, taught), how.seed),
        [*taught.ids.values()],
    )
    dev, columns = _usable_dev(examples, how.dev), Columns(output, labels, head.codes)
    fitting = Fitting(encoder, head, columns, examples, dev, how.seed, has_names(store.schema))
    fitted = fitting.run(list(stored), usable, bool(how.frozen), how.epochs)
    base = BaseRecord(
        encoder=origin.name,
        frozen=bool(how.frozen),
        epochs=how.epochs and int(how.epochs),
        head=kind,
        trained=not own,
        clock=clock,
        examples=len(examples),
        labels=known,
        settings=asdict(replace(fitted.settings, repeats=repeats)),
        runtime=encoder.runtime,
    )
    handle.install(store, base, fitted, slice(int(keep)), how.by)


def _new_head(kind: str, encoder: Encoder, codes: list[int], seed: int) -> Head:
    if kind == "linear":
        return Head(codes)
    require_torch(f"The head {kind}")
    from nearfit.model.tagger.head import TaggerHead

    return TaggerHead.untrained(encoder.encode([])[LAST].shape[1], codes, seed)


def _usable_dev(examples: Sequence[Example], dev: Sequence[Example]) -> list[Example]:
    usable = held_out.unknown_to(examples, dev)
    if dev and len(usable) < held_out.FEWEST:
        raise InputError(
            f"Only {len(usable)} of the dev examples are not copies of stored ones or of each "
            f"other, and at least {held_out.FEWEST} are needed. Give more, or leave out --dev."
        )
    if len(usable) < len(dev):
        log.info("%d dev examples are copies of others, and are left out.", len(dev) - len(usable))
    return usable


def tune(handle: ModelHandle, dev: Sequence[Example], seed: int, by: Author) -> None:
    """Renew now, and fit the weights to `dev` if it is given."""
    check_count("seed", seed, 0)
    dev, snapshot = _usable_dev(list(handle.store()), dev) if dev else [], handle.snapshot()
    if not handle.renew(snapshot, _tuned(handle, dev, seed), by):
        raise StoreError("The base or its examples changed while it was being tuned. Try again.")


def _too_few() -> InputError:
    return InputError("The model has too few examples to hold some out. Add more, or give --dev.")


def _tuned(handle: ModelHandle, dev: Sequence[Example], seed: int) -> Renewed:
    snapshot, record = handle.snapshot(), handle.record()
    renewing = Renewing(
        snapshot.base, record, snapshot.settings, snapshot.store, snapshot.memory.cache, dev, seed
    )
    if splits := [(renewing.usable, renewing.dev)] if dev else renewing.splits():
        return renewing.run(splits)
    if snapshot.settings.origin != "trained":
        raise _too_few()
    settings = _from_a_stand_in(handle, record, renewing, seed)
    renewed = renewing.run([], replace(settings, base=snapshot.settings.base))
    return replace(renewed, record=replace(renewed.record, on_dev=False))


def _from_a_stand_in(
    handle: ModelHandle, base: BaseRecord, renewing: Renewing, seed: int
) -> Settings:
    corpus = renewing.corpus
    size = held_out.fold_size(len(renewing.usable), corpus.output.by_word)
    if not (
        splits := held_out.splits(corpus.examples, renewing.usable, size, corpus.random, most=1)
    ):
        raise _too_few()
    learn, held = ([corpus.examples[number] for number in part] for part in splits[0])
    log.info("The base has seen nearly all examples, so a stand-in is trained without some.")
    origin = Start(base.encoder, _before_training(handle, base).encoder)
    other = _holding(handle.schema, learn)
    _make_base(
        other, origin, Training(None, base.frozen, base.epochs, seed, held, base.head), False
    )
    settings = Settings.from_json(_tuned(other, held, seed).record.settings)
    # Each label has another id there.
    ids, theirs = corpus.columns.labels.ids, other.snapshot().view.columns.labels.ids
    renumbered = {str(number): str(ids[name]) for name, number in theirs.items()}

    def ours(scorer: Scorer) -> Scorer:
        cuts = {renumbered[number]: cut for number, cut in scorer.calibration.cuts.items()}
        return replace(scorer, calibration=replace(scorer.calibration, cuts=cuts))

    words = settings.words and ours(settings.words)
    return replace(
        settings, single=ours(settings.single), shared=ours(settings.shared), words=words
    )
