"""The head of a checkpoint that is already fine-tuned."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from nearfit.core.arrays import Weights, under
from nearfit.encoders.hub import Source
from nearfit.encoders.layers import Layer

HIDDEN = ("pooler.dense", "pooler", "pre_classifier", "classifier.dense", "head.dense")
OUT = ("classifier.out_proj", "classifier", "score")


@dataclass(frozen=True)
class TrainedHead:
    columns: list[str]
    pooling: str
    layers: Sequence[Layer]
    regression: bool  # Its config says that it gives scores, where a cross-encoder gives logits.


def head_task(source: Source, config: dict[str, Any], task: str) -> bool:
    """Say whether a checkpoint has a head for this task."""
    names = " ".join(config.get("architectures") or [])
    if "ForSequenceClassification" not in names or task == "several":
        return "ForTokenClassification" in names and task == "entities"
    problem = config.get("problem_type")
    outputs = len(config.get("id2label") or range(config.get("num_labels", 2)))
    if problem == "regression" and outputs > 1:
        raise source.refuse(
            f"gives {outputs} scores for each input, and a model of nearfit gives one. "
            "Give --encoder the model that it was trained from."
        )
    if problem == "multi_label_classification":
        return task == "multilabel"
    return task == ("score" if outputs == 1 else "class")


def candidates(weights: Weights, epsilon: float) -> Iterator[tuple[str, list[Layer]]]:
    """Yield each pooling and layers that these weights of a head might stand for."""

    def first(names: Sequence[str]) -> Weights:
        return next((layer for name in names if "weight" in (layer := under(name, weights))), {})

    hidden, out, norm = first(HIDDEN), first(OUT), first(["head.norm"])
    rest = [Layer("layer_norm", norm, epsilon=epsilon)] * bool(norm) + [Layer("dense", out)]
    for pooling in ("cls", "mean", "lasttoken") if out else ():
        yield pooling, rest
        for activation in ("tanh", "relu", "gelu", "silu") if hidden else ():
            yield pooling, [Layer("dense", hidden, activation), *rest]
