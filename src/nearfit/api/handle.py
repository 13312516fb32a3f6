"""A model folder in use: its latest state, its answers and its renewals.

This works on records, for any number of threads.
"""

import logging
import threading
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from nearfit.core.errors import InputError, StoreError
from nearfit.core.plan import Plan
from nearfit.core.predictions import Prediction
from nearfit.core.records import Input, Schema
from nearfit.encoders.function import Embed, FunctionEncoder
from nearfit.model import migration
from nearfit.model.base import Base
from nearfit.model.estimator.local import K
from nearfit.model.estimator.settings import Settings
from nearfit.model.memory.memory import Memory
from nearfit.model.predict import predict
from nearfit.model.scope import narrowed
from nearfit.model.snapshot import Snapshot
from nearfit.model.tasks import OUTPUTS
from nearfit.store.bases import BaseRecord, read_bases
from nearfit.store.cache import Cache
from nearfit.store.examples import Store
from nearfit.store.folder import Folder
from nearfit.store.history import Author
from nearfit.store.scratch import Scratch
from nearfit.training.paper import methods
from nearfit.training.renewal import Renewed, Renewing, is_due, is_outdated, postpone

if TYPE_CHECKING:
    from nearfit.training.fit import Fitted

log = logging.getLogger("nearfit")


