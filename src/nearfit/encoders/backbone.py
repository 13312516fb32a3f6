"""What gives each token a vector: a transformer, or a static table.

The weights are kept once, by the names that `transformers` gives them. ONNX Runtime takes them
for a graph that holds none, and torch takes them to train, or to run on a GPU.
"""

import ctypes
import hashlib
import json
import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol
from weakref import WeakValueDictionary

import numpy as np
from safetensors.numpy import load_file, save
from tokenizers import Tokenizer

from nearfit.core import devices
from nearfit.core.arrays import Floats, Values, Weights
from nearfit.core.errors import require_torch
from nearfit.encoders.tokens import Tokens

TOKENIZER, WEIGHTS, GRAPH = "tokenizer.json", "encoder.safetensors", "encoder.onnx"

_shared: "WeakValueDictionary[str, Backbone]" = WeakValueDictionary()


def _never_drop() -> None:
    """In a forked child, dropping a runner would wait for ever for the parent's threads."""
    for backbone in _shared.values():
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(backbone))  # not even at exit


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_never_drop)


class Runner(Protocol):
    """Runs a backbone: in ONNX Runtime, in torch, or by looking its tokens up."""

    tokens_at_once: int

    def states(self, tokens: Tokens, depths: Sequence[int]) -> Values: ...


@dataclass(frozen=True, eq=False)
class Backbone:
    tokenizer: Tokenizer
    weights: Weights = field(repr=False)
    width: int
    table: str | None  # the name of the tokens' vectors out of context
    config: dict[str, Any] | None = None  # of `transformers`, if that can run it
    graph: bytes | None = field(default=None, repr=False)
    digest: str = ""
    _runners: dict[int, tuple[str | None, Runner]] = field(
        default_factory=dict, init=False, repr=False
    )
    _lock: threading.Lock = field(default_factory=threading.Lock, init=False, repr=False)

    def shared(self) -> "Backbone":
        """Give the one backbone of this process that has this content."""
        digest = self.digest
        if not digest:
            total = hashlib.sha256(self.tokenizer.to_str().encode() + (self.graph or b""))
            total.update(json.dumps(self.config, sort_keys=True).encode())
            for name in sorted(self.weights):
                total.update(name.encode())
                total.update(np.ascontiguousarray(self.weights[name]).data)
            digest = total.hexdigest()
        return _shared.setdefault(digest, replace(self, digest=digest))

    def with_weights(self, changed: Weights) -> "Backbone":
        return replace(self, weights=self.weights | changed, digest="").shared()

    @classmethod
    def read(cls, folder: Path, settings: dict[str, Any]) -> "Backbone":
        if known := _shared.get(settings["digest"]):
            return known
        graph = (folder / GRAPH).read_bytes() if (folder / GRAPH).exists() else None
        tokenizer = plain(Tokenizer.from_file(str(folder / TOKENIZER)))
        return cls(tokenizer, load_file(folder / WEIGHTS), graph=graph, **settings).shared()

    def write(self, folder: Path) -> dict[str, Any]:
        (folder / TOKENIZER).write_text(self.tokenizer.to_str(), encoding="utf-8")
        write_weights(folder / WEIGHTS, self.weights)
        if self.graph:
            (folder / GRAPH).write_bytes(self.graph)
        return {name: getattr(self, name) for name in ("width", "table", "config", "digest")}

    @property
    def static(self) -> bool:
        return not (self.graph or self.config)

    @property
    def words(self) -> Floats | None:
        """The tokens' vectors out of context, where those are not all that there is."""
        return self.weights[self.table] if self.table and not self.static else None

    @property
    def runtime(self) -> str:
        """What runs it on a CPU."""
        return "numpy" if self.static else "onnxruntime" if self.graph else "torch"

    @devices.or_on_cpu
    def runner(self) -> Runner:
        # A forked process lacks its parent's threads. It starts its own runner.
        process, device = os.getpid(), devices.gpu() if self.config else None

        def is_ready() -> bool:
            return process in self._runners and self._runners[process][0] == device

        if not is_ready():
            with self._lock:
                if not is_ready():
                    self._runners[process] = device, self._runner(device)
        return self._runners[process][1]

    def _runner(self, device: str | None) -> Runner:
        if self.static:
            return Lookup(self.weights[str(self.table)])
        if self.graph and not device:
            from nearfit.encoders.runtime import Session

            return Session(self.graph, self.weights, self.config, self.table)
        require_torch("This encoder has no ONNX graph, so running it")
        from nearfit.encoders.torch_model import TorchModel

        return TorchModel.of(self.config or {}, self.weights)


class Lookup:
    tokens_at_once = 512

    def __init__(self, table: Floats) -> None:
        self._table = table

    def states(self, tokens: Tokens, depths: Sequence[int]) -> Floats:
        return self._table[tokens.ids]


def plain(tokenizer: Tokenizer) -> Tokenizer:
    """Make a tokenizer leave texts whole, and take a "[SEP]" in a user's text as text."""
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = True
    return tokenizer


def write_weights(file: Path, weights: Weights) -> None:
    file.write_bytes(
        save({name: np.require(values, None, "C") for name, values in weights.items()})
    )
