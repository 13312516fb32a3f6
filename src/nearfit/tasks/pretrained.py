"""Start a network from a pretrained encoder, or from a model that is already fine-tuned."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from nearfit.encoders import images, text
from nearfit.encoders.checkpoints import TrainedHead, read_checkpoint
from nearfit.encoders.encoder import Encoder
from nearfit.encoders.vectors import VectorEncoder
from nearfit.errors import InputError
from nearfit.records import Example, Schema, labels_of
from nearfit.tasks import OUTPUTS
from nearfit.tasks.head import Head, HeadShape

log = logging.getLogger("nearfit")

_TAG = re.compile(r"([BIESLU])[-_](.+)")


@dataclass(frozen=True)
class KeptHead:
    """A fine-tuned head, with the label and the part (B or I) that each column stands for."""

    trained: TrainedHead
    meanings: list[tuple[str, int] | None]  # None for the column that stands before the labels

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(meaning[0] for meaning in self.meanings if meaning))

    def build(self, schema: Schema, width: int, ids: Mapping[str, int]) -> Head:
        output = OUTPUTS[schema.task]
        codes = [output.code(ids[m[0]], m[1]) if m else 0 for m in self.meanings]
        head = Head(width, HeadShape(codes, first_token=True, activation=self.trained.activation))
        head.load_state_dict(self.trained.weights | {"scale": head.scale})
        return head


def _meaning(column: str, task: str) -> tuple[str, int] | None:
    if task == "score" or (task == "entities" and column == "O"):
        return None
    if task != "entities":
        return column, 0
    match = _TAG.fullmatch(column)
    return (match[2], int(match[1] in "IEL")) if match else (column, 1)


def _keep(head: TrainedHead, name: str, examples: Sequence[Example]) -> KeptHead:
    """Match the head's labels to the examples', which may differ in case or be its numbers."""
    given = {label for example in examples for label in labels_of(example.target)}
    kept = KeptHead(head, [_meaning(column, head.task) for column in head.columns])
    spelled = {label.casefold(): label for label in sorted(given)}
    ours = {own: own if own in given else spelled.get(own.casefold(), own) for own in kept.names}
    numbers = [str(number) for number in range(len(head.columns))]
    if head.task != "entities" and given and given <= set(numbers) and not given & set(ours):
        ours = dict(zip(head.columns, numbers, strict=True))
    if changed := [f"{own} is your {new}" for own, new in ours.items() if own != new]:
        log.warning("Labels of %s: %s.", name, ", ".join(changed[:10]))
    if given and not given & set(ours.values()):
        log.warning(
            "None of your labels is one of those of %s (%s), so the model has both kinds. Join "
            "them with `nearfit labels merge`.",
            *(name, ", ".join(kept.names[:10])),
        )
    return KeptHead(head, [m and (ours[m[0]], m[1]) for m in kept.meanings])


def load_pretrained(
    schema: Schema, name: str | None, examples: Sequence[Example]
) -> tuple[str, Encoder, KeptHead | None]:
    if schema.kind == "vector":
        if name:
            raise InputError("Vectors are used as they are. Leave out --encoder.")
        return "vectors", VectorEncoder(schema.width or 0), None
    if schema.kind == "image":
        name = name or images.DEFAULT
        sample: list[Any] = [example.input for example in examples[:: max(1, len(examples) // 50)]]
        return name, images.ImageEncoder.pretrained(name, sample), None
    name = name or text.DEFAULT
    checkpoint = read_checkpoint(name)
    encoder = text.TextEncoder(checkpoint.shape, checkpoint.tokenizer)
    encoder.body.load_state_dict(checkpoint.weights)
    if checkpoint.head is None or checkpoint.head.task != schema.task:
        return name, encoder, None
    log.info(
        "%s is already fine-tuned: its head is kept, and the examples become its memory.", name
    )
    return name, encoder, _keep(checkpoint.head, name, examples)
