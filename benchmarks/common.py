"""What the benchmarks share: models that are fitted once, and results that are kept."""

import multiprocessing
import os
import shutil
import tempfile
import time
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from filelock import FileLock

import nearfit
from benchmarks import features, provenance, sets
from benchmarks.provenance import hardware as hardware
from nearfit.api import bases, changes, evaluation
from nearfit.api.handle import ModelHandle
from nearfit.core.plan import Plan
from nearfit.core.records import Example, Schema
from nearfit.encoders.text import DEFAULT
from nearfit.store.folder import Folder

CACHE = provenance.CACHES / f"{provenance.LIBRARY}-{provenance.code(__name__)}{'-dev' * sets.DEV}"
ENCODER = os.environ.get("BENCH_ENCODER", DEFAULT)
SEEDS = (0, 1, 2)
BASES: dict[str, dict[str, Any]] = {
    "fine-tuned": {},
    "frozen": {"frozen": True},
    "roberta": {"frozen": True, "encoder": "FacebookAI/roberta-base"},
}


def fit(schema: Schema, examples: Sequence[Example], **how: Any) -> ModelHandle:
    if schema.kind in ("text", "pair"):
        how.setdefault("encoder", ENCODER)
    return bases.fit(schema, examples, {}, bases.Training(**how))


def _kept(name: str) -> Path:
    return CACHE / (name if ENCODER == DEFAULT else f"{name}-{Path(ENCODER).name}")


def kept_model(name: str, make: Callable[[], ModelHandle]) -> Path:
    path = _kept(name)
    with FileLock(f"{path}.lock"):
        if not path.exists():
            nearfit.Model(make()).save(path)
    return path


def opened(path: Path) -> ModelHandle:
    return ModelHandle(Folder(path))


def scratch_copy(path: Path) -> ModelHandle:
    """Open a copy of a model, which goes when it is no longer used."""
    folder = Folder(Path(tempfile.mkdtemp(prefix="nearfit-")))
    weakref.finalize(folder, shutil.rmtree, folder.path, ignore_errors=True)
    Folder(path).copy_to(folder.path, overwrite=False)
    return ModelHandle(folder)


def tenth(train: list[Example], seed: int = 0) -> tuple[list[Example], list[Example]]:
    """Give a seeded random tenth of the examples, and the rest."""
    examples = sets.shuffled(train, seed)
    return examples[: len(examples) // 10], examples[len(examples) // 10 :]


def whole(data: Path, name: str, **how: Any) -> ModelHandle:
    found = sets.load(data, name)
    examples = sets.shuffled(found.train, 0)
    key = "-".join([name, "whole", *(Path(str(value)).name for value in how.values())])
    return opened(kept_model(key, lambda: fit(found.schema, examples, **how)))


def in_a_process(work: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def grown_model(data: Path, name: str, base: str = "fine-tuned", seed: int = 0) -> Path:
    """Fit on a tenth of the training set, and add the rest."""

    def grow() -> ModelHandle:
        data_set = sets.load(Path(data), name)
        first, rest = tenth(data_set.train, seed)
        with features.cached() if base == "frozen" else nullcontext():
            changes.add(handle := fit(data_set.schema, first, seed=seed, **BASES[base]), rest)
        return handle

    return kept_model(f"{name}-{base}-{seed}", grow)


def scores(handle: ModelHandle, test: Sequence[Example], *methods: str) -> dict[str, Any]:
    """Evaluate, leaving out the figures for each label."""
    found = evaluation.evaluate(handle, test, methods, None)["methods"]
    return {name: {k: v for k, v in row.items() if k != "labels"} for name, row in found.items()}


def targets(handle: ModelHandle, test: Sequence[Example], method: str = "single") -> list[Any]:
    return evaluation.run(handle, test, Plan(method, evidence=0)).targets


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    began = time.perf_counter()
    return work(), time.perf_counter() - began
