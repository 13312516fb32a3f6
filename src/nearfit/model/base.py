"""A base model and its files. Its encoder and head never change; a renewal replaces the rest.

Each of several outputs has a base of its own, and they share the encoder.
"""

import json
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from nearfit.core.arrays import Floats, Weights, prefixed, room_for, under
from nearfit.core.errors import InputError, require_torch
from nearfit.core.records import Input, Schema
from nearfit.encoders.backbone import write_weights
from nearfit.encoders.encoder import Blocks, Encoder, Item, compact
from nearfit.encoders.function import Embed, FunctionEncoder
from nearfit.encoders.records import RecordEncoder
from nearfit.encoders.text import TextEncoder
from nearfit.encoders.vectors import VectorEncoder
from nearfit.model import migration
from nearfit.model.estimator.global_fit import GlobalFit
from nearfit.model.estimator.head import Head
from nearfit.model.estimator.label_map import LabelMap
from nearfit.model.estimator.names import Names, NameVectors
from nearfit.model.features import Features
from nearfit.model.fields import Fields
from nearfit.model.pool import Pool, Smoothing
from nearfit.model.tasks import OUTPUTS
from nearfit.model.tasks.columns import Columns
from nearfit.model.tasks.output import Output
from nearfit.store.bases import PRETRAINED
from nearfit.store.cache import Arrays
from nearfit.store.labels import Labels
from nearfit.store.manifest import FORMAT

CONFIG, WEIGHTS = "config.json", "weights.safetensors"
FUNCTION = "a Python function"  # what a model calls the encoder that only its user has
INPUTS_AT_ONCE = 512
MOST_REMEMBERED = 20_000  # texts of labels


@dataclass(frozen=True, eq=False)
class Estimators:
    """What a renewal fits again."""

    features: Features
    label_map: LabelMap | None = None
    global_fit: GlobalFit | None = None
    names: Names = field(default_factory=Names)
    pool: Pool = field(default_factory=Pool)

    @classmethod
    def read(cls, config: dict[str, Any], weights: Weights) -> "Estimators":
        fields = Fields.read(config.get("fields"), under("fields", weights))
        smoothing = Smoothing(**under("smoothing", weights)) if "smoothing" in config else None
        return cls(
            Features(under("features", weights), config["features"], fields, smoothing),
            LabelMap(weights["map.matrix"]) if "map" in config else None,
            GlobalFit(**config["global"], weights=under("global", weights))
            if "global" in config
            else None,
            Names(**config.get("names", {}), blocks=under("names", weights)),
            Pool(**under("pool", weights)),
        )

    def parts(self) -> dict[str, tuple[Any, Weights]]:
        """Give each part's settings and weights."""
        names = self.names
        parts: dict[str, tuple[Any, Weights]] = {
            "features": (self.features.shares, self.features.maps),
            "fields": self.features.fields.write(),
            "names": ({"ids": names.ids, "checksums": names.checksums}, names.blocks),
        }
        if len(self.pool.ids):
            parts["pool"] = {}, dict(vars(self.pool))
        if smoothing := self.features.smoothing:
            parts["smoothing"] = {}, dict(vars(smoothing))
        if self.label_map:
            parts["map"] = {}, {"matrix": self.label_map.matrix}
        if fit := self.global_fit:
            parts["global"] = {"codes": fit.codes, "blocks": fit.blocks}, fit.weights
        return parts


