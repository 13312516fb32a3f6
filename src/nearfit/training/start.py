"""The encoder that a fit starts from, set up for its task."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from nearfit.core.errors import InputError, require_torch
from nearfit.core.records import Example, Schema
from nearfit.encoders import text
from nearfit.encoders.encoder import Encoder
from nearfit.encoders.function import Embed, FunctionEncoder, embedded
from nearfit.encoders.records import RecordEncoder
from nearfit.encoders.text import TextEncoder
from nearfit.encoders.unknown import unknown_token
from nearfit.encoders.vectors import VectorEncoder
from nearfit.model.base import FUNCTION
from nearfit.training.kept_head import KeptHead, keep

ENOUGH_TO_JOIN = 2000  # pairs, from which an encoder learns to compare two texts read as one


@dataclass(frozen=True)
class Start:
    name: str
    encoder: Encoder
    kept: KeptHead | None = None


def pretrained(
    schema: Schema,
    source: str | Embed | None,
    examples: Sequence[Example],
    prompt: str | None,
    pooling: str | None,
) -> Start:
    if schema.kind == "record":
        return _of_records(schema, source, prompt, pooling)
    if schema.kind == "vector":
        if source:
            raise InputError("Vectors are used as they are. Leave out --encoder.")
        return Start(
            "vectors", overridden(VectorEncoder.unscaled(schema.width or 0), prompt, pooling)
        )
    inputs: list[Any] = [example.input for example in examples[:: max(1, len(examples) // 50)]]
    if callable(source):
        if schema.kind == "image" or schema.task == "entities":
            raise InputError(
                "A function gives one vector for each text, so it serves classes, label sets and "
                "scores of texts and pairs. For entities or images, give a model's name or folder."
            )
        first = inputs[0][0] if schema.kind == "pair" else next(iter(inputs), "a")
        size = embedded(source, [(prompt or "") + first]).shape[1]
        return Start(
            FUNCTION, overridden(FunctionEncoder.unscaled(size, function=source), prompt, pooling)
        )
    if schema.kind == "image":
        require_torch("A model of images")
        from nearfit.encoders import images

        name = source or images.DEFAULT
        return Start(
            name, overridden(images.ImageEncoder.pretrained(name, inputs), prompt, pooling)
        )
    from nearfit.encoders.checkpoints import read_checkpoint

    name = source or text.DEFAULT
    loaded, head = read_checkpoint(name, schema.task)
    unit = "word" if schema.task == "entities" else schema.kind
    scored = "score" in {schema.task, *(column.task for column in schema.targets)}
    loaded = replace(loaded, unit=unit, with_length=scored and schema.kind == "text")
    encoder = overridden(
        replace(loaded, head_pooling=head.pooling if head else None), prompt, pooling
    )
    return Start(name, encoder, keep(head, encoder, schema.task, name, examples) if head else None)


def _of_records(
    schema: Schema, source: str | Embed | None, prompt: str | None, pooling: str | None
) -> Start:
    if schema.task == "entities":
        raise InputError("Entities are found in one text. Name its column, and leave out --field.")
    if any(field.kind == "text" for field in schema.fields):
        start = pretrained(Schema("text", "several"), source, (), prompt, pooling)
        return Start(start.name, RecordEncoder(schema.fields, start.encoder))
    if source:
        raise InputError("No field is a text, so none needs an encoder. Leave out --encoder.")
    return Start("none", overridden(RecordEncoder(schema.fields), prompt, pooling))


def overridden(encoder: Encoder, prompt: str | None, pooling: str | None) -> Encoder:
    """Put the user's prompt and pooling in place of the encoder's own."""
    if isinstance(encoder, RecordEncoder) and encoder.text:
        return replace(encoder, text=overridden(encoder.text, prompt, pooling))
    if prompt is not None:
        if not isinstance(encoder, TextEncoder | FunctionEncoder):
            raise InputError("A prompt is put before texts, and this model has none. Leave it out.")
        encoder = replace(encoder, prompt=prompt)
    if pooling is not None:
        if not isinstance(encoder, TextEncoder) or encoder.unit == "word":
            raise InputError(
                "Pooling joins a text's tokens into one vector, which this model does not do. "
                "Leave out --pooling."
            )
        # Layers that follow several joined poolings take as many vectors as before.
        parts = len(encoder.pooling) if encoder.layers else 1
        encoder = replace(encoder, pooling=[pooling] * parts)
    return encoder


def arranged(encoder: Encoder, kept: bool, frozen: bool, examples: int) -> Encoder:
    """Settle what depends on how the encoder is about to be used."""
    if isinstance(encoder, RecordEncoder) and encoder.text:
        return replace(encoder, text=arranged(encoder.text, kept, frozen, examples))
    if not isinstance(encoder, TextEncoder):
        return encoder
    apart = not kept and (frozen or not encoder.trainable or examples < ENOUGH_TO_JOIN)
    head_pooling = encoder.head_pooling if kept else None
    by_word = encoder.unit == "word"  # A kept head reads what it was taught to.
    unknown = None if kept and not by_word else unknown_token(encoder.backbone.tokenizer)
    return replace(
        encoder,
        apart=apart,
        head_pooling=head_pooling,
        dropped=0,
        sentences=by_word,
        unknown=unknown,
        symbols=not kept,
    )
