"""Threads that last only while they have work.

Each thread that runs torch, as for images, gets its own team of OpenMP threads. Once the teams
outnumber the cores, they all sleep between operations instead of spinning, even if only one has
work, and on two cores a prediction takes a quarter longer. A team ends with its thread, so idle
threads must end, which those of a ThreadPoolExecutor never do.
"""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")

IDLE_SECONDS = 0.5


class Worker(Executor):
    """Does one sort of work in order, which then waits for no other sort."""

    def __init__(self, name: str) -> None:
        self._name = f"nearfit-{name}"
        self._changed = threading.Condition()
        self._tasks: deque[tuple[Future[Any], Callable[[], Any]]] = deque()
        self._thread: threading.Thread | None = None
        self._closed = False
        self._unfinished = 0

    @property
    def waiting(self) -> int:
        return len(self._tasks)

    @property
    def busy(self) -> bool:
        return self._unfinished > 0

    async def __call__(self, work: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.wrap_future(self.submit(work, *arguments))

    def submit(self, work: Callable[..., T], /, *arguments: Any, **keywords: Any) -> Future[T]:
        done: Future[T] = Future()
        with self._changed:
            if not self._thread:
                thread = threading.Thread(target=self._serve, name=self._name)
                thread.start()
                self._thread = thread
            self._tasks.append((done, partial(work, *arguments, **keywords)))
            self._unfinished += 1
            self._changed.notify()
        return done

    def _serve(self) -> None:
        while self._do_next():
            pass

    def _do_next(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._tasks or self._closed, IDLE_SECONDS)
            if not self._tasks:
                self._thread = None
                return False
            done, work = self._tasks.popleft()
        if done.set_running_or_notify_cancel():
            try:
                done.set_result(work())
            except BaseException as error:
                done.set_exception(error)
        with self._changed:
            self._unfinished -= 1
        return True

    def close(self) -> None:
        """Finish all that was submitted."""
        with self._changed:
            self._closed, thread = True, self._thread
            self._changed.notify()
        if thread:
            thread.join()
