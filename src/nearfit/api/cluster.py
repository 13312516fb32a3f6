"""Answer for a stream of rows on a Ray cluster, whose workers share no disk with the caller."""

import logging
import os
import pickle
import secrets
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from nearfit.api import bulk
from nearfit.api.handle import ModelHandle
from nearfit.core.errors import InputError, NearfitError, require
from nearfit.core.plan import Plan
from nearfit.core.predictions import Prediction
from nearfit.core.progress import progress
from nearfit.core.records import Schema
from nearfit.formats.readers import InputRow
from nearfit.model.snapshot import Snapshot
from nearfit.store.folder import Folder
from nearfit.store.scratch import Scratch

LOCAL = "local"
PART_BYTES = 32_000_000  # of a file of the model, so that it passes through a small object store
BATCHES_PER_WORKER, ROUND_BYTES = 32, 500_000_000  # The caller holds one round of inputs at a time.
WORKER_BYTES = 700_000_000  # of memory, before the model is loaded


@dataclass(frozen=True)
class ModelFiles:
    """A model's files at one moment, in Ray's object store."""

    name: str
    parts: list[tuple[str, Any]]  # a file's path in the folder, and a reference to its next bytes
    size: int
    tenant: str | None  # whose inputs they answer


class Unpacked(ModelHandle):
    """A worker's own copy of a model.

    Its files are deleted once they are open, so a worker that is killed leaves no examples behind.
    """

    def __init__(self, files: ModelFiles) -> None:
        import ray

        with Scratch() as path:
            for name, part in files.parts:
                file = Path(path, name)
                file.parent.mkdir(parents=True, exist_ok=True)
                with file.open("ab") as stream:
                    stream.write(ray.get(part))
            super().__init__(Folder(Path(path), durable=False))
            self.tenant = files.tenant
            self._whole = super().schema
            self._fixed = {name: h.loader.latest().snapshot for name, h in self.outputs().items()}

    @property
    def schema(self) -> Schema:
        return self._whole.of_output(self.output)

    def shared_snapshot(self) -> Snapshot:
        return self._fixed[self.output]


_unpacked: dict[str, Unpacked] = {}  # Ray keeps a worker's process from one batch to the next.


def _answer_batch(
    batch: dict[str, Any], files: ModelFiles, plan: Plan, budget: float
) -> dict[str, Any]:
    if files.name not in _unpacked:
        _unpacked.clear()
        _unpacked[files.name] = Unpacked(files)
    rows = (InputRow(value, {}) for value in pickle.loads(batch["inputs"]))
    answers = [answer for _, answer in bulk.answered(_unpacked[files.name], rows, plan, budget)]
    return {"number": batch["number"], "answers": pickle.dumps(answers)}


def _model_files(ray: Any, handle: ModelHandle, plan: Plan) -> ModelFiles:
    with Scratch() as scratch:
        path = Path(scratch, "model")
        handle.folder.copy_to(path, overwrite=False)
        # This checks the plan, and completes the cache, which every worker would otherwise do.
        ModelHandle(Folder(path, durable=False)).for_tenant(handle.tenant).predict([], plan)
        files, parts = [file for file in path.rglob("*") if file.is_file()], []
        for file in files:
            with file.open("rb") as stream:
                for _ in range(0, max(1, file.stat().st_size), PART_BYTES):
                    content = stream.read(PART_BYTES)
                    parts.append((file.relative_to(path).as_posix(), ray.put(content)))
        return ModelFiles(
            secrets.token_hex(8), parts, sum(file.stat().st_size for file in files), handle.tenant
        )


@contextmanager
def _switched_off(variable: str) -> Iterator[None]:
    old, os.environ[variable] = os.environ.get(variable), "0"
    try:
        yield
    finally:
        del os.environ[variable]
        os.environ.update({} if old is None else {variable: old})