class ModelHandle:
    def __init__(self, folder: Folder, function: Embed | None = None) -> None:
        self.folder, self.function = folder, function
        self.tenant: str | None = None  # the customer whose part of the model this reaches
        self._snapshot: Snapshot | None = None
        self._coming: Snapshot | None = None  # of a base that is being installed
        self._lock, self._renewing = threading.RLock(), threading.Lock()
        self._scratch: Scratch | None = None  # for a cache that the folder cannot take
        self.renewer: Callable[[], None] = self.keep_up  # A server does it in the background.

    @property
    def schema(self) -> Schema:
        return self.folder.store().schema

    def store(self) -> Store:
        return self.folder.store()

    def writing(self) -> AbstractContextManager[Store]:
        return self.folder.writing()

    def record(self) -> BaseRecord:
        return read_bases(self.folder.store().db)[0]

    def snapshot(self) -> Snapshot:
        """Catch up with whatever any process has done to the folder."""
        snapshot, store = self._snapshot, self.folder.store()
        same = snapshot and snapshot.store is store and snapshot.memory.is_latest(snapshot.view)
        if snapshot and same and snapshot.view.clock >= store.clock:
            return snapshot
        if not self._lock.acquire(blocking=False):
            if snapshot and (interim := self._meanwhile(snapshot, store)):
                return interim
            self._lock.acquire()
        try:
            return self._caught_up()
        finally:
            self._lock.release()

    def _meanwhile(self, snapshot: Snapshot, store: Store) -> Snapshot | None:
        """While another thread takes in a renewal, answer with the one before, if that is kept."""
        with store.db.reading():
            clock, record = store.clock, read_bases(store.db)[0]
        fits = [fit.name for fit in (*record.renewals, record.own_fit)]
        if (
            snapshot.store is store
            and snapshot.name == record.name
            and snapshot.renewal in fits[:2]
        ):
            return replace(snapshot, view=snapshot.memory.view(clock))
        return None

    def _caught_up(self) -> Snapshot:
        while True:
            store = self.folder.store()
            with store.db.reading():
                clock, base = store.clock, read_bases(store.db)[0]
            try:
                self._snapshot = self._snapshot_at(store, clock, base)
                return self._snapshot
            except Exception:  # safetensors and tokenizers raise kinds of their own.
                # The base may have been replaced while its files were being read.
                if self.folder.store() is store and read_bases(store.db)[0] == base:
                    raise

    def _snapshot_at(self, store: Store, clock: int, record: BaseRecord) -> Snapshot:
        base, latest = None, record.latest
        for old in (self._snapshot, self._coming):
            if not old:
                continue
            if old.store is store and (old.name, old.renewal) == (record.name, latest.name):
                return replace(old, view=old.memory.view(clock))
            if old.store is store and old.name == record.name:
                base = old.base
        known = base is not None
        ready = (
            None if self._snapshot else dict[int, Any]()
        )  # Only a first load waits for the index.
        if not known:
            self._snapshot = old = None  # Its memory is freed first, if no request still holds it.
        if not base or not record.renewals:
            base = Base.read(self.folder.base_files(store, record), store.schema, self.function)
        if record.renewals:
            base = base.renewed(self.folder.base_files(store, latest))
        settings, cache = migration.settings(record, store.schema), self.folder.cache(store, record)
        if migration.is_old(record):
            return self._converted(store, record, base, settings, cache)
        snapshot = self._opened(store, record, base, settings, cache, clock, ready)
        if not known and isinstance(base.encoder, FunctionEncoder):
            _check_function(snapshot)
        return snapshot

    def _converted(
        self, store: Store, record: BaseRecord, base: Base, settings: Settings, cache: Cache
    ) -> Snapshot:
        """Renew a model of an older format: in its folder, or in memory if that is read-only."""
        log.info("This model was stored by an older nearfit, and is renewed once for this one.")
        if migration.lacks_blocks(cache, store.clock):
            cache.drop_above(0)
        if migration.lacks_blocks(cache, store.clock):
            self._scratch = self._scratch or Scratch()
            cache = Cache(self._scratch.path / record.name, store.db)
        if isinstance(base.encoder, FunctionEncoder):
            _check_function(self._opened(store, record, base, settings, cache, store.clock, {}))
        renewing = Renewing(base, record, settings, store, cache)
        renewed, renewing = renewing.run(renewing.splits()), None  # type: ignore[assignment]
        with suppress(StoreError):
            self._put_in_use(store, record.name, renewed, None)
        if (now := read_bases(store.db)[0]) != record:
            return self._snapshot_at(store, store.clock, now)
        record = replace(record, renewals=[replace(renewed.record, name=record.latest.name)])
        settings = migration.settings(record, store.schema)
        return self._opened(store, record, renewed.base, settings, cache, store.clock, {})

    def _opened(
        self,
        store: Store,
        record: BaseRecord,
        base: Base,
        settings: Settings,
        cache: Cache,
        clock: int,
        ready: Any,
    ) -> Snapshot:
        memory, names = (
            Memory(base, store, cache, record.latest.seen),
            (record.name, record.latest.name),
        )
        return Snapshot(store, *names, base, memory, memory.view(clock, ready), settings)

    def ready(self, method: str) -> None:
        """Load what a method needs, so that a budget does not count the time for that."""
        snapshot = self.snapshot()
        if method in ("top", "all") and snapshot.base.tunable:
            methods.stepper(snapshot.base)
        snapshot.base.encoder.encode([])

    def install(
        self, store: Store, record: BaseRecord, fitted: "Fitted", keep: slice, by: Author | None
    ) -> None:
        """Put a new base in use, without loading it or encoding the memory again."""
        base = fitted.base

        def prepare(record: BaseRecord) -> None:
            settings, cache = Settings.from_json(record.settings), self.folder.cache(store, record)
            self._coming = self._opened(
                store, record, base, settings, cache, record.clock, fitted.encoded
            )

        try:
            self.folder.install(
                store, record, lambda to: base.write(to, fitted.pretrained), prepare, keep, by
            )
            self.function = getattr(base.encoder, "function", self.function)
            self.snapshot()
        finally:
            self._coming = None

    def predict(self, inputs: Sequence[Input], plan: Plan) -> list[Prediction]:
        snapshot = self.snapshot()
        task = snapshot.store.schema.task
        if plan.max_error and task == "score":
            raise InputError("An error rate is for classes, label sets and entities, not scores.")
        if plan.max_error and plan.method == "vote":
            raise InputError(
                "A vote's scores are not calibrated, so they hold no error rate. Use single."
            )
        if plan.method == "fast" and not OUTPUTS[task].labels_inputs:
            raise InputError(
                f"The method fast is for classes and label sets. For {task}, use single."
            )
        return predict(narrowed(snapshot, plan), inputs, plan, methods)

    def keep_up(self) -> None:
        """Renew, if enough of the memory is new and no other thread is at it."""
        if self._renewing.acquire(blocking=False):
            try:
                self._renew_if_due()
            finally:
                self._renewing.release()

    def _renew_if_due(self) -> None:
        store, record = self.folder.store(), self.record()
        if not is_due(store, record):
            return
        snapshot = self._snapshot
        if not snapshot or snapshot.store is not store or snapshot.renewal != record.latest.name:
            snapshot, record = self.snapshot(), self.record()
        try:
            renewing = Renewing(
                snapshot.base, record, snapshot.settings, store, snapshot.memory.cache
            )
            # Weights that were fitted to dev examples stand until the next `tune` or refit.
            splits = (
                []
                if record.latest.on_dev or renewing.are_corrections(snapshot)
                else renewing.splits()
            )
            renewed, renewing = renewing.run(splits), None  # type: ignore[assignment]
            self.renew(snapshot, renewed)
        except KeyboardInterrupt:
            log.warning("The change is stored, but the model was not renewed.")
            raise
        except (StoreError, MemoryError) as error:
            when = "at the next change"
            with suppress(StoreError), self.folder.writing() as store:
                when = f"after {postpone(store, record):,} more examples"
            log.warning(
                "The change is stored, but the model was not renewed (%s). It is tried again %s, "
                "or by `nearfit tune`.",
                *(str(error) or "out of memory", when),
            )
        else:
            del snapshot
            self.snapshot().memory.indexed()

    def renew(self, snapshot: Snapshot, renewed: Renewed, by: Author | None = None) -> bool:
        """Put a renewal in use. Other threads answer with the last one until it is loaded."""
        with self._lock:
            if done := self._put_in_use(snapshot.store, snapshot.name, renewed, by):
                self._caught_up()
            return done

    def _put_in_use(self, store: Store, name: str, renewed: Renewed, by: Author | None) -> bool:
        """It is dropped if the base was replaced, or if what it learnt was withdrawn."""
        record = replace(renewed.record, tuned=bool(by))

        def valid(base: BaseRecord) -> bool:
            current = base.name == name and base.latest.clock <= record.clock
            return current and not is_outdated(store, base, record)

        return self.folder.renew(store, record, renewed.base.write_renewed, valid, by)

    def sizes(self) -> list[tuple[Hashable, int]]:
        """Estimate the bytes that each loaded part takes. A shared encoder has one name."""
        if not (snapshot := self._snapshot):
            return []
        return [(id(self), int(1.25 * snapshot.view.units.vectors.nbytes)), *snapshot.base.sizes]

    def info(self) -> dict[str, Any]:
        store = self.folder.store()
        with store.db.reading():
            base, *backups = read_bases(store.db)
            count, unseen = store.count(), store.count(base.clock)
            labels, descriptions = store.labels.counts(), store.labels.read().descriptions
            more: dict[str, Any] = {"change": store.history.last}
            more |= {"range": store.extremes()} if store.schema.task == "score" else {}
        settings = migration.settings(base, store.schema)
        weights = {name: weight for name, weight in settings.single.weights.items() if weight}
        _, judged, wrong = (settings.single.errors or [(0, 0, 0)])[-1]
        return {
            "task": store.schema.task,
            "input": store.schema.kind,
            "format": self.folder.format,
            "encoder": base.encoder,
            "runtime": migration.runtime(base, store.schema),
            "frozen": base.frozen,
            "examples": count,
            "unseen_by_base": unseen if base.trained else count,
            "removed_but_in_base": base.holds_traces * (base.examples - (count - unseen)),
            "can_roll_back": bool(backups),
            "labels": labels,
            "descriptions": {name: text for name, text in descriptions.items() if text},
            "settings": {
                "k": K,
                "global": weights.get("global", 0.0),
                "weights": weights,
                "held_out": settings.held_out,
                "held_out_accuracy": 1 - wrong / judged if judged else None,
            },
        } | more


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
