"""Run measurements once each, and keep their results, so that a run can be resumed."""

import gc
import json
import multiprocessing
import os
import sys
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from benchmarks import common, sets

RESULTS = common.CACHE / f"results-{Path(common.ENCODER).name}{'-dev' * sets.DEV}"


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
    def file(self) -> Path:
        return RESULTS / f"{self.name}.json"

    def result(self) -> dict[str, Any]:
        """Give what was measured, or nothing if the job has not been run."""
        return json.loads(self.file.read_bytes()) if self.file.exists() else {}


def results(work: Callable[..., dict[str, Any]], *arguments: Any) -> list[dict[str, Any]]:
    """Give a job's results for each seed that it was run with."""
    return [found for seed in common.SEEDS if (found := Job(work, (*arguments, seed)).result())]


def _run(job: Job, data: Path) -> bool:
    try:
        found, seconds = common.timed(lambda: job.work(data, *job.arguments))
    except Exception:
        print(f"{job.name} failed:\n{traceback.format_exc()}", file=sys.stderr, flush=True)
        return False
    finally:
        gc.collect()
        torch.cuda.empty_cache()
    RESULTS.mkdir(parents=True, exist_ok=True)
    draft = job.file.with_suffix(".draft")
    draft.write_text(json.dumps(found | {"hardware": common.hardware()}), encoding="utf-8")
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
