"""A model folder in use: answers from its latest state, and changes to its memory.

This works on records, for any number of threads. It loads torch only once that is needed.
"""

import logging
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from nearfit.adapt.plan import Plan
from nearfit.errors import InputError, StoreError
from nearfit.predictions import Prediction
from nearfit.progress import progress
from nearfit.readers import doubts
from nearfit.readers.cells import as_string
from nearfit.readers.table import at
from nearfit.records import Example, Input, Schema, labels_of
from nearfit.store.bases import BaseRecord, read_bases
from nearfit.store.examples import Store
from nearfit.store.folder import FORMAT, Folder

if TYPE_CHECKING:
    from nearfit.adapt.engine import Engine
    from nearfit.adapt.fitting import Fitted
    from nearfit.adapt.memory import View
    from nearfit.adapt.settings import Settings

log = logging.getLogger("nearfit")


@dataclass(frozen=True)
class State:
    engine: "Engine"
    view: "View"
    settings: "Settings"


class Live:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._state: State | None = None
        self._coming: Engine | None = None  # of a base that is being installed
        self._lock = threading.Lock()

    @property
    def schema(self) -> Schema:
        return self.folder.store().schema

    def state(self) -> State:
        """Catch up with whatever any process has done to the folder."""
        state, store = self._state, self.folder.store()
        if state and state.engine.store is store and state.view.clock >= store.clock:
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

    def _state_at(self, store: Store, clock: int, base: BaseRecord) -> State:
        from nearfit.adapt.engine import Engine
        from nearfit.adapt.settings import Settings
        from nearfit.tasks.network import Network

        loaded = (self._state.engine if self._state else None, self._coming)
        engine = next((e for e in loaded if e and e.store is store and e.name == base.name), None)
        if not engine:
            network = Network.load(self.folder.base_files(store, base), store.schema)
            engine = Engine(network, store, self.folder.cache(store, base), base)
        return State(engine, engine.memory.view(clock), Settings.from_json(base.settings))

    def install(self, store: Store, base: BaseRecord, fitted: "Fitted", keep: bool) -> None:
        """Put a new base in use, without loading it or encoding the memory again."""
        from nearfit.adapt.engine import Engine

        network = fitted.network

        def prepare(base: BaseRecord) -> None:
            self._coming = Engine(network, store, self.folder.cache(store, base), base)
            self._coming.memory.view(base.clock, fitted.encoded)

        try:
            self.folder.install(
                store, base, lambda to: network.write(to, fitted.pretrained), prepare, keep
            )
            self.state()
        finally:
            self._coming = None

    def predict(self, inputs: Sequence[Input], plan: Plan) -> list[Prediction]:
        if plan.max_error and self.schema.task != "class":
            raise InputError(f"An error rate can be set for classes, not for {self.schema.task}.")
        state = self.state()
        return state.engine.predict(inputs, state.view, state.settings, plan)

    def add(self, examples: Sequence[Example]) -> list[int]:
        """Store examples. They are encoded first, so that a failure leaves the model as it was."""
        from nearfit.adapt.memory import encode

        before = self.state()
        known = before.view.columns.labels.ids
        if new := {name for e in examples for name in labels_of(e.target) if name not in known}:
            doubts.alike_labels("The model", [*known, *sorted(new)])
        # Most examples with known keys come back unchanged. The others are encoded afterwards.
        fresh = [n for n, e in enumerate(examples) if not before.engine.store.has_key(e.key)]
        with progress("Encoding", len(fresh), "examples") as bar:
            encoded = list(encode(before.engine.network, [examples[n].input for n in fresh], bar))
        with self.folder.writing() as store:
            if store.schema != before.engine.store.schema:
                raise StoreError(f"The model in {self.folder.path} was replaced. Try again.")
            first = store.clock + 1
            ids, replaced = store.add(examples)
        self._erase(store, replaced)
        ready = {first + number: rows for number, rows in zip(fresh, encoded, strict=True)}
        if store is before.engine.store:
            before.engine.memory.view(first, ready)
        return ids

    def remove(self, ids: Sequence[int], keys: Sequence[str] = ()) -> int:
        """Erase examples. Gives the number of them that the base was trained on."""
        with self.folder.writing() as store:
            serials = store.remove([*ids, *store.ids_of(keys)])
        return self._removed(store, serials)

    def _erase(self, store: Store, serials: Sequence[int]) -> None:
        for base in read_bases(store.db) if serials else ():
            self.folder.cache(store, base).erase(serials)

    def _removed(self, store: Store, serials: Sequence[int]) -> int:
        self._erase(store, serials)
        seen = max(base.clock * base.trained for base in read_bases(store.db))
        if count := sum(serial <= seen for serial in serials):
            log.warning(
                "The base model was trained on %d of the removed examples, so they still live in "
                "its weights. `nearfit refit --no-backup` ends that.",
                count,
            )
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
            serials = store.relabel(name, new)
        self._removed(store, serials)

    def info(self) -> dict[str, Any]:
        store = self.folder.store()
        with store.db.reading():
            base, *backups = read_bases(store.db)
            count, unseen = store.count(), store.count(base.clock)
            labels, descriptions = store.labels.counts(), store.labels.read().descriptions
        shown = ("k", "gamma", "ridge", "mix", "rung")
        return {
            "task": store.schema.task,
            "input": store.schema.kind,
            "format": FORMAT,
            "encoder": base.encoder,
            "frozen": base.frozen,
            "examples": count,
            "unseen_by_base": unseen if base.trained else count,
            "removed_but_in_base": base.trained * (base.examples - (count - unseen)),
            "can_roll_back": bool(backups),
            "labels": labels,
            "descriptions": {name: text for name, text in descriptions.items() if text},
            "settings": {name: base.settings[name] for name in shown},
        }


def _checked_text(value: Any, what: str) -> str:
    if not isinstance(value, str) or not value.strip():
        raise InputError(f"{what} is {value!r}. Give a text that is not empty.")
    with at(what):
        return as_string(value, "it").strip()


def label_name(value: Any) -> str:
    return _checked_text(value, "The label's name")
