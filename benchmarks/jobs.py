"""Run measurements once each, and keep their results, so that a run can be resumed."""

import gc
import json
import multiprocessing
import os
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks import common, provenance, sets

RESULTS = common.CACHE / f"results-{Path(common.ENCODER).name}{'-dev' * sets.DEV}"
PUBLISHED = Path(__file__).with_name("results") / RESULTS.name.removeprefix("results-")
_read: dict[str, dict[str, Any]] = {}  # the results that tables have used, by job


@dataclass(frozen=True)
class Job:
    """A call of `work(data, *arguments)`, which gives a dictionary."""

    work: Callable[..., dict[str, Any]]
    arguments: tuple[Any, ...] = ()

    @property
    def name(self) -> str:
        part = self.work.__module__.partition(".")[2].replace(".", "-")
        return "-".join(map(str, [part, self.work.__name__, *self.arguments]))

    @property
    def code(self) -> str:
        return f"{provenance.LIBRARY}-{provenance.code(self.work.__module__)}"

    @property
    def file(self) -> Path:
        return RESULTS / provenance.code(self.work.__module__) / f"{self.name}.json"

    def result(self) -> dict[str, Any]:
        """Give what this code measured, or else what the manual shows, or else nothing."""
        files = (file for file in (self.file, PUBLISHED / self.file.name) if file.exists())
        found = next((json.loads(file.read_bytes()) for file in files), {})
        if found:
            _read[self.name] = found
        return found


def used() -> dict[str, dict[str, Any]]:
    """Give the results that were read since the last call, by job."""
    read = dict(_read)
    _read.clear()
    return read


def results(work: Callable[..., dict[str, Any]], *arguments: Any) -> list[dict[str, Any]]:
    """Give a job's results for each seed that it was run with."""
    return [found for seed in common.SEEDS if (found := Job(work, (*arguments, seed)).result())]


def publish(used: Mapping[str, dict[str, Any]]) -> None:
    """Keep the results behind the manual, and no others."""
    PUBLISHED.mkdir(parents=True, exist_ok=True)
    for file in PUBLISHED.glob("*.json"):
        if file.stem not in used:
            file.unlink()
    for name, result in used.items():
        (PUBLISHED / f"{name}.json").write_text(json.dumps(result), encoding="utf-8")


def _run(job: Job, data: Path) -> bool:
    try:
        found, seconds = common.timed(lambda: job.work(data, *job.arguments))
    except Exception:
        print(f"{job.name} failed:\n{traceback.format_exc()}", file=sys.stderr, flush=True)
        return False
    finally:
        gc.collect()
        if torch := sys.modules.get("torch"):
            torch.cuda.empty_cache()
    job.file.parent.mkdir(parents=True, exist_ok=True)
    draft = job.file.with_suffix(".draft")
    draft.write_text(json.dumps(found | provenance.stamp() | {"code": job.code}), encoding="utf-8")
    draft.replace(job.file)
    print(f"{job.name}: {seconds:.0f} s", flush=True)
    return True


def run(jobs: Sequence[Job], data: Path, workers: int) -> bool:
    """Run the jobs that have no result yet. Says whether all went well."""
    waiting = [job for job in jobs if not job.file.exists()]
    if workers == 1:
        done = [_run(job, data) for job in waiting]
    else:
        os.environ |= {"OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
        with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
            done = list(pool.map(_run, waiting, [data] * len(waiting)))
    return all(done)
