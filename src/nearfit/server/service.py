"""What the routes can ask of whatever is served, in terms of JSON."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from nearfit.server.batching import Batcher
from nearfit.server.guard import Caller
from nearfit.server.monitoring import Monitor

T = TypeVar("T")


class Worker:
    """A thread for one sort of work, which then waits for no other sort."""

    def __init__(self, name: str) -> None:
        self._thread = ThreadPoolExecutor(1, f"nearfit-{name}")

    async def __call__(self, work: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.wrap_future(self._thread.submit(work, *arguments))

    def close(self) -> None:
        self._thread.shutdown()


class Service(ABC):
    def __init__(self) -> None:
        self.monitor = Monitor()
        self._batcher = Batcher(self._answer)

    @abstractmethod
    def _answer(self, inputs: list[Any], options: Any, deadline: float) -> Sequence[Any]:
        """Answer for one batch, on the thread of a lane."""

    @abstractmethod
    async def predict(self, body: Any, caller: Caller) -> dict[str, Any]: ...

    @abstractmethod
    async def info(self, caller: Caller) -> dict[str, Any]: ...

    async def metrics(self) -> bytes:
        return self.monitor.text()

    def close(self) -> None:
        """Finish all that was accepted."""
        self._batcher.close()
