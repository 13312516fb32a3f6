"""An encoder and a head in torch, so that they can be trained."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from nearfit.core import devices
from nearfit.core.arrays import Floats, like, to_numpy
from nearfit.encoders.encoder import LAST, Item
from nearfit.encoders.text import TextEncoder
from nearfit.encoders.tokens import Tokens, by_length, place
from nearfit.encoders.torch_model import TorchModel, quiet
from nearfit.model.estimator.head import Head
from nearfit.model.tasks.output import Output

# Other processors emulate bfloat16, which is slower than float32.
QUICK_BFLOAT16 = bool(getattr(torch.cpu, "get_capabilities", dict[str, bool])().get("avx512_bf16"))


class TorchHead(nn.Module):
    def __init__(self, head: Head) -> None:
        super().__init__()
        self._head = head
        self.layers: Any = nn.ModuleList(
            nn.ParameterDict({name: torch.tensor(array) for name, array in layer.weights.items()})
            for layer in head.layers
        )

    def _with(self, convert: Any) -> Head:
        pairs = zip(self._head.layers, self.layers, strict=True)
        layers = [replace(a, weights={k: convert(v) for k, v in b.items()}) for a, b in pairs]
        return replace(self._head, layers=layers)

    def trained(self) -> Head:
        return self._with(lambda weights: to_numpy(weights).copy())

    def forward(self, blocks: dict[str, Tensor], items: Sequence[Item]) -> Tensor:
        return self._with(lambda weights: weights).logits(blocks)

    def objective(
        self, output: Output, blocks: dict[str, Tensor], items: Sequence[Item], targets: Floats
    ) -> Tensor:
        """Give for each unit a number that has the gradient of its loss."""
        logits = self(blocks, items) / self._head.scale
        gradients = output.losses(to_numpy(logits), targets / self._head.scale)[1]
        return (logits * like(gradients, logits)).sum(1)


class Network(nn.Module):
    """It reads the encoder's own weights, which must not change. Train a `copy`."""

    def __init__(self, output: Output, encoder: TextEncoder, head: Head) -> None:
        super().__init__()
        self.output, self.encoder, backbone = output, encoder, encoder.backbone
        # A head that is a torch module of its own is trained alone.
        self.head: Any = getattr(head, "module", None) or TorchHead(head)
        self.body = TorchModel.of(backbone.config or {}, backbone.weights) if head.layers else None
        self.tokens_at_once = self.body.tokens_at_once if self.body else 1024
        self._bfloat16 = False
        self.to(devices.gpu() or "cpu").eval().requires_grad_(False)

    def copy(self, trained: Iterable[Tensor]) -> "Network":
        """Give a network that has its own copy of these weights, to train, and shares the rest."""
        shared: dict[int, Any] = {
            id(weight): weight for weight in (*self.parameters(), *self.buffers())
        }
        shared |= {id(weight): nn.Parameter(weight.detach().clone()) for weight in trained}
        return copy.deepcopy(self, shared | {id(self.encoder): self.encoder})

    def use_mixed_precision(self) -> None:
        """It is quicker, and only for what is neither stored nor answered."""
        self._bfloat16 = QUICK_BFLOAT16
        if self.body and self.body.table.is_cpu and QUICK_BFLOAT16:
            with quiet():  # In bfloat16, the fused kernel's gradient takes a third of a step.
                self.body.model.set_attn_implementation("eager")

    def trained_weights(self) -> list[nn.Parameter]:
        return [weights for weights in self.parameters() if weights.requires_grad]

    def states(self, tokens: Tokens, depths: Sequence[int]) -> Tensor:
        assert self.body
        with torch.autocast("cpu", torch.bfloat16, self._bfloat16):
            return self.body.states(tokens, depths)

    def blocks(self, items: Sequence[Item], groups: Iterable[Tokens]) -> dict[str, Tensor]:
        if self.body:
            blocks = self.encoder.pooled(sum(map(len, items)), groups, self.states)
        else:
            blocks = {LAST: self.encoder.encode(items, every=False)[LAST]}
        return {name: like(block, next(self.head.parameters())) for name, block in blocks.items()}

    @torch.no_grad()
    def logits(self, items: Sequence[Item]) -> Floats:
        groups = map(Tokens, by_length(place(items), self.tokens_at_once))
        return to_numpy(self.head(self.blocks(items, groups), items)).astype(np.float32)
