"""Train a base and put it in use: in a fit, in a refit, and to forget examples."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace

from nearfit.api import cautions, naming, staleness
from nearfit.api.handle import ModelHandle
from nearfit.api.loading import open_memory
from nearfit.core import devices
from nearfit.core.errors import InputError, StoreError, check_choice, check_count, require_torch
from nearfit.core.records import Example, Input, Schema, Taxonomy, for_output, labels_of
from nearfit.encoders.encoder import LAST, Encoder, Item
from nearfit.encoders.function import Embed
from nearfit.encoders.modules import POOLINGS
from nearfit.model.base import Base, has_names
from nearfit.model.estimator.head import Head
from nearfit.model.memory.blocks import stored_blocks
from nearfit.model.pool import Pool
from nearfit.model.tasks import OUTPUTS
from nearfit.model.tasks.columns import Columns, all_codes
from nearfit.store.bases import BaseRecord, joined_settings
from nearfit.store.cache import Arrays
from nearfit.store.examples import Store
from nearfit.store.folder import Folder
from nearfit.store.history import Author
from nearfit.store.labels import Labels
from nearfit.training import cached, held_out, start
from nearfit.training.fit import Fitted, Fitting
from nearfit.training.renewal import agreement_of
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
    pool: Mapping[int, Input] | None = None  # by id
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


@dataclass(frozen=True)
class Trained:
    record: BaseRecord
    fitted: dict[str, Fitted]  # by output
    encoded: dict[int, Arrays]  # by serial
    store: Store
    change: int  # the last one in the log when its examples were read
    new_pool: Mapping[int, Input] | None


def fit(
    schema: Schema,
    examples: Sequence[Example],
    names: Mapping[str, str | None],
    how: Training,
    taxonomy: Taxonomy | None = None,
) -> ModelHandle:
    """Make a model in a temporary folder. `names` has labels to add by name, with descriptions."""
    origin = start.pretrained(schema, how.encoder, examples, how.prompt, how.pooling)
    handle = _holding(schema, examples, taxonomy or {})
    with handle.writing() as store:
        for name, description in names.items():
            naming.describe(store, name, description)
    _install(handle, _train(handle, origin, how), backups=slice(0))
    return handle


def refit(handle: ModelHandle, how: Training, backup: bool) -> None:
    """Train a new base from the pretrained weights, so that nothing removed lives on in it."""
    store = handle.store()
    store.verified()
    old, kept_head = store.bases()[0], None
    if how.encoder:
        origin = start.pretrained(store.schema, how.encoder, list(store), how.prompt, how.pooling)
    else:
        base = _before_training(handle, old)
        origin = Start(old.encoder, start.overridden(base.encoder, how.prompt, how.pooling))
        kept_head = None if old.trained else (base.head, old.labels)
    frozen = old.frozen if how.frozen is None else how.frozen
    how = replace(how, frozen=frozen, head=how.head or old.head, epochs=how.epochs or old.epochs)
    _install(handle, _train(handle, origin, how, kept_head), slice(int(backup)), how.by)


def fit_again(handle: ModelHandle) -> None:
    """Replace a base that was not fine-tuned by one that has seen only today's examples."""
    snapshot, memory = next(iter(handle.outputs().values())).loader.latest()
    old, base, store = handle.record(), snapshot.base, snapshot.store.for_output("")
    chunks = stored_blocks(base, store, memory.cache, 0, store.clock, {})
    trained = _train(
        handle,
        Start(old.encoder, base.encoder),
        Training(frozen=True),
        None if old.trained else (base.head, old.labels),
        # The scale of vectors is learnt, and they are quick to encode.
        None if store.schema.kind == "vector" else (chunks, base.estimators.pool),
    )
    record = replace(
        trained.record, frozen=old.frozen, epochs=old.epochs, first_name=old.logged_name
    )
    if old.latest.on_dev:
        record = replace(record, settings=old.latest.settings, on_dev=True)
    _install(handle, replace(trained, record=record), slice(1, None), replacing=snapshot.name)


def trained_like(
    handle: ModelHandle, examples: Sequence[Example], dev: Sequence[Example], seed: int
) -> ModelHandle:
    """Make a temporary model of these examples, in the way that this one's base was made."""
    record, other = (
        handle.record(),
        _holding(handle.schema, examples, handle.store().labels.read().taxonomy),
    )
    origin = Start(record.encoder, _before_training(handle, record).encoder)
    how = Training(None, record.frozen, record.epochs, seed, dev, record.head)
    how = replace(how, pool=handle.store().pool.read())
    _install(other, _train(other, origin, how), backups=slice(0))
    return other


