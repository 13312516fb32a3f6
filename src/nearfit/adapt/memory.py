"""Keep the stored examples' rows in step with the store, which any process may change."""

import mmap
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from nearfit.adapt.bank import Bank
from nearfit.adapt.points import rows_of
from nearfit.index import MOST_HOLES, Index, link
from nearfit.progress import progress
from nearfit.store.cache import ROW_BITS, Cache, Rows
from nearfit.store.examples import GONE, PAGE, VISIBLE, Store
from nearfit.tasks.columns import PADDING, Columns, coded
from nearfit.tasks.network import Network

INDEX_FROM = 12_000_000  # floats in all rows; below this, the memory is scanned
MOST_UNINDEXED = 1_000_000  # floats in the newest rows, which are scanned
INPUTS_AT_ONCE = 256

# An input's rows: their vectors [R, D], and their places in its text [R, 2].
Encoded: TypeAlias = tuple[NDArray[np.float32], NDArray[Any]]


def split_rows(vectors: Tensor, spans: Sequence[NDArray[Any]]) -> Iterator[Encoded]:
    whole, start = vectors.cpu().numpy(), 0
    for own in spans:
        yield whole[start : start + len(own)], own
        start += len(own)


def encode(network: Network, inputs: Sequence[Any], bar: Any) -> Iterator[Encoded]:
    for start in range(0, len(inputs), INPUTS_AT_ONCE):
        items = network.items(inputs[start : start + INPUTS_AT_ONCE])
        yield from split_rows(network.space(network.read(items).views), [i.spans for i in items])
        bar.update(len(items))


def _room(like: Tensor, count: int) -> Tensor:
    """Make room for rows, which goes back to the system when it is dropped.

    malloc would keep such blocks for reuse, some for each thread that has ever written.
    """
    if like.is_cuda:
        return like.new_empty(count, *like.shape[1:])
    pages = mmap.mmap(
        -1, count * like.shape[1:].numel() * like.element_size(), access=mmap.ACCESS_COPY
    )
    return torch.frombuffer(pages, dtype=like.dtype).view(count, *like.shape[1:])


def _usual_room(count: int) -> int:
    return int(1.25 * count) + 64


@dataclass(frozen=True, eq=False)
class View:
    """The memory as it was at one tick of the store's clock."""

    clock: int
    bank: Bank
    columns: Columns
    derived: dict[str, Any] = field(default_factory=dict)  # what others worked out from it


