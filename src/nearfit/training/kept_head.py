"""Keep the head of a checkpoint that is already fine-tuned, on the user's labels or scale."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nearfit.core.errors import InputError
from nearfit.core.records import Example, labels_of
from nearfit.encoders.classifiers import TrainedHead
from nearfit.encoders.encoder import HEAD, Encoder
from nearfit.encoders.layers import Layer
from nearfit.model.estimator.head import Head
from nearfit.model.tasks.output import Output

log = logging.getLogger("nearfit")

FEWEST_TO_SCALE, MOST_TO_SCALE = 8, 1000
_TAG = re.compile(r"([BIESLU])[-_](.+)")


@dataclass(frozen=True)
class KeptHead:
    """A fine-tuned head, with the label and the part (B or I) that each column stands for."""

    trained: TrainedHead
    meanings: list[tuple[str, int] | None]  # None for the column that stands before the labels

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(meaning[0] for meaning in self.meanings if meaning))

    def build(self, output: Output, ids: Mapping[str, int]) -> Head:
        codes = [output.code(ids[m[0]], m[1]) if m else 0 for m in self.meanings]
        return Head(codes, self.trained.layers, block=HEAD)


def _meaning(column: str, task: str) -> tuple[str, int] | None:
    if task == "score" or (task == "entities" and column == "O"):
        return None
    if task != "entities":
        return column, 0
    match = _TAG.fullmatch(column)
    return (match[2], int(match[1] in "IEL")) if match else (column, 1)


def keep(
    head: TrainedHead, encoder: Encoder, task: str, name: str, examples: Sequence[Example]
) -> KeptHead:
    """Match the head's labels to the examples', which may differ in case or be its numbers."""
    log.info(
        "%s is already fine-tuned: its head is kept, and the examples become its memory.", name
    )
    if task == "score":
        head = _on_their_scale(head, encoder, name, examples)
    given = {label for example in examples for label in labels_of(example.target)}
    kept = KeptHead(head, [_meaning(column, task) for column in head.columns])
    spelled = {label.casefold(): label for label in sorted(given)}
    ours = {
        theirs: theirs if theirs in given else spelled.get(theirs.casefold(), theirs)
        for theirs in kept.names
    }
    numbers = [str(number) for number in range(len(head.columns))]
    if task != "entities" and given and given <= set(numbers) and not given & set(ours):
        ours = dict(zip(head.columns, numbers, strict=True))
    if changed := [f"{theirs} is your {new}" for theirs, new in ours.items() if theirs != new]:
        log.warning("Labels of %s: %s.", name, ", ".join(changed[:10]))
    if given and not given & set(ours.values()):
        log.warning(
            "None of your labels is one of those of %s (%s), so the model has both kinds. Join "
            "them with `nearfit labels merge`.",
            *(name, ", ".join(kept.names[:10])),
        )
    return KeptHead(head, [m and (ours[m[0]], m[1]) for m in kept.meanings])


def _on_their_scale(
    head: TrainedHead, encoder: Encoder, name: str, examples: Sequence[Example]
) -> TrainedHead:
    """A cross-encoder gives logits, which cannot be mixed with stored scores as they are."""
    examples = examples[:: len(examples) // MOST_TO_SCALE + 1]
    blocks = encoder.encode(encoder.items([example.input for example in examples]))
    given = Head([0], head.layers, block=HEAD).logits(blocks)[:, 0].astype(float)
    wanted = np.array([example.target for example in examples], dtype=float)
    if len(examples) < FEWEST_TO_SCALE or not (given.std() and wanted.std()):
        if head.regression or np.abs(given - wanted).max() <= (np.ptp(wanted) or 1) / 2:
            return head
        raise InputError(
            f"{name} gives {given.min():.3g} to {given.max():.3g} where your scores are "
            f"{wanted.min():.3g} to {wanted.max():.3g}. Give at least {FEWEST_TO_SCALE} examples "
            "with different scores, so that its outputs can be put on your scale."
        )
    slope, shift = np.polyfit(given, wanted, 1).tolist()
    if np.square(given - wanted).mean() <= 1.5 * np.square(slope * given + shift - wanted).mean():
        return head
    log.warning("The outputs of %s are put on your scale: %.3g x %+.3g.", name, slope, shift)
    line = Layer("dense", {"weight": np.full((1, 1), slope, "f4"), "bias": np.full(1, shift, "f4")})
    return replace(head, layers=[*head.layers, line])
