"""A model in service."""

import copy
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from nearfit.api import changes, labels, listing, preview, reverting
from nearfit.api.checking import suspects
from nearfit.api.description import describe
from nearfit.api.handle import ModelHandle
from nearfit.api.live import live_accuracy
from nearfit.api.teaching.ledger import summaries
from nearfit.api.transactions import AlreadyDone, Reply
from nearfit.core.errors import InputError, StoreError
from nearfit.core.outputs import by_output, joined
from nearfit.core.plan import Plan, error_rates, scope, seconds
from nearfit.core.predictions import Prediction
from nearfit.core.records import (
    TARGET_FIELDS,
    Example,
    Input,
    Picture,
    Schema,
    as_a_persons,
    example_json,
    input_json,
    parts_of,
    target_json,
    texts_in,
)
from nearfit.formats.readers import as_inputs, read_examples, table
from nearfit.server.batching import CHARACTERS_AT_ONCE, Job
from nearfit.server.guard import Caller
from nearfit.server.monitoring import Monitor
from nearfit.server.pools import Pools
from nearfit.server.refitting import Refitter
from nearfit.server.service import Answering
from nearfit.server.traffic import Familiarity, Traffic
from nearfit.server.workers import Worker
from nearfit.store.examples import Store
from nearfit.store.history import Author

OVERHEAD = 1_000_000  # bytes, for the connection to the examples and the like
MOST_TENANTS = 1000  # whose traffic and queues are kept
RESERVE = 0.2  # of a budget, for the evidence and the reply
IMAGE_CHARACTERS = CHARACTERS_AT_ONCE // 4  # A picture costs about as much as a text this long.
# All that the read-only token sees of a stored example.
SHOWN_TO_READERS = {"id", "label", "labels", "value", "similarity", "weight"}


def _characters(value: Input) -> int:
    return IMAGE_CHARACTERS if isinstance(value, Picture) else sum(map(len, texts_in(value)))


def _served(schema: Schema) -> Hashable:
    """Give what a server holds fixed, of all that a model takes and gives."""
    outputs = tuple((column.name, column.task) for column in schema.targets)
    return schema.kind, schema.task, schema.width, schema.fields, outputs


def _hide_texts(answer: dict[str, Any]) -> None:
    for own in by_output(answer).values():
        for part in (own, *own.get("entities", ()), *own["base"].get("entities", ())):
            part["evidence"] = [
                {name: value for name, value in item.items() if name in SHOWN_TO_READERS}
                for item in part["evidence"]
            ]


