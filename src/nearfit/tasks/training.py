"""Fine-tune a whole network on examples."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from nearfit.encoders.batches import Batch, Item, place, send
from nearfit.encoders.text import TextEncoder
from nearfit.records import Target
from nearfit.tasks.columns import Columns, coded
from nearfit.tasks.contrast import CLASSES_IN_STEP, contrast_losses, kindred_batches
from nearfit.tasks.network import Network

MOST_WINDOWS = 4  # of one example in one step, which bounds the memory that a long text takes
TOKENS_AT_ONCE = {"cpu": 2048, "cuda": 32768}
FAST_RATE = 1e-3  # for the weights that were not pretrained
SCARCE = 40  # examples a class. With many more, contrast gains nothing, and blunts doubt.
KEPT_SHARES = (0.8, 0.6, 0.45, 0.3)  # of what training changed in the encoder


@dataclass(frozen=True, eq=False)
class Lesson:
    item: Item
    codes: NDArray[np.int32]  # [R, W]
    values: NDArray[np.float32]  # [R]


def lessons_of(columns: Columns, items: Sequence[Item], targets: Sequence[Target]) -> list[Lesson]:
    codes, values = coded(
        columns.output, targets, [item.spans for item in items], columns.labels.ids
    )
    starts = np.cumsum([0, *map(len, items)])
    parts = zip(items, starts, starts[1:], strict=False)
    return [Lesson(item, codes[start:end], values[start:end]) for item, start, end in parts]


@dataclass(frozen=True)
class Recipe:
    epochs: int
    batch: int
    rate: float
    smoothing: float = 0.1
    masking: float = 0.1  # the share of tokens that are hidden
    contrast: bool = False  # Steps then hold like classes, which are told apart.
    rough: bool = True  # as in Network.states
    freedom: float = 3.0  # of the head that training starts from

    @classmethod
    def suited(cls, network: Network, items: Sequence[Item], epochs: int | None) -> "Recipe":
        """Train longer on less text, and more gently the larger the encoder."""
        tokens = sum(item.size for item in items)
        usual = 2 if tokens > 700_000 else min(10, max(3, round(math.sqrt(1_400_000 / tokens))))
        if network.head.reads_in_order:  # It starts from nothing.
            return cls(epochs or 2 * usual, 32 if len(items) > 4000 else 8, 0.0, masking=0.0)
        size = (network.encoder.width / 384) ** 1.5 * (len(network.encoder.layers) / 6) ** 0.5
        recipe = cls(epochs or usual, 32 if len(items) > 4000 else 16, min(3e-4, 2e-4 / size))
        if network.paired:  # At the full rate, a hard task ends with one answer for all.
            return replace(recipe, rate=recipe.rate / 2, masking=0.0)
        if network.output.task == "class":
            classes = len(network.head.shape.codes)
            scarce = len(items) <= SCARCE * classes
            return replace(recipe, contrast=scarce and classes >= CLASSES_IN_STEP)
        return recipe if network.output.exclusive else replace(recipe, masking=0.05)

    def steps(
        self, network: Network, lessons: Sequence[Lesson], random: np.random.Generator
    ) -> list[list[Lesson]]:
        """Deal the lessons into the steps of all epochs."""
        if self.contrast:
            places = {code: place for place, code in enumerate(network.head.shape.codes)}
            classes = np.array([places[lesson.codes[0, 0]] for lesson in lessons])
            epochs = (
                kindred_batches(classes, network.head.out.weight, random)
                for _ in range(self.epochs)
            )
            numbers = [step for epoch in epochs for step in epoch]
        else:
            numbers = _batches(len(lessons), self.batch, self.epochs, random)
        return [[lessons[number] for number in step] for step in numbers]


def accumulate(
    network: Network,
    columns: Columns,
    lessons: Sequence[Lesson],
    random: np.random.Generator,
    recipe: Recipe,
) -> None:
    """Add the gradient of the mean loss over the lessons' rows."""
    items = [lesson.item for lesson in lessons]
    for number, item in enumerate(items):
        if len(item.windows) > MOST_WINDOWS and not network.head.reads_in_order:
            chosen = random.permutation(len(item.windows))[:MOST_WINDOWS]
            items[number] = replace(item, windows=[item.windows[n] for n in chosen])
    rows = sum(min(len(item), item.size) for item in items)
    for part in _parts(items, TOKENS_AT_ONCE[network.device.type]):
        codes = send(np.concatenate([lessons[number].codes for number in part]), network.device)
        values = send(np.concatenate([lessons[number].values for number in part]), network.device)
        targets = columns.to_head(columns.dense(codes, values))
        own = [items[number] for number in part]
        batch = Batch([place(own)], network.device)
        if recipe.masking and isinstance(network.encoder, TextEncoder):
            network.encoder.mask(batch, recipe.masking)
        pool = network.pool(network.states(batch, recipe.rough), batch, len(targets))
        means = pool.mean()
        losses = network.head.training_losses(network.output, means, own, targets, recipe.smoothing)
        if recipe.contrast:
            losses = losses + contrast_losses(means, targets)
        ((losses * pool.filled).sum() / rows).backward()