@dataclass(frozen=True, eq=False)
class Base:
    output: Output
    encoder: Encoder
    head: Head
    estimators: Estimators
    by_name: bool  # whether a label's name is an input like any other
    _remembered: dict[str, Blocks] = field(default_factory=dict, init=False, repr=False)
    _placed: list[tuple[Labels, NameVectors]] = field(default_factory=list, init=False, repr=False)
    _placing: threading.Lock = field(default_factory=threading.Lock, init=False, repr=False)

    @property
    def features(self) -> Features:
        return self.estimators.features

    @property
    def global_fit(self) -> GlobalFit | None:
        return self.estimators.global_fit

    @property
    def width(self) -> int:
        return self.features.width

    @property
    def tunable(self) -> bool:
        """Say whether gradient steps on the encoder's layers can change an answer."""
        return self.encoder.trainable and bool(self.head.codes and self.head.layers)

    @cached_property
    def sizes(self) -> list[tuple[Hashable, int]]:
        """Give the bytes of its own weights, and of the encoder's, which it may share."""
        parts = (weights.values() for _, weights in self.estimators.parts().values())
        return [
            (id(self), sum(array.nbytes for part in parts for array in part)),
            self.encoder.size(),
        ]

    @property
    def screens_words(self) -> bool:
        """Whether a global fit says which words are worth a search."""
        return self.output.by_word and self.global_fit is not None

    def columns(self, labels: Labels) -> Columns:
        return Columns(
            self.output, labels, self.head.codes, self.global_fit.codes if self.global_fit else ()
        )

    def encoded(self, inputs: Sequence[Any], advance: Callable[[int], Any]) -> Iterator[Arrays]:
        """Yield what the cache keeps of each input."""
        for start in range(0, len(inputs), INPUTS_AT_ONCE):
            items = self.encoder.items(inputs[start : start + INPUTS_AT_ONCE])
            yield from self.cached(self.encoder.encode(items), items)
            advance(len(items))

    def cached(self, blocks: Blocks, items: Sequence[Item]) -> Iterator[Arrays]:
        kept = compact(blocks, self.output.by_word)
        # A large `add` holds these to its end, and its renewal then needs their memory.
        for name in [name for name, block in kept.items() if block.nbytes > 1 << 20]:
            block, kept[name] = kept[name], room_for(kept[name], len(kept[name]))
            kept[name][:] = block
        start = 0
        for item in items:
            units = slice(start, start := start + len(item))
            spans = item.spans.astype(np.int32)
            yield {name: block[units] for name, block in kept.items()} | {"spans": spans}

    def pool(self, inputs: Mapping[int, Input]) -> Pool:
        return self.estimators.pool.of(inputs, lambda x: self.encoder.encode(self.encoder.items(x)))

    def vectors(self, cached: Arrays) -> Floats:
        return self.features.join(cached)

    def names(self, labels: Labels, renamed: bool = False) -> Names:
        return (
            self.estimators.names.of(labels, self._encoded_names, renamed)
            if self.by_name
            else Names()
        )

    def name_vectors(self, labels: Labels) -> NameVectors | None:
        """Give each label's name its vector. The same labels are asked for after most changes."""
        if not (self.by_name and labels.ids):
            return None
        with self._placing:
            vectors = None
            for last, held in self._placed:
                if last is labels:
                    return held
                if (added := labels.beyond(last)) and added.ids:
                    vectors = held.extended(self.names(added).placed(self.features.join))
            vectors = vectors or self.names(labels).placed(self.features.join)
            self._placed[:] = [(labels, vectors)]
            return vectors

    def _encoded_names(self, texts: Sequence[str]) -> Blocks:
        encoded = {text: self._remembered.get(text, {}) for text in texts}
        if missing := [text for text, blocks in encoded.items() if not blocks]:
            blocks = self.encoder.encode(self.encoder.items(missing), every=False)
            encoded |= {
                text: {k: v[n] for k, v in blocks.items()} for n, text in enumerate(missing)
            }
            if len(self._remembered) > MOST_REMEMBERED:
                self._remembered.clear()
            self._remembered.update(encoded)
        return {
            name: np.stack([encoded[text][name] for text in texts]) for name in encoded[texts[0]]
        }

    def write(self, folder: Path, pretrained: Weights, place: int = 0) -> None:
        """Write the files of the output at this `place`. The first's hold the encoder.

        `pretrained` has the backbone's weights that training changed.
        """
        parts = {} if place else {"encoder": self.encoder.write(folder)}
        self.write_renewed(folder, place, parts | {"head": self.head.write()})
        if pretrained:
            write_weights(folder / PRETRAINED, pretrained)

    def write_renewed(
        self, folder: Path, place: int, more: dict[str, tuple[Any, Weights]] | None = None
    ) -> None:
        parts = (more or {}) | self.estimators.parts()
        config = {"format": FORMAT} | {name: settings for name, (settings, _) in parts.items()}
        (folder := _folder_at(folder, place)).mkdir(exist_ok=True)
        (folder / CONFIG).write_text(json.dumps(config), encoding="utf-8")
        weights = {
            k: v for name, (_, arrays) in parts.items() for k, v in prefixed(name, arrays).items()
        }
        write_weights(folder / WEIGHTS, weights)

    def renewed(self, folder: Path, place: int) -> "Base":
        """Take the estimators from a renewal's folder, or from a base's own."""
        return replace(self, estimators=Estimators.read(*_read_parts(folder, place)))

    @classmethod
    def read(
        cls,
        folder: Path,
        schema: Schema,
        function: Embed | None,
        place: int,
        pretrained: bool = False,
    ) -> "Base":
        """With `pretrained`, the encoder is as it was before it was trained."""
        config, weights = _read_parts(folder, 0)
        older = (
            load_file(folder / PRETRAINED) if pretrained and (folder / PRETRAINED).exists() else {}
        )
        config, weights, older = migration.base(folder, schema, config, weights, older)
        settings, arrays = config["encoder"], under("encoder", weights)
        encoder = _read_encoder(folder, schema, settings, arrays, function)
        if older and isinstance(encoder, TextEncoder):
            encoder = encoder.with_weights(older)
        if place:
            config, weights = _read_parts(folder, place)
        head = _read_head(config["head"], under("head", weights))
        output = OUTPUTS[schema.task]
        return cls(output, encoder, head, Estimators.read(config, weights), has_names(schema))


