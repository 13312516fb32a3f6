"""What a large memory costs: time, peak memory, the index's recall, and accuracy.

python -m benchmarks.scale DATA [texts] [vectors] [words] [crossover] [ray]

The models are built once and kept. A build that is interrupted goes on where it stopped.
"""

import argparse
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from statistics import mean, median
from typing import Any
from unittest import mock

import numpy as np

from benchmarks import common, provenance, sets
from benchmarks.memory import peak
from nearfit.api import bulk, changes, cluster
from nearfit.api.description import describe
from nearfit.api.handle import ModelHandle
from nearfit.core import threads
from nearfit.core.arrays import Floats
from nearfit.core.plan import Plan
from nearfit.core.records import Example, Schema, labels_of
from nearfit.formats.readers import InputRow
from nearfit.formats.writers import write_answers
from nearfit.model.base import Base
from nearfit.model.estimator.superseding import SEARCHED as K
from nearfit.model.memory import index
from nearfit.model.memory.quantized import Copies
from nearfit.model.memory.units import Units

SMALL, TEXTS, VECTORS = 10_000, 100_000, 1_000_000
TESTED, TIMED, BULK, ADDED, PROBED = 3_000, 300, 512, 40, 500
TEXT_SETS = ("banking77", "clinc150", "trec", "sst2", "goemotions")
WIDTH, CLUSTERS = 64, 1_000
SIZES, SPREAD = (10_000, 20_000, 40_000, 70_000, TEXTS), 8_192


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*titles: str) -> None:
    print(f"\n{provenance.caption()}\n")
    row(*titles)
    row(*["---"] * len(titles))


@cache
def texts(data: Path) -> tuple[list[Example], list[Example]]:
    """Give distinct texts from five sets, each labelled with its set and first label, and tests."""

    def pooled(split: str) -> list[Example]:
        found = {
            e.input: Example(e.input, f"{name}/{labels_of(e.target)[0]}")
            for name in TEXT_SETS
            for e in getattr(sets.load(data, name), split)
        }
        return sets.shuffled(list(found.values()), 0)

    train = pooled("train")
    known = {example.input for example in train}
    return train, [example for example in pooled("test") if example.input not in known][:TESTED]


def clustered(start: int, end: int) -> list[Example]:
    """Give vectors around fixed centres, as far from their centre as it is from the origin.

    A plane splits each cluster in two labels, so that finding the right cluster is not enough.
    """
    centres, planes = np.random.default_rng(0).normal(size=(2, CLUSTERS, WIDTH))
    random = np.random.default_rng([1, start])
    groups, noise = (
        random.integers(0, CLUSTERS, end - start),
        random.normal(size=(end - start, WIDTH)),
    )
    labels = 2 * (groups % 25) + ((noise * planes[groups]).sum(1) > 0)
    vectors = (centres[groups] + noise).astype(np.float32)
    return [Example(vector, f"c{label}") for vector, label in zip(vectors, labels, strict=True)]


