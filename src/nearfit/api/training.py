"""The changes to a model that take training or held-out examples: fit, refit and tune."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from nearfit.adapt import held_out, tuning
from nearfit.adapt.fitting import Fitting
from nearfit.adapt.settings import Settings
from nearfit.api.live import Live
from nearfit.encoders.encoder import Encoder
from nearfit.encoders.text import TextEncoder
from nearfit.errors import InputError, StoreError, check_choice, check_count
from nearfit.records import Example, Schema, labels_of
from nearfit.store.bases import BaseRecord, read_bases, write_bases
from nearfit.store.folder import Folder
from nearfit.store.labels import Labels
from nearfit.tasks.network import HEADS, pretrained_encoder
from nearfit.tasks.pretrained import KeptHead, load_pretrained

log = logging.getLogger("nearfit")

ENOUGH_UNSEEN = 200  # examples to tune on, without training a base for the purpose
ENOUGH_TO_JOIN = 2000  # pairs, from which an encoder learns to compare two texts read as one


@dataclass(frozen=True)
class Training:
    """How a base is made. In a refit, None keeps what the last base had."""

    encoder: str | None = None
    frozen: bool | None = None
    epochs: int | None = None
    seed: int = 0
    dev: Sequence[Example] = ()
    head: str | None = None

    def __post_init__(self) -> None:
        if self.epochs is not None:
            check_count("epochs", self.epochs)
        check_count("seed", self.seed, 0)
        if self.head is not None:
            check_choice("head", self.head, HEADS)


def fit(
    schema: Schema, examples: Sequence[Example], named: Mapping[str, str | None], how: Training
) -> Live:
    """Make a model in a temporary folder. `named` has labels to add by name, with descriptions."""
    name, encoder, kept = load_pretrained(schema, how.encoder, examples)
    live = _holding(schema, examples)
    for label, description in named.items():
        live.add_label(label, description)
    _make_base(live, encoder, kept, replace(how, encoder=name), keep=False)
    return live


def refit(live: Live, how: Training, backup: bool) -> None:
    """Train a new base from the pretrained weights, so that nothing removed lives on in it."""
    store = live.folder.store()
    old, kept = read_bases(store.db)[0], None
    if how.encoder:
        _, encoder, kept = load_pretrained(store.schema, how.encoder, list(store))
    else:
        encoder = pretrained_encoder(live.folder.base_files(store, old), store.schema)
    frozen = old.frozen if how.frozen is None else how.frozen
    how = replace(how, encoder=how.encoder or old.encoder, frozen=frozen)
    how = replace(how, head=how.head or old.head)
    _make_base(live, encoder, kept, replace(how, epochs=how.epochs or old.epochs), backup)


def roll_back(live: Live) -> None:
    with live.folder.writing() as store:
        bases = read_bases(store.db)
        if len(bases) < 2:
            raise InputError("There is no earlier base to go back to. A refit keeps one.")
        live.folder.base_files(store, bases[1])
        write_bases(store.db, bases[::-1])


def _holding(schema: Schema, examples: Sequence[Example]) -> Live:
    live = Live(Folder.scratch(schema))
    with live.folder.writing() as store:
        store.add(examples)
    return live


def _make_base(
    live: Live, encoder: Encoder, kept: KeptHead | None, how: Training, keep: bool
) -> None:
    kind = how.head or "linear"
    if HEADS[kind].reads_in_order:
        if live.schema.task != "entities":
            raise InputError(f"The head {kind} tags entities. For this task, leave out --head.")
        kept = None
    with live.folder.writing() as store:
        clock = store.clock
        stored, hidden = store.between(0, clock), store.repeated()
        usable = [number for number, serial in enumerate(stored) if serial not in hidden]
        examples = list(stored.values())
        names = [name for number in usable for name in labels_of(examples[number].target)]
        ids = store.labels.ensure([*(kept.names if kept else ()), *names])
    ids = dict(sorted(ids.items(), key=lambda entry: entry[1]))
    head = kept.build(store.schema, encoder.width, ids) if kept else None
    dev = _usable_dev(examples, how.dev)
    if store.schema.kind == "pair" and isinstance(encoder, TextEncoder):
        encoder.cutter.apart = not kept and (bool(how.frozen) or len(usable) < ENOUGH_TO_JOIN)
    fitting = Fitting(
        store.schema, encoder, head, Labels(ids, {}, {}), examples + dev, how.seed, kind
    )
    fitted = fitting.run(list(stored), usable, bool(how.frozen), how.epochs)
    base = BaseRecord(
        encoder=str(how.encoder),
        frozen=bool(how.frozen),
        epochs=how.epochs and int(how.epochs),
        head=kind,
        trained=not kept,
        clock=clock,
        examples=len(examples),
        labels=[ids[name] for name in kept.names] if kept else list(ids.values()),
        settings=asdict(fitted.settings),
    )
    live.install(store, base, fitted, keep)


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


def tune(live: Live, dev: Sequence[Example], seed: int) -> None:
    """Choose the settings on examples that the base has not seen, and store them."""
    check_count("seed", seed, 0)
    state = live.state()
    store, base = state.engine.store, read_bases(state.engine.store.db)[0]
    stored = store.between(0, state.view.clock)
    serials, examples, random = list(stored), list(stored.values()), np.random.default_rng(seed)
    size = held_out.usual_size(len(examples), state.engine.network.output.by_word)
    unseen = [n for n, serial in enumerate(serials) if serial > base.clock or not base.trained]
    learn, held = held_out.split(examples, size, random, unseen)
    if dev:
        settings = tuning.tune(
            state.engine, state.view, _usable_dev(examples, dev), [], state.settings
        )
    elif held and len(held) >= min(size, ENOUGH_UNSEEN):
        aside = sorted(set(serials) - {serials[number] for number in learn})
        settings = tuning.tune(
            state.engine, state.view, [examples[n] for n in held], aside, state.settings
        )
    else:
        learn, held = held_out.split(examples, size, random)
        if not held:
            raise InputError(
                "The model has too few examples to hold some out. Add more, or give --dev."
            )
        taught, judges = ([examples[number] for number in part] for part in (learn, held))
        settings = _tuned_on_a_stand_in(live, base, taught, judges, seed)
        settings = replace(settings, base_calibration=state.settings.base_calibration)
    with live.folder.writing() as now:
        bases = read_bases(now.db)
        if now is not store or bases[0].name != state.engine.name:
            raise StoreError("The base was replaced while it was being tuned. Try again.")
        write_bases(now.db, [replace(bases[0], settings=asdict(settings)), *bases[1:]])


def _tuned_on_a_stand_in(
    live: Live, base: BaseRecord, learn: Sequence[Example], held: Sequence[Example], seed: int
) -> Settings:
    log.info("The base has seen nearly all examples, so a stand-in is trained without some.")
    store = live.folder.store()
    encoder = pretrained_encoder(live.folder.base_files(store, base), store.schema)
    other = _holding(store.schema, learn)
    _make_base(
        other,
        encoder,
        None,
        Training(base.encoder, base.frozen, base.epochs, seed, held, base.head),
        False,
    )
    state = other.state()
    return tuning.tune(state.engine, state.view, held, [], state.settings)
