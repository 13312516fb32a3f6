"""Latency, throughput and budgets."""

import asyncio
import itertools
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import nearfit
from benchmarks.common import opened, timed
from benchmarks.serving.client import Client

ROUNDS, BLOCK = 12, 50  # The two sides take turns, so that a slow spell falls on both.


async def overhead(client: Client, path: Path, texts: Sequence[str]) -> dict[str, Any]:
    model, library, served = nearfit.load(path), [], []
    for start in range(0, (ROUNDS + 1) * BLOCK, BLOCK):
        block = texts[start : start + BLOCK]
        library += [timed(lambda text=text: model.predict([text]))[1] for text in block]
        for text in block:
            began = time.perf_counter()
            await client.predict(text)
            served.append(time.perf_counter() - began)
    direct, through = (1000 * np.median(times[BLOCK:]) for times in (library, served))
    return {"library_ms": direct, "served_ms": through, "added": through / direct - 1}


async def _rate(client: Client, texts: Sequence[str], clients: int, seconds: float) -> float:
    waiting, done, began = itertools.cycle(texts), itertools.count(), time.perf_counter()

    async def ask() -> None:
        while time.perf_counter() < began + seconds:
            await client.predict(next(waiting))
            next(done)

    await asyncio.gather(*(ask() for _ in range(clients)))
    return next(done) / (time.perf_counter() - began)


async def throughput(client: Client, texts: Sequence[str]) -> dict[str, Any]:
    rates = [[await _rate(client, texts, clients, 3) for clients in (1, 16)] for _ in range(3)]
    one, many = np.median(rates, axis=0)
    return {"one_client": one, "sixteen_clients": many, "ratio": many / one}


def _forward_pass(path: Path, texts: Sequence[str]) -> float:
    """The median seconds for the encoder alone, on a text that is already in tokens."""
    encoder = opened(path).snapshot().base.encoder
    items = encoder.items(texts[:300])
    return float(np.median([timed(lambda item=item: encoder.encode([item]))[1] for item in items]))


async def budgets(
    client: Client, path: Path, texts: Sequence[str], capacity: float
) -> dict[str, Any]:
    """Send at random moments, without waiting for replies. A late start counts against us."""
    budget, rate = 10 * _forward_pass(path, texts), capacity / 2

    async def ask(text: str, due: float) -> tuple[float, bool]:
        answer = await client.predict(text, budget=f"{budget:.4f}s")
        return time.perf_counter() - due, "stopped_early" in answer

    moments = (
        time.perf_counter() + np.random.default_rng(0).exponential(1 / rate, len(texts)).cumsum()
    )
    asked = []
    for text, due in zip(texts, moments, strict=True):
        await asyncio.sleep(due - time.perf_counter())
        asked.append(asyncio.create_task(ask(text, due)))
    waits, stopped = np.array(await asyncio.gather(*asked)).T
    return {
        "budget_ms": 1000 * budget,
        "requests_a_second": rate,
        "in_time": np.mean(waits <= budget),
        "stopped_early": stopped.mean(),
        "median_ms": 1000 * np.median(waits),
        "p99_ms": 1000 * np.quantile(waits, 0.99),
    }


async def sameness(client: Client, texts: Sequence[str]) -> dict[str, Any]:
    """16 clients send 20 texts each, a few of them over-long. Compare with one at a time."""
    # If all clients met a long text at once, they would leave its queue singly and share no batch.
    mixed = [" ".join(texts[n : n + (1 if n % 41 else 80)]) for n in range(320)]
    alone = [await client.predict(text) for text in mixed]

    async def ask(first: int) -> list[Any]:
        return [await client.predict(text) for text in mixed[first : first + 20]]

    together = itertools.chain(*await asyncio.gather(*map(ask, range(0, 320, 20))))
    pairs = list(zip(alone, together, strict=True))
    return {
        "same_labels": sum(a["label"] == b["label"] for a, b in pairs),
        "largest_gap": max(
            abs(s - b["scores"][n]) for a, b in pairs for n, s in a["scores"].items()
        ),
    }


async def measure(client: Client, path: Path, texts: Sequence[str]) -> dict[str, Any]:
    found = {"overhead": await overhead(client, path, texts)}
    found["throughput"] = await throughput(client, texts)
    capacity = found["throughput"]["sixteen_clients"]
    found["budgets"] = await budgets(client, path, texts[:2000], capacity)
    return found | {"sameness": await sameness(client, texts)}
