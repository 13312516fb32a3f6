"""Read what older formats stored as the present one would have it. Nothing else knows of them.

A base's files stay as they are. Those of format 1 hold one transformer of BERT's kind, under names
of their own. The settings of formats 1 to 3 were for another estimator: the base's are kept, and a
renewal finds the rest.
"""

from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from nearfit.core.arrays import Weights, prefixed, under
from nearfit.core.records import Schema
from nearfit.encoders import bert
from nearfit.encoders.backbone import TOKENIZER, Backbone, plain
from nearfit.encoders.encoder import HEAD, LAST, WORDS
from nearfit.encoders.layers import Layer, write_layers
from nearfit.encoders.tokens import MARK_TABLE
from nearfit.model.estimator.settings import Scorer, Settings, origin_of
from nearfit.model.tasks import OUTPUTS
from nearfit.model.tasks.output import Calibration
from nearfit.store.bases import BaseRecord
from nearfit.store.cache import Cache

RUNTIMES = {"vector": "numpy", "image": "torch"}
CONFIG = {
    "vocab_size": "vocabulary",
    "hidden_size": "width",
    "intermediate_size": "inner_width",
    "num_hidden_layers": "depth",
    "num_attention_heads": "heads",
    "max_position_embeddings": "positions",
    "type_vocab_size": "segments",
    "layer_norm_eps": "epsilon",
    "hidden_act": "activation",
}


def _backbone(folder: Path, shape: dict[str, Any], old: Weights) -> Backbone:
    family = "mpnet" if shape["relative"] else "bert"
    config = {new: shape[name] for new, name in CONFIG.items()}
    config |= {"model_type": family, "attention_probs_dropout_prob": 0.0}
    weights = prefixed("embeddings.LayerNorm", under("embeddings.norm", old)) | {
        bert.WORDS: old["embeddings.words"],
        bert.POSITIONS: old["embeddings.positions"],
        bert.SEGMENTS: old["embeddings.segments"],
        MARK_TABLE: old["embeddings.cases"],
    }
    if shape["relative"]:  # MPNet has no segments, and two positions that no token takes.
        positions = weights[bert.POSITIONS] + weights[bert.SEGMENTS]
        weights[bert.POSITIONS] = np.pad(positions, ((2, 0), (0, 0)))
        weights[bert.DISTANCES] = old["distances"]
        config |= {"max_position_embeddings": len(positions) + 2, "type_vocab_size": 0}
    prefix, *parts = bert.PARTS[family]
    for number in range(shape["depth"]):
        for kind in ("weight", "bias"):
            names = ("qkv", "mix", "mix_norm", "up", "down", "down_norm")
            qkv, *rest = (old[f"layers.{number}.{name}.{kind}"] for name in names)
            for part, values in zip(parts, [*np.split(qkv, 3), *rest], strict=True):
                weights[f"{prefix.format(number)}{part}.{kind}"] = values
    graph, weights = bert.graph(config, weights)
    tokenizer = plain(Tokenizer.from_file(str(folder / TOKENIZER)))
    return Backbone(tokenizer, weights, shape["width"], bert.WORDS, config, graph).shared()


def _head(shape: dict[str, Any], old: Weights) -> tuple[dict[str, Any], Weights]:
    if shape["kind"] != "linear":
        return {"codes": shape["codes"]}, {k: v for k, v in old.items() if k != "scale"}
    hidden = [Layer("dense", under("hidden", old), shape["activation"])] * bool(shape["activation"])
    layers, weights = write_layers([*hidden, Layer("dense", under("out", old))])
    block = HEAD if shape["first_token"] else LAST
    settings = {"codes": shape["codes"], "layers": layers, "scale": float(old["scale"])}
    return settings | {"block": block}, weights


def _converted(
    folder: Path, schema: Schema, config: dict[str, Any], old: Weights
) -> tuple[dict[str, Any], Weights]:
    shape = {"kind": "linear", "length": False} | config["head"]
    encoder, (head, head_weights) = config["encoder"], _head(shape, under("head", old))
    blocks = (LAST, WORDS)[: config["views"]]
    weights = prefixed("features", dict(zip(blocks, old["space.maps"], strict=True)))
    weights |= prefixed("head", head_weights)
    if schema.kind in ("text", "pair"):
        paired, with_length = schema.kind == "pair", shape["length"]
        encoder = {
            "backbone": _backbone(folder, encoder, under("encoder.body", old)),
            "length": encoder["positions"],
            "layers": [],
            "unit": "word" if schema.task == "entities" else schema.kind,
            "apart": bool(encoder.get("apart")),
            "with_length": with_length,
            "head_pooling": "cls" if shape["first_token"] else None,
            "dropped": 2 if paired else int(with_length),
        }
    else:
        weights |= prefixed("encoder", under("encoder", old))
    shares = dict(zip(blocks, old["space.shares"].tolist(), strict=True))
    return {"encoder": encoder, "head": head, "features": shares}, weights


def base(
    folder: Path, schema: Schema, config: dict[str, Any], weights: Weights, pretrained: Weights
) -> tuple[dict[str, Any], Weights, Weights]:
    """Give a base's settings, its weights, and those that are still to be put in its backbone."""
    if "format" in config:
        return config, weights, pretrained
    return *_converted(folder, schema, config, weights | prefixed("encoder", pretrained)), {}


def runtime(record: BaseRecord, schema: Schema) -> str:
    return record.runtime or RUNTIMES.get(schema.kind, "onnxruntime")


def is_old(record: BaseRecord) -> bool:
    """Say whether the fit in use was made for the estimator of an older format."""
    return not record.latest.settings.keys() & {"single", "outputs"}


def settings(record: BaseRecord, schema: Schema, output: str = "") -> Settings:
    """Give the settings of the fit in use."""
    stored = record.latest.settings
    if not is_old(record):
        return Settings.from_json(stored["outputs"][output] if output else stored)
    trainable = schema.kind in ("text", "pair") and runtime(record, schema) not in (
        "numpy",
        "function",
    )
    tuned = (trainable and not record.frozen) or record.head != "linear"
    origin = origin_of(OUTPUTS[schema.task], not record.trained, tuned)
    calibration = {k: v for k, v in stored.get("base_calibration", {}).items() if k != "smoothing"}
    # Each score came with the share of wrong answers at or above it, out of an unknown number.
    errors = [(score, 1000, 1000 * share) for score, share in stored.get("base_risks", ())[::-1]]
    of_base = Scorer({}, Calibration(**calibration), errors)
    return replace(Settings.default(OUTPUTS[schema.task], origin), base=of_base)


def lacks_blocks(cache: Cache, clock: int) -> bool:
    """Format 1 cached only the joined vectors, from which nothing can be fitted again."""
    return any(LAST not in cached for _, cached in islice(cache.read(0, clock), 1))
