"""Keep the fitted parts of a model up with its examples."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

from nearfit.api import bases, staleness
from nearfit.api.handle import ModelHandle
from nearfit.core.errors import InputError, NearfitError, StoreError, check_count
from nearfit.core.records import Example
from nearfit.model.base import Base
from nearfit.model.estimator.settings import Scorer, Settings
from nearfit.store.bases import Renewal, joined_settings
from nearfit.store.history import Author
from nearfit.training import held_out, renewal

log = logging.getLogger("nearfit")


def renew(
    handle: ModelHandle, dev: Sequence[Example] = (), seed: int = 0, by: Author | None = None
) -> bool:
    """Fit the estimators again, and put them in use. With an author, this is a `tune`.

    Gives False if the base or its examples changed meanwhile, so that it was dropped.
    """
    folder, store, outputs = handle.folder, handle.folder.store(), handle.for_tenant(None).outputs()
    done = {n: _refitted(h, bases.dev_for(n, dev), seed, bool(by)) for n, h in outputs.items()}
    names, renewed, fits = zip(*done.values(), strict=True)
    # Examples may have come between two outputs. Whatever any of them has seen counts as learnt.
    fit = replace(
        fits[0],
        clock=fits[-1].clock,
        on_dev=any(fit.on_dev for fit in fits),
        settings=joined_settings({name: part[2].settings for name, part in done.items()}),
    )
    with ExitStack() as switches:
        for theirs in outputs.values():
            switches.enter_context(theirs.loader.switching())
        installed = staleness.install_renewal(folder, store, names[0], renewed, fit, by)
    for theirs in outputs.values():
        theirs.loader.latest().memory.indexed()
    return installed


def _refitted(
    handle: ModelHandle, dev: Sequence[Example], seed: int, tuning: bool
) -> tuple[str, Base, Renewal]:
    """Give the name of one output's base, that base renewed, and the renewal's record."""
    store, record = handle.store(), handle.record()
    snapshot, memory = handle.loader.last_loaded(store, record)
    record, settings = handle.record(), snapshot.settings  # Loading may have converted it.
    data = renewal.read_training_set(snapshot.base, record, store, memory.cache, dev, seed)

    # Weights that were fitted to dev examples stand until the next `tune` or refit.
    on_dev = bool(dev) or (record.latest.on_dev and not tuning)
    if dev:
        splits = [(data.usable, data.dev)]
    elif on_dev or (not tuning and renewal.are_corrections(data, snapshot, record.latest)):
        splits = []
    else:
        splits = renewal.held_out_splits(data, settings)
    if tuning and not splits and not handle.output:
        settings = _of_a_stand_in(handle, data, settings, seed)

    base, fit = renewal.refitted(data, snapshot.base, settings, splits)
    return snapshot.name, base, replace(fit, on_dev=on_dev)


def keep_up(handle: ModelHandle) -> None:
    """Renew if that is due: now, or in the handle's background."""
    if not staleness.is_due(handle.folder.store(), handle.record()):
        return
    if handle.background:
        handle.background.submit(_renew_in_background, handle)
    else:
        _renew_if_due(handle)


def _renew_in_background(handle: ModelHandle) -> None:
    try:
        _renew_if_due(handle)
    except Exception:
        log.exception("The model was not renewed.")


def _renew_if_due(handle: ModelHandle) -> None:
    handle = handle.for_tenant(None)
    # New examples count without a renewal, but one that is erased must be forgotten now.
    if not handle.renewing.acquire(blocking=staleness.is_stale(handle.record())):
        return
    record = handle.record()
    try:
        if not staleness.is_due(handle.store(), record):
            return
        if record.stale_from and not record.fine_tuned:
            bases.fit_again(handle)
        else:
            renew(handle)
    except KeyboardInterrupt:
        log.warning("The change is stored, but the model was not renewed.")
        raise
    except (NearfitError, MemoryError) as error:
        when = "at the next change"
        with suppress(StoreError), handle.writing() as store:
            when = f"after {staleness.postpone(store, record):,} more examples"
        log.warning(
            "The change is stored, but the model was not renewed (%s). It is tried again %s, "
            "or by `nearfit %s`.",
            *(str(error) or "out of memory", when, "refit" if record.stale_from else "tune"),
        )
    finally:
        handle.renewing.release()


def tune(handle: ModelHandle, dev: Sequence[Example], seed: int, by: Author) -> None:
    """Renew now, and fit the weights to `dev` if it is given."""
    check_count("seed", seed, 0)
    if not renew(handle, bases.usable_dev(list(handle.store()), dev) if dev else [], seed, by):
        raise StoreError("The base or its examples changed while it was being tuned. Try again.")


def _of_a_stand_in(
    handle: ModelHandle, data: renewal.TrainingSet, settings: Settings, seed: int
) -> Settings:
    """Give the settings of a base that is trained like this one, but without some examples."""
    corpus = data.corpus
    size = held_out.fold_size(len(data.usable), corpus.output.by_word)
    splits = held_out.splits(corpus.examples, data.usable, size, corpus.random, most=1)
    if settings.origin != "trained" or not splits:
        raise InputError(
            "The model has too few examples to hold some out. Add more, or give --dev."
        )
    learn, held = ([corpus.examples[number] for number in part] for part in splits[0])
    log.info("The base has seen nearly all examples, so a stand-in is trained without some.")
    stand_in = bases.trained_like(handle, learn, held, seed)
    renew(stand_in, held, seed)
    theirs = stand_in.shared_snapshot()
    # Each label has another id there.
    ids = corpus.columns.labels.ids
    renumbered = {str(n): str(ids[name]) for name, n in theirs.view.columns.labels.ids.items()}

    def ours(scorer: Scorer) -> Scorer:
        cuts = {renumbered[number]: cut for number, cut in scorer.calibration.cuts.items()}
        return replace(scorer, calibration=replace(scorer.calibration, cuts=cuts))

    fitted = theirs.settings
    single, shared, words = ours(fitted.single), ours(fitted.shared), fitted.words
    return replace(
        fitted, base=settings.base, single=single, shared=shared, words=words and ours(words)
    )
