"""What a sentence-transformers model does around its transformer, read from its own files."""

import json
import re
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from nearfit.core.arrays import Weights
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
# The transformer's settings are in the first sentence_*_config.json that there is.
FAMILIES = ("bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet")
LENGTHS = ("max_length", "model_max_length", "max_seq_length")  # The first that is given holds.
# The other settings that nearfit follows, or that change no vector of a text.
KNOWN_SETTINGS = {
    *("do_lower_case", "transformer_task", "module_output_name", "backend", "unpad_inputs"),
    *("query_length", "document_length", "padding", "padding_side", "truncation", "use_cache"),
    *("dtype", "torch_dtype", "attn_implementation", "add_pooling_layer", "trust_remote_code"),
}
# A module from any other package is a model's own code.
_PACKAGE = re.compile(r"^sentence_transformers\.(\w+\.)*")
OUTPUTS = {("forward", "last_hidden_state"), ("forward", "logits")}


def read_weights(source: Source) -> Weights:
    import ml_dtypes  # noqa: F401  It gives NumPy bfloat16.

    if not (files := source.safetensors()):
        raise source.no_weights()
    weights = {name: values for file in files for name, values in load_file(file).items()}
    return {name: values.astype(np.float32, copy=False) for name, values in weights.items()}


def _flat(settings: dict[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        flat |= _flat(value) if isinstance(value, dict) else {} if value is None else {name: value}
    return flat


def read_transformer(source: Source) -> tuple[int | None, bool]:
    """Give a Transformer module's length, and whether it lowers the case of its texts."""
    files = (source.settings(f"sentence_{family}_config.json") for family in FAMILIES)
    config: dict[str, Any] = next(filter(None, files), {})
    modalities = config.pop("modality_config", None) or {}
    if "message" in modalities:
        raise source.refuse(
            "puts its texts through a chat template, which nearfit cannot. Choose another, or "
            "give its `encode` method as the encoder in Python."
        )
    settings = _flat(config)
    unknown = {name: settings[name] for name in settings.keys() - KNOWN_SETTINGS - {*LENGTHS}}
    text = modalities.get("text")
    if text and (text["method"], str(text["method_output_name"])) not in OUTPUTS:
        unknown |= text
    if unknown:
        raise source.refuse(
            f"has settings that nearfit cannot follow ({json.dumps(unknown)}). Choose another, or "
            "give its `encode` method as the encoder in Python."
        )
    return next(filter(None, map(settings.get, LENGTHS)), None), bool(config.get("do_lower_case"))


def _dense(source: Source) -> Layer:
    config, stored = source.config(), read_weights(source)
    activation = config.get("activation_function", "Tanh").rpartition(".")[2].lower()
    if activation not in ACTIVATIONS or "token" in config.get("module_input_name", ""):
        raise source.refuse(
            f"has a Dense module that nearfit cannot run ({config}). Choose another."
        )
    weights = {name.removeprefix("linear."): stored[name] for name in stored if "linear." in name}
    if config.get("use_residual"):
        identity = np.eye(len(weights["weight"]), dtype=np.float32)
        weights["residual"] = stored.get("residual.weight", identity)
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
        (_PACKAGE.sub("", module["type"]), Source(source.name, module["path"]))
        for module in source.settings("modules.json")
    ]
    if not modules:
        return "", source, {}
    while modules[-1][0] == "Normalize":  # Neither a cosine nor a head needs that.
        modules.pop()
    config, layers = source.settings("config_sentence_transformers.json"), []
    settings = {"prompt": config.get("prompts", {}).get(config.get("default_prompt_name")) or ""}
    for number, (kind, files) in enumerate(modules):
        if kind == "Pooling":
            settings |= _pooling(files.config())
        elif kind == "Dense":
            layers.append(_dense(files))
        elif kind == "LayerNorm":
            weights = {k.removeprefix("norm."): v for k, v in read_weights(files).items()}
            layers.append(Layer("layer_norm", weights))
        elif kind == "Normalize":
            layers.append(Layer("normalize"))
        elif kind != "Dropout" and (number or kind not in ("Transformer", "StaticEmbedding")):
            raise source.refuse(f"has a {kind} module, which nearfit cannot run. Choose another.")
    if width := config.get("truncate_dim"):
        layers.append(Layer("truncate", width=width))
    return *modules[0], settings | {"layers": layers}