def grown(name: str, schema: Schema, part: Callable[[int, int], list[Example]], size: int) -> Path:
    """Fit a frozen model on the first examples, and add the others a tenth at a time."""
    small = common.kept_model(
        f"{name}-{SMALL}", lambda: common.fit(schema, part(0, SMALL), frozen=True)
    )
    path = small.with_name(small.name.replace(str(SMALL), str(size), 1))
    if not path.exists():
        shutil.copytree(small, path)
    handle = common.opened(path)
    handle.snapshot()
    while (count := describe(handle)["examples"]) < size:
        changes.add(handle, part(count, min(size, count + size // 10)))
        print(f"{len(handle.snapshot().view.units):,} rows, peak {peak():.2f} GB", file=sys.stderr)
    return path


def apart(work: Callable[..., Any], *arguments: Any) -> Any:
    """Run in a new process, which has a peak of its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def times(work: Callable[[list[Any]], Any], values: Sequence[Any]) -> list[float]:
    """Give the milliseconds for each value alone."""
    return [1000 * common.timed(partial(work, [value]))[1] for value in values]


def queries_of(handle: ModelHandle, inputs: Sequence[Any]) -> Floats:
    base = handle.snapshot().base
    return base.features.join(base.encoder.encode(base.encoder.items(inputs), every=False))


def recall(units: Units, queries: Floats, k: int) -> float:
    """A row that ties with the last exact neighbour counts as one."""
    edges = replace(units, index=None).nearest(queries, k)[0][:, -1:]
    return float((units.nearest(queries, k)[0] >= edges - 1e-6).mean())


def forward_pass(inputs: Sequence[str]) -> float:
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(common.ENCODER)
    model = transformers.AutoModel.from_pretrained(common.ENCODER).eval()
    with torch.inference_mode():
        return mean(times(lambda one: model(**tokenizer(one, return_tensors="pt")), inputs)[20:])


def measure(path: Path, test: list[Example]) -> dict[str, float]:
    inputs, plan, found = [example.input for example in test], Plan(), {}
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(path, Path(scratch, "model"))
        common.opened(copy).snapshot()  # Imports are not timed.
        handle = common.opened(copy)
        with mock.patch.object(Base, "encoded", side_effect=AssertionError("encoded again")):
            snapshot, found["loading, s"] = common.timed(handle.snapshot)
        predict, units = partial(handle.predict, plan=plan), snapshot.view.units
        found["one input, ms"] = mean(times(predict, inputs[: TIMED + 20])[20:])
        lots = [inputs[end - BULK : end] for end in range(len(inputs), TIMED + BULK, -BULK)]
        found["an input in bulk, ms"] = median(times(lambda lot: predict(*lot), lots)) / BULK
        found["peak memory in use, GB"] = peak()
        if units.index:
            queries = queries_of(handle, inputs[:PROBED])[: 4 * PROBED]
            found["recall, %"] = 100 * recall(units, queries, K)
            found["score, %"] = 100 * common.scores(handle, test, "single")["single"]["score"]
            with mock.patch("nearfit.model.memory.units.UNITS_PER_CANDIDATE", np.inf):
                exact = common.scores(handle, test, "single")["single"]["score"]
                found["score with no index, %"] = 100 * exact
                found["one input with no index, ms"] = mean(times(predict, inputs[:50])[20:])
        found["one `add`, median ms"] = median(times(partial(changes.add, handle), test[:ADDED]))
        if units.index:
            units = handle.snapshot().view.units
            rows = units.keys, units.vectors
            found["extending the index, s"] = common.timed(
                lambda: index.Index(index.link(units.index.links, *rows), *rows)
            )[1]
        found["peak memory, GB"] = peak()
    return found


def compare(paths: dict[str, Path], test: list[Example]) -> dict[str, float]:
    """Print each model's figures, and give those of the last."""
    columns = [apart(measure, path, test) for path in paths.values()]
    header("", *paths, *["ratio"] * (len(paths) - 1))
    for name, last in columns[-1].items():
        cells = [f"{own[name]:.2f}" if name in own else "" for own in columns]
        ratios = [f"{last / own[name]:.2f}" if name in own else "" for own in columns[:-1]]
        row(name, *cells, *ratios)
    return columns[-1]


def _some_texts(data: Path, start: int, end: int) -> list[Example]:
    return texts(data)[0][start:end]


def text_model(data: Path, size: int) -> Path:
    return apart(grown, "texts", Schema("text", "class"), partial(_some_texts, data), size)


def many_texts(data: Path) -> None:
    compare({f"{n:,} texts": text_model(data, n) for n in (SMALL, TEXTS)}, texts(data)[1])


def many_vectors(_: Path) -> None:
    model = partial(apart, grown, "vectors", Schema("vector", "class", width=WIDTH), clustered)
    test = clustered(VECTORS, VECTORS + TESTED)
    compare({f"{n:,} vectors": model(n) for n in (SMALL, VECTORS)}, test)


def many_words(data: Path) -> None:
    path = apart(common.grown_model, data, "conll2003")
    test = sets.shuffled(sets.load(data, "conll2003").test, 0)[:1000]
    alone = compare({"CoNLL-2003": path}, test)["one input, ms"]
    plain = apart(forward_pass, [example.input for example in test[: TIMED + 20]])
    row("a plain forward pass, ms", f"{plain:.2f}")
    row("one input, in forward passes", f"{alone / plain:.2f}")


def crossover(data: Path) -> None:
    """Time the search alone, on the first rows of the texts."""
    handle = common.opened(text_model(data, TEXTS))
    whole, k = handle.snapshot().view.units, K + 1
    queries = queries_of(handle, [example.input for example in texts(data)[1][:256]])
    header("ms a query", "alone: scan", "alone: index", "256 at once: scan", "256 at once: index")
    for size in SIZES:
        keys, vectors = whole.keys[:size], whole.vectors[:size]
        rows = keys, vectors
        graph = index.Index(index.link(None, *rows, threads.count()), *rows)
        part = replace(whole, keys=keys, vectors=vectors, quantized=partial(Copies().of, vectors))
        ways = [replace(part, index=own) for own in (None, graph)]

        def each(units: Units, batch: int) -> float:
            lots = np.split(queries, len(queries) // batch)
            return common.timed(lambda: [units.nearest(lot, k) for lot in lots])[1]

        with mock.patch("nearfit.model.memory.units.UNITS_PER_CANDIDATE", 0):
            cells = [min(each(b, n) for _ in range(3)) for n in (1, len(queries)) for b in ways]
        row(f"{size:,} rows", *(f"{1000 * cell / len(queries):.2f}" for cell in cells))


def over_ray(data: Path) -> None:
    """Write answers for many texts. The pace is that after the first quarter."""
    handle = common.opened(text_model(data, SMALL))
    rows = [InputRow(e.input, {"text": e.input}) for e in texts(data)[0][-SPREAD:]]
    ways = {
        "one process": bulk.answered,
        "a local Ray": partial(cluster.answered, address=cluster.LOCAL),
    }

    def clocked(pairs: Iterable[Any], marks: list[Any]) -> Iterator[Any]:
        for pair in pairs:
            marks.append((time.perf_counter(), time.process_time()))
            yield pair

    header("", "first answer, s", "inputs a second", "the caller's CPU, ms an input")
    for name, answered in ways.items():
        began, marks = time.perf_counter(), []
        with tempfile.TemporaryDirectory() as scratch:
            pairs = clocked(answered(handle, rows, Plan(), np.inf), marks)
            write_answers(Path(scratch, "answers.csv"), handle.schema, pairs)
        wall, cpu = np.subtract(marks[-1], marks[len(rows) // 4 - 1]) / (0.75 * len(rows))
        row(name, f"{marks[0][0] - began:.1f}", f"{1 / wall:.0f}", f"{1000 * cpu:.2f}")


PARTS = {
    "texts": many_texts,
    "vectors": many_vectors,
    "words": many_words,
    "crossover": crossover,
    "ray": over_ray,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    arguments = parser.parse_args()
    print(common.hardware())
    for part in arguments.parts or PARTS:
        PARTS[part](arguments.data)
