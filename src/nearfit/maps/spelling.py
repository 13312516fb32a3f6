"""How alike two words look, for many pairs of words at once."""

import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nearfit.maps.space import Floats, Ids

LETTERS = 24


def _letters(words: Sequence[str]) -> tuple[NDArray[np.uint32], Ids]:
    """Code points [LETTERS, words] without case or accents, and each word's length."""
    plain = []
    for word in words:
        # A name with a digit is an id, such as img12, and its likeness to label12 means nothing.
        if any(map(str.isdigit, word)):
            word = ""
        elif not word.isascii():
            parts = unicodedata.normalize("NFKD", word)
            word = "".join(part for part in parts if not unicodedata.combining(part))
        plain.append(word.casefold()[:LETTERS])
    codes = np.array(plain, f"U{LETTERS}").view(np.uint32).reshape(len(plain), LETTERS)
    return codes.T, np.array([len(word) for word in plain], np.intp)


def similarity(words: Sequence[str], labels: Sequence[str], candidates: Ids) -> Floats:
    """[Q, K]: 1 - edit distance / longer length, between each word and its candidate labels."""
    used, place = np.unique(candidates.ravel(), return_inverse=True)
    owner = np.repeat(np.arange(len(words)), candidates.shape[1])
    (a, a_length), (b, b_length) = _letters(words), _letters([labels[label] for label in used])
    a_length, b, b_length = a_length[owner], np.ascontiguousarray(b[:, place]), b_length[place]

    distance = b_length.copy()
    row = np.repeat(np.arange(LETTERS + 1, dtype=np.int8)[:, None], len(owner), axis=1)
    for i in range(a_length.max(initial=0)):
        row[1:] = np.minimum(row[:-1] + (a[i, owner] != b), row[1:] + 1)
        row[0] = i + 1
        for j in range(LETTERS):
            np.minimum(row[j + 1], row[j] + 1, out=row[j + 1])
        ended = np.flatnonzero(a_length == i + 1)
        distance[ended] = row[b_length[ended], ended]
    longer = np.maximum(a_length, b_length)
    return (
        ((longer - distance) / np.maximum(longer, 1)).astype(np.float32).reshape(candidates.shape)
    )
