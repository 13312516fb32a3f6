"""Keep the stored examples' units in step with the store, which any process may change."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from nearfit.core import devices, threads
from nearfit.core.arrays import like, room_for
from nearfit.core.errors import StoreError
from nearfit.core.progress import watcher
from nearfit.model.memory.blocks import Encoding, stored_blocks
from nearfit.model.memory.index import MOST_HOLES, Index, available, link
from nearfit.model.memory.keys import units_of
from nearfit.model.memory.quantized import Copies
from nearfit.model.memory.totals import Totals
from nearfit.model.memory.units import Units
from nearfit.model.tasks.columns import PADDING, Columns
from nearfit.store.cache import Arrays, Cache
from nearfit.store.examples import Store
from nearfit.store.queries import GONE, PAGE, VISIBLE

log = logging.getLogger("nearfit")

T = TypeVar("T")

INDEX_FROM = 100_000  # units; below this, a scan is as quick
# Of screened words few are looked up, and those are rare ones, which a graph is slow to find.
LATER_FOR_WORDS = 3
MOST_UNINDEXED = 1_000_000  # floats in the newest vectors, which are scanned


def _usual_room(count: int) -> int:
    return int(1.25 * count) + 64


@dataclass(frozen=True, eq=False)
class View:
    """The memory as it was at one tick of the store's clock."""

    clock: int
    units: Units
    columns: Columns
    totals: Totals
    among: frozenset[int] | None = None  # the serials that may answer, if not all
    shared: Units | None = None  # everybody's units, if `units` are chosen by their metadata
    _derived: dict[str, Any] = field(default_factory=dict, init=False)

    def derived(self, name: str, work: Callable[[], T]) -> T:
        """Work something out from the view once."""
        if name not in self._derived:
            self._derived[name] = work()
        return self._derived[name]


