"""Take a Hugging Face checkpoint apart into nearfit's own layers."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from tokenizers import Tokenizer
from torch import Tensor

from nearfit.encoders.transformer import ACTIVATIONS, CASES, Architecture
from nearfit.errors import InputError

# Each family's first usable position, and the activation inside its classifier.
FAMILIES = {
    "bert": (0, "tanh"),
    "distilbert": (0, "relu"),
    "roberta": (2, "tanh"),
    "xlm-roberta": (2, "tanh"),
    "camembert": (2, "tanh"),
    "mpnet": (2, "tanh"),
}
LONGEST_WINDOW = 512
LAYER_PARTS = {
    "qkv": [
        r"attention\.(self\.query|attn\.q|q_lin)",
        r"attention\.(self\.key|attn\.k|k_lin)",
        r"attention\.(self\.value|attn\.v|v_lin)",
    ],
    "mix": [r"attention\.(output\.dense|attn\.o|out_lin)"],
    "mix_norm": [r"(attention\.(output\.)?LayerNorm|sa_layer_norm)"],
    "up": [r"(intermediate\.dense|ffn\.lin1)"],
    "down": [r"(output\.dense|ffn\.lin2)"],
    "down_norm": [r"(output\.LayerNorm|output_layer_norm)"],
}
HEAD_PARTS = {
    "hidden": r"(pooler\.dense|pre_classifier|classifier\.dense)",
    "out": r"classifier(\.out_proj)?",
}


@dataclass(frozen=True)
class TrainedHead:
    """The head of a checkpoint that is already fine-tuned."""

    task: str
    columns: list[str]
    activation: str | None
    weights: dict[str, Tensor]


@dataclass(frozen=True)
class Checkpoint:
    shape: Architecture
    tokenizer: Tokenizer
    weights: dict[str, Tensor] = field(repr=False)
    head: TrainedHead | None


@contextmanager
def loading(name: str) -> Iterator[Any]:
    """Give `transformers`, kept quiet, and turn its failures into one message."""
    import transformers

    logging = transformers.utils.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield transformers
    except InputError:
        raise
    except Exception as error:  # It raises many kinds, from the hub, JSON and safetensors.
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise InputError(
            f"The encoder {name!r} cannot be loaded: {cause} Give --encoder a model's name on "
            "the Hugging Face hub, or a folder with its config and safetensors weights."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


SAFELY = {"trust_remote_code": False, "use_safetensors": True, "dtype": torch.float32}


def _find(weights: dict[str, Tensor], pattern: str) -> Tensor | None:
    ending = re.compile(rf"(^|\.){pattern}$")
    return next((value for name, value in weights.items() if ending.search(name)), None)


def _body(source: dict[str, Tensor], depth: int, first: int) -> dict[str, Tensor]:
    def get(pattern: str) -> Any:
        return _find(source, pattern)

    words, segments = get("word_embeddings.weight"), get("token_type_embeddings.weight")
    weights = {
        "embeddings.words": words,
        "embeddings.segments": torch.zeros(1, words.shape[1]) if segments is None else segments,
        "embeddings.cases": torch.zeros(CASES, words.shape[1]),
        "embeddings.positions": get("position_embeddings.weight")[first : first + LONGEST_WINDOW],
        "distances": get("relative_attention_bias.weight"),
    }
    for kind in ("weight", "bias"):
        weights[f"embeddings.norm.{kind}"] = get(f"embeddings.LayerNorm.{kind}")
        for number in range(depth):
            for name, parts in LAYER_PARTS.items():
                weights[f"layers.{number}.{name}.{kind}"] = torch.cat(
                    [get(rf"layer\.{number}\.{part}\.{kind}") for part in parts]
                )
    return {name: value for name, value in weights.items() if value is not None}


def _head_task(config: Any) -> str | None:
    names = " ".join(config.architectures or [])
    if "ForTokenClassification" in names:
        return "entities"
    if "ForSequenceClassification" not in names:
        return None
    if config.problem_type == "multi_label_classification":
        return "multilabel"
    return "score" if config.num_labels == 1 else "class"


def _head(source: dict[str, Tensor], config: Any, task: str) -> TrainedHead:
    found = {
        f"{name}.{kind}": _find(source, rf"{pattern}\.{kind}")
        for name, pattern in HEAD_PARTS.items()
        for kind in ("weight", "bias")
    }
    weights = {name: value for name, value in found.items() if value is not None}
    activation = FAMILIES[config.model_type][1] if "hidden.weight" in weights else None
    columns = [str(config.id2label[number]) for number in range(config.num_labels)]
    return TrainedHead(task, columns, activation, weights)


def read_checkpoint(name: str) -> Checkpoint:
    with loading(name) as transformers:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        activation = getattr(config, "hidden_act", None) or getattr(config, "activation", None)
        absolute = getattr(config, "position_embedding_type", "absolute") == "absolute"
        if config.model_type not in FAMILIES or activation not in ACTIVATIONS or not absolute:
            raise InputError(
                f"The encoder {name!r} is a {config.model_type} model that nearfit cannot run. "
                "For text, choose a standard BERT, RoBERTa, DistilBERT, MPNet or XLM-R model."
            )
        task = _head_task(config)
        loader = {
            None: transformers.AutoModel,
            "entities": transformers.AutoModelForTokenClassification,
        }.get(task, transformers.AutoModelForSequenceClassification)
        source = loader.from_pretrained(name, **SAFELY).state_dict()
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    weights = _body(source, config.num_hidden_layers, FAMILIES[config.model_type][0])
    shape = Architecture(
        vocabulary=len(weights["embeddings.words"]),
        width=config.hidden_size,
        inner_width=len(weights["layers.0.up.bias"]),
        depth=config.num_hidden_layers,
        heads=config.num_attention_heads,
        positions=len(weights["embeddings.positions"]),
        segments=len(weights["embeddings.segments"]),
        epsilon=getattr(config, "layer_norm_eps", 1e-12),
        activation=str(activation),
        relative="distances" in weights,
    )
    head = _head(source, config, task) if task else None
    return Checkpoint(shape, tokenizer.backend_tokenizer, weights, head)