def _before_training(handle: ModelHandle, record: BaseRecord) -> Base:
    files = handle.folder.base_files(handle.store(), record)
    first = handle.schema.of_output(handle.schema.outputs[0])
    return Base.read(files, first, handle.loader.function, 0, pretrained=True)


def _holding(schema: Schema, examples: Sequence[Example], taxonomy: Taxonomy) -> ModelHandle:
    handle = ModelHandle(Folder.scratch(schema))
    with handle.writing() as store:
        if taxonomy:
            naming.install_taxonomy(store, taxonomy)
        stored = store.add(examples)
    for warning in cautions.of_disagreements(examples, stored.disagreements):
        log.warning("%s", warning)
    return handle


@dataclass(frozen=True)
class _Taught:
    """One output's examples and labels, at one moment."""

    schema: Schema
    stored: dict[int, Example]  # by serial
    usable: list[int]  # their places, but for those that a newer copy hides
    ids: dict[str, int]  # of the labels that its head will know
    labels: Labels
    repeats: float

    @classmethod
    def read(cls, store: Store, more: Sequence[str], keeps_head: bool) -> "_Taught":
        stored, hidden = store.between(0, store.clock), store.repeated()
        usable = [number for number, serial in enumerate(stored) if serial not in hidden]
        names = (x for n, e in stored.items() if n not in hidden for x in labels_of(e.target))
        ids, current = store.labels.ensure([*more, *names]), store.labels.read()
        if not keeps_head:  # The labels that only the last base knew are gone with it.
            named = {name: n for name, n in current.ids.items() if name in current.descriptions}
            current = replace(current, ids=_oldest_first(ids | named), merged={})
        return cls(store.schema, stored, usable, _oldest_first(ids), current, agreement_of(store))


def _oldest_first(ids: Mapping[str, int]) -> dict[str, int]:
    return dict(sorted(ids.items(), key=lambda entry: entry[1]))


@devices.or_on_cpu
def _train(
    handle: ModelHandle,
    origin: Start,
    how: Training,
    kept_head: tuple[Head, list[int]] | None = None,
    encoded_already: tuple[Iterable[tuple[int, Arrays]], Pool] | None = None,
) -> Trained:
    """`kept_head` is a checkpoint's head that the last base had kept, and the ids of its labels.

    `encoded_already` has the examples' blocks and the pool, if the encoder is to stay as it is.
    """
    chunks, pool = encoded_already or (None, Pool())
    kind, kept, schema = how.head or "linear", origin.kept, handle.schema
    if kind != "linear":
        if schema.task != "entities":
            raise InputError(f"The head {kind} tags entities. For this task, leave out --head.")
        kept = kept_head = None
    if how.epochs and (schema.targets or schema.fields):
        raise InputError(
            "With several fields or outputs, the encoder is not fine-tuned. Leave out --epochs."
        )
    if how.pool and schema.task == "entities":
        raise InputError("A pool serves answers for whole inputs, not entities. Leave out --pool.")
    with handle.writing() as store:
        unlabelled = store.pool.read() if how.pool is None else how.pool
        clock, change, count = store.clock, store.history.last, store.count()
        parts = {
            name: _Taught.read(store.for_output(name), kept.names if kept else (), bool(kept_head))
            for name in schema.outputs
        }
    if kept:
        ids = parts[""].ids
        kept_head = kept.build(OUTPUTS[schema.task], ids), [ids[name] for name in kept.names]
    encoder, frozen = origin.encoder, bool(how.frozen or schema.targets or schema.fields)
    if chunks is None:
        usable = max(len(part.usable) for part in parts.values())
        encoder = start.arranged(encoder, bool(kept_head), frozen, usable)
    elif schema.targets:
        chunks = list(chunks)
    dev = usable_dev([e for part in parts.values() for e in part.stored.values()], how.dev)
    fitted, settings, known, encoded = dict[str, Fitted](), {}, list[int](), dict[int, Arrays]()
    items: dict[int, Item] = {}  # by serial
    # The output with the most examples sets the encoder's scale, and the others take its blocks.
    for name, part in sorted(parts.items(), key=lambda entry: -len(entry[1].usable)):
        output = OUTPUTS[part.schema.task]
        codes = all_codes(output, Labels(part.ids, {}, {}))
        head, labels = kept_head or (_new_head(kind, encoder, codes, how.seed), part.ids.values())
        examples, columns = [*part.stored.values()], Columns(output, part.labels, head.codes)
        theirs, by_name = dev_for(name, dev), has_names(part.schema)
        ready = [items.get(serial) for serial in part.stored]
        fitting = Fitting(encoder, head, columns, examples, theirs, how.seed, by_name, ready)
        items |= zip(part.stored, fitting.corpus.items, strict=False)
        blocks = cached.as_chunks(encoded) if fitted and chunks is None else chunks
        done = fitting.run(
            [*part.stored], part.usable, frozen, how.epochs, unlabelled, blocks, pool
        )
        fitted[name], pool = done, done.base.estimators.pool
        settings[name] = asdict(replace(done.settings, repeats=part.repeats))
        encoder, known, encoded = done.base.encoder, [*known, *labels], done.encoded | encoded
    record = BaseRecord(
        encoder=origin.name,
        frozen=frozen,
        epochs=how.epochs and int(how.epochs),
        head=kind,
        trained=not kept_head,
        clock=clock,
        examples=count,
        labels=known,
        settings=joined_settings(settings),
        runtime=encoder.runtime,
        pool=len(unlabelled),
    )
    return Trained(record, {name: fitted[name] for name in parts}, encoded, store, change, how.pool)


