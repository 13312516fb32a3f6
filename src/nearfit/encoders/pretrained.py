"""Read any text encoder that `transformers` loads without remote code."""

import json
import logging

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer
from transformers import PreTrainedModel

from nearfit.core.arrays import to_numpy
from nearfit.encoders import bert
from nearfit.encoders.backbone import TOKENIZER, Backbone, plain
from nearfit.encoders.classifiers import TrainedHead, candidates
from nearfit.encoders.export import export, sample
from nearfit.encoders.hub import Source
from nearfit.encoders.layers import Layer, through
from nearfit.encoders.lengths import usable_length
from nearfit.encoders.torch_model import TorchModel, bare_loader, load_whole, quiet

log = logging.getLogger("nearfit")


def read_pretrained(
    source: Source, length: int, task: str | None
) -> tuple[Backbone, int, TrainedHead | None]:
    """Give the length that can be used too. With a `task`, the checkpoint has a head for it."""
    folder, head = source.file("config.json").parent, None
    with quiet():
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    if getattr(config, "vocab_size", None) is None:
        raise source.refuse(f"is a {config.model_type} model. Choose an encoder of texts.")
    tokenizer = _tokenizer(source)
    if task:
        kind = "Token" if task == "entities" else "Sequence"
        classifier = load_whole(getattr(transformers, f"AutoModelFor{kind}Classification"), folder)
        head = _head(classifier, tokenizer, by_word=task == "entities")
        if not head:
            log.warning("The head of %s is of an unknown kind. A new one is fitted.", source.name)
    bare = load_whole(bare_loader(config), folder)
    settings = json.loads(bare.config.to_json_string(use_diff=False))
    settings.pop("_name_or_path", None)
    model = TorchModel(bare, settings)
    weights = {name: values.copy() for name, values in model.weights().items()}  # off the file
    table = next(name for name, tensor in model.named_weights().items() if tensor is model.table)
    width = model.states(sample(len(model.table), 3)).shape[1]
    length = usable_length(model.states, settings, length)
    graph: bytes | None
    if bert.is_bert(settings):
        graph, weights = bert.graph(settings, weights)
    else:
        graph = export(model, source.name, min(length, 512))
    return Backbone(tokenizer, weights, width, table, settings, graph), length, head


def _tokenizer(source: Source) -> Tokenizer:
    # `transformers` would do without a file that the hub fails to give.
    older = () if source.optional(TOKENIZER) else ("special_tokens_map.json", "added_tokens.json")
    for name in ("tokenizer_config.json", *older):
        source.optional(name)
    with quiet():
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            source.name, subfolder=source.subfolder, trust_remote_code=False
        )
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise source.refuse(
            f"has a {type(tokenizer).__name__}, which has no fast version and so cannot say where "
            "its tokens lie in a text. Choose an encoder that has a tokenizer.json."
        )
    # With no files, `transformers` makes up a tokenizer of special tokens and little else.
    if len(set(tokenizer.get_vocab()) - set(tokenizer.all_special_tokens)) < 2:
        raise source.refuse(
            "has no tokenizer files, so every word would be unknown. "
            "Save its tokenizer there too, with save_pretrained."
        )
    return plain(tokenizer.backend_tokenizer)


def _head(model: PreTrainedModel, tokenizer: Tokenizer, by_word: bool) -> TrainedHead | None:
    """Find the layers that give the model's own logits from its last states."""
    config, prefix = model.config, f"{model.base_model_prefix}."
    ids = torch.tensor([tokenizer.encode("a b c, and what follows them").ids])
    states = to_numpy(model.base_model(input_ids=ids).last_hidden_state[0])
    wanted = to_numpy(model(input_ids=ids).logits[0])
    weights = {
        name.removeprefix(prefix): to_numpy(values).copy()
        for name, values in model.state_dict().items()
        if not name.startswith(prefix) or "pooler" in name
    }
    pooled = {"cls": states[:1], "mean": states.mean(0)[None], "lasttoken": states[-1:]}
    errors: dict[float, tuple[str, list[Layer]]] = {}
    for pooling, layers in candidates(weights, getattr(config, "norm_eps", 1e-5)):
        if layers[0].weights["weight"].shape[-1] == states.shape[1]:
            logits = through(layers, states if by_word else pooled[pooling])
            errors.setdefault(float(np.abs(logits - wanted).max()), (pooling, layers))
    if not errors or min(errors) > 1e-4 * np.abs(wanted).max():
        return None
    columns = [str(config.id2label[number]) for number in range(config.num_labels)]
    return TrainedHead(columns, *errors[min(errors)], config.problem_type == "regression")
