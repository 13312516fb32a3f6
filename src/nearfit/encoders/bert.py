"""The ONNX graph of BERT and its kin, written with no torch.

It skips padding, which an exported graph cannot, and lets the light install start from the
weights alone.
"""

import math
from typing import Any

import numpy as np

from nearfit.core.arrays import Ints, Weights
from nearfit.encoders.encoder import DEPTHS, at_depth, layer_name
from nearfit.encoders.tokens import MARK_TABLE, Tokens

Config = dict[str, Any]

_BERT = (
    "encoder.layer.{}.",
    *(f"attention.self.{part}" for part in ("query", "key", "value")),
    *("attention.output.dense", "attention.output.LayerNorm"),
    *("intermediate.dense", "output.dense", "output.LayerNorm"),
)
# A layer's prefix; its query, key and value; their output and norm; up, down and norm.
PARTS = dict.fromkeys(("bert", "roberta", "xlm-roberta", "camembert"), _BERT) | {
    "mpnet": (
        _BERT[0],
        *(f"attention.attn.{x}" for x in "qkvo"),
        "attention.LayerNorm",
        *_BERT[6:],
    ),
    "distilbert": (
        "transformer.layer.{}.",
        *(f"attention.{part}_lin" for part in ("q", "k", "v", "out")),
        *("sa_layer_norm", "ffn.lin1", "ffn.lin2", "output_layer_norm"),
    ),
}
ACTIVATIONS = {"gelu": "com.microsoft.Gelu", "relu": "Relu", "tanh": "Tanh"}
WORDS, POSITIONS, SEGMENTS = (
    f"embeddings.{part}_embeddings.weight" for part in ("word", "position", "token_type")
)
DISTANCES = "encoder.relative_attention_bias.weight"
BUCKETS, FARTHEST = 32, 128  # MPNet's relative positions


def _activation(config: Config) -> str:
    return str(config.get("hidden_act") or config.get("activation"))


def is_bert(config: Config) -> bool:
    return (
        config.get("model_type") in PARTS
        and _activation(config) in ACTIVATIONS
        and config.get("position_embedding_type", "absolute") == "absolute"
        and config.get("is_causal") is not True
        and not config.get("is_decoder")
    )


def first_position(config: Config) -> int:
    """RoBERTa and MPNet count positions from just past the id of their padding."""
    if config.get("model_type") in ("roberta", "xlm-roberta", "camembert"):
        return config.get("pad_token_id", 1) + 1
    return 2 * (config.get("model_type") == "mpnet")


def positions(config: Config, tokens: Tokens) -> Ints:
    first = first_position(config)
    if not first or (counted := tokens.ids != first - 1).all():
        return tokens.positions + first
    return tokens.padded.spread(counted).cumsum(1)[tokens.real] * counted + first - 1


def _buckets(length: int) -> Ints:
    """Bucket each pair of positions: exactly when near, by logarithm when far, a half each way."""
    ahead = np.arange(length) - np.arange(length)[:, None]
    distance, exact = np.abs(ahead), BUCKETS // 4
    far = np.log(distance.clip(exact) / exact) / math.log(FARTHEST / exact) * exact + 1e-9
    bucket = np.where(distance < exact, distance, (exact + far.astype(int)).clip(max=2 * exact - 1))
    return bucket + (ahead > 0) * 2 * exact


def inputs(config: Config, tokens: Tokens) -> dict[str, Ints]:
    lines = tokens.padded
    given = {
        "ids": tokens.ids,
        "marks": tokens.marks,
        "positions": positions(config, tokens),
        "segments": tokens.segments * (config.get("type_vocab_size", 0) > 1),
        "sources": lines.spread(np.arange(len(tokens.ids))),
        "places": lines.places,
        "lengths": tokens.lengths.astype(np.int32),
    }
    return given | (
        {"buckets": _buckets(lines.shape[1])} if config["model_type"] == "mpnet" else {}
    )


def graph(config: Config, weights: Weights) -> tuple[bytes, Weights]:
    """Give the graph, and those of the weights that it takes. A missing one raises KeyError."""
    from nearfit.encoders.graphs import Builder

    family, build = config["model_type"], Builder(weights)
    prefix, query, key, value, mix, mix_norm, up, down, down_norm = PARTS[family]
    heads = config.get("num_attention_heads") or config["n_heads"]
    depth = config.get("num_hidden_layers") or config["n_layers"]
    epsilon = float(config.get("layer_norm_eps", 1e-12))

    def linear(states: str, name: str) -> str:
        return build("Gemm", states, *build.weight_and_bias(name), transB=1)

    def norm(states: str, change: str, name: str) -> str:
        total = build("Add", states, change)
        return build("LayerNormalization", total, *build.weight_and_bias(name), epsilon=epsilon)

    def lookup(table: str, numbers: str) -> str:
        return build("Gather", build.weight(table), numbers)

    for name in ("ids", "marks", "positions", "segments", "places"):
        build.input(name, 1)
    build.input("sources", 2)
    build.input("lengths", 1, np.int32)
    states = build("Add", lookup(WORDS, "ids"), lookup(MARK_TABLE, "marks"))
    if family not in ("mpnet", "distilbert"):
        states = build("Add", states, lookup(SEGMENTS, "segments"))
    states = norm(states, lookup(POSITIONS, "positions"), "embeddings.LayerNorm")
    bias = []
    if family == "mpnet":
        distances = build("Transpose", lookup(DISTANCES, build.input("buckets", 2)), perm=[2, 0, 1])
        bias = [build("Unsqueeze", distances, build("Constant", value_ints=[0]))]
    layers = [states]
    for layer in map(prefix.format, range(depth)):
        # Only attention sees padding: [T, D] -> [W, L, D] -> [T, D].
        padded = [
            build("Gather", linear(states, layer + p), "sources") for p in (query, key, value)
        ]
        attention = "com.microsoft.MultiHeadAttention"
        attended = build(
            attention, *padded, "", "lengths", *bias, num_heads=heads, mask_filter_value=-1e30
        )
        attended = build("Gather", build("Flatten", attended, axis=2), "places")
        states = norm(states, linear(attended, layer + mix), layer + mix_norm)
        wide = build(ACTIVATIONS[_activation(config)], linear(states, layer + up))
        states = norm(states, linear(wide, layer + down), layer + down_norm)
        layers.append(states)
    return build.finish({layer_name(sixths): at_depth(layers, sixths) for sixths in DEPTHS})
