"""What the benchmarks share: models that are fitted once, and results that are kept."""

import hashlib
import os
import shutil
import tempfile
import time
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock

import nearfit
from benchmarks import provenance, sets
from benchmarks.provenance import hardware as hardware
from nearfit.api import evaluation, training
from nearfit.api.live import Live
from nearfit.encoders.text import DEFAULT
from nearfit.plan import Plan
from nearfit.records import Example, Schema
from nearfit.store.folder import Folder

CACHE = provenance.CACHES / f"{provenance.LIBRARY}-{provenance.code(__name__)}{'-dev' * sets.DEV}"
ENCODER = os.environ.get("BENCH_ENCODER", DEFAULT)
SEEDS = (0, 1, 2)


def fit(schema: Schema, examples: Sequence[Example], **how: Any) -> Live:
    if schema.kind in ("text", "pair"):
        how.setdefault("encoder", ENCODER)
    return training.fit(schema, examples, {}, training.Training(**how))


def kept_model(name: str, make: Callable[[], Live]) -> Path:
    path = CACHE / (name if ENCODER == DEFAULT else f"{name}-{Path(ENCODER).name}")
    with FileLock(f"{path}.lock"):
        if not path.exists():
            nearfit.Model(make()).save(path)
    return path


def fit_once(schema: Schema, examples: Sequence[Example], seed: int = 0) -> tuple[Live, float]:
    """Give a copy of a default fit, which several jobs share, and the seconds that it took."""
    name = "fit-" + hashlib.sha256(repr((ENCODER, examples, seed)).encode()).hexdigest()[:16]
    clock = CACHE / f"{name}.seconds"

    def make() -> Live:
        live, seconds = timed(lambda: fit(schema, examples, seed=seed))
        clock.write_text(str(seconds))
        return live

    return scratch_copy(kept_model(name, make)), float(clock.read_text())


def opened(path: Path) -> Live:
    return Live(Folder(path))


def scratch_copy(path: Path) -> Live:
    """Open a copy of a model, which goes when it is no longer used."""
    folder = Folder(Path(tempfile.mkdtemp(prefix="nearfit-")))
    weakref.finalize(folder, shutil.rmtree, folder.path, ignore_errors=True)
    Folder(path).copy_to(folder.path, overwrite=False)
    return Live(folder)


def tenth(train: list[Example], seed: int = 0) -> tuple[list[Example], list[Example]]:
    """Give a seeded random tenth of the examples, and the rest."""
    examples = sets.shuffled(train, seed)
    return examples[: len(examples) // 10], examples[len(examples) // 10 :]


def whole(data: Path, name: str, seed: int = 0) -> Live:
    found = sets.load(data, name)
    return fit_once(found.schema, sets.shuffled(found.train, seed), seed)[0]


def stale(data: Path, name: str, seed: int = 0) -> Live:
    """Fit on a tenth of the training set, and add the rest."""
    found = sets.load(data, name)
    first, rest = tenth(found.train, seed)
    live = fit_once(found.schema, first, seed)[0]
    live.add(rest)
    return live


def stale_model(data: Path, name: str) -> Path:
    return kept_model(f"{name}-stale", lambda: stale(Path(data), name))


def scores(live: Live, test: Sequence[Example], *methods: str) -> dict[str, Any]:
    """Evaluate, leaving out the figures for each label."""
    found = evaluation.evaluate(live, test, methods, None)["methods"]
    return {name: {k: v for k, v in row.items() if k != "labels"} for name, row in found.items()}


def targets(live: Live, test: Sequence[Example], method: str = "single") -> list[Any]:
    return evaluation.run(live, test, Plan(method, evidence=0)).targets


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    began = time.perf_counter()
    return work(), time.perf_counter() - began
