"""The layer that turns an encoder's rows into a task's columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from nearfit.encoders.batches import Item
from nearfit.encoders.transformer import ACTIVATIONS, Linear
from nearfit.tasks.output import Output


@dataclass(frozen=True)
class HeadShape:
    codes: list[int]  # what each column stands for
    first_token: bool = False  # read a row's first token, not the mean of its tokens
    activation: str | None = None  # of a hidden layer
    kind: str = "linear"
    length: bool = False  # A row says how long its text is.


class Head(nn.Module):
    scale: Tensor
    reads_in_order = False  # Such a head is trained alone, on whole texts.

    def __init__(self, width: int, shape: HeadShape) -> None:
        super().__init__()
        self.shape = shape
        self.hidden = Linear(width, width) if shape.activation else None
        self.out = Linear(width, len(shape.codes))
        self.register_buffer("scale", torch.ones(()))  # the unit that scores are learnt in

    def forward(self, rows: Tensor, items: Sequence[Item] = ()) -> Tensor:
        if self.hidden is not None and self.shape.activation:
            rows = ACTIVATIONS[self.shape.activation](self.hidden(rows))
        return self.out(rows) * self.scale

    def losses(
        self, output: Output, logits: Tensor, targets: Tensor, smoothing: float = 0
    ) -> Tensor:
        return output.losses(logits / self.scale, targets / self.scale, smoothing)

    def training_losses(
        self, output: Output, rows: Tensor, items: Sequence[Item], targets: Tensor, smoothing: float
    ) -> Tensor:
        return self.losses(output, self(rows), targets, smoothing)

    def tried(self, output: Output, rows: Tensor, targets: Tensor, freedom: float) -> float:
        """Fit to three rows in four, and give the loss on the others."""
        out = torch.randperm(len(rows), generator=torch.Generator().manual_seed(0)) % 4 == 0
        self.fit(output, rows[~out], targets[~out], freedom)
        return float(output.losses(self(rows[out]), targets[out]).mean())

    def fit(self, output: Output, rows: Tensor, targets: Tensor, freedom: float) -> None:
        """Fit a linear head to fixed rows, with a penalty of |weights|² / (2 * freedom)."""
        if not targets.numel():
            self.out.weight.zero_()
            self.out.bias.zero_()
            return
        centre = rows.mean(0)
        spread = (rows - centre).square().sum(1).mean().sqrt().clamp(min=0.1 * centre.norm() + 1e-9)
        rows, usual = (rows - centre) / spread, torch.zeros_like(targets[0])
        if not output.per_label:
            usual = targets.mean(0)
            self.scale.fill_(float(targets.std(correction=0)) or 1.0)
        targets = (targets - usual) / self.scale
        weight = rows.new_zeros(targets.shape[1], rows.shape[1], requires_grad=True)
        bias = rows.new_zeros(targets.shape[1], requires_grad=True)
        optimiser = torch.optim.LBFGS(
            [weight, bias], max_iter=60, history_size=10, line_search_fn="strong_wolfe"
        )

        def loss() -> Tensor:
            optimiser.zero_grad()
            # The bias takes smaller steps, since its slope is far steeper than a weight's.
            total = output.losses(torch.addmm(0.2 * bias, rows, weight.T), targets).sum()
            total = (total + (weight.square().sum() + bias.square().sum()) / (2 * freedom)) / len(
                rows
            )
            total.backward()
            return total

        optimiser.step(loss)
        with torch.no_grad():
            self.out.weight.copy_(weight / spread)
            self.out.bias.copy_(0.2 * bias + usual / self.scale - self.out.weight @ centre)
