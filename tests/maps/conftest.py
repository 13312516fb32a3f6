from dataclasses import dataclass

import numpy as np
import pytest

from nearfit import Map


@dataclass(frozen=True)
class World:
    """Two spaces and their pairs."""

    source: tuple[list[str], np.ndarray]
    target: tuple[list[str], np.ndarray]
    train: list[tuple[str, str]]
    test: list[tuple[str, str]]

    @property
    def words(self):
        return [word for word, _ in self.test]

    def fit(self, **options):
        return Map.fit(self.source, self.target, self.train, **options)


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def languages():
    """Make 400 words in two spaces of unequal width, of which the first 150 are for training."""

    def make(noise=0.2):
        random = np.random.default_rng(1)
        meanings = random.normal(size=(400, 12))
        source, target = (
            meanings @ np.linalg.qr(random.normal(size=(width, 12)))[0].T
            + noise * random.normal(size=(400, width))
            for width in (16, 12)
        )
        pairs = [(f"s{i}", f"t{i}") for i in range(400)]
        words, labels = map(list, zip(*pairs, strict=True))
        return World((words, source), (labels, target), pairs[:150], pairs[150:])

    return make


@pytest.fixture(scope="session")
def world(languages):
    return languages()


@pytest.fixture(scope="session")
def photos():
    """Ten photos each of 40 classes among 200 labels; the last ten classes are unseen.

    Part of a class's look has nothing to do with its meaning, which is what causes pollution.
    """
    random = np.random.default_rng(2)
    meanings = random.normal(size=(200, 12))
    looks = meanings[:40] @ random.normal(size=(12, 48)) + 5 * random.normal(size=(40, 48))
    rows = np.repeat(looks, 10, axis=0) + 2 * random.normal(size=(400, 48))
    pairs = [(f"photo{i}", f"class{i // 10}") for i in range(400)]
    train = [pair for i, pair in enumerate(pairs[:300]) if i % 10 < 8]
    return World(
        ([name for name, _ in pairs], rows),
        ([f"class{i}" for i in range(200)], meanings),
        train,
        [pair for pair in pairs if pair not in train],
    )


@pytest.fixture
def file(tmp_path):
    """Write text or bytes under a name, and give the path."""

    def write(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
