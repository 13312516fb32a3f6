"""The changes to a model that take training or held-out examples: fit, refit and tune."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from nearfit import devices
from nearfit.api import changes
from nearfit.api.live import Live
from nearfit.base import Base
from nearfit.encoders.encoder import LAST, Encoder
from nearfit.encoders.function import Embed
from nearfit.encoders.modules import POOLINGS
from nearfit.encoders.text import TextEncoder
from nearfit.errors import (
    InputError,
    StoreError,
    check_choice,
    check_count,
    has_torch,
    require_torch,
)
from nearfit.estimators.head import Head
from nearfit.estimators.settings import Settings
from nearfit.fitting import held_out, start
from nearfit.fitting.fit import Fitted, Fitting
from nearfit.fitting.renewal import Renewed, Renewing
from nearfit.fitting.start import Start
from nearfit.fitting.tune import with_steps
from nearfit.records import Example, Schema, labels_of
from nearfit.store.bases import BaseRecord, read_bases
from nearfit.store.folder import Folder
from nearfit.store.history import Author
from nearfit.store.labels import Labels
from nearfit.tasks import OUTPUTS
from nearfit.tasks.columns import Columns, all_codes
from nearfit.tasks.output import Calibration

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
) -> Live:
    """Make a model in a temporary folder. `named` has labels to add by name, with descriptions."""
    origin = start.pretrained(schema, how.encoder, examples, how.prompt, how.pooling)
    live = _holding(schema, examples)
    with live.folder.writing() as store:
        for label, description in named.items():
            changes.describe(store, label, description)
    _make_base(live, origin, how, keep=False)
    return live


def refit(live: Live, how: Training, backup: bool) -> None:
    """Train a new base from the pretrained weights, so that nothing removed lives on in it."""
    store = live.folder.store()
    store.db.snapshot().check()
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
    live.keep_up()


def _before_training(live: Live, record: BaseRecord) -> Base:
    store = live.folder.store()
    return Base.read(live.folder.base_files(store, record), store.schema, live.function, True)


def _holding(schema: Schema, examples: Sequence[Example]) -> Live:
    live = Live(Folder.scratch(schema))
    with live.folder.writing() as store:
        store.add(examples)
    return live


@devices.or_on_cpu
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
    fitting = Fitting(encoder, head, columns, examples, dev, how.seed)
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
    live.install(store, base, fitted, slice(int(keep)), how.by)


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


def tune(live: Live, dev: Sequence[Example], seed: int, by: Author) -> None:
    """Renew the global fit and the settings now, and try gradient steps too."""
    check_count("seed", seed, 0)
    dev = _usable_dev(list(live.folder.store()), dev) if dev else []
    if not dev and held_out.usual_size(live.folder.store().count(), False) < held_out.FEWEST:
        raise _too_few()
    if live.state().base.format == 1:
        _upgrade(live)
    state = live.state()
    if not live.renew(state, _tuned(live, dev, seed), by):
        raise StoreError("The base or its examples changed while it was being tuned. Try again.")


def _too_few() -> InputError:
    return InputError("The model has too few examples to hold some out. Add more, or give --dev.")


def _upgrade(live: Live) -> None:
    """Write a base of format 1 anew, so that its cache holds the blocks of the global fit."""
    state, record = live.state(), live.record()
    encoder = start.up_to_date(state.base.encoder, kept=not record.trained)
    pretrained = {}
    if isinstance(encoder, TextEncoder):
        old, new = _before_training(live, record).encoder.backbone.weights, encoder.backbone.weights  # type: ignore[attr-defined]
        pretrained = {name: own for name, own in old.items() if not np.array_equal(own, new[name])}
    fitted = Fitted(replace(state.base, encoder=encoder, format=2), state.settings, pretrained, {})
    live.install(state.store, replace(record, runtime=encoder.runtime), fitted, slice(1, 2), None)


def _tuned(live: Live, dev: Sequence[Example], seed: int) -> Renewed:
    state, record = live.state(), live.record()
    renewing = Renewing(
        state.base, record, state.store, live.folder.cache(state.store, record), dev, seed
    )
    learn, held, size = (renewing.usable, renewing.dev, 0) if dev else renewing.split()
    if not held or len(held) < min(size // 2, ENOUGH_UNSEEN):
        settings = _from_a_stand_in(live, record, renewing, size, seed)
        return renewing.finished(
            replace(settings, base_calibration=state.settings.base_calibration)
        )
    late, choice = sorted(set(renewing.usable) - set(learn)), renewing.choice
    choice.settings = replace(choice.settings, rung="local")
    choice.judge(state.base.head, learn, held)
    steps = state.base.tunable and has_torch()
    return renewing.finished(
        with_steps(state, renewing, held, late) if steps else choice.settings, late
    )


def _from_a_stand_in(
    live: Live, base: BaseRecord, renewing: Renewing, size: int, seed: int
) -> Settings:
    examples = [renewing.corpus.examples[number] for number in renewing.usable]
    parts = held_out.split(examples, size, renewing.corpus.random)
    learn, held = ([examples[number] for number in part] for part in parts)
    if not held:
        raise _too_few()
    log.info("The base has seen nearly all examples, so a stand-in is trained without some.")
    origin = Start(base.encoder, _before_training(live, base).encoder)
    other = _holding(live.schema, learn)
    _make_base(
        other, origin, Training(None, base.frozen, base.epochs, seed, held, base.head), False
    )
    settings = Settings.from_json(_tuned(other, held, seed).record.settings)
    # Each label has another id there.
    ids, theirs = renewing.corpus.columns.labels.ids, other.state().view.columns.labels.ids

    def own(calibration: Calibration) -> Calibration:
        cuts = {
            str(ids[name]): calibration.cuts[str(n)]
            for name, n in theirs.items()
            if calibration.cuts
        }
        return replace(calibration, cuts=cuts)

    return replace(
        settings,
        calibration=own(settings.calibration),
        words_calibration=own(settings.words_calibration),
    )
