"""How many tokens an encoder can read at once."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearfit.encoders import bert
from nearfit.encoders.encoder import Window
from nearfit.encoders.hub import Source
from nearfit.encoders.tokens import Tokens

# Attention's memory grows with the square of a window, so longer texts are read in several.
DEFAULT_WINDOW, LONGEST_WINDOW = 512, 2048


def _positions(config: dict[str, Any]) -> int:
    return config.get("max_position_embeddings") or config.get("n_positions") or 0


def declared_length(source: Source, config: dict[str, Any], given: int | None, most: int) -> int:
    limits = [
        given or source.settings("tokenizer_config.json").get("model_max_length") or 0,
        _positions(config) - bert.first_position(config),
        most,
    ]
    return int(min(limit for limit in limits if limit > 0))


def usable_length(run: Callable[[Tokens], object], config: dict[str, Any], length: int) -> int:
    """Many models count positions from just past the id of their padding, and so have fewer.

    No config says so. Where it would matter, a full window is tried.
    """
    padding = config.get("pad_token_id") or 0
    if 0 < (past_padding := _positions(config) - padding - 1) < length and not bert.is_bert(config):
        tokens = np.zeros((length, 5), np.int64)
        tokens[:, 0] = 0 if padding else 1  # Padding takes no position.
        try:
            run(Tokens([(Window(tokens), 0)]))
        except Exception:  # torch and ONNX Runtime raise many kinds.
            return past_padding
    return length
