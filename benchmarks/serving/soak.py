"""Predict, add and remove for a long time, and then compare the folder with what was promised."""

import asyncio
import itertools
import json
import random
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import nearfit
from benchmarks.serving.client import Client
from nearfit.core.records import Example

READERS, WRITERS = 4, 2
HELD = 200  # added examples that are kept at a time, so that the memory itself does not grow
WARM_UP = 0.1  # of the time


class Soak:
    def __init__(self, client: Client, examples: Sequence[Example], seconds: float) -> None:
        self.client, self.examples, self.end = client, examples, time.monotonic() + seconds
        self.random, self.numbers = random.Random(0), itertools.count()
        self.counts: Counter[str] = Counter()
        self.kept: dict[int, str] = {}
        self.removed: dict[int, float] = {}  # when each removal was confirmed

    async def _send(self, method: str, path: str, body: Any = None) -> Any:
        status, reply = await self.client.send(method, path, body)
        self.counts[f"{method} /{path.split('/')[1]} {status}"] += 1
        return json.loads(reply) if status == 200 else None

    async def read(self) -> None:
        while (sent := time.monotonic()) < self.end:
            texts = [e.input for e in self.random.sample(self.examples, self.random.randint(1, 4))]
            if self.kept:
                texts[0] = self.random.choice(list(self.kept.values()))
            reply = await self._send("POST", "/predict", {"inputs": texts}) or {"predictions": []}
            cited = (item["id"] for answer in reply["predictions"] for item in answer["evidence"])
            self.counts["removed but cited"] += sum(self.removed.get(n, sent) < sent for n in cited)

    async def write(self) -> None:
        while time.monotonic() < self.end:
            example = self.random.choice(self.examples)
            new = {"text": f"{example.input} ({next(self.numbers)})", "label": example.target}
            if reply := await self._send("POST", "/examples", {"examples": [new]}):
                self.kept[reply["ids"][0]] = new["text"]
            if len(self.kept) > HELD:
                del self.kept[number := self.random.choice(list(self.kept))]
                if await self._send("DELETE", f"/examples/{number}"):
                    self.removed[number] = time.monotonic()

    async def watch(self) -> list[float]:
        sizes = []
        while time.monotonic() < self.end:
            sizes.append(await self.client.megabytes())
            await asyncio.sleep(1)
        return sizes


async def measure(
    client: Client, path: Path, examples: Sequence[Example], seconds: float
) -> dict[str, Any]:
    def stored() -> set[tuple[int, str]]:
        return {(example["id"], example["text"]) for example in nearfit.load(path).examples()}

    before, soak = stored(), Soak(client, examples, seconds)
    work = [*(soak.read() for _ in range(READERS)), *(soak.write() for _ in range(WRITERS))]
    sizes, *_ = await asyncio.gather(soak.watch(), *work)
    warm = sizes[int(WARM_UP * len(sizes)) :]
    return {
        "counts": dict(soak.counts),
        "lost_writes": len(stored() ^ (before | set(soak.kept.items()))),
        "megabytes": [round(size) for size in warm[:: max(1, len(warm) // 10)]],
        "growth": warm[-1] / warm[0] - 1,
        "peak_growth": max(warm) / warm[0] - 1,
    }