def _install(
    handle: ModelHandle,
    trained: Trained,
    backups: slice,
    by: Author | None = None,
    replacing: str | None = None,
) -> None:
    """Put a base in use, without loading it or encoding the memory again.

    `backups` chooses those of the old bases that stay. With `replacing`, nothing happens unless
    that base is still in use.
    """
    folder, store, fitted = handle.folder, trained.store, trained.fitted
    loaders = {name: handle.for_output(name).loader for name in fitted}
    try:
        with folder.held() as current:
            if current is not store:
                raise StoreError(f"The model in {folder.path} was replaced meanwhile. Try again.")
            old = store.bases()
            if replacing and old[0].name != replacing:
                return
            since = store.history.after(trained.change, *staleness.TAKING_AWAY)
            if trained.new_pool and any(change.kind == "remove" for change in since):
                raise StoreError(
                    "Something was erased during the refit, and the new pool may hold it. "
                    "Nothing was changed. Look the pool over, and try again."
                )
            with folder.new_fit(store, "base") as files:
                for place, done in enumerate(fitted.values()):
                    done.base.write(files, done.pretrained, place)
                record = staleness.after(store, folder.sealed(trained.record, files), since)
                # Its cache is filled before any reader can see it.
                cache = folder.cache(store, record)
                for name, done in fitted.items():
                    theirs, ready = store.for_output(name), trained.encoded
                    coming = open_memory(theirs, record, done.base, cache, record.clock, ready)
                    loaders[name].coming = coming
                folder.put_in_use(store, [record, *old[backups]], "refit", by, trained.new_pool)
        if function := getattr(done.base.encoder, "function", None):
            handle.use_function(function)
        handle.snapshots(shared=True)
    finally:
        for loader in loaders.values():
            loader.coming = None


def _new_head(kind: str, encoder: Encoder, codes: list[int], seed: int) -> Head:
    if kind == "linear":
        return Head(codes)
    require_torch(f"The head {kind}")
    from nearfit.model.tagger.head import TaggerHead

    return TaggerHead.untrained(encoder.encode([])[LAST].shape[1], codes, seed)


def usable_dev(examples: Sequence[Example], dev: Sequence[Example]) -> list[Example]:
    usable = held_out.unknown_to(examples, dev)
    if dev and len(usable) < held_out.FEWEST:
        raise InputError(
            f"Only {len(usable)} of the dev examples are not copies of stored ones or of each "
            f"other, and at least {held_out.FEWEST} are needed. Give more, or leave out --dev."
        )
    if len(usable) < len(dev):
        log.info("%d dev examples are copies of others, and are left out.", len(dev) - len(usable))
    return usable


def dev_for(output: str, dev: Sequence[Example]) -> list[Example]:
    """An output that too few of the dev examples give is tried on held-out ones instead."""
    theirs = [*for_output(output, dev).values()]
    return theirs if len(theirs) >= held_out.FEWEST else []
