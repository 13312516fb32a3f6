"""Give a base of format 1 the settings and the names of weights that format 2 has.

Its files stay as they are. They hold one transformer of BERT's kind, under names of their own.
"""

from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from nearfit.arrays import Weights, prefixed, under
from nearfit.encoders import bert
from nearfit.encoders.backbone import MARK_TABLE, TOKENIZER, Backbone, plain
from nearfit.encoders.encoder import HEAD, LAST, WORDS
from nearfit.encoders.layers import Layer, write_layers
from nearfit.records import Schema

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


def converted(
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
    return {"format": 1, "encoder": encoder, "head": head, "features": shares}, weights
