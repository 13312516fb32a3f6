"""What a sentence-transformers model does around its transformer, read from its own files."""

from typing import Any

import numpy as np
from safetensors.numpy import load_file

from nearfit.arrays import Weights
from nearfit.encoders.hub import Source
from nearfit.encoders.layers import ACTIVATIONS, Layer

# Each kind of pooling, and its switch in older files.
POOLINGS = {
    "cls": "cls_token",
    "max": "max_tokens",
    "mean": "mean_tokens",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean": "weightedmean_tokens",
    "lasttoken": "lasttoken",
}


def read_weights(source: Source) -> Weights:
    import ml_dtypes  # noqa: F401  It gives NumPy bfloat16.

    if not (files := source.safetensors()):
        raise source.no_weights()
    weights = {name: values for file in files for name, values in load_file(file).items()}
    return {name: values.astype(np.float32, copy=False) for name, values in weights.items()}


def _dense(source: Source) -> Layer:
    config, own = source.settings("config.json"), read_weights(source)
    activation = config.get("activation_function", "Tanh").rpartition(".")[2].lower()
    if activation not in ACTIVATIONS or "token" in config.get("module_input_name", ""):
        raise source.refuse(
            f"has a Dense module that nearfit cannot run ({config}). Choose another."
        )
    weights = {name.removeprefix("linear."): own[name] for name in own if "linear." in name}
    if config.get("use_residual"):
        identity = np.eye(len(weights["weight"]), dtype=np.float32)
        weights["residual"] = own.get("residual.weight", identity)
    return Layer("dense", weights, activation)


def _pooling(config: dict[str, Any]) -> dict[str, Any]:
    old = [mode for mode, switch in POOLINGS.items() if config.get(f"pooling_mode_{switch}")]
    modes = config.get("pooling_mode") or old or "mean"
    modes = [modes] if isinstance(modes, str) else modes
    if unknown := set(modes) - set(POOLINGS):
        raise ValueError(f"It asks for the unknown pooling {unknown.pop()}.")
    return {"pooling": modes, "pool_prompt": config.get("include_prompt", True)}


def read_modules(source: Source) -> tuple[str, Source, dict[str, Any]]:
    """Give the first module's kind and files, and the settings of a `TextEncoder` for the rest."""
    modules = [
        (module["type"].rpartition(".")[2], Source(source.name, module["path"]))
        for module in source.settings("modules.json")
    ]
    if not modules:
        return "", source, {}
    while modules[-1][0] == "Normalize":  # Neither a cosine nor a head needs that.
        modules.pop()
    config, layers = source.settings("config_sentence_transformers.json"), []
    settings = {"prompt": config.get("prompts", {}).get(config.get("default_prompt_name")) or ""}
    for number, (kind, own) in enumerate(modules):
        if kind == "Pooling":
            settings |= _pooling(own.settings("config.json"))
        elif kind == "Dense":
            layers.append(_dense(own))
        elif kind == "LayerNorm":
            weights = {k.removeprefix("norm."): v for k, v in read_weights(own).items()}
            layers.append(Layer("layer_norm", weights))
        elif kind == "Normalize":
            layers.append(Layer("normalize"))
        elif kind != "Dropout" and (number or kind not in ("Transformer", "StaticEmbedding")):
            raise source.refuse(f"has a {kind} module, which nearfit cannot run. Choose another.")
    return *modules[0], settings | {"layers": layers}
