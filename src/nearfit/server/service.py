"""What the routes can ask of whatever is served, in terms of JSON."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from nearfit.server.batching import Batcher
from nearfit.server.guard import Caller
from nearfit.server.monitoring import Monitor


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
