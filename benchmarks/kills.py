"""Kill processes at seeded random moments while they change a model, and check what is left.

    python -m benchmarks.kills [--kills 400] [--seed 0]

The kills follow each other on one model, so each change meets whatever the last one left. Half
of them fall anywhere in a change, and half in its last write. Needs `fork`, as on Linux.
"""

import argparse
import contextlib
import io
import json
import logging
import os
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import nearfit
from benchmarks import provenance
from nearfit import cli
from nearfit.store.folder import LOCK, Folder, holds_model

CHANGES = ("add", "update", "undo", "remove", "fit", "refit", "tune", "save")
OUTCOMES = ("absent", "whole", "returned")
WIDTH, EXAMPLES, BATCH = 64, 300, 60
CENTRES = np.random.default_rng(0).normal(size=(4, WIDTH))
LOCKED, RETURNED, FAILED = b"l", b"r", b"f"


@dataclass(frozen=True)
class Snapshot:
    examples: dict[str, tuple[str, bytes]]  # by key: the label and the vector
    bases: list[str]
    clock: int  # Every write moves it on.
    log: list[str]  # the kinds of its changes


@dataclass(frozen=True)
class Change:
    path: Path
    run: Callable[[], Any]
    is_whole: Callable[[Snapshot], bool]


def state_of(path: Path) -> Snapshot | None:
    """Read a model, and check that it is sound and answers from exactly its own examples."""
    if not holds_model(path):
        return None
    folder = Folder(path)
    store, model = folder.store(), nearfit.load(path)
    examples, bases = list(store), store.bases()
    assert store.db.value("PRAGMA integrity_check") == "ok"
    assert model.info()["labels"] == Counter(example.target for example in examples)
    for base in bases:
        folder.base_files(store, base)
    (answer,) = model.predict(CENTRES[:1], method="vote", k=5000, evidence=5000)
    assert sorted(item.id for item in answer.evidence) == sorted(e.id for e in examples)
    content = {e.key: (e.target, e.input.tobytes()) for e in examples}
    log = model.log(limit=10**6)[::-1]
    assert [change["change"] for change in log] == [*range(1, len(log) + 1)]
    assert not store.history.steps(len(log) + 1)
    return Snapshot(
        content, [base.logged_name for base in bases], store.clock, [c["kind"] for c in log]
    )


