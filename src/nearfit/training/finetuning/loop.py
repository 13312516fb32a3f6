"""Train a network on examples."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import torch

from nearfit.core.arrays import Floats, Ints, like
from nearfit.core.records import Target
from nearfit.encoders.encoder import LAST, NO_UNIT, Item
from nearfit.encoders.tokens import Tokens, place
from nearfit.model.tasks.columns import Columns, coded
from nearfit.training.finetuning.contrast import CLASSES_IN_STEP, contrast_batches, contrast_losses
from nearfit.training.finetuning.network import Network

MOST_WINDOWS = 4  # full ones, of one example in a step, which bounds the memory that it takes
TOKENS_ON_CPU = 2048  # in one part of a step
FAST_RATE = 1e-3  # for the weights that were not pretrained
SCARCE = 40  # examples a class. With many more, contrast gains nothing, and scores run high.


@dataclass(frozen=True, eq=False)
class Labelled:
    item: Item
    codes: Ints  # [U, W]
    values: Floats  # [U]


def labelled(columns: Columns, items: Sequence[Item], targets: Sequence[Target]) -> list[Labelled]:
    codes, values = coded(columns.output, targets, [i.spans for i in items], columns.labels.ids)
    starts = np.cumsum([0, *map(len, items)])
    parts = zip(items, starts, starts[1:], strict=False)
    return [Labelled(item, codes[start:end], values[start:end]) for item, start, end in parts]


@dataclass(frozen=True)
class Recipe:
    epochs: int
    batch: int
    rate: float
    smoothing: float = 0.1
    masking: float = 0.1  # the share of tokens that are hidden
    contrast: bool = False  # Steps then hold like classes, which are told apart.

    @classmethod
    def suited(cls, network: Network, items: Sequence[Item], epochs: int | None) -> "Recipe":
        """Train longer on less text, and more gently the larger the encoder."""
        tokens, output = sum(item.size for item in items), network.output
        default = 2 if tokens > 700_000 else min(10, max(3, round(math.sqrt(1_400_000 / tokens))))
        if not network.body:  # The tagger starts from nothing.
            return cls(epochs or 2 * default, 32 if len(items) > 4000 else 8, 0.0, 0.0, 0.0)
        size = (network.encoder.backbone.width / 384) ** 1.5 * (network.body.depth / 6) ** 0.5
        recipe = cls(epochs or default, 32 if len(items) > 4000 else 16, min(3e-4, 2e-4 / size))
        if network.encoder.unit == "pair":  # At the full rate, a hard task ends with one answer.
            return replace(recipe, rate=recipe.rate / 2, masking=0.0)
        if output.exclusive and output.labels_inputs:
            classes = len(network.head.trained().codes)
            return replace(recipe, contrast=max(CLASSES_IN_STEP, len(items) / SCARCE) <= classes)
        return recipe if output.exclusive else replace(recipe, masking=0.05)

    def steps(
        self, network: Network, examples: Sequence[Labelled], random: np.random.Generator
    ) -> list[list[Labelled]]:
        """Deal the examples into the steps of all epochs."""
        numbers: list[list[int]] = []
        for _ in range(self.epochs if examples else 0):
            if self.contrast:
                head = network.head.trained()
                places = {code: place for place, code in enumerate(head.codes)}
                classes = np.array([places[example.codes[0, 0]] for example in examples])
                numbers += contrast_batches(classes, head.layers[-1].weights["weight"], random)
            else:
                order = random.permutation(len(examples))
                numbers += [p.tolist() for p in np.array_split(order, -(-len(order) // self.batch))]
        return [[examples[number] for number in step] for step in numbers]


def shortened(item: Item, network: Network, count: int) -> Item:
    """Keep the first `count` windows, or as many sentences as would fill them."""
    if network.encoder.sentences:
        sizes = np.cumsum([*map(len, item.windows)])
        count = int(sizes.searchsorted(count * network.encoder.length, "right"))
    return replace(item, windows=item.windows[:count])


def accumulate(
    network: Network,
    columns: Columns,
    examples: Sequence[Labelled],
    random: np.random.Generator,
    recipe: Recipe,
) -> None:
    """Add the gradient of the mean loss over the examples' units."""
    items = [example.item for example in examples]
    for number, item in enumerate(items):
        if len(item.windows) > MOST_WINDOWS and network.body:
            windows = [item.windows[n] for n in random.permutation(len(item.windows))]
            items[number] = shortened(replace(item, windows=windows), network, MOST_WINDOWS)
    units = sum(min(len(item), item.size) for item in items)
    for part in _parts(network, items):
        codes = np.concatenate([examples[number].codes for number in part])
        values = np.concatenate([examples[number].values for number in part])
        targets, chosen = columns.to_head(columns.dense(codes, values)), [items[n] for n in part]
        tokens = Tokens(place(chosen))
        _mask(network, tokens, recipe.masking)
        blocks = network.blocks(chosen, [tokens])
        smoothed = network.output.smoothed(targets, recipe.smoothing)
        losses = network.head.objective(network.output, blocks, chosen, smoothed)
        if recipe.contrast:
            losses = losses + contrast_losses(blocks[LAST], like(targets, losses))
        read = np.bincount(tokens.units - NO_UNIT, minlength=len(targets) + 1)[1:] > 0
        ((losses * like(read, losses)).sum() / units).backward()


