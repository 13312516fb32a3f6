"""Keep the latest snapshot of a model's folder, which any thread or process may change."""

import logging
import threading
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearfit.api.staleness import install_renewal
from nearfit.core.errors import InputError, StoreError
from nearfit.encoders.function import Embed, FunctionEncoder
from nearfit.model import migration
from nearfit.model.base import Base
from nearfit.model.memory.memory import Memory
from nearfit.model.snapshot import Snapshot
from nearfit.store.bases import BaseRecord
from nearfit.store.cache import Arrays, Cache
from nearfit.store.examples import Store
from nearfit.store.folder import Folder
from nearfit.store.scratch import Scratch
from nearfit.training import renewal

log = logging.getLogger("nearfit")


class Loaded(NamedTuple):
    snapshot: Snapshot
    memory: Memory  # which gives its later views

    def at(self, clock: int) -> "Loaded":
        return Loaded(replace(self.snapshot, view=self.memory.view(clock)), self.memory)


def open_memory(
    store: Store,
    record: BaseRecord,
    base: Base,
    cache: Cache,
    clock: int,
    encoded: Mapping[int, Arrays] | None,
) -> Loaded:
    """`encoded` spares encoding some serials again. With None, it does not wait for the index."""
    memory = Memory(base, store, cache, record.latest.seen)
    view, settings = (
        memory.view(clock, encoded),
        migration.settings(record, store.schema, store.output),
    )
    return Loaded(Snapshot(store, record.name, record.latest.name, base, view, settings), memory)


