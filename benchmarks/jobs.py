"""Run measurements once each, and keep their results, so that a run can be resumed."""

import gc
import json
import multiprocessing
import os
import shutil
import sys
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks import common, provenance, sets

RESULTS = common.CACHE / f"results-{Path(common.ENCODER).name}{'-dev' * sets.DEV}"
PUBLISHED = Path(__file__).with_name("results") / RESULTS.name.removeprefix("results-")
_quoted: dict[str, str] = {}  # the origin of each result that was read


@dataclass(frozen=True)
class Job:
    """A call of `work(data, *arguments)`, which gives a dictionary."""

    work: Callable[..., dict[str, Any]]
    arguments: tuple[Any, ...] = ()

    @property
    def name(self) -> str:
        part = self.work.__module__.rpartition(".")[2]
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
            verdict = "This code" if found.get("code") == self.code else "OTHER CODE"
            commit = found.get("commit", "not recorded")
            _quoted[self.name] = f"{verdict} (commit {commit}; {found['hardware']})"
        return found


def origins() -> str:
    """Say where the results that were read since the last call come from."""
    names: dict[str, list[str]] = {}
    for name, origin in _quoted.items():
        names.setdefault(origin, []).append(name)
    _quoted.clear()
    return "\n".join(f"{origin} measured: {', '.join(own)}" for origin, own in names.items())


def results(work: Callable[..., dict[str, Any]], *arguments: Any) -> list[dict[str, Any]]:
    """Give a job's results for each seed that it was run with."""
    return [found for seed in common.SEEDS if (found := Job(work, (*arguments, seed)).result())]


def publish(jobs: Sequence[Job]) -> None:
    """Keep the results behind the manual, so that running one job again loses no other's row."""
    PUBLISHED.mkdir(parents=True, exist_ok=True)
    for job in jobs:
        if job.file.exists():
            shutil.copy(job.file, PUBLISHED)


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