def _parts(items: Sequence[Item], tokens: int) -> Iterator[list[int]]:
    part: list[int] = []
    size = 0
    for number in sorted(range(len(items)), key=lambda number: items[number].size):
        if part and size + items[number].size > tokens:
            yield part
            part, size = [], 0
        part.append(number)
        size += items[number].size
    yield part


def _batches(count: int, size: int, epochs: int, random: np.random.Generator) -> list[list[int]]:
    orders = (random.permutation(count) for _ in range(epochs))
    return [
        part.tolist()
        for order in orders
        for part in np.array_split(order, -(-count // size) or 1)
        if len(part)
    ]


def train(
    network: Network,
    columns: Columns,
    steps: Sequence[Sequence[Lesson]],
    recipe: Recipe,
    random: np.random.Generator,
    advance: Callable[[], object],
) -> None:
    """Take the steps with AdamW, warming up and then slowing to a stop."""
    part = "head." if network.head.reads_in_order else ""
    named = {
        name: weights
        for name, weights in network.named_parameters()
        if name.startswith(part) and not name.endswith("embeddings.words")
    }
    fast = {name for name in named if name.startswith("head.") or name.endswith(".cases")}
    groups = [
        {"params": [p for n, p in named.items() if n not in fast], "lr": recipe.rate},
        {"params": [named[name] for name in sorted(fast)], "lr": FAST_RATE},
    ]
    optimiser = torch.optim.AdamW(groups, fused=True)
    warm = max(1, len(steps) // 10)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser,
        lambda step: min((step + 1) / warm, (len(steps) - step) / max(1, len(steps) - warm)),
    )
    laid_out = {weights: weights.data for weights in named.values()}
    for weights in laid_out:  # AdamW would copy transposed weights to and fro at every step.
        weights.requires_grad_().data = weights.data.contiguous()
    network.trainable.train()
    with torch.random.fork_rng():
        torch.manual_seed(random.integers(2**31))
        for lessons in steps:
            accumulate(network, columns, lessons, random, recipe)
            torch.nn.utils.clip_grad_norm_(named.values(), 1.0, foreach=True)
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
            advance()
    for weights, own in laid_out.items():
        weights.data = own.copy_(weights.data)
    network.eval().requires_grad_(False)


def pull_back(
    encoder: nn.Module, pretrained: Mapping[str, Tensor], loss: Callable[[], float]
) -> None:
    """Move the weights toward the pretrained ones for as long as that lowers a held-out loss.

    Training on few examples wears away features that other inputs need (Wortsman et al. 2022).
    """
    weights = encoder.state_dict()
    trained = {name: weights[name].cpu().clone() for name in pretrained}

    def keep(share: float) -> None:
        for name, old in pretrained.items():
            weights[name].copy_(old.lerp(trained[name], share))

    best, least = 1.0, loss()
    for share in KEPT_SHARES:
        keep(share)
        if (found := loss()) >= least:
            break
        best, least = share, found
    keep(best)
