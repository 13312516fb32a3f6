"""Fill a corpus from the cache, so that the stored examples need not be encoded again."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from nearfit.encoders.encoder import HEAD, INNER, LAST, WORDS
from nearfit.model.memory.keys import keys_of
from nearfit.store.cache import UNIT_BITS, Arrays
from nearfit.store.queries import PAGE
from nearfit.training.corpus import Corpus


def fill(corpus: Corpus, serials: Sequence[int], chunks: Iterable[tuple[int, Arrays]]) -> list[int]:
    """The corpus's first examples have these serials. Gives the numbers of those that were filled.

    The others have no units, or were removed meanwhile.
    """
    keys = keys_of(serials, [*map(len, corpus.items[: len(serials)])])
    filled = np.zeros(len(keys), dtype=bool)
    for _, chunk in chunks if len(keys) else ():
        units = keys.searchsorted(chunk["keys"]).clip(max=len(keys) - 1)
        wanted = keys[units] == chunk["keys"]
        names = (name for name in (LAST, INNER, WORDS, HEAD) if name in chunk)
        corpus.put(units[wanted], {name: chunk[name][wanted] for name in names})
        filled[units[wanted]] = True
    present = set((keys[filled] >> UNIT_BITS).tolist())
    return [number for number, serial in enumerate(serials) if serial in present]


def as_chunks(encoded: Mapping[int, Arrays]) -> Iterator[tuple[int, Arrays]]:
    """Give examples' blocks, by serial, as the cache would."""
    serials = sorted(encoded)
    for page in (serials[start : start + PAGE] for start in range(0, len(serials), PAGE)):
        parts = [encoded[serial] for serial in page]
        chunk = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        yield page[-1], chunk | {"keys": keys_of(page, [len(part["spans"]) for part in parts])}
