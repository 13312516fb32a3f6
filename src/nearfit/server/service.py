"""What the routes can ask of whatever is served, in terms of JSON."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from concurrent.futures import Future
from typing import Any

from nearfit.core.errors import NearfitError
from nearfit.server.batching import Batcher
from nearfit.server.guard import Caller
from nearfit.server.monitoring import Monitor
from nearfit.server.workers import Worker
from nearfit.store.history import OtherModel

HEALTH_SECONDS = 0.5  # A check that takes longer is waiting for a change or a load.


class Service(ABC):
    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor
        self._prober = Worker("prober")
        self._probe: Future[bool] | None = None
        self._healthy = True

    @abstractmethod
    def check(self) -> None:
        """Raise what a request would, if the folder cannot be served. This may block."""

    async def is_healthy(self) -> bool:
        def probe() -> bool:
            try:
                self.check()
            except (NearfitError, OSError):
                return False
            return True

        last = self._probe
        if not last or last.done():
            self._probe = last = self._prober.submit(probe)
        done, _ = await asyncio.wait([asyncio.wrap_future(last)], timeout=HEALTH_SECONDS)
        self._healthy = last.result() if done else self._healthy
        return self._healthy

    @abstractmethod
    async def info(self, caller: Caller) -> dict[str, Any]: ...

    @abstractmethod
    async def count(self) -> int:
        """Count the stored examples, or a map's training pairs."""

    async def revision(self, named: str) -> str:
        """Give the model's present revision, if it is the model that a request has named."""
        raise OtherModel("The server has a map or a folder of models here. Nothing was changed.")

    async def figures(self) -> dict[str, dict[str, Any]]:
        """Describe the traffic of each model, by its name. One that is served alone has none."""
        return {}

    def close(self) -> None:
        """Finish all that was accepted."""
        self._prober.close()


class Answering(Service):
    """A model or a map."""

    def __init__(self, monitor: Monitor) -> None:
        super().__init__(monitor)
        self._batcher = Batcher(self._answer)

    @abstractmethod
    def _answer(self, inputs: list[Any], options: Any, deadline: float) -> Sequence[Any]:
        """Answer for one batch, on the thread of a lane."""

    @abstractmethod
    async def predict(self, body: Any, caller: Caller) -> dict[str, Any]: ...

    @abstractmethod
    def sizes(self) -> Sequence[tuple[Hashable, int]]:
        """Estimate the bytes that each part takes in memory. A shared part has one name."""

    def is_busy(self) -> bool:
        """Say whether it has work in the background."""
        return False

    def is_replaced(self) -> bool:
        """Say whether its folder holds something that it cannot serve. This may block."""
        return False

    def close(self) -> None:
        super().close()
        self._batcher.close()