def _mask(network: Network, tokens: Tokens, share: float) -> None:
    """Hide a random share of the tokens, so that training leans on no single word."""
    tokenizer = network.encoder.backbone.tokenizer
    if share and (mask := tokenizer.token_to_id("[MASK]") or tokenizer.token_to_id("<mask>")):
        tokens.ids[(torch.rand(len(tokens.ids)).numpy() < share) & (tokens.positions > 0)] = mask


def _parts(network: Network, items: Sequence[Item]) -> Iterator[list[int]]:
    """Split a step into parts that fit the memory."""
    most = TOKENS_ON_CPU if next(network.parameters()).is_cpu else network.tokens_at_once
    part: list[int] = []
    size = 0
    for number in sorted(range(len(items)), key=lambda number: items[number].size):
        # Where windows cannot share a line, each takes as much room as the longest.
        padded = network.body and not network.body.packs
        needed = (len(part) + 1) * items[number].size if padded else size + items[number].size
        if part and needed > most:
            yield part
            part, size = [], 0
        if items[number].windows:
            part.append(number)
            size += items[number].size
    if part:
        yield part


@contextmanager
def _seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Left to itself, torch would start every card, and seed them all."""
    cards = [device.index] if device.type == "cuda" else []
    with torch.random.fork_rng(cards):
        for generator in (
            torch.default_generator,
            *(torch.cuda.default_generators[n] for n in cards),
        ):
            generator.manual_seed(seed)
        yield


def train(
    network: Network,
    columns: Columns,
    steps: Sequence[Sequence[Labelled]],
    recipe: Recipe,
    random: np.random.Generator,
    advance: Callable[[], object],
) -> None:
    """Take the steps with AdamW, warming up and then slowing to a stop."""
    new = [*network.head.parameters(), *([network.body.mark_embeddings] if network.body else [])]
    weights, fresh = network.trained_weights(), set(map(id, new))
    groups = [
        {"params": [weight for weight in weights if id(weight) not in fresh], "lr": recipe.rate},
        {"params": new, "lr": FAST_RATE},
    ]
    optimiser = torch.optim.AdamW(groups, fused=True)
    warm = max(1, len(steps) // 10)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser,
        lambda step: min((step + 1) / warm, (len(steps) - step) / max(1, len(steps) - warm)),
    )
    network.train()
    with _seeded(int(random.integers(2**31)), weights[0].device), torch.enable_grad():
        for examples in steps:
            accumulate(network, columns, examples, random, recipe)
            torch.nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
            advance()
    network.eval()
