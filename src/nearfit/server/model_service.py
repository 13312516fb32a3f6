"""A model in service."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from nearfit.api.live import Live
from nearfit.checking import suspects
from nearfit.errors import StoreError
from nearfit.plan import Plan, seconds
from nearfit.predictions import Prediction
from nearfit.readers import as_inputs, read_examples
from nearfit.records import Example, Input, Picture, example_json
from nearfit.server.batching import CHARACTERS_AT_ONCE, Job
from nearfit.server.guard import Caller
from nearfit.server.refitting import Refitter
from nearfit.server.service import Service
from nearfit.server.workers import Worker

log = logging.getLogger("nearfit")

RESERVE = 0.2  # of a budget, for the evidence and the reply
IMAGE_CHARACTERS = CHARACTERS_AT_ONCE // 4  # A picture costs about as much as a text this long.
# All that the read-only token sees of a stored example.
SHOWN_TO_READERS = {"id", "label", "labels", "value", "similarity", "weight"}


def _characters(value: Input) -> int:
    if isinstance(value, Picture):
        return IMAGE_CHARACTERS
    if isinstance(value, tuple):
        return sum(map(len, value))
    return len(value) if isinstance(value, str) else 0


def _hide_texts(answer: dict[str, Any]) -> None:
    for part in (answer, *answer.get("entities", ()), *answer["base"].get("entities", ())):
        part["evidence"] = [
            {name: value for name, value in item.items() if name in SHOWN_TO_READERS}
            for item in part["evidence"]
        ]


class ModelService(Service):
    def __init__(self, live: Live) -> None:
        super().__init__()
        self.live, self.schema = live, live.schema
        self.refitter = Refitter(live)
        self.writer, self.reader, self.slow = map(Worker, ("writer", "reader", "slow"))
        self._checker, self._renewer = Worker("checker"), Worker("renewer")
        live.renewer = self._renew_soon
        self.slow.submit(self._warm_up).result()  # The main thread, which lasts, runs no torch.

    def _renew_soon(self) -> None:
        """The last renewal answers meanwhile. Those that wait find nothing left to do."""

        def renew() -> None:
            try:
                self.live.keep_up()
            except Exception:
                log.exception("The global fit was not renewed.")

        self._renewer.submit(renew)

    def _warm_up(self) -> None:
        """Load the model and its memory now, so that the first request does not."""
        self.live.ready("single")
        _, newest = self.live.folder.store().search(None, None, 0, 1)
        if newest and _characters(newest[0].input) <= CHARACTERS_AT_ONCE:
            self.live.predict([newest[0].input], Plan())

    def _check_unreplaced(self) -> None:
        now, old = self.live.schema, self.schema
        if (now.kind, now.task, now.width) != (old.kind, old.task, old.width):
            raise StoreError("The model was replaced by one for another task. Restart the server.")

    def _answer(self, inputs: list[Input], options: Plan, deadline: float) -> Sequence[Prediction]:
        self._check_unreplaced()
        answers = self.live.predict(inputs, replace(options, deadline=deadline))
        for answer in answers:
            self.monitor.rungs.labels(answer.rung).inc()
            if answer.stopped_early:
                self.monitor.stopped.inc()
        return answers

    def _inputs(self, values: list[Any]) -> list[Input]:
        return as_inputs(values, self.schema, paths=False)

    async def predict(self, body: Any, caller: Caller) -> dict[str, Any]:
        budget = seconds(body.budget)
        plan = Plan(body.method, body.k, evidence=body.evidence, max_error=body.max_error)
        if self.schema.kind == "image":  # Decoding takes long enough to hold up other requests.
            inputs = await self.reader(self._inputs, body.inputs)
        else:
            inputs = self._inputs(body.inputs)
        deadline = caller.arrived + (1 - RESERVE) * budget
        # Forced gradient steps take a hundred times as long, and so count as a large request.
        slow = body.method in ("top", "all") and not math.isfinite(budget)
        size = sum(map(_characters, inputs)) + slow * (CHARACTERS_AT_ONCE + 1)
        found = await self._batcher.answer(Job(inputs, plan, size, budget, deadline))
        answers = [answer.to_dict() for answer in found]
        for answer in answers if caller.read_only else ():
            _hide_texts(answer)
        return {"predictions": answers}

    async def info(self, caller: Caller) -> dict[str, Any]:
        refit = self.refitter.status  # First, so that "done" never comes with the old base's facts.
        info = await self.reader(self.live.info)
        if caller.read_only:
            del info["descriptions"]
            refit = {"state": refit["state"]}
        return info | {"refit": refit, "read_only": caller.read_only}

    async def metrics(self) -> bytes:
        self.monitor.examples.set(await self.reader(lambda: self.live.folder.store().count()))
        return await super().metrics()

    def examples_from(self, rows: Sequence[dict[str, Any]]) -> list[Example]:
        self._check_unreplaced()
        # In the columns of an export, nothing is inferred and no row counts as empty.
        rows = [{"id": 0, "key": None, "meta": None} | row for row in rows]
        return read_examples(rows, schema=self.schema, paths=False)[1]

    async def add(self, body: Any) -> dict[str, Any]:
        rows = list(map(dict, body.examples))
        return {"ids": await self.writer(lambda: self.live.add(self.examples_from(rows)))}

    async def remove(self, number: int) -> dict[str, Any]:
        trained_on = await self.writer(self.live.remove, [number])
        return {"removed": number, "still_in_base": bool(trained_on)}

    async def add_label(self, name: str, description: str | None) -> dict[str, Any]:
        await self.writer(self.live.add_label, name, description)
        return {"labels": (await self.reader(self.live.info))["labels"]}

    async def search(
        self, text: str | None, label: str | None, offset: int, limit: int
    ) -> dict[str, Any]:
        total, page = await self.reader(
            lambda: self.live.folder.store().search(text, label, offset, limit)
        )
        return {"total": total, "examples": [example_json(self.schema.task, e) for e in page]}

    async def suspects(self, limit: int) -> dict[str, Any]:
        def check() -> list[dict[str, Any]]:
            return [suspect.to_dict() for suspect in suspects(self.live.state(), limit)]

        return {"suspects": await self._checker(check)}

    def close(self) -> None:
        super().close()
        for part in (
            self.writer,
            self.reader,
            self.slow,
            self._checker,
            self._renewer,
            self.refitter,
        ):
            part.close()
