"""A folder of models in service. Each is loaded when it is asked for, within a cap on memory."""

import asyncio
import gc
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from starlette.exceptions import HTTPException

from nearfit.api.handle import ModelHandle
from nearfit.core.errors import StoreError
from nearfit.maps.folder import is_map
from nearfit.server.guard import Caller
from nearfit.server.map_service import MapService
from nearfit.server.model_service import ModelService
from nearfit.server.monitoring import Monitor
from nearfit.server.service import Answering, Service
from nearfit.server.workers import Worker
from nearfit.store.folder import Folder
from nearfit.store.manifest import MANIFEST

NO_SUCH_MODEL = "There is no model of that name here. /models lists them."


def open_one(path: Path, monitor: Monitor) -> Answering:
    if is_map(path):
        return MapService(path, monitor)
    return ModelService(ModelHandle(Folder(path)), monitor)


def can_be_served(path: Path) -> bool:
    return (path / MANIFEST).is_file() or is_map(path)


def names_in(folder: Path) -> list[str]:
    return sorted(path.name for path in folder.glob("*") if _holds(folder, path.name))


def _holds(folder: Path, name: str) -> bool:
    """Neither a name nor a link may lead anywhere but to one of the folder's own entries."""
    with suppress(OSError, ValueError, RuntimeError):
        plain = name.isprintable() and not name.startswith(".") and not {*name} & {"/", "\\"}
        path = folder / name
        return plain and path.resolve().parent == folder.resolve() and can_be_served(path)
    return False


class FolderService(Service):
    """Only the event loop's thread touches what is open."""

    def __init__(self, path: Path, most_bytes: float, monitor: Monitor) -> None:
        super().__init__(monitor)
        self._path, self._most_bytes = path, most_bytes
        self._open: dict[str, Answering] = {}  # the last used last
        self._loading: dict[str, asyncio.Task[None]] = {}
        self._users: Counter[str] = Counter()
        self._loader, self._closer = Worker("loader"), Worker("closer")

    @asynccontextmanager
    async def using(self, name: str) -> AsyncIterator[Answering]:
        if not _holds(self._path, name):
            raise HTTPException(404, NO_SUCH_MODEL)
        self._users[name] += 1
        try:
            if (old := self._open.get(name)) and self._users[name] == 1:
                replaced = await asyncio.to_thread(old.is_replaced)
                if replaced and self._users[name] == 1:
                    self._unload(name)
            if name not in self._open:
                if name not in self._loading:
                    self._loading[name] = asyncio.create_task(self._load(name))
                await asyncio.shield(self._loading[name])
            self._open[name] = service = self._open.pop(name)
            yield service
        finally:
            self._users -= Counter([name])
            self._make_room()

    async def _load(self, name: str) -> None:
        try:
            self._open[name] = await self._loader(open_one, self._path / name, self.monitor)
        finally:
            del self._loading[name]
        self._make_room()

    def _bytes(self) -> int:
        return sum(
            {part: n for service in self._open.values() for part, n in service.sizes()}.values()
        )

    def _make_room(self) -> None:
        """The last one used stays, however large, and so does any that is at work."""
        for name in list(self._open)[:-1]:
            if self._bytes() <= self._most_bytes:
                break
            if not (self._users[name] or self._open[name].is_busy()):
                self._unload(name)

    def _unload(self, name: str) -> None:
        self._closer.submit(self._open.pop(name).close)
        if self._closer.waiting < 3:  # A service and its workers refer to each other.
            self._closer.submit(gc.collect)

    def check(self) -> None:
        """One model's fault is not the server's."""
        if not any(_holds(self._path, path.name) for path in self._path.iterdir()):
            raise StoreError(f"{self._path} holds no model.")

    async def models(self) -> dict[str, Any]:
        names = await self._closer(names_in, self._path)
        return {"models": [{"name": name, "loaded": name in self._open} for name in names]}

    async def info(self, caller: Caller) -> dict[str, Any]:
        return {"task": "models", **await self.models(), "read_only": caller.read_only}

    async def figures(self) -> dict[str, dict[str, Any]]:
        models = list(self._open.items())
        return {
            name: figures
            for name, service in models
            for figures in (await service.figures()).values()
        }

    async def count(self) -> int:
        return sum([await service.count() for service in list(self._open.values())])

    def close(self) -> None:
        super().close()
        self._loader.close()
        for name in list(self._open):
            self._unload(name)
        self._closer.close()
