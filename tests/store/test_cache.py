"""The cache of a memory that grows by one example at a time."""

import numpy as np

import nearfit
from nearfit.store.cache import UNIT_BITS, Cache
from nearfit.store.database import Database


def rows_of(serial, codes=1):
    return {
        "keys": np.array([serial << UNIT_BITS]),
        "vectors": np.full((1, 384), serial, np.float32),
        "codes": np.zeros((1, codes), np.int32),
    }


def serials(lots):
    return [int(value) for _, rows in lots for value in rows["vectors"][:, 0]]


def test_single_adds_are_read_back_in_few_lots(tmp_path):
    cache = Cache(tmp_path / "cache", Database(tmp_path / "examples.sqlite", create=True))
    for serial in range(1, 201):
        cache.write(serial - 1, serial, rows_of(serial, codes=1 + (serial > 150)))
    cache.erase([7])

    lots = list(cache.read(0, 200))
    assert serials(lots) == [serial for serial in range(1, 201) if serial != 7]
    assert len(lots) < 10
    assert serials(cache.read(197, 200)) == [198, 199, 200]


def test_the_rows_of_many_removed_examples_are_freed_and_answers_stay():
    vectors = np.random.default_rng(0).normal(size=(1120, 8))
    labels = ["high" if row[0] > 0 else "low" for row in vectors]
    model, twin = (nearfit.fit(vectors[:100], labels[:100]) for _ in range(2))
    ids = model.add(vectors[100:800], labels[100:800])
    model.remove(ids[:600])
    assert len(model._handle.snapshot().view.units.keys) == 200

    model.add(vectors[800:1100], labels[800:1100])
    twin.add(vectors[700:1100], labels[700:1100])
    ours, theirs = ([a.scores["high"] for a in m.predict(vectors[1100:])] for m in (model, twin))
    np.testing.assert_allclose(ours, theirs, atol=1e-5)
