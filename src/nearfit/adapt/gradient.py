"""The gradient rungs: a few steps on each input's neighbours, for many inputs at once.

Every input has weight changes of its own, kept apart from the shared weights and then dropped.
"""

import threading
import time
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from nearfit.encoders.batches import Batch, Item, place
from nearfit.encoders.transformer import Deltas, Linear
from nearfit.records import Example
from nearfit.tasks.columns import Columns
from nearfit.tasks.network import Network

TUNED_LAYERS = {"top": slice(-2, None), "all": slice(0, None)}
STEPS = 3
NEIGHBOURS = 24
MOST_WINDOWS = 2  # of a neighbour
LONGEST_INPUT = 16  # windows; a longer input stays on the local fit
CACHE_BYTES = 256_000_000
BYTES_AT_ONCE = {"cpu": 200_000_000, "cuda": 2_000_000_000}


@dataclass(frozen=True, eq=False)
class Prepared:
    """A stored example, run as far as the first tuned layer."""

    item: Item
    states: Tensor  # [T, D]


@dataclass(frozen=True, eq=False)
class Job:
    query: Item
    neighbours: Mapping[int, Example]  # by serial


class Tuner:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._lock = threading.Lock()
        self._cache: OrderedDict[tuple[int, int], Prepared] = OrderedDict()
        self._cached_bytes = 0
        self._pace: dict[str, float] = {}  # seconds for each token of a step, when last measured

    def logits(
        self,
        jobs: Sequence[Job],
        columns: Columns,
        rung: str,
        rate: float,
        deadline: float,
        pace: float,
    ) -> list[Tensor]:
        """Give the tuned head's logits for as many of the jobs as there is time for.

        `pace` is the seconds that a token took in a plain pass.
        """
        done: list[Tensor] = []
        share = len(self._network.encoder.layers[TUNED_LAYERS[rung]]) / len(
            self._network.encoder.layers
        )
        for part, tokens in self._parts(jobs, rung):
            began = time.monotonic()
            if began + tokens * self._pace.get(rung, pace * (1 + 3 * STEPS * share)) > deadline:
                break
            logits = self._tune(part, columns, TUNED_LAYERS[rung], rate, deadline)
            if logits is None:
                break
            done += logits.split([len(job.query) for job in part])
            self._pace[rung] = (time.monotonic() - began) / tokens
        return done

    def _linears(self, layers: slice) -> list[Linear]:
        tuned = nn.ModuleList(self._network.encoder.layers[layers])
        return [module for module in tuned.modules() if isinstance(module, Linear)]

    def _parts(self, jobs: Sequence[Job], rung: str) -> Iterator[tuple[list[Job], int]]:
        """Group jobs within a bound on memory, taking neighbours to be as long as the input."""
        linears = self._linears(TUNED_LAYERS[rung])
        for_weights = 8 * sum(linear.weight.numel() for linear in linears)
        for_token = 16 * sum(linear.out_features for linear in linears)
        part: list[Job] = []
        longest = 0
        for job in jobs:
            tokens = min(job.query.size, 512 * MOST_WINDOWS) * len(job.neighbours)
            need = (len(part) + 1) * (for_weights + for_token * max(longest, tokens))
            if part and need > BYTES_AT_ONCE[self._network.device.type]:
                yield part, len(part) * longest
                part, longest = [], 0
            part.append(job)
            longest = max(longest, tokens)
        if part:
            yield part, len(part) * longest

    @torch.no_grad()
    def _prepare(self, examples: Mapping[int, Example], start: int) -> dict[int, Prepared]:
        with self._lock:
            found = {s: self._cache[s, start] for s in examples if (s, start) in self._cache}
        if missing := [serial for serial in examples if serial not in found]:
            encoder = self._network.encoder
            items = self._network.items([examples[serial].input for serial in missing])
            items = [replace(item, windows=item.windows[:MOST_WINDOWS]) for item in items]
            batch = Batch([place(items)], self._network.device)
            states = encoder.run(encoder.embed(batch), batch, slice(start))
            parts = states.split([item.size for item in items])
            for serial, item, own in zip(missing, items, parts, strict=True):
                found[serial] = Prepared(item, own.clone())
        with self._lock:
            for serial, prepared in found.items():
                if self._cache.pop((serial, start), None) is None:
                    self._cached_bytes += prepared.states.nbytes
                self._cache[serial, start] = prepared
            while self._cached_bytes > CACHE_BYTES:
                self._cached_bytes -= self._cache.popitem(last=False)[1].states.nbytes
        return found

    def _tune(
        self, jobs: Sequence[Job], columns: Columns, layers: slice, rate: float, deadline: float
    ) -> Tensor | None:
        network, encoder = self._network, self._network.encoder
        start = layers.indices(len(encoder.layers))[0]
        prepared = self._prepare({s: e for job in jobs for s, e in job.neighbours.items()}, start)
        groups = [[prepared[serial].item for serial in job.neighbours] for job in jobs]
        batch, sizes = self._batch(groups)
        below = torch.zeros(len(batch.rows), encoder.width, device=network.device)
        below[batch.places] = torch.cat(
            [prepared[s].states for job in jobs for s in job.neighbours]
        )
        wanted = [example.target for job in jobs for example in job.neighbours.values()]
        targets = columns.to_head(
            columns.targets(wanted, [item for group in groups for item in group])
        )
        shares = (1 / sizes).repeat_interleave(sizes, output_size=len(targets))

        def logits(
            states: Tensor, batch: Batch, rows: int, deltas: Deltas
        ) -> tuple[Tensor, Tensor]:
            pool = network.pool(encoder.run(states, batch, layers, deltas), batch, rows)
            return network.head(pool.mean()), pool.filled

        deltas: dict[nn.Module, Tensor] = {
            linear: below.new_zeros(len(jobs), *linear.weight.shape, requires_grad=True)
            for linear in self._linears(layers)
        }
        for _ in range(STEPS):
            if time.monotonic() > deadline:
                return None
            with torch.enable_grad():
                outputs, filled = logits(below, batch, len(targets), deltas)
                loss = (
                    network.head.losses(network.output, outputs, targets) * filled * shares
                ).sum()
                slopes = torch.autograd.grad(loss, list(deltas.values()))
            with torch.no_grad():
                norms = torch.stack([slope.flatten(1).norm(dim=1) for slope in slopes]).norm(dim=0)
                lengths = (-rate / norms.clamp(min=1))[:, None, None]
                for delta, slope in zip(deltas.values(), slopes, strict=True):
                    delta.addcmul_(slope, lengths)
        with torch.no_grad():
            batch, _ = self._batch([[job.query] for job in jobs])
            states = encoder.run(encoder.embed(batch), batch, slice(start))
            return logits(states, batch, sum(len(job.query) for job in jobs), deltas)[0]

    def _batch(self, groups: Sequence[Sequence[Item]]) -> tuple[Batch, Tensor]:
        sizes = [sum(map(len, group)) for group in groups]
        firsts = [sum(sizes[:number]) for number in range(len(groups))]
        placed = [place(group, first) for group, first in zip(groups, firsts, strict=True)]
        device = self._network.device
        return Batch(placed, device), torch.tensor(sizes, device=device)
