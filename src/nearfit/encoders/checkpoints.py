"""Make a text encoder from a name or a folder, by the best route that is installed."""

from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer, normalizers

from nearfit.core.arrays import under
from nearfit.core.errors import has_torch, require_torch
from nearfit.encoders import bert, graphs
from nearfit.encoders.backbone import TOKENIZER, Backbone, plain
from nearfit.encoders.classifiers import TrainedHead, head_task
from nearfit.encoders.encoder import Window
from nearfit.encoders.hub import Source, loading
from nearfit.encoders.layers import Layer
from nearfit.encoders.lengths import DEFAULT_WINDOW, LONGEST_WINDOW, declared_length, usable_length
from nearfit.encoders.modules import read_modules, read_transformer, read_weights
from nearfit.encoders.runtime import Session
from nearfit.encoders.text import TextEncoder
from nearfit.encoders.tokens import MARK_TABLE, MARKS, Tokens
from nearfit.encoders.unknown import unknown_token

ONNX_FILES = ("onnx/model.onnx", "model.onnx")


def read_checkpoint(name: str, task: str) -> tuple[TextEncoder, TrainedHead | None]:
    """Give the encoder, and the checkpoint's own head if it has one for this task."""
    with loading(name) as root:
        kind, source, settings = read_modules(root)
        config = {} if kind == "StaticEmbedding" else source.config()
        if config.get("model_type", "model2vec") == "model2vec":
            settings.setdefault("layers", []).append(Layer("normalize"))
            return TextEncoder(_static(source), DEFAULT_WINDOW, **settings), None
        max_length, lower_case = read_transformer(source) if kind else (None, False)
        length = declared_length(
            source, config, max_length, LONGEST_WINDOW if kind else DEFAULT_WINDOW
        )
        keeps_head, head = head_task(source, config, task), None
        weights = source.safetensors()
        if weights and (keeps_head or has_torch()):
            require_torch(f"Keeping the head of {name}")
            from nearfit.encoders.pretrained import read_pretrained

            backbone, length, head = read_pretrained(source, length, task if keeps_head else None)
        elif weights and bert.is_bert(config):
            backbone = _bert(source, config)
        elif file := next(filter(source.optional, ONNX_FILES), None):
            backbone, length = _onnx(source, file, config, length)
        else:
            if weights:
                require_torch(f"{name} has no ONNX file, so reading it")
            raise source.no_weights()
        if lower_case:
            steps = filter(None, [normalizers.Lowercase(), backbone.tokenizer.normalizer])
            backbone.tokenizer.normalizer = normalizers.Sequence(list(steps))
        _check_vocabulary(source, backbone)
        return TextEncoder(backbone.shared(), length, **settings), head


def _tokenizer(source: Source) -> Tokenizer:
    return plain(Tokenizer.from_file(str(source.file(TOKENIZER))))


def _check_vocabulary(source: Source, backbone: Backbone) -> None:
    size = backbone.tokenizer.get_vocab_size(with_added_tokens=False)
    if backbone.table and size > (rows := len(backbone.weights[backbone.table])):
        raise source.refuse(
            f"has vectors for {rows:,} tokens, and a tokenizer of {size:,}. "
            "Save its own tokenizer in its folder."
        )


def _static(source: Source) -> Backbone:
    """Read model2vec's table, or that of sentence-transformers' StaticEmbedding."""
    weights, tokenizer = read_weights(source), _tokenizer(source)
    tokenizer.post_processor = None  # It takes no special tokens.
    table = weights["embeddings" if "embeddings" in weights else "embedding.weight"]
    if "mapping" in weights:
        table = table[weights["mapping"].astype(int)]
    table = table * weights.get("weights", np.ones(1, np.float32))[:, None]
    if "embeddings" in weights:  # model2vec leaves unknown tokens out.
        unknown = unknown_token(tokenizer)
        table[[] if unknown is None else unknown] = 0
    backbone = Backbone(tokenizer, {"table": table}, table.shape[1], "table")
    _check_vocabulary(source, backbone)
    return backbone.shared()


def _bert(source: Source, config: dict[str, Any]) -> Backbone:
    stored = {
        name.replace("LayerNorm.gamma", "LayerNorm.weight").replace(
            "LayerNorm.beta", "LayerNorm.bias"
        ): values
        for name, values in read_weights(source).items()
    }
    for prefix in ("bert", "roberta", "mpnet", "distilbert"):
        stored = under(prefix, stored) or stored
    try:
        width = stored[bert.WORDS].shape[1]
        graph, weights = bert.graph(config, stored | {MARK_TABLE: np.zeros((MARKS, width), "f4")})
    except KeyError as error:
        raise source.refuse(f"lacks {error}. Save it again with save_pretrained.") from None
    return Backbone(_tokenizer(source), weights, width, bert.WORDS, config, graph)


def _onnx(source: Source, name: str, config: dict[str, Any], length: int) -> tuple[Backbone, int]:
    file, folder = source.file(name), Path(name).parent
    beside = {part: source.file(str(folder / part)) for part in graphs.external_files(file)}
    graph, weights, table = graphs.take_apart(file, beside)
    run = Session(graph, weights, None).states
    states = run(Tokens([(Window(np.zeros((3, 5), int)), 0)]))
    if states.shape[:-1] != (3,):
        raise source.refuse(
            f"has an ONNX file, {file.name}, that gives no vector for each token. "
            "Export the encoder for feature extraction."
        )
    backbone = Backbone(_tokenizer(source), weights, states.shape[1], table, graph=graph)
    return backbone, usable_length(run, config, length)