def _folder_at(folder: Path, place: int) -> Path:
    return folder / f"output-{place}" if place else folder


def _read_parts(folder: Path, place: int) -> tuple[dict[str, Any], Weights]:
    folder = _folder_at(folder, place)
    return json.loads((folder / CONFIG).read_bytes()), load_file(folder / WEIGHTS)


def has_names(schema: Schema) -> bool:
    """Say whether a label's name is an input like any other."""
    kinds = {schema.kind, *(part.kind for part in schema.fields)}
    return "text" in kinds and OUTPUTS[schema.task].labels_inputs


def _read_encoder(
    folder: Path, schema: Schema, settings: dict[str, Any], weights: Weights, function: Embed | None
) -> Encoder:
    if schema.kind == "record":
        texts = replace(schema, kind="text")
        text = _read_encoder(folder, texts, settings, weights, function) if settings else None
        return RecordEncoder(schema.fields, text)
    if schema.kind == "vector":
        return VectorEncoder(**weights)
    if schema.kind == "image":
        require_torch("A model of images")
        from nearfit.encoders.images import ImageEncoder

        return ImageEncoder.read(folder, settings, weights)
    if "backbone" in settings:
        return TextEncoder.read(folder, settings, weights)
    if not function:
        raise no_function()
    return FunctionEncoder(weights["centre"], weights["scale"], function, **settings)


def no_function() -> InputError:
    return InputError(
        "This model's encoder is a Python function, which a folder cannot hold. Give the same one "
        "again: nearfit.load(path, encoder=embed). To use the model without it, give it another "
        "encoder: nearfit refit MODEL --encoder NAME."
    )


def _read_head(settings: dict[str, Any], weights: Weights) -> Head:
    if "layers" in settings:
        return Head.read(settings, weights)
    require_torch("The head bilstm-crf")
    from nearfit.model.tagger.head import TaggerHead

    return TaggerHead.read(settings, weights)
