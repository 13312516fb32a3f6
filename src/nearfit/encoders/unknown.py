"""Tell texts apart by their characters where the tokenizer knows none of them."""

import json
import logging
from collections.abc import Sequence
from functools import cache

import numpy as np
from tokenizers import Tokenizer

from nearfit.encoders.encoder import WORDS, Blocks, Item
from nearfit.encoders.ngrams import hashed

log = logging.getLogger("nearfit")

SOME, MOST = 0.3, 0.6  # Between these shares of unknown characters, they come to count in full.


def unknown_token(tokenizer: Tokenizer) -> int | None:
    model = json.loads(tokenizer.to_str())["model"]
    return model.get("unk_id", tokenizer.token_to_id(model.get("unk_token") or ""))


@cache
def _warn_once(encoder: str) -> None:
    log.warning(
        "The encoder does not know the letters of some texts, so those are compared only by their "
        "spelling. Fit with an encoder for their language, such as "
        "--encoder sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2."
    )


def _character_ngrams(text: str, symbols: bool) -> set[str]:
    # Any two texts in one script share most of their single letters, so `symbols` takes none.
    source, sizes = (f" {text} ", (2, 3)) if symbols else (text, (1, 2, 3))
    return {source[at : at + size] for size in sizes for at in range(len(text) + symbols)}


def spell(
    blocks: Blocks, names: Sequence[str], items: Sequence[Item], encoder: str, symbols: bool
) -> None:
    """Move such units' vectors, in place, toward where their characters hash to."""
    first = 0
    for item in items:
        for unit, share, text in item.unknown:
            if share > MOST and sum(map(str.isalpha, text)) > 1:
                _warn_once(encoder)
            weights = dict.fromkeys(names, min(1.0, max(0.0, (share - SOME) / (MOST - SOME))))
            # At right angles to the rest, this gives them about their share in a cosine, as a word.
            weights[WORDS] = max(weights[WORDS], symbols * min(0.75, (5 * share) ** 0.5))
            moved = [name for name in names if name in blocks and weights[name]]
            if not moved:
                continue
            hashes = np.array(hashed(_character_ngrams(text, symbols)), np.int64)
            for name in moved:
                row = blocks[name][first + unit]
                vector = np.bincount(hashes % len(row), (hashes >> 31) * 2.0 - 1, len(row))
                length = (np.linalg.norm(row) or 1) / (np.linalg.norm(vector) or 1)
                row += weights[name] * (length * vector - row)
        first += len(item)