class Memory:
    """Units are only ever written past the end, so that older views stay true without a lock."""

    @devices.or_on_cpu
    def __init__(self, base: Encoding, store: Store, cache: Cache, seen: int) -> None:
        self._base, self._store, self.cache, self._seen = base, store, cache, seen
        self._lock, self._linking = threading.Lock(), threading.Lock()
        self._queued = False  # whether a thread is waiting for its turn to extend the index
        self._view: View | None = None
        self._copies = Copies()
        self._states: dict[int, int] = {}  # of the serials that are not visible
        self._count = self._reached = 0  # units held, and the serial up to which they are whole
        self._hidden, self._restored = np.zeros(0, np.int64), np.zeros((0, 3), np.int64)
        kinds = {
            "keys": np.zeros(0, np.int64),
            "vectors": np.zeros((0, base.width), np.float32),
            "codes": np.zeros((0, 1), np.int32),
            "values": np.zeros(0, np.float32),
            "spans": np.zeros((0, 2), np.int32),
        }
        if devices.gpu():
            kinds["on_gpu"] = devices.on_gpu(kinds["vectors"])
        room = _usual_room(cache.size())
        self._held = {name: room_for(kind, room) for name, kind in kinds.items()}

    def view(self, clock: int, ready: Mapping[int, Arrays] | None = None) -> View:
        """Give a view no older than `clock`. `ready` spares encoding some serials again.

        Whoever brings `ready` has added them, and extends the index. For any other caller a thread
        does that, and what the index lacks is scanned meanwhile.
        """
        if not (view := self._view) or view.clock < clock:
            with self._lock:
                if not (view := self._view) or view.clock < clock:
                    self._view = view = self._update(view, ready or {})
                    if ready is None and not self._queued and self._lags(view.units):
                        self._queued = True
                        threading.Thread(target=self._index_aside, name="nearfit-index").start()
        return view if ready is None else self.indexed()

    def is_latest(self, view: View) -> bool:
        return view is self._view

    def fill_cache(self, clock: int, ready: Mapping[int, Arrays]) -> None:
        """Only fill the cache, since a renewal is about to replace this memory."""
        with self._lock:
            deque(
                stored_blocks(self._base, self._store, self.cache, self._reached, clock, ready), 0
            )

    def _update(self, old: View | None, ready: Mapping[int, Arrays]) -> View:
        with self._store.reading():
            clock, labels = self._store.clock, self._store.labels.read()
            states = self._store.visibility(old.clock if old else 0)
            wanted = self._store.any_after(self._reached)
            timeline = self._store.timeline(old.units.timeline if old else None)
            if restored := self._store.restored(self._restored[-1:, 0].sum().item(), self._seen):
                self._restored = np.concatenate([self._restored, restored])
        same = old and old.columns.labels == labels
        columns = old.columns if old and same else self._base.columns(labels)
        if not old:
            self.cache.drop_above(clock)  # The examples may have been restored from a backup.
        blocks = stored_blocks(self._base, self._store, self.cache, self._reached, clock, ready)
        unmarked = False
        for reached, cached in blocks if wanted else ():
            self._append(cached)
            self._reached = reached
            unmarked |= not self._base.output.marked(cached["values"]).all()
        if states:
            self._states = {s: v for s, v in (self._states | states).items() if v != VISIBLE}
        if states or unmarked or (self._store.output and not same):
            self._hide(columns)
        totals = self._totals(old)
        if states and self._drop_removed():
            self._hide(columns)
        held = {name: values[: self._count] for name, values in self._held.items()}
        units = Units(
            **held,
            hidden=self._hidden,
            seen=self._seen,
            timeline=timeline,
            restored=self._restored,
        )
        units = replace(units, index=self._best_index(units))
        if units.on_gpu is None:
            units = replace(units, quantized=partial(self._copies.of, units.vectors))
        return View(clock, units, columns, totals)

    def _hide(self, columns: Columns) -> None:
        keys, values, codes = (self._held[n][: self._count] for n in ("keys", "values", "codes"))
        marked = columns.output.marked(values)
        if self._store.output and columns.output.exclusive:
            marked &= (
                columns.of(codes)[:, 0] < columns.count
            )  # An example outlives a removed class.
        self._hidden = np.union1d(units_of(keys, list(self._states)), np.flatnonzero(~marked))

    def _totals(self, old: View | None) -> Totals:
        """Bring the last view's totals up to date with the units that have come and gone."""
        totals = old.totals if old else Totals.empty(self._base.width)
        count, hidden = (len(old.units.keys), old.units.hidden) if old else (0, self._hidden[:0])
        come = np.setdiff1d(np.append(hidden, np.arange(count, self._count)), self._hidden, True)
        gone = np.setdiff1d(self._hidden[self._hidden < count], hidden, True)
        vectors, codes = self._held["vectors"], self._held["codes"]
        return totals.with_units(vectors, codes, come).with_units(vectors, codes, gone, -1)

    @devices.or_on_cpu
    def _append(self, cached: Arrays) -> None:
        if not devices.gpu():
            self._held.pop("on_gpu", None)
        new = cached | dict.fromkeys(("vectors", "on_gpu"), self._base.vectors(cached))
        wider = new["codes"].shape[1] - self._held["codes"].shape[1]
        narrow = self._held if wider > 0 else new
        if wider:
            more = (0, 0), (0, abs(wider))
            narrow["codes"] = np.pad(narrow["codes"], more, constant_values=PADDING)
        end = self._count + len(new["keys"])
        for name, held in self._held.items():
            if end > len(held):
                self._held[name] = room_for(held, int(1.5 * end))
                self._held[name][: self._count] = held[: self._count]
            self._held[name][self._count : end] = like(new[name], held)
        self._count = end

    def _drop_removed(self) -> bool:
        """Free the units of removed examples once they are many. Says whether it did."""
        gone = [serial for serial, state in self._states.items() if state == GONE]
        units = units_of(self._held["keys"][: self._count], gone)
        if len(gone) > 500 and (len(units) > self._count // 20 or not len(units)):
            if len(units):
                kept = np.delete(np.arange(self._count), units)
                left = {n: room_for(held, _usual_room(len(kept))) for n, held in self._held.items()}
                for name, held in self._held.items():
                    for start in range(0, len(kept), PAGE):
                        part = kept[start : start + PAGE]
                        left[name][start : start + len(part)] = held[like(part, held)]
                self._held, self._count, self._copies = left, len(kept), Copies()
            self._states = {s: state for s, state in self._states.items() if state != GONE}
            return True
        return False

    def _needs_index(self, units: Units) -> bool:
        # A GPU scans a large memory faster than a CPU walks the graph.
        least = INDEX_FROM * (LATER_FOR_WORDS if self._base.screens_words else 1)
        return len(units.keys) >= least and units.on_gpu is None and available()

    def _lags(self, units: Units) -> bool:
        return self._needs_index(units) and not _covers(units.index, units)

    def _best_index(self, units: Units, *, linking: bool = False) -> Index | None:
        """Give the index that is held, or the saved one, if another process has got further."""
        if not self._needs_index(units):
            return None
        held = self._view.units.index if self._view else None
        if _covers(held, units) or (self._linking.locked() and not linking):
            return held
        if (saved := self.cache.read_index()) and not (held and saved == held.links):
            with suppress(ValueError):
                index = Index(saved, units.keys, units.vectors)
                return held if held and held.reach > index.reach else index
        return held

    def indexed(self) -> View:
        """Give the latest view, once the index has caught up. No other caller waits for that."""
        with self._linking:
            self._queued = False
            if (view := self._view) and self._lags(units := view.units):
                index = self._best_index(units, linking=True)
                if not _covers(index, units):
                    links, index = index.links if index else None, None
                    links = link(links, units.keys, units.vectors, threads.count())
                    self.cache.write_index(view.clock, links)
                    index = Index(links, units.keys, units.vectors)
                with self._lock:
                    now = self._view or view
                    self._view = replace(now, units=replace(now.units, index=index))
        assert self._view
        return self._view

    def _index_aside(self) -> None:
        def stop_with_the_program(*_: object) -> None:
            if not threading.main_thread().is_alive():
                raise SystemExit

        watcher.set(stop_with_the_program)
        try:
            self.indexed()
        except (StoreError, MemoryError) as error:
            log.warning("The index was not extended, so answers take longer. %s", error)


def _covers(index: Index | None, units: Units) -> bool:
    """Say whether few units are missing from an index, and few of its own are gone."""
    if not index:
        return False
    count, covered = len(units.keys), int(np.searchsorted(units.keys, index.reach, "right"))
    most = max(MOST_UNINDEXED // units.vectors.shape[1], count // 200)
    return count - covered <= most and covered >= (1 - MOST_HOLES) * index.size
