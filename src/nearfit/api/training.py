"""The changes to a model that take training or held-out examples: fit, refit and tune."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from nearfit.api.live import Live
from nearfit.base import Base
from nearfit.encoders.encoder import LAST, Encoder
from nearfit.encoders.function import Embed
from nearfit.encoders.modules import POOLINGS
from nearfit.errors import InputError, StoreError, check_choice, check_count, require_torch
from nearfit.estimators.head import Head
from nearfit.estimators.settings import Settings
from nearfit.fitting import held_out, start
from nearfit.fitting import tune as tuning
from nearfit.fitting.fit import Fitting
from nearfit.fitting.start import Start
from nearfit.records import Example, Schema, labels_of
from nearfit.store.bases import BaseRecord, read_bases, write_bases
from nearfit.store.folder import Folder
from nearfit.store.labels import Labels
from nearfit.tasks import OUTPUTS
from nearfit.tasks.columns import Columns, all_codes

log = logging.getLogger("nearfit")

ENOUGH_UNSEEN = 200  # examples to tune on, without training a base for the purpose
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
) -> Live:
    """Make a model in a temporary folder. `named` has labels to add by name, with descriptions."""
    origin = start.pretrained(schema, how.encoder, examples, how.prompt, how.pooling)
    live = _holding(schema, examples)
    for label, description in named.items():
        live.add_label(label, description)
    _make_base(live, origin, how, keep=False)
    return live


def refit(live: Live, how: Training, backup: bool) -> None:
    """Train a new base from the pretrained weights, so that nothing removed lives on in it."""
    store = live.folder.store()
    old, own = read_bases(store.db)[0], None
    if how.encoder:
        origin = start.pretrained(store.schema, how.encoder, list(store), how.prompt, how.pooling)
    else:
        base = _before_training(live, old)
        origin = Start(old.encoder, start.overridden(base.encoder, how.prompt, how.pooling))
        own = None if old.trained else (base.head, old.labels)
    frozen = old.frozen if how.frozen is None else how.frozen
    how = replace(how, frozen=frozen, head=how.head or old.head, epochs=how.epochs or old.epochs)
    _make_base(live, origin, how, backup, own)


def _before_training(live: Live, record: BaseRecord) -> Base:
    store = live.folder.store()
    return Base.read(live.folder.base_files(store, record), store.schema, live.function, True)


def roll_back(live: Live) -> None:
    with live.folder.writing() as store:
        bases = read_bases(store.db)
        if len(bases) < 2:
            raise InputError("There is no earlier base to go back to. A refit keeps one.")
        live.folder.base_files(store, bases[1])
        live.folder.upgrade()
        write_bases(store.db, bases[::-1])


def _holding(schema: Schema, examples: Sequence[Example]) -> Live:
    live = Live(Folder.scratch(schema))
    with live.folder.writing() as store:
        store.add(examples)
    return live


def _make_base(
    live: Live, origin: Start, how: Training, keep: bool, own: tuple[Head, list[int]] | None = None
) -> None:
    """`own` is a checkpoint's head that the last base had kept, and the ids of its labels."""
    kind, kept, output = how.head or "linear", origin.kept, OUTPUTS[live.schema.task]
    if kind != "linear":
        if not output.by_word:
            raise InputError(f"The head {kind} tags entities. For this task, leave out --head.")
        kept = own = None
    with live.folder.writing() as store:
        clock = store.clock
        stored, hidden = store.between(0, clock), store.repeated()
        usable = [number for number, serial in enumerate(stored) if serial not in hidden]
        examples = list(stored.values())
        names = [name for number in usable for name in labels_of(examples[number].target)]
        ids = store.labels.ensure([*(kept.names if kept else ()), *names])
        labels = (
            store.labels.read()
            if own
            else Labels(dict(sorted(ids.items(), key=lambda e: e[1])), {}, {})
        )
    if kept:
        own = kept.build(output, ids), [ids[name] for name in kept.names]
    encoder = start.arranged(origin.encoder, bool(own), bool(how.frozen), len(usable))
    head, known = own or (
        _new_head(kind, encoder, all_codes(output, labels), how.seed),
        [*labels.ids.values()],
    )
    dev, columns = _usable_dev(examples, how.dev), Columns(output, labels, head.codes)
    fitting = Fitting(encoder, head, columns, examples + dev, how.seed)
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
        settings=asdict(fitted.settings),
        runtime=encoder.runtime,
    )
    live.install(store, base, fitted, keep)


def _new_head(kind: str, encoder: Encoder, codes: list[int], seed: int) -> Head:
    if kind == "linear":
        return Head(codes)
    require_torch(f"The head {kind}")
    from nearfit.reference.tagger import TaggerHead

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


def tune(live: Live, dev: Sequence[Example], seed: int) -> None:
    """Choose the settings on examples that the base has not seen, and store them."""
    check_count("seed", seed, 0)
    state = live.state()
    store, base = state.store, read_bases(state.store.db)[0]
    stored = store.between(0, state.view.clock)
    serials, examples, random = list(stored), list(stored.values()), np.random.default_rng(seed)
    size = held_out.usual_size(len(examples), state.base.output.by_word)
    unseen = [n for n, serial in enumerate(serials) if serial > base.clock or not base.trained]
    learn, held = held_out.split(examples, size, random, unseen)
    if dev:
        settings = tuning.tune(state, _usable_dev(examples, dev), [])
    elif held and len(held) >= min(size, ENOUGH_UNSEEN):
        aside = sorted(set(serials) - {serials[number] for number in learn})
        settings = tuning.tune(state, [examples[number] for number in held], aside)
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
        if now is not store or bases[0].name != state.name:
            raise StoreError("The base was replaced while it was being tuned. Try again.")
        live.folder.upgrade()
        write_bases(now.db, [replace(bases[0], settings=asdict(settings)), *bases[1:]])


def _tuned_on_a_stand_in(
    live: Live, base: BaseRecord, learn: Sequence[Example], held: Sequence[Example], seed: int
) -> Settings:
    log.info("The base has seen nearly all examples, so a stand-in is trained without some.")
    origin = Start(base.encoder, _before_training(live, base).encoder)
    other = _holding(live.schema, learn)
    _make_base(
        other, origin, Training(None, base.frozen, base.epochs, seed, held, base.head), False
    )
    return tuning.tune(other.state(), held, [])
