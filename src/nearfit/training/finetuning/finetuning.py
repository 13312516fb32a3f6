"""Fine-tune a copy of an encoder and its head, and give them back as plain weights."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from nearfit.core.arrays import Weights, to_numpy
from nearfit.core.progress import progress
from nearfit.core.records import Target
from nearfit.encoders.encoder import Blocks, Item
from nearfit.encoders.text import TextEncoder
from nearfit.model.estimator.head import Head
from nearfit.model.estimator.names import wording
from nearfit.model.tasks.columns import Columns
from nearfit.training.finetuning.loop import Recipe, labelled, train
from nearfit.training.finetuning.network import Network

KEPT_SHARES = (0.8, 0.6, 0.45, 0.3)  # of what training changed in the encoder
FEWEST_TO_CONTRAST = 1000  # examples that a late one needs beside it, to meet others of its class


class FineTuning:
    """Examples are referred to by their numbers in `items` and `targets`."""

    def __init__(
        self,
        encoder: TextEncoder,
        head: Head,
        columns: Columns,
        examples: tuple[Sequence[Item], Sequence[Target]],
        random: np.random.Generator,
    ) -> None:
        start = Network(columns.output, encoder, head)
        table = start.body and start.body.table
        self._network = start.copy(weight for weight in start.parameters() if weight is not table)
        self._network.use_mixed_precision()
        self._encoder, self._columns, self._random = encoder, columns, random
        self._items, self._targets = examples
        named = self._network.body.named_weights() if self._network.body else {}
        self._changing = {name: weight for name, weight in named.items() if weight is not table}
        self.pretrained: Weights = {name: encoder.backbone.weights[name] for name in self._changing}

    def recipe(self, numbers: Sequence[int], epochs: int | None) -> Recipe:
        return Recipe.suited(self._network, [self._items[n] for n in numbers], epochs)

    def train(self, numbers: Sequence[int], recipe: Recipe, title: str = "Training") -> None:
        targets, items = [self._targets[n] for n in numbers], [self._items[n] for n in numbers]
        if recipe.contrast:  # A class's name is one more example of it.
            names = sorted(set(map(str, targets)))
            items += self._encoder.items([wording(self._columns.labels, name) for name in names])
            targets += names
        steps = recipe.steps(self._network, labelled(self._columns, items, targets), self._random)
        with progress(title, len(steps), "steps") as bar:
            train(self._network, self._columns, steps, recipe, self._random, bar.update)

    def finish(self, late: Sequence[int], taught: Sequence[int], recipe: Recipe) -> None:
        """Teach the held-out examples last, among some of the others."""
        count = max(len(late), FEWEST_TO_CONTRAST * recipe.contrast)
        others = self._random.permutation(taught)[:count].tolist()
        self.train([*late, *others], replace(recipe, epochs=2, rate=recipe.rate / 3), "Finishing")

    def pull_back(self, loss: Callable[[], float]) -> None:
        if self._changing:
            pull_back(self._changing, self.pretrained, loss)

    @torch.no_grad()
    def encode(self, items: Sequence[Item]) -> Blocks:
        """Encode with the weights as they are now, in the precision of training."""
        return self._encoder.encode(items, runner=self._network if self._changing else None)

    def head(self) -> Head:
        return self._network.head.trained()

    def encoder(self) -> TextEncoder:
        return self._encoder.with_weights({k: to_numpy(v) for k, v in self._changing.items()})


@torch.no_grad()
def pull_back(
    weights: Mapping[str, Tensor], pretrained: Weights, loss: Callable[[], float]
) -> None:
    """Move the weights toward the pretrained ones for as long as that lowers a held-out loss.

    Training on few examples wears away features that other inputs need (Wortsman et al. 2022).
    """
    trained = {
        name: weight.cpu().clone() for name, weight in weights.items() if weight.is_floating_point()
    }

    def keep(share: float) -> None:
        for name, new in trained.items():
            weights[name].copy_(torch.from_numpy(pretrained[name]).lerp(new, share))

    best, least = 1.0, loss()
    for share in KEPT_SHARES:
        keep(share)
        if (tried := loss()) >= least:
            break
        best, least = share, tried
    keep(best)
