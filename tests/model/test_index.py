"""A memory that is large enough for the index, with the thresholds lowered to make it so."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import nearfit
from nearfit.core.arrays import normalize
from nearfit.model.base import Base
from nearfit.model.memory import index, memory, units
from nearfit.model.memory.units import Units
from tests import samples

ROWS, WIDTH, K = 4000, 32, 64


def blobs(count, seed):
    """Give vectors around 20 fixed centres, and their labels."""
    groups = np.arange(count) % 20
    centres = np.random.default_rng(0).normal(size=(20, WIDTH))
    noise = np.random.default_rng(seed).normal(size=(count, WIDTH))
    return (centres[groups] + noise).astype(np.float32), [f"c{group}" for group in groups]


QUERIES = blobs(100, 9)[0]


@pytest.fixture(scope="module", autouse=True)
def low_thresholds():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(memory, "INDEX_FROM", 2000)
        patch.setattr(memory, "MOST_UNINDEXED", 100 * WIDTH)
        patch.setattr(units, "UNITS_PER_CANDIDATE", 1)
        patch.setattr("nearfit.core.devices.gpu", lambda: None)
        yield


@pytest.fixture(scope="module")
def saved(low_thresholds, tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "model"
    model = nearfit.fit(*blobs(200, 1))
    model.add(*blobs(ROWS - 200, 2))
    model.save(path)
    return path


@pytest.fixture
def path(saved, copy_of):
    return copy_of(saved)


@pytest.fixture
def linked(monkeypatch):
    """List the number of rows in each insertion into a graph."""
    counts, add = [], index._add

    def counted(graph, rows, *rest):
        counts.append(len(rows))
        add(graph, rows, *rest)

    monkeypatch.setattr(index, "_add", counted)
    return counts


def state_of(model):
    return model._handle.snapshot()


def placed(model, inputs):
    base = state_of(model).base
    return base.features.join(base.encoder.encode(base.encoder.items(list(inputs))))


def share_found(rows, queries, k=K):
    approximate, exact = (b.nearest(queries, k)[1] for b in (rows, replace(rows, index=None)))
    return (approximate[:, :, None] == exact[:, None]).any(1).mean()


def recall(model):
    rows = state_of(model).view.units
    assert rows.index and rows.index.candidates(K) < len(rows) / 10
    return share_found(rows, placed(model, QUERIES))


def cited(model, inputs=QUERIES):
    return [[item.id for item in a.evidence] for a in model.predict(inputs, evidence=20)]


def index_file(path):
    (file,) = path.rglob("index.bin")
    return file


def indexed(vectors):
    vectors = normalize(vectors.astype(np.float32))
    keys = np.arange(len(vectors))
    rows = keys, vectors
    graph = index.Index(index.link(None, *rows), *rows)
    return Units(keys, vectors, keys, keys, keys, keys[:0], index=graph)


def test_the_index_finds_the_neighbours_with_no_scan(path, monkeypatch):
    model = nearfit.load(path)
    assert recall(model) >= 0.95

    monkeypatch.setattr(Units, "_scan", None)
    assert all(cited(model))


def test_a_small_memory_has_no_index():
    assert state_of(nearfit.fit(*blobs(200, 1))).view.units.index is None


def test_the_search_works_harder_on_vectors_with_no_structure():
    vectors = np.random.default_rng(0).normal(size=(8100, 96))
    rows = indexed(vectors[100:])
    queries = normalize(vectors[:100].astype(np.float32))
    assert rows.index.candidates(K) < len(rows)
    assert share_found(rows, queries) >= 0.95

    rows.index.effort = 1
    assert share_found(rows, queries) < 0.95


def test_a_search_that_ends_in_the_wrong_cluster_is_made_again(monkeypatch):
    # A graph this small must be built carelessly for any search to go astray.
    for name, value in {"EFFORT_TO_ADD": 8, "EFFORTS": (1,), "RECALL": 0}.items():
        monkeypatch.setattr(index, name, value)
    random = np.random.default_rng(0)
    vectors = random.normal(size=(100, 64))[random.integers(0, 100, 8500)]
    vectors += 0.7 * random.normal(size=vectors.shape)
    rows = indexed(vectors[500:])
    queries = normalize(vectors[:500].astype(np.float32))
    share = share_found(rows, queries)

    monkeypatch.setattr(index, "WIDER", 1)
    assert share_found(rows, queries) < share - 0.02


def test_vectors_that_bytes_cannot_tell_apart_are_scanned():
    vectors = np.random.default_rng(0).normal(size=(3100, 16)) + 300 * np.eye(16)[0]
    queries = normalize(vectors[:100].astype(np.float32))
    assert share_found(indexed(vectors[100:]), queries) >= 0.95


def test_loading_encodes_nothing_links_nothing_and_reads_no_example(path, linked, monkeypatch):
    model, statements = nearfit.load(path), []
    connection = model._handle.store().db._connection
    connection.set_progress_handler(lambda: statements.append(1), 1)
    monkeypatch.setattr(Base, "encoded", None)

    assert len(state_of(model).view.units) == state_of(model).view.units.index.size == ROWS
    assert not linked
    assert 0 < len(statements) < ROWS / 2  # SQLite's own steps: a scan takes some for each row


def test_a_copy_gives_the_same_evidence(path, tmp_path, linked):
    model = nearfit.load(path)
    model.add(*blobs(30, 3))
    model.save(tmp_path / "copy")

    assert cited(nearfit.load(tmp_path / "copy")) == cited(model)
    assert not linked


def test_neither_a_batch_nor_other_threads_change_the_evidence(path):
    model = nearfit.load(path)
    with ThreadPoolExecutor(8) as pool:
        alone = list(pool.map(lambda value: cited(model, value[None])[0], QUERIES))
    assert alone == cited(model)


@pytest.mark.parametrize(("count", "inserted"), [(5, 0), (300, 300)])
def test_added_examples_are_found_at_once_and_once_only(path, linked, count, inserted):
    model, (vectors, labels) = nearfit.load(path), blobs(count, 3)
    ids = model.add(vectors, labels)

    for opened in (model, nearfit.load(path)):
        citations = cited(opened, vectors + 0.01)
        assert [near[0] for near in citations] == ids
        assert all(len(set(near)) == 20 for near in citations)
    assert sum(linked) == inserted


def test_a_process_takes_over_the_links_that_another_made(path, linked):
    reader, writer = nearfit.load(path), nearfit.load(path)
    cited(reader)
    writer.add(*blobs(300, 3))

    assert cited(reader) == cited(writer)
    assert sum(linked) == 300


@pytest.mark.parametrize("near", [1, 3, 20])
def test_a_removed_example_is_never_found(path, near):
    model = nearfit.load(path)
    removed = {number for near_ids in cited(model) for number in near_ids[:near]}
    model.remove(removed)

    for opened in (model, nearfit.load(path)):
        citations = cited(opened)
        assert all(len(ids) == 20 and not removed.intersection(ids) for ids in citations)
        assert recall(opened) >= 0.95


def test_removing_all_that_is_near_leaves_the_next_nearest(path):
    model = nearfit.load(path)
    query = placed(model, QUERIES[:1])
    near = model.predict(QUERIES[:1], k=300, evidence=300)[0].evidence
    model.remove(e.id for e in near if e.id > 200)  # To erase one of the base's starts a new graph.

    rows = state_of(model).view.units
    assert rows.index.size == ROWS
    assert share_found(rows, query) == 1


def test_the_graph_sheds_removed_examples_once_they_are_many(path):
    model = nearfit.load(path)
    model.remove(range(1, 1001))
    assert state_of(model).view.units.index.size == ROWS - 1000


def test_no_vector_is_kept_in_the_saved_index(path):
    rows = state_of(nearfit.load(path)).view.units
    vector = index._bytes(rows.vectors[:1]).tobytes()
    assert vector in rows.index._content.tobytes()
    assert vector not in index_file(path).read_bytes()


def test_an_older_view_is_not_changed_by_a_growing_index(path):
    model = nearfit.load(path)
    rows, queries = state_of(model).view.units, placed(model, QUERIES)
    before = rows.nearest(queries, K)[1]
    model.add(*blobs(300, 3))

    assert state_of(model).view.units.index.size == ROWS + 300
    assert np.array_equal(rows.nearest(queries, K)[1], before)


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content[:5000] + bytes([content[5000] ^ 1]) + content[5001:],
    ],
    ids=["empty", "cut short", "one bit"],
)
def test_a_damaged_index_is_rebuilt_once(path, damage, linked, caplog):
    index_file(path).write_bytes(damage(index_file(path).read_bytes()))

    assert recall(nearfit.load(path)) >= 0.95
    assert "is damaged, and will be rebuilt" in caplog.text
    assert recall(nearfit.load(path)) >= 0.95
    assert sum(linked) == ROWS


def test_an_index_newer_than_restored_examples_is_not_trusted(path, tmp_path):
    (examples,) = path.rglob("examples.sqlite")
    shutil.copy(examples, tmp_path / "backup")
    nearfit.load(path).add(*blobs(300, 3))
    shutil.copy(tmp_path / "backup", examples)

    vectors, labels = blobs(300, 4)
    ids = nearfit.load(path).add(vectors[::-1], labels[::-1])

    assert [near[0] for near in cited(nearfit.load(path), vectors[::-1] + 0.01)] == ids


def test_a_tagger_finds_its_words_through_the_index(encoder, monkeypatch):
    monkeypatch.setattr(memory, "INDEX_FROM", 100)
    texts, spans = samples.trips()
    days = [f"{text} on day {day}" for day in range(4) for text in texts]
    model = nearfit.fit(texts, spans, encoder=encoder, frozen=True)
    ids = model.add(days, spans * 4)
    model.remove(ids[:5])
    rows = state_of(model).view.units
    assert rows.index.size > 5 * len(days) and rows.index.candidates(49) < len(rows)

    (answer,) = model.predict("Anna flew to Oslo on day 0")
    assert [(e.text, e.label) for e in answer.entities] == [("Anna", "PER"), ("Oslo", "LOC")]
    assert not {item.id for item in answer.evidence} & set(ids[:5])
