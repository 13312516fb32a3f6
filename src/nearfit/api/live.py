"""A model folder in use: answers from its latest state, and changes to its memory.

This works on records, for any number of threads.
"""

import logging
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from nearfit.base import Base
from nearfit.encoders.function import Embed, FunctionEncoder
from nearfit.errors import InputError, StoreError, has_torch
from nearfit.estimators.settings import Settings
from nearfit.fitting.renewal import Renewed, Renewing, erasing, is_due
from nearfit.memory.keeper import Memory
from nearfit.plan import Plan
from nearfit.predict import predict
from nearfit.predictions import Prediction
from nearfit.progress import progress
from nearfit.readers import doubts
from nearfit.readers.cells import as_string
from nearfit.readers.table import at
from nearfit.records import Example, Input, Partial, Schema, labels_of
from nearfit.state import State
from nearfit.store.bases import BaseRecord, read_bases
from nearfit.store.examples import Store
from nearfit.store.folder import Folder
from nearfit.tasks import OUTPUTS

if TYPE_CHECKING:
    from nearfit.fitting.fit import Fitted

log = logging.getLogger("nearfit")

OLDER_RUNTIMES = {"vector": "numpy", "image": "torch"}


class Live:
    def __init__(self, folder: Folder, function: Embed | None = None) -> None:
        self.folder, self.function = folder, function
        self._state: State | None = None
        self._coming: State | None = None  # of a base that is being installed
        self._lock = threading.Lock()
        self.renewer: Callable[[], None] = self.keep_up  # A server does it in the background.

    @property
    def schema(self) -> Schema:
        return self.folder.store().schema

    def record(self) -> BaseRecord:
        return read_bases(self.folder.store().db)[0]

    def state(self) -> State:
        """Catch up with whatever any process has done to the folder."""
        state, store = self._state, self.folder.store()
        if state and state.store is store and state.view.clock >= store.clock:
            return state
        with self._lock:
            while True:
                store = self.folder.store()
                with store.db.reading():
                    clock, base = store.clock, read_bases(store.db)[0]
                try:
                    self._state = self._state_at(store, clock, base)
                    return self._state
                except Exception:  # safetensors and tokenizers raise kinds of their own.
                    # The base may have been replaced while its files were being read.
                    if self.folder.store() is store and read_bases(store.db)[0] == base:
                        raise

    def _state_at(self, store: Store, clock: int, record: BaseRecord) -> State:
        base, latest = None, record.latest
        for old in (self._state, self._coming):
            if not old:
                continue
            if old.store is store and (old.name, old.renewal) == (record.name, latest.name):
                settings = Settings.from_json(latest.settings)  # Format 1 is tuned in place.
                return replace(old, view=old.memory.view(clock), settings=settings)
            if old.store is store and old.name == record.name:
                base = old.base
        known = base is not None
        self._state = old = None  # Its memory is freed first, if no request still holds it.
        base = base or Base.read(self.folder.base_files(store, record), store.schema, self.function)
        if known or record.renewals:
            base = base.renewed(self.folder.base_files(store, latest))
        state = self._opened(store, record, base, clock, {})
        if known:
            return state
        if isinstance(base.encoder, FunctionEncoder):
            _check_function(state)
        if state.settings.rung != "local" and not has_torch():
            log.warning("This model was tuned for gradient steps. With no torch, it takes none.")
        return state

    def _opened(
        self, store: Store, record: BaseRecord, base: Base, clock: int, ready: Any
    ) -> State:
        memory = Memory(base, store, self.folder.cache(store, record), record.latest.seen)
        settings, names = (
            Settings.from_json(record.latest.settings),
            (record.name, record.latest.name),
        )
        return State(store, *names, base, memory, memory.view(clock, ready), settings)

    def ready(self, method: str) -> None:
        """Load what a method needs, so that a budget does not count the time for that."""
        state = self.state()
        rung = state.settings.rung if method in ("single", "fast") and has_torch() else method
        if rung in ("top", "all") and state.base.tunable:
            _ = state.base.stepper
        state.base.encoder.encode([])

    def install(self, store: Store, record: BaseRecord, fitted: "Fitted", keep: slice) -> None:
        """Put a new base in use, without loading it or encoding the memory again."""
        base = fitted.base

        def prepare(record: BaseRecord) -> None:
            self._coming = self._opened(store, record, base, record.clock, fitted.encoded)

        try:
            self.folder.install(
                store, record, lambda to: base.write(to, fitted.pretrained), prepare, keep
            )
            self.function = getattr(base.encoder, "function", self.function)
            self.state()
        finally:
            self._coming = None

    def predict(self, inputs: Sequence[Input], plan: Plan) -> list[Prediction]:
        state = self.state()
        task = state.store.schema.task
        if plan.max_error and task != "class":
            raise InputError(f"An error rate can be set for classes, not for {task}.")
        if plan.max_error and plan.method == "vote":
            raise InputError(
                "A vote's scores are not calibrated, so they hold no error rate. Use single."
            )
        if plan.method == "fast" and not OUTPUTS[task].labels_inputs:
            raise InputError(
                f"The method fast is for classes and label sets. For {task}, use single."
            )
        return predict(state, inputs, plan)

    def add(self, examples: Sequence[Example]) -> list[int]:
        """Store examples. They are encoded first, so that a failure leaves the model as it was."""
        before = self.state()
        known = before.view.columns.labels.ids
        if new := {name for e in examples for name in labels_of(e.target) if name not in known}:
            doubts.alike_labels("The model", [*known, *sorted(new)])
        # Most examples with known keys come back unchanged. The others are encoded afterwards.
        fresh = [n for n, e in enumerate(examples) if not before.store.has_key(e.key)]
        with progress("Encoding", len(fresh), "examples") as bar:
            encoded = list(before.base.encoded([examples[n].input for n in fresh], bar.update))
        with self.folder.writing() as store:
            if store.schema != before.store.schema:
                raise StoreError(f"The model in {self.folder.path} was replaced. Try again.")
            if any(isinstance(example.target, Partial) for example in examples):
                self.folder.upgrade()
            first = store.clock + 1
            ids, replaced = store.add(examples)
        self._erase(store, replaced)
        ready = {first + number: rows for number, rows in zip(fresh, encoded, strict=True)}
        record = read_bases(store.db)[0]
        due = before.base.format > 1 and is_due(store, record)
        if store is before.store and record.name == before.name:
            soon = due and self.renewer == self.keep_up
            (before.memory.cache if soon else before.memory.view)(first + len(ids) - 1, ready)
        if due:
            del ready, encoded, before
            self.renewer()
        return ids

    def keep_up(self) -> None:
        """Renew the global fit, if enough of the memory is new to it. The examples are safe."""
        store, record = self.folder.store(), self.record()
        if not is_due(store, record):
            return
        state = self._state
        if not state or state.store is not store or state.name != record.name:
            state = self.state()
        if state.base.format == 1:
            return
        try:
            renewing = Renewing(state.base, record, store, self.folder.cache(store, record))
            renewed, renewing = renewing.run(), None  # type: ignore[assignment]
            if self.renew(state, renewed) and record.latest.on_dev:
                log.warning(
                    "The memory has grown, so the settings that `tune` chose on dev examples were "
                    "chosen again on stored ones. To go by those again, run `nearfit tune --dev`."
                )
        except (StoreError, MemoryError, KeyboardInterrupt) as error:
            log.warning("The change is stored, but the global fit was not renewed. %s", error)
            if isinstance(error, KeyboardInterrupt):
                raise
        else:
            del state
            self.state()

    def renew(self, state: State, renewed: Renewed) -> bool:
        """Put a renewal in use, unless the base was replaced or an example of it was erased."""
        store, record = state.store, renewed.record

        def valid(base: BaseRecord) -> bool:
            whole = store.count_ids(record.highest_id) == record.examples
            return whole and base.name == state.name and base.latest.clock <= record.clock

        return self.folder.renew(store, record, renewed.base.write_renewed, valid)

    def remove(
        self, ids: Sequence[int], keys: Sequence[str] = (), *, replaced: bool = False
    ) -> int:
        """Erase examples. Gives the number of them that the base was trained on.

        `replaced` says that their inputs are stored again, so that their traces may stay.
        """
        with self.folder.writing() as store:
            remove = partial(store.remove, [*ids, *store.ids_of(keys)])
            serials, dropped = (remove(), False) if replaced else erasing(store, remove)
        return self._removed(store, serials, dropped)

    def _erase(self, store: Store, serials: Sequence[int]) -> None:
        for base in read_bases(store.db) if serials else ():
            self.folder.cache(store, base).erase(serials)

    def _removed(self, store: Store, serials: Sequence[int], dropped: bool) -> int:
        self._erase(store, serials)
        seen = max(base.clock * base.holds_traces for base in read_bases(store.db))
        if count := sum(serial <= seen for serial in serials):
            log.warning(
                "The base model was trained on %d of the removed examples, so they still live in "
                "its weights. `nearfit refit --no-backup` ends that.",
                count,
            )
        if dropped:
            self.renewer()
        return count

    def add_label(self, name: str, description: str | None) -> None:
        schema = self.schema
        if schema.kind != "text" or schema.task not in ("class", "multilabel"):
            raise InputError(
                "A label can be added by name alone to a model that gives single texts classes or "
                "label sets. Give this model an example of the label instead, with `nearfit add`."
            )
        name = label_name(name)
        with self.folder.writing() as store:
            doubts.alike_labels("The model", [*store.labels.read().ids, name])
            store.labels.describe(
                name, description and _checked_text(description, "The description")
            )

    def relabel(self, name: str, new: str | None, merge: bool = False) -> None:
        """Rename a label, merge it into another, or with no new name remove it."""
        new = None if new is None else label_name(new)
        with self.folder.writing() as store:
            store.labels.existing(name)
            if new == name:
                return
            if new and merge:
                store.labels.existing(new)
            elif new in store.labels.read().ids:
                raise InputError(
                    f"The model already has the label {new!r}. "
                    "To join the two for good, use `nearfit labels merge`."
                )
            serials, dropped = erasing(store, partial(store.relabel, name, new))
        self._removed(store, serials, dropped)

    def info(self) -> dict[str, Any]:
        store = self.folder.store()
        with store.db.reading():
            base, *backups = read_bases(store.db)
            count, unseen = store.count(), store.count(base.clock)
            labels, descriptions = store.labels.counts(), store.labels.read().descriptions
        settings, shown = base.latest.settings, ("k", "gamma", "ridge", "mix", "rung")
        return {
            "task": store.schema.task,
            "input": store.schema.kind,
            "format": self.folder.format,
            "encoder": base.encoder,
            "runtime": base.runtime or OLDER_RUNTIMES.get(store.schema.kind, "onnxruntime"),
            "frozen": base.frozen,
            "examples": count,
            "unseen_by_base": unseen if base.trained else count,
            "removed_but_in_base": base.holds_traces * (base.examples - (count - unseen)),
            "can_roll_back": bool(backups),
            "labels": labels,
            "descriptions": {name: text for name, text in descriptions.items() if text},
            "settings": {name: settings[name] for name in shown}
            | {"global": settings.get("global_share", 0.0)},
        }


def _check_function(state: State) -> None:
    """Refuse a function that does not give a stored example the vector that it has."""
    units = state.view.units
    for last in np.flatnonzero(units.visible)[-1:]:
        for example in state.store.by_serial([int(units.serials(last))]).values():
            (cached,) = state.base.encoded([example.input], lambda _: None)
            if state.base.vectors(cached)[0] @ units.vectors[last] < 0.9:
                raise InputError(
                    "This function gives other vectors than the one that the model was fitted "
                    "with. Load the model with that one; `refit(encoder=...)` can then change it."
                )


def _checked_text(value: Any, what: str) -> str:
    if not isinstance(value, str) or not value.strip():
        raise InputError(f"{what} is {value!r}. Give a text that is not empty.")
    with at(what):
        return as_string(value, "it").strip()


def label_name(value: Any) -> str:
    return _checked_text(value, "The label's name")
