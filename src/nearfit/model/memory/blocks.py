"""The stored examples' blocks: from the cache, and else from the encoder and into the cache."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Protocol

import numpy as np

from nearfit.core.arrays import Floats
from nearfit.core.progress import progress
from nearfit.core.records import Input
from nearfit.encoders.encoder import WHOLE
from nearfit.model.memory.keys import keys_of
from nearfit.model.tasks.columns import Columns, coded
from nearfit.model.tasks.output import Output
from nearfit.store.cache import UNIT_BITS, Arrays, Cache, take
from nearfit.store.examples import Store
from nearfit.store.labels import Labels
from nearfit.store.queries import PAGE


class Encoding(Protocol):
    """What a memory needs of its base."""

    @property
    def width(self) -> int: ...

    @property
    def output(self) -> Output: ...

    @property
    def screens_words(self) -> bool: ...

    def columns(self, labels: Labels) -> Columns: ...

    def encoded(
        self, inputs: Sequence[Input], advance: Callable[[int], object]
    ) -> Iterator[Arrays]: ...

    def vectors(self, cached: Arrays) -> Floats: ...


def stored_blocks(
    base: Encoding, store: Store, cache: Cache, low: int, clock: int, ready: Mapping[int, Arrays]
) -> Iterator[tuple[int, Arrays]]:
    """Yield the units of the serials above `low`, each batch with the serial that it reaches.

    `ready` spares encoding some serials again.
    """
    for reached, chunk in _of_all_outputs(base, store.for_output(""), cache, low, clock, ready):
        yield reached, _of_one_output(base, store, chunk) if store.output else chunk


def _of_one_output(base: Encoding, store: Store, chunk: Arrays) -> Arrays:
    """Several outputs share the cache, so it holds no targets for them."""
    serials = chunk["keys"] >> UNIT_BITS
    with store.reading():
        examples, ids = store.by_serial(serials.tolist()), store.labels.read().ids
    theirs = take(chunk, np.isin(serials, [*examples]))
    targets = [examples[serial].target for serial in sorted(examples)]
    theirs["codes"], theirs["values"] = coded(base.output, targets, [WHOLE] * len(targets), ids)
    return theirs


def _of_all_outputs(
    base: Encoding, store: Store, cache: Cache, low: int, clock: int, ready: Mapping[int, Arrays]
) -> Iterator[tuple[int, Arrays]]:
    if low + 1 not in ready:
        for low, cached in cache.read(low, clock):  # noqa: B020  It goes on from there.
            yield low, cached
    if low >= clock:
        return
    with progress("Encoding", max(0, store.count(low) - len(ready)), "examples") as bar:
        while low < clock:
            with store.reading():
                page, ids = store.between(low, clock, PAGE), store.labels.read().ids
            if not page:
                break
            inputs = [example.input for serial, example in page.items() if serial not in ready]
            fresh = base.encoded(inputs, bar.update)
            parts = [ready.get(serial) or next(fresh) for serial in page]
            spans, targets = [part["spans"] for part in parts], [e.target for e in page.values()]
            new = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
            new["keys"] = keys_of(list(page), [*map(len, spans)])
            if not store.schema.targets:
                new["codes"], new["values"] = coded(base.output, targets, spans, ids)
            cache.write(low, max(page), new)
            low = max(page)
            yield low, new
