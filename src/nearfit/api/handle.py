"""A model's folder in use, or one customer's part of it. Any number of threads may share it."""

import copy
import threading
from collections.abc import Hashable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

from nearfit.api import answering
from nearfit.api.loading import Loader
from nearfit.core.errors import InputError
from nearfit.core.plan import Plan, scope
from nearfit.core.predictions import Prediction
from nearfit.core.records import Example, Input, Schema, tenant_name, tenant_of
from nearfit.encoders.function import Embed
from nearfit.model.scope import of_tenant
from nearfit.model.snapshot import Snapshot
from nearfit.store.bases import BaseRecord
from nearfit.store.examples import Store
from nearfit.store.folder import Folder
from nearfit.training.paper import methods


class ModelHandle:
    """Everything that is read or changed through a customer's handle is that customer's.

    The handle of one of several outputs reads and answers as a model with only that output.
    """

    def __init__(self, folder: Folder, function: Embed | None = None) -> None:
        self.folder, self._loaders = folder, {"": Loader(folder, function)}
        self.tenant: str | None = None
        self.output = ""
        self.renewing = threading.Lock()
        self.background: Executor | None = None  # for renewals; with none, a change waits for them

    def for_tenant(self, tenant: str | None) -> Self:
        handle = copy.copy(self)
        handle.tenant = tenant
        return handle

    def for_output(self, output: str) -> Self:
        if output == self.output:
            return self
        handle = copy.copy(self)
        handle.output = output
        return handle

    def outputs(self) -> dict[str, Self]:
        """Give each output's handle. A handle with one output gives itself, under no name."""
        return {name: self.for_output(name or self.output) for name in self.schema.outputs}

    @property
    def loader(self) -> Loader:
        if self.output not in self._loaders:
            new = Loader(self.folder, self._loaders[""].function, self.output)
            self._loaders.setdefault(self.output, new)
        return self._loaders[self.output]

    def use_function(self, function: Embed) -> None:
        for loader in [*self._loaders.values()]:
            loader.function = function

    def sizes(self) -> list[tuple[Hashable, int]]:
        return [size for loader in [*self._loaders.values()] for size in loader.sizes()]

    @property
    def schema(self) -> Schema:
        return self.folder.store().schema.of_output(self.output)

    def store(self) -> Store:
        return self.folder.store().for_tenant(self.tenant).for_output(self.output)

    @contextmanager
    def writing(self) -> Iterator[Store]:
        with self.folder.writing() as store:
            yield store.for_tenant(self.tenant)

    def record(self) -> BaseRecord:
        return self.folder.store().bases()[0]

    def shared_snapshot(self) -> Snapshot:
        """Give the model as it is now, with every customer's examples. Nothing of it is shown."""
        return self.loader.latest().snapshot

    def snapshot(self) -> Snapshot:
        """Give the model as it is now, to answer with."""
        snapshot = self.shared_snapshot()
        if self.tenant is not None:
            return of_tenant(snapshot, self.tenant)
        if key := snapshot.store.schema.tenant_column:
            raise InputError(
                f"This model keeps its customers apart, so say whose question this is: --where "
                f'{key}=VALUE, or in Python and over HTTP `where` with {{"{key}": VALUE}}.'
            )
        return snapshot

    def snapshots(self, shared: bool = False) -> dict[str, Snapshot]:
        """Give each output's `snapshot`, or its `shared_snapshot`, all of one base."""
        while True:
            each = {
                name: handle.shared_snapshot() if shared else handle.snapshot()
                for name, handle in self.outputs().items()
            }
            if len({snapshot.name for snapshot in each.values()}) == 1:
                return each

    def resolve(self, plan: Plan) -> tuple[Self, Plan]:
        """Give the handle of the customer that a plan names, and the rest of the plan."""
        where = dict(plan.where)
        if not where or (key := self.schema.tenant_column) not in where:
            return self, plan
        tenant, *others = {tenant_name(value) for value in where.pop(str(key))}
        if tenant is None or others or self.tenant not in (None, tenant):
            whom = "one customer" if self.tenant is None else repr(self.tenant)
            raise InputError(f"`where` must name {whom} under {key!r}, and no other.")
        return self.for_tenant(tenant), replace(plan, where=tuple(where.items()))

    def for_where(self, where: Mapping[str, Any] | None) -> Self:
        """Give the handle of the customer that `where` names. It may name nothing else."""
        handle, plan = self.resolve(Plan(**scope(where, None)))
        if plan.where:
            key = handle.schema.tenant_column
            whom = (
                f"only {key!r}" if key else "the customer of a model that was fitted with --tenant"
            )
            raise InputError(f"Here, `where` names {whom}. Leave out {plan.where[0][0]!r}.")
        return handle

    def by_tenant(self, examples: Sequence[Example]) -> list[tuple[Self, list[int]]]:
        """Give the handle that answers for each group of examples, and their places."""
        groups: dict[str | None, list[int]] = {}
        schema = self.schema
        for number, example in enumerate(examples):
            groups.setdefault(self.tenant or tenant_of(schema, example), []).append(number)
        return [(self.for_tenant(tenant), numbers) for tenant, numbers in groups.items()]

    def ready(self, method: str) -> None:
        """Load what a method needs, so that a budget does not count the time for that."""
        for snapshot in self.snapshots(shared=True).values():
            if method in ("top", "all") and snapshot.base.tunable:
                methods.stepper(snapshot.base)
            snapshot.base.encoder.encode([])

    def predict(self, inputs: Sequence[Input], plan: Plan) -> list[Prediction]:
        handle, plan = self.resolve(plan)
        return answering.answers(handle.snapshots(), inputs, plan)

    def predict_for(self, examples: Sequence[Example], plan: Plan) -> list[Prediction]:
        """Answer for the inputs of examples, each as its own customer."""
        answers: dict[int, Prediction] = {}
        for handle, numbers in self.by_tenant(examples):
            inputs = [examples[number].input for number in numbers]
            answers |= zip(numbers, handle.predict(inputs, plan), strict=True)
        return [answers[number] for number in range(len(examples))]