class Loader:
    """Each output has one."""

    def __init__(self, folder: Folder, function: Embed | None, output: str = "") -> None:
        self.folder, self.function, self.output = folder, function, output
        self.coming: Loaded | None = None  # a base that this process is installing
        self._loaded: Loaded | None = None
        self._lock = threading.RLock()
        self._scratch: Scratch | None = None  # for a cache that the folder cannot take

    def latest(self) -> Loaded:
        loaded, store = self._loaded, self.folder.store()
        if loaded and loaded.snapshot.store.is_same_model(store):
            view = loaded.snapshot.view
            if loaded.memory.is_latest(view) and view.clock >= store.clock:
                return loaded
        if not self._lock.acquire(blocking=False):
            if loaded and (interim := _meanwhile(loaded, store)):
                return interim
            self._lock.acquire()
        try:
            return self._caught_up()
        finally:
            self._lock.release()

    def last_loaded(self, store: Store, record: BaseRecord) -> Loaded:
        """Give any snapshot of the fit in use. A memory about to be replaced need not catch up."""
        loaded = self._loaded
        if (
            loaded
            and loaded.snapshot.store.is_same_model(store)
            and loaded.snapshot.renewal == record.latest.name
        ):
            return loaded
        return self.latest()

    def take_in(self, by: Snapshot, encoded: Mapping[int, Arrays], only_cache: bool) -> None:
        """Spare encoding again the serials that a snapshot's base has just encoded.

        With `only_cache`, a renewal is about to replace the memory.
        """
        if (loaded := self._loaded) and loaded.snapshot.name == by.name:
            if not loaded.snapshot.store.is_same_model(by.store):
                return
            (loaded.memory.fill_cache if only_cache else loaded.memory.view)(max(encoded), encoded)

    @contextmanager
    def switching(self) -> Iterator[None]:
        """Load the fit that a block puts in use. Until then, other threads answer with the last."""
        with self._lock:
            yield
            self._caught_up()

    def _caught_up(self) -> Loaded:
        while True:
            with (store := self.folder.store()).reading():
                clock, record = store.clock, store.bases()[0]
            try:
                self._loaded = self._load(store, clock, record)
                return self._loaded
            except Exception:  # safetensors and tokenizers raise kinds of their own.
                # The base may have been replaced while its files were being read.
                if self.folder.store() is store and store.bases()[0] == record:
                    raise

    def _load(self, store: Store, clock: int, record: BaseRecord) -> Loaded:
        base = None
        for old in (self._loaded, self.coming):
            if old and old.snapshot.store.is_same_model(store) and old.snapshot.name == record.name:
                if old.snapshot.renewal == record.latest.name:
                    return old.at(clock)
                base = old.snapshot.base
        if self.output not in store.schema.outputs:
            raise StoreError(f"The model in {self.folder.path} was replaced. Try again.")
        place, store = store.schema.outputs.index(self.output), store.for_output(self.output)
        is_first, is_new_base = not self._loaded, not base
        if is_new_base:
            self._loaded = old = None  # Its memory is freed first, if no request still holds it.
        if not base or not record.renewals:
            base = Base.read(
                self.folder.base_files(store, record), store.schema, self.function, place
            )
        if record.renewals:
            base = base.renewed(self.folder.base_files(store, record.latest), place)
        if migration.is_old(record):
            return self._converted(store, record, base)
        cache = self.folder.cache(store, record)
        loaded = open_memory(store, record, base, cache, clock, {} if is_first else None)
        if is_new_base and base.encoder.runtime == "function":
            _check_function(loaded.snapshot)
        return loaded

    def _converted(self, store: Store, record: BaseRecord, base: Base) -> Loaded:
        """Renew a model of an older format: in its folder, or in memory if that is read-only."""
        log.info("This model was stored by an older nearfit, and is renewed once for this one.")
        cache = self.folder.cache(store, record)
        if migration.lacks_blocks(cache, store.clock):
            cache.drop_above(0)
        if migration.lacks_blocks(cache, store.clock):
            self._scratch = self._scratch or Scratch()
            cache = self.folder.cache(store, record, self._scratch.path)
        if isinstance(base.encoder, FunctionEncoder):
            _check_function(open_memory(store, record, base, cache, store.clock, {}).snapshot)
        settings = migration.settings(record, store.schema)
        data = renewal.read_training_set(base, record, store, cache)
        base, fit = renewal.refitted(data, base, settings, renewal.held_out_splits(data, settings))
        del data
        with suppress(StoreError):
            install_renewal(self.folder, store, record.name, [base], fit)
        if (now := store.bases()[0]) != record:
            return self._load(store, store.clock, now)
        record = replace(record, renewals=[replace(fit, name=record.latest.name)])
        return open_memory(store, record, base, cache, store.clock, {})

    def sizes(self) -> list[tuple[Hashable, int]]:
        """Estimate the bytes that each loaded part takes. A shared encoder has one name."""
        if not (loaded := self._loaded):
            return []
        vectors = loaded.snapshot.view.units.vectors
        return [(id(self), int(1.25 * vectors.nbytes)), *loaded.snapshot.base.sizes]


def _meanwhile(loaded: Loaded, store: Store) -> Loaded | None:
    """While another thread takes in a renewal, answer with the one before, if that is kept."""
    with store.reading():
        clock, record = store.clock, store.bases()[0]
    snapshot, kept = loaded.snapshot, [fit.name for fit in (*record.renewals, record.own_fit)][:2]
    if (
        snapshot.store.is_same_model(store)
        and snapshot.name == record.name
        and snapshot.renewal in kept
    ):
        return loaded.at(clock)
    return None


def _check_function(snapshot: Snapshot) -> None:
    """Refuse a function that does not give a stored example the vector that it has."""
    units = snapshot.view.units
    for last in np.flatnonzero(units.visible)[-1:]:
        for example in snapshot.store.by_serial([int(units.serials(last))]).values():
            (cached,) = snapshot.base.encoded([example.input], lambda _: None)
            if snapshot.base.vectors(cached)[0] @ units.vectors[last] < 0.9:
                raise InputError(
                    "This function gives other vectors than the one that the model was fitted "
                    "with. Load the model with that one; `refit(encoder=...)` can then change it."
                )