class ModelService(Answering):
    def __init__(self, handle: ModelHandle, monitor: Monitor) -> None:
        super().__init__(monitor)
        self.effects: dict[int, Any] = {}  # of the page's last corrections, by their changes
        self.handle, self.schema = handle, handle.schema
        self.refitter, self.pools = Refitter(handle), Pools()
        self.traffic = {name: Traffic() for name in self.schema.outputs}
        self.writer, self.reader, self.slow = map(Worker, ("writer", "reader", "slow"))
        self._checker, self._renewer = Worker("checker"), Worker("renewer")
        self._familiarity = {name: Familiarity() for name in self.schema.outputs}
        handle.background = self._renewer
        self._whole, self._parts = self, lru_cache(MOST_TENANTS)(self._part)
        self.slow.submit(self._warm_up).result()  # The main thread, which lasts, runs no torch.

    def _part(self, tenant: str) -> "ModelService":
        part = copy.copy(self)
        part.handle, part.effects = self.handle.for_tenant(tenant), {}
        part.traffic, part.pools = {name: Traffic() for name in self.traffic}, Pools()
        return part

    def for_tenant(self, tenant: str | None) -> "ModelService":
        """Give the service that reaches only one customer's part. It shares the workers."""
        return self._whole if tenant is None else self._whole._parts(tenant)

    def _warm_up(self) -> None:
        """Load the model and its memory now, so that the first request does not."""
        self.handle.ready("single")
        self._follow()
        _, newest = self.handle.store().search(None, None, 0, 1)
        if newest and _characters(newest[0].input) <= CHARACTERS_AT_ONCE:
            self.handle.predict_for(newest, Plan())

    def _follow(self) -> None:
        for name, familiarity in self._familiarity.items():
            familiarity.follow(self.handle.for_output(name).shared_snapshot())

    def _check_unreplaced(self) -> None:
        if _served(self.handle.schema) != _served(self.schema):
            raise StoreError("The model was replaced by one for another task. Restart the server.")

    def check(self) -> None:
        self._check_unreplaced()
        self.handle.snapshots(shared=True)

    def _answer(
        self, inputs: list[Input], options: tuple[str | None, Plan], deadline: float
    ) -> Sequence[Prediction]:
        self._check_unreplaced()
        tenant, plan = options
        answers = self.handle.for_tenant(tenant).predict(inputs, replace(plan, deadline=deadline))
        self._follow()
        for answer in (whole.of_output(name) for whole in answers for name in self.schema.outputs):
            self.monitor.rungs.labels(answer.rung).inc()
            if answer.stopped_early:
                self.monitor.stopped.inc()
        return answers

    def _record(self, given: Any) -> dict[str, Any]:
        """A file may have columns that are no fields. In a request, one is a mistake."""
        names = self.schema.input_columns
        if not isinstance(given, dict):
            raise InputError(
                f"An input is {table.brief(given)}. Give an object with {table.listing(names)}."
            )
        wrapped = [*given] == ["fields"] and isinstance(given["fields"], dict)
        fields = given["fields"] if wrapped else given
        for name in (name for name in fields if name not in names):
            raise InputError(
                f"The model has no field {table.brief(name)}. It has {table.listing(names, 40)}."
            )
        return {"fields": fields}

    def inputs_from(self, values: list[Any]) -> list[Input]:
        values = [*map(self._record, values)] if self.schema.fields else values
        return as_inputs(values, self.schema, paths=False)

    async def predict(self, body: Any, caller: Caller) -> dict[str, Any]:
        budget = seconds(body.budget)
        how = {"evidence": body.evidence, "top_labels": body.top_labels}
        how |= error_rates(body.max_error)
        plan = Plan(body.method, body.k, **how, **scope(body.where, body.labels))
        if self.schema.kind == "image":  # Decoding takes long enough to hold up other requests.
            inputs = await self.reader(self.inputs_from, body.inputs)
        else:
            inputs = self.inputs_from(body.inputs)
        handle, plan = (
            await self.reader(self.handle.resolve, plan) if plan.where else (self.handle, plan)
        )
        service = self.for_tenant(handle.tenant)
        return {"predictions": await service.answers(inputs, plan, budget, caller, body.dry_run)}

    async def answers(
        self, inputs: Sequence[Input], plan: Plan, budget: float, caller: Caller, dry_run: bool
    ) -> list[dict[str, Any]]:
        answered = await self._found(inputs, plan, budget, caller, spend=not dry_run)
        for name in () if dry_run else self.traffic:
            for traffic in {self.traffic[name], self._whole.traffic[name]}:
                traffic.record((a.of_output(name) for a in answered), self._familiarity[name])
        answers = [answer.to_dict() for answer in answered]
        for answer in answers if caller.read_only else ():
            _hide_texts(answer)
        return answers

    async def _found(
        self, inputs: Sequence[Input], plan: Plan, budget: float, caller: Caller, spend: bool
    ) -> Sequence[Prediction]:
        deadline = caller.arrived + (1 - RESERVE) * budget
        # Forced gradient steps take a hundred times as long, and so count as a large request.
        slow = plan.method in ("top", "all") and not math.isfinite(budget)
        size = sum(map(_characters, inputs)) + slow * (CHARACTERS_AT_ONCE + 1)
        return await self._batcher.answer(
            Job(inputs, (self.handle.tenant, plan), size, budget, deadline)
        )

    def teachers(self) -> dict[str, dict[str, Any]]:
        return summaries(self.handle.store())

    async def figures(self) -> dict[str, dict[str, Any]]:
        def work() -> dict[str, Any]:
            store = self.handle.store()
            each = {
                name: traffic.summary() | {"live": live_accuracy(store.for_output(name))}
                for name, traffic in self.traffic.items()
            }
            return joined(each) | {"teachers": self.teachers()}

        return {"": await self.reader(work)}

    async def info(self, caller: Caller, brief: bool = False) -> dict[str, Any]:
        refit = self.refitter.status  # First, so that "done" never comes with the old base's facts.
        info = await self.reader(describe, self.handle, brief)
        info |= {"teachers": teachers} if (teachers := await self.reader(self.teachers)) else {}
        if caller.read_only:
            info = {key: info[key] for key in info if key not in ("descriptions", "tenants")}
        if caller.read_only or caller.tenant:  # An error may quote anybody's text.
            refit = {"state": refit["state"]}
        return info | {"refit": refit, "read_only": caller.read_only, "owner": caller.is_owner}

    async def revision(self, named: str) -> str:
        return await self.reader(lambda: self.handle.store().history.revision(named))

    async def count(self) -> int:
        return await self.reader(lambda: self.handle.store().count())

    def examples_from(self, rows: Sequence[dict[str, Any]]) -> list[Example]:
        self._check_unreplaced()
        # In the columns of an export, nothing is inferred and no row counts as empty.
        rows = [{"id": 0, "key": None, "meta": None} | row for row in rows]
        for row in rows:
            if name := row.pop("name", None):
                row["image"] = {"path": name, "bytes": row.get("image")}
            if self.schema.fields:
                row |= self._record(row.get("fields"))
        return read_examples(rows, schema=self.handle.schema, paths=False)[1]

    def edited(self, old: Example, fields: dict[str, Any]) -> Example:
        row = {"image": old.input} if isinstance(old.input, Picture) else input_json(old.input)
        row |= target_json(self.schema.task, old.target) | {"meta": dict(old.meta)}
        if self.schema.task == "entities" and "text" in fields and "entities" not in fields:
            raise InputError("The entities' offsets belong to the text. Give both.")
        if self.schema.fields and isinstance(fields.get("fields"), dict):
            fields = fields | {"fields": row["fields"] | fields["fields"]}
        new = replace(self.examples_from([row | fields])[0], id=old.id, key=old.key)
        given = fields.get("targets", ()) if self.schema.targets else ()
        for name in (name for name in given if name not in parts_of(new.target)):
            raise InputError(
                f"The edit gives no answer for {name!r}. Leave that output out to keep it. To take "
                "it away, erase the example and add it again."
            )
        return as_a_persons(new) if TARGET_FIELDS[self.schema.task] in fields else new

    async def change(self, by: Author, work: Callable[..., Reply], *arguments: Any) -> Reply:
        """Call `work(*arguments, by)` in its turn, unless this request was answered before."""

        def once() -> Reply:
            try:
                return self.handle.store().history.replied(by) or work(*arguments, by)
            except AlreadyDone as done:  # by another process, just now
                return done.reply

        return await self.writer(once)

    async def add(self, body: Any, by: Author) -> Reply:
        examples = await self.writer(self.examples_from, list(map(dict, body.examples)))
        if body.dry_run:
            return await self._checker(preview.dry_run, self.handle, examples, ())
        return await self.change(
            by, partial(changes.add, random=body.random), self.handle, examples
        )

    async def edit(self, number: int, version: int, fields: dict[str, Any], by: Author) -> Reply:
        def work(by: Author) -> Reply:
            example = self.edited(self.handle.store().by_id(number), fields)
            return changes.edit(self.handle, example, version, by)

        return await self.change(by, work)

    async def remove(self, number: int, copies: bool, by: Author) -> Reply:
        done = await self.change(
            by, partial(reverting.remove, copies=copies), self.handle, [number], ()
        )
        done.pop("pool", None)
        in_base = bool(done.pop("in_base"))
        return done | {"removed": number, "still_in_base": in_base}

    async def add_label(self, name: str, description: str | None, by: Author) -> Reply:
        done = await self.change(by, labels.add_label, self.handle, name, description)
        return {"labels": await self.reader(lambda: self.handle.store().labels.counts())} | done

    async def undo(self, number: int, by: Author) -> Reply:
        return await self.change(by, reverting.undo, self.handle, number)

    async def refit(self, backup: bool, by: Author) -> Reply:
        def begin(by: Author) -> Reply:
            begun = self.refitter.start(backup, Author(by.name))
            if by.terms.digests:
                with self.handle.writing() as store:
                    store.history.remember(by, begun)
            return begun

        return await self.change(by, begin)

    async def log(self, number: int | None, **options: Any) -> Reply:
        store = await self.reader(self.handle.store)
        return {"changes": await self.reader(partial(listing.changes, store, number, **options))}

    def versioned(self, store: Store, example: Example) -> dict[str, Any]:
        version = store.history.version(example.id)
        return example_json(self.schema.task, example) | {"version": version}

    async def _reading(self, read: Callable[[Store], Reply]) -> Reply:
        """An example and its version must be of one moment."""

        def work() -> Reply:
            with (store := self.handle.store()).reading():
                return read(store)

        return await self.reader(work)

    async def example(self, number: int) -> Reply:
        return await self._reading(lambda store: self.versioned(store, store.by_id(number)))

    async def search(self, text: str | None, label: str | None, offset: int, limit: int) -> Reply:
        def read(store: Store) -> Reply:
            total, page = store.search(text, label, offset, limit)
            return {"total": total, "examples": [self.versioned(store, e) for e in page]}

        return await self._reading(read)

    async def suspects(self, offset: int, limit: int) -> Reply:
        page = (await self._checker(lambda: suspects(self.handle, offset + limit)))[offset:]

        def read(store: Store) -> Reply:
            pairs = ((s, store.for_output(s.output).find(s.example.id)) for s in page)
            listed = [
                suspect.to_dict() | self.versioned(store, store.by_id(now.id))
                for suspect, now in pairs
                if now and now.target == suspect.example.target
            ]
            return {"suspects": listed}

        return await self._reading(read)

    def sizes(self) -> list[tuple[Hashable, int]]:
        return [(id(self), OVERHEAD), *self.handle.sizes()]

    def is_busy(self) -> bool:
        return self._renewer.busy or self.refitter.status["state"] == "running"

    def is_replaced(self) -> bool:
        try:
            self._check_unreplaced()
        except StoreError:
            return True
        return False

    def close(self) -> None:
        super().close()
        for part in (
            self.writer,
            self.reader,
            self.slow,
            self._checker,
            self.refitter,
            self._renewer,
        ):
            part.close()
