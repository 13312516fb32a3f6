"""Share the cores between ONNX Runtime and NumPy.

After each product, the threads of NumPy's BLAS spin for many milliseconds, which halves the speed
of an encoder that runs next. So BLAS is kept to one thread while nearfit works, and large jobs
are split among threads of nearfit's own.
"""

import math
import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

from threadpoolctl import LibController, ThreadpoolController

A = TypeVar("A")
B = TypeVar("B")

MEMBERSHIP, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def count() -> int:
    if (given := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(given):
        return int(given)
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return math.ceil(min(cores, quota()))


@cache
def quota() -> float:
    """Give the cores' worth of time that a container or a service is allowed, under Linux."""
    quotas = [math.inf]
    with suppress(OSError, ValueError):
        for line in MEMBERSHIP.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                # A parent's quota holds too. In a container, the root may stand for the group.
                inside = Path(group.lstrip("/"))
                quotas += (_quota_of(CGROUPS / controllers / p) for p in (inside, *inside.parents))
    return min(quotas)


def _quota_of(group: Path) -> float:
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # versions 2 and 1
        with suppress(OSError, ValueError):  # With no limit, they say "max" and -1.
            time, period = map(int, " ".join((group / n).read_text() for n in names).split())
            if time > 0:
                return time / period
    return math.inf


class _OneBlasThread:
    """A context that any number of threads can be in. The last one out restores the setting."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._libraries: list[LibController] | None = None
        self._before: list[int] = []

    def __enter__(self) -> None:
        with self._lock:
            if self._libraries is None:
                self._libraries = ThreadpoolController().select(user_api="blas").lib_controllers
            if not self._users:
                self._before = [library.num_threads for library in self._libraries]
                for library in self._libraries:
                    library.set_num_threads(1)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                for library, before in zip(self._libraries or (), self._before, strict=True):
                    library.set_num_threads(before)


one_blas_thread = _OneBlasThread()


def in_parallel(work: Callable[[A], B], parts: Sequence[A]) -> list[B]:
    with one_blas_thread:
        # In a thread of such a pool, the cores are taken already.
        if len(parts) < 2 or count() < 2 or threading.current_thread().name.startswith("nearfit_"):
            return list(map(work, parts))
        with ThreadPoolExecutor(count(), "nearfit") as pool:
            return list(pool.map(work, parts))