class Memory:
    """Rows are only ever written past the end, so that older views stay true without a lock."""

    def __init__(self, network: Network, store: Store, cache: Cache, seen: int) -> None:
        self._network, self._store, self._cache, self._seen = network, store, cache, seen
        self._lock = threading.Lock()
        self._view: View | None = None
        self._index: Index | None = None
        self._states: dict[int, int] = {}  # of the serials that are not visible
        self._count = self._reached = 0  # rows held, and the serial up to which they are whole
        self._hidden = torch.zeros(0, dtype=torch.long, device=network.device)
        shapes = {
            "keys": ((), torch.long),
            "vectors": ((network.space.width,), torch.float32),
            "codes": ((1,), torch.int32),
            "values": ((), torch.float32),
            "spans": ((2,), torch.int32),
        }
        room = _usual_room(cache.size())
        self._rows = {
            name: _room(torch.empty(0, *shape, dtype=kind, device=network.device), room)
            for name, (shape, kind) in shapes.items()
        }

    def view(self, clock: int, ready: Mapping[int, Encoded] | None = None) -> View:
        """Give a view no older than `clock`. `ready` spares encoding some serials again."""
        if (view := self._view) and view.clock >= clock:
            return view
        with self._lock:
            if not self._view or self._view.clock < clock:
                self._view = self._update(self._view, ready or {})
            return self._view

    def _update(self, old: View | None, ready: Mapping[int, Encoded]) -> View:
        with self._store.db.reading():
            clock, labels = self._store.clock, self._store.labels.read()
            states = self._store.visibility(old.clock if old else 0)
            wanted = self._store.any_after(self._reached)
        if not old:
            self._cache.drop_above(clock)  # The examples may have been restored from a backup.
        if wanted and not (old and ready):
            for reached, cached in self._cache.read(self._reached, clock):
                self._append(cached)
                self._reached = reached
        if wanted and self._reached < clock:
            self._encode_up_to(clock, ready)
        if states:
            self._states = {s: v for s, v in (self._states | states).items() if v != VISIBLE}
            self._drop_removed()
            self._hidden = rows_of(self._rows["keys"][: self._count], list(self._states))
        self._keep_indexed(clock)
        rows = {name: values[: self._count] for name, values in self._rows.items()}
        bank = Bank(**rows, hidden=self._hidden, seen=self._seen, index=self._index)
        if old and old.columns.labels == labels:
            return View(clock, bank, old.columns)
        network = self._network
        return View(
            clock, bank, Columns(network.output, labels, network.head.shape.codes, network.device)
        )

    def _encode_up_to(self, clock: int, ready: Mapping[int, Encoded]) -> None:
        store = self._store
        with progress(
            "Encoding", max(0, store.count(self._reached) - len(ready)), "examples"
        ) as bar:
            while self._reached < clock:
                with store.db.reading():
                    page, ids = store.between(self._reached, clock, PAGE), store.labels.read().ids
                if not page:
                    break
                fresh = encode(
                    self._network, [e.input for s, e in page.items() if s not in ready], bar
                )
                vectors, spans = zip(*(ready.get(s) or next(fresh) for s in page), strict=True)
                codes, values = coded(
                    self._network.output, [e.target for e in page.values()], spans, ids
                )
                keys = [
                    (s << ROW_BITS) + np.arange(len(own))
                    for s, own in zip(page, spans, strict=True)
                ]
                rows = {
                    "keys": np.concatenate(keys),
                    "vectors": np.concatenate(vectors),
                    "codes": codes,
                    "values": values,
                    "spans": np.concatenate(spans).astype(np.int32),
                }
                self._cache.write(self._reached, max(page), rows)
                self._append(rows)
                self._reached = max(page)

    def _append(self, rows: Rows) -> None:
        new = {name: torch.from_numpy(values) for name, values in rows.items()}
        wider = new["codes"].shape[1] - self._rows["codes"].shape[1]
        narrow = self._rows if wider > 0 else new
        if wider:
            narrow["codes"] = F.pad(narrow["codes"], (0, abs(wider)), value=PADDING)
        end = self._count + len(new["keys"])
        for name, held in self._rows.items():
            if end > len(held):
                self._rows[name] = _room(held, int(1.5 * end))
                self._rows[name][: self._count] = held[: self._count]
            self._rows[name][self._count : end] = new[name]
        self._count = end

    def _drop_removed(self) -> None:
        """Free the rows of removed examples once they are many."""
        gone = [serial for serial, state in self._states.items() if state == GONE]
        rows = rows_of(self._rows["keys"][: self._count], gone)
        if len(gone) > 500 and (len(rows) > self._count // 20 or not len(rows)):
            if len(rows):
                kept = torch.ones(self._count, dtype=torch.bool, device=rows.device)
                kept[rows] = False
                numbers, count = kept.nonzero()[:, 0], self._count - len(rows)
                left = {name: _room(held, _usual_room(count)) for name, held in self._rows.items()}
                for name, held in self._rows.items():
                    torch.index_select(held, 0, numbers, out=left[name][:count])
                self._rows, self._count = left, count
            self._states = {s: state for s, state in self._states.items() if state != GONE}

    def _keep_indexed(self, clock: int) -> None:
        held = self._rows["vectors"][: self._count]
        # A GPU scans a large memory faster than a CPU walks the graph.
        if held.numel() < INDEX_FROM or held.is_cuda:
            self._index = None
            return
        keys, vectors = self._rows["keys"][: self._count].numpy(), held.numpy()
        most = max(MOST_UNINDEXED // held.shape[1], self._count // 200)

        def current(index: Index) -> bool:
            covered = int(np.searchsorted(keys, index.reach, "right"))
            return self._count - covered <= most and covered >= (1 - MOST_HOLES) * index.size

        if self._index and current(self._index):
            return
        links = self._index.links if self._index else None
        # Another process may have done the work already.
        if (saved := self._cache.read_index()) and saved != links:
            with suppress(ValueError):
                if current(index := Index(saved, keys, vectors)):
                    self._index = index
                    return
                links = links if self._index and self._index.reach > index.reach else saved
                del index
        links = link(links, keys, vectors, torch.get_num_threads())
        self._cache.write_index(clock, links)
        self._index = Index(links, keys, vectors)
