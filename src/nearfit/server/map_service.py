"""A map in service."""

import threading
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

from nearfit.api.map import Map
from nearfit.core.errors import InputError
from nearfit.maps import folder as map_folder
from nearfit.maps.answers import Answer
from nearfit.server.batching import Job
from nearfit.server.bodies import MapRequest
from nearfit.server.guard import Caller
from nearfit.server.monitoring import Monitor
from nearfit.server.service import Answering
from nearfit.server.workers import Worker


class MapService(Answering):
    def __init__(self, path: Path, monitor: Monitor) -> None:
        super().__init__(monitor)
        self._path, self._lock, self._stamp = path.absolute(), threading.Lock(), tuple[int, ...]()
        self._reader = Worker("reader")
        self.check()

    def check(self) -> None:
        """Take up the map that is in the folder now."""
        with self._lock:
            if (stamp := map_folder.stamp(self._path)) != self._stamp:
                self._map, self._stamp = Map.load(self._path), stamp
                self._size = sum(f.stat().st_size for f in self._path.rglob("*") if f.is_file())

    def sizes(self) -> list[tuple[Hashable, int]]:
        return [(id(self), 2 * self._size)]

    async def count(self) -> int:
        return self._map.info()["pairs"]

    def _answer(self, inputs: list[Any], options: Any, deadline: float) -> Sequence[Answer]:
        self.check()
        k, unseen_only, form = options
        if form is str:
            return self._map.apply(inputs, k=k, unseen_only=unseen_only)
        # With no names, spelling has no say, and so an answer is the same at any place in a batch.
        return self._map.apply(vectors=([""] * len(inputs), inputs), k=k, unseen_only=unseen_only)

    async def predict(self, body: MapRequest, caller: Caller) -> dict[str, Any]:
        forms = set(map(type, body.inputs))
        if len(forms) > 1:
            raise InputError("The inputs mix words and vectors. Send each sort in its own request.")
        job = Job(body.inputs, (body.k, body.unseen_only, *forms))
        answers = [answer.to_dict() for answer in await self._batcher.answer(job)] if forms else []
        for answer in answers if caller.read_only else ():
            for pair in answer["evidence"]:
                del pair["source"]
        return {"predictions": answers}

    async def info(self, caller: Caller) -> dict[str, Any]:
        await self._reader(self.check)
        return {"task": "map", **self._map.info(), "read_only": caller.read_only}

    def close(self) -> None:
        super().close()
        self._reader.close()