def _start(ray: Any, address: str) -> None:
    # Even with no dashboard and no usage statistics, the process that serves them asks the
    # clouds' metadata services where it runs. Ray has no option to leave it out.
    node = ray._private.node.Node
    original, node.start_api_server = node.start_api_server, lambda *_, **__: None
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    finally:
        node.start_api_server = original


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    if "://" in address:
        raise InputError(
            f"The address {address} is not that of a Ray cluster's head. Run the command on a "
            "machine of the cluster, and give HOST:PORT or auto."
        )
    with ExitStack() as stack:
        if address == LOCAL:
            # Despite its name, this keeps Ray on the loopback interface on every system.
            stack.enter_context(_switched_off("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"))
            stack.enter_context(_switched_off("RAY_USAGE_STATS_ENABLED"))
        ray = require("ray", "ray", "--ray")
        require("ray.data", "ray", "--ray")
        try:
            _start(ray, address)
        except (ConnectionError, ValueError) as error:
            raise InputError(
                f"No Ray cluster could be used at {address}: {error}\n"
                "Check the address, or give none to start Ray on this machine."
            ) from error
        stack.callback(ray.shutdown)
        logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = context.print_on_execution_start = False
        yield ray


def _needs(ray: Any, files: ModelFiles) -> tuple[int, dict[str, Any]]:
    """Give the number of workers that may run at once, and what each asks of Ray."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    kind = "GPU" if any(node.get("GPU") for node in nodes) else "CPU"
    nodes = [node for node in nodes if node.get(kind)]
    # A request that no node can meet would wait for ever.
    room = max((node.get("memory", 0) for node in nodes), default=0)
    needs = {"memory": int(min(room, WORKER_BYTES + files.size))}
    if kind == "GPU":  # Ray would end such a worker after each batch.
        needs |= {"num_gpus": 1, "max_calls": 0}
    return max(1, int(sum(node[kind] for node in nodes))), needs


def _round(
    first: list[InputRow], rest: Iterator[list[InputRow]], most: int
) -> tuple[dict[int, list[InputRow]], list[dict[str, Any]]]:
    """Give the next batches by number, and their inputs to send. The user's columns stay here."""
    waiting, sent, size = {}, [], 0
    for number, batch in enumerate(chain([first], rest)):
        inputs = pickle.dumps([row.input for row in batch])
        waiting[number], size = batch, size + len(inputs)
        sent.append({"number": number, "inputs": inputs})
        if len(sent) >= most or size > ROUND_BYTES:
            break
    return waiting, sent


def _in_order(results: Iterable[dict[str, Any]]) -> Iterator[list[Prediction]]:
    early, wanted = {}, 0
    for result in results:
        early[result["number"]] = result["answers"]
        while wanted in early:
            yield pickle.loads(early.pop(wanted))
            wanted += 1


def answered(
    handle: ModelHandle, rows: Iterable[InputRow], plan: Plan, budget: float, address: str
) -> Iterator[tuple[InputRow, Prediction]]:
    """Do as `bulk.answered` does, with the model as it is at the start."""
    if plan.method == "full":
        raise InputError(
            "The method full tunes once for all inputs, so it cannot be spread. Leave out --ray."
        )
    batches = bulk.batches(rows, 1 if plan.method == "paper" else bulk.ROWS_AT_ONCE)
    if (first := next(batches, None)) is None:  # A mistake in the file is told before Ray starts.
        return
    with _connected(address) as ray, progress("Predicting", 0, "inputs") as bar:
        identity = handle.store().history.identity  # The workers' copy has another.
        files = _model_files(ray, handle, plan)
        work = partial(_answer_batch, files=files, plan=plan, budget=budget)
        # Ray Data reads no stream from the caller, so each round is a data set of its own.
        while first:
            workers, needs = _needs(ray, files)
            waiting, sent = _round(first, batches, BATCHES_PER_WORKER * workers)
            results = ray.data.from_items(sent, override_num_blocks=len(sent)).map(work, **needs)
            try:
                for batch, answers in zip(waiting.values(), _in_order(_rows(results)), strict=True):
                    named = (answer.given_by(identity, answer.change) for answer in answers)
                    yield from zip(batch, named, strict=True)
                    bar.update(len(batch))
            except ray.exceptions.RayError as error:
                raise NearfitError(
                    f"A Ray worker failed: {str(error).strip().splitlines()[-1]}\n"
                    "Every node needs this version of nearfit, and memory for the model."
                ) from error
            first = next(batches, None)


def _rows(results: Any) -> Iterator[dict[str, Any]]:
    for table in results.iter_batches(batch_size=None, batch_format="pyarrow"):
        yield from table.to_pylist()