class Trial:
    def __init__(self, root: Path, seed: int) -> None:
        self.random, self.root, self.made = np.random.default_rng(seed), root, 0
        self.path, self.other = root / "model", root / "other"
        nearfit.fit(self.rows(EXAMPLES)[0], id="key").save(self.path)

    def rows(self, count: int) -> tuple[list[dict[str, Any]], dict[str, tuple[str, bytes]]]:
        groups = np.arange(count) % len(CENTRES)
        vectors = (CENTRES[groups] + 2 * self.random.normal(size=(count, WIDTH))).astype("f4")
        content = {
            f"k{self.made + n}": ("abcd"[groups[n]], vectors[n].tobytes()) for n in range(count)
        }
        self.made += count
        return [
            {"key": key, "vector": vector.tolist(), "label": label}
            for (key, (label, _)), vector in zip(content.items(), vectors, strict=True)
        ], content

    def change(self, name: str) -> Change:
        old, path = state_of(self.path), self.path
        assert old
        logged = [*old.log, "add" if name == "update" else name]

        def has(examples: dict[str, Any]) -> Callable[[Snapshot], bool]:
            return lambda new: (new.examples, new.bases, new.log) == (examples, old.bases, logged)

        if name in ("update", "undo"):  # Half of the rows replace stored ones.
            rows, content = self.rows(BATCH)
            for row, key in zip(rows[::2], old.examples, strict=False):
                content[key], row["key"] = content.pop(row["key"]), key
            if name == "undo":
                nearfit.load(path).add(rows, id="key")
                logged.insert(-1, "add")
                return Change(path, lambda: nearfit.load(path).undo(), has(old.examples))
            return Change(
                path, lambda: nearfit.load(path).add(rows, id="key"), has(old.examples | content)
            )

        if name == "add":
            rows, content = self.rows(BATCH)
            return Change(
                path, lambda: nearfit.load(path).add(rows, id="key"), has(old.examples | content)
            )
        if name == "remove":
            count = max(1, min(BATCH, len(old.examples) - EXAMPLES // 2))
            keys = self.random.choice(list(old.examples), count, replace=False).tolist()
            kept = {key: value for key, value in old.examples.items() if key not in keys}
            return Change(path, lambda: nearfit.load(path).remove(keys=keys), has(kept))
        if name == "refit":
            backup = bool(self.random.integers(2))
            return Change(
                path,
                lambda: nearfit.load(path).refit(backup=backup),
                lambda new: (
                    (new.examples, new.bases[1:]) == (old.examples, old.bases[:backup])
                    and new.bases[0] not in old.bases
                    and new.log == logged
                ),
            )
        if name == "tune":
            dev = self.rows(2 * BATCH)[0]
            tuned = replace(old, clock=old.clock + 1, log=logged)
            return Change(path, lambda: nearfit.load(path).tune(dev, id="key"), tuned.__eq__)
        if self.random.integers(3) == 0:  # a new folder, as well as one that holds a model
            shutil.rmtree(self.other, ignore_errors=True)
        if name == "save":
            return Change(self.other, lambda: nearfit.load(path).save(self.other), old.__eq__)
        rows, content = self.rows(EXAMPLES)
        file = self.root / "train.jsonl"
        file.write_text("".join(json.dumps(row) + "\n" for row in rows))
        words = ["fit", str(file), "-o", str(self.other), "--id", "key", "--force"]
        return Change(self.other, lambda: command(words), lambda new: new.examples == content)


def command(words: list[str]) -> None:
    with contextlib.redirect_stderr(io.StringIO()) as errors:
        assert cli.main(words) == 0, errors.getvalue()


def start(change: Change) -> tuple[int, Any]:
    """Fork a process that says when it asks for the model's lock, and when it has returned."""
    reading, writing = os.pipe()
    if child := os.fork():
        os.close(writing)
        return child, os.fdopen(reading, "rb", buffering=0)

    def watch(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and str(arguments[0]) == str(change.path / LOCK):
            os.write(writing, LOCKED)

    try:
        sys.addaudithook(watch)
        change.run()
        os.write(writing, RETURNED)
        time.sleep(60)
    except BaseException:
        traceback.print_exc()
        os.write(writing, FAILED)
    finally:
        os._exit(1)


def kill(change: Change, locks: int, delay: float) -> tuple[str, list[float]]:
    """Kill `delay` seconds after so many locks, or after the return if that comes first.

    Gives the outcome, and the times of the start and of what the process said till then.
    """
    before = state_of(change.path)
    child, pipe = start(change)
    said, times = b"", [time.monotonic()]
    with pipe:
        while len(said) < locks and (word := pipe.read(1)):
            said += word
            times.append(time.monotonic())
            if word != LOCKED:
                break
        time.sleep(delay)
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        said += pipe.read()
    assert FAILED not in said, "The change failed by itself."
    after = state_of(change.path)
    whole = after is not None and change.is_whole(after)
    if RETURNED in said:
        assert whole, "A change that had returned was lost."
        return "returned", times
    assert whole or after == before, "A change was left half done."
    return "absent" if after == before else "whole", times


def run(root: Path, kills: int, seed: int) -> dict[str, Counter[str]]:
    trial, outcomes = Trial(root, seed), {name: Counter[str]() for name in CHANGES}
    paces: dict[str, list[float]] = {}
    for number in range(kills):
        turn, name = number // len(CHANGES), CHANGES[number % len(CHANGES)]
        if turn % 10 == 0:  # Learn how long it takes, and that it works after the kills so far.
            paces[name] = kill(trial.change(name), sys.maxsize, 0)[1]
        times = paces[name]
        locks = len(times) - 2 if turn % 2 == 0 else 0
        delay = trial.random.uniform(0, 1.2 * (times[-1] - times[locks]))
        outcomes[name][kill(trial.change(name), locks, delay)[0]] += 1
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    logging.getLogger("nearfit").setLevel(logging.ERROR)
    # Neither a GPU nor a pool of threads survives a fork.
    os.environ.update(CUDA_VISIBLE_DEVICES="", OMP_NUM_THREADS="1")
    with tempfile.TemporaryDirectory() as root:
        tempfile.tempdir = root  # A killed `fit` leaves its temporary model behind.
        outcomes = run(Path(root), arguments.kills, arguments.seed)
    print(f"{provenance.caption()}\n")
    print("| Killed in | Wholly absent | Wholly there | Had returned, and survived |")
    print("|---|---|---|---|")
    for name, counts in outcomes.items():
        print(f"| `{name}` |", *(f"{counts[outcome]} |" for outcome in OUTCOMES))
    print(f"\n{arguments.kills} kills: nothing lost, and nothing half done.")


if __name__ == "__main__":
    main()
