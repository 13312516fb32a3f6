"""The cache of a memory that grows by one example at a time."""

import numpy as np

from nearfit.store.cache import ROW_BITS, Cache


def rows_of(serial, codes=1):
    return {
        "keys": np.array([serial << ROW_BITS]),
        "vectors": np.full((1, 384), serial, np.float32),
        "codes": np.zeros((1, codes), np.int32),
    }


def serials(lots):
    return [int(value) for _, rows in lots for value in rows["vectors"][:, 0]]


def test_single_adds_are_read_back_in_few_lots(tmp_path):
    cache = Cache(tmp_path / "cache")
    for serial in range(1, 201):
        cache.write(serial - 1, serial, rows_of(serial, codes=1 + (serial > 150)))
    cache.erase([7])

    lots = list(cache.read(0, 200))
    assert serials(lots) == [serial for serial in range(1, 201) if serial != 7]
    assert len(lots) < 10
    assert serials(cache.read(197, 200)) == [198, 199, 200]
