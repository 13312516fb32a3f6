"""Sparse features of the characters themselves, which no encoder needs to know."""

import re
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from nearfit.core.arrays import Floats, Ints, runs
from nearfit.core.records import Input
from nearfit.encoders.encoder import Item

# A word, or one character of a script that has no spaces, or a mark.
_TOKEN = re.compile(r"[^\W\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff]+|\S")
STEPS = 12  # in which the share of a text's words that are in its pair is told
TRIGRAM_BITS = 1024
MOST_LETTERS = 200  # of a text. More would fill the bits.

Bits = NDArray[np.uint64]


@dataclass(frozen=True)
class Sparse:
    """A set of numbers for each unit, end to end."""

    numbers: Ints
    starts: Ints  # [U + 1]

    def of(self, units: Ints) -> "Sparse":
        sizes = self.starts[units + 1] - self.starts[units]
        return Sparse(self.numbers[runs(self.starts[units], sizes)], np.append(0, sizes.cumsum()))


def hashed(names: Iterable[str]) -> list[int]:
    return [zlib.crc32(name.encode(errors="replace")) for name in names]


@lru_cache(maxsize=50_000)
def _spelling(word: str) -> list[int]:
    kinds = (
        "A" if c.isupper() else "a" if c.isalpha() else "0" if c.isdigit() else c for c in word
    )
    shape, low = re.sub(r"(.)\1+", r"\1", "".join(kinds)), word.lower()
    return hashed([f"w{low}", f"s{shape}", f"p{word[:3]}", f"e{low[-3:]}", f"f{low[-2:]}"])


def _of_words(text: str, spans: Ints) -> Iterable[list[int]]:
    case = f"{text.isupper():d}{text.islower():d}{text.istitle():d}"  # of the whole text
    for start, end in spans.tolist():
        beside = (text[start - 1 : start], text[end : end + 1])
        marks = "|".join("" if mark.isalnum() else mark.strip() or " " for mark in beside)
        capital = f"{text[start].isupper():d}"
        yield _spelling(text[start:end][:40]) + hashed([f"c{capital}{marks}", f"t{capital}{case}"])


def _of_text(text: str) -> set[str]:
    words = _TOKEN.findall(text.lower())
    return {*words, *map(" ".join, pairwise(["<", *words, ">"]))}


def _of_pair(first: str, second: str) -> set[str]:
    """Tell each word's side and whether the other has it too, and how much they share."""
    features, sides = set(), (_of_text(first), _of_text(second))
    for side, (grams, other) in enumerate((sides, sides[::-1])):
        features |= {f"{side}{gram in other:d}{gram}" for gram in grams if " " not in gram}
        for long in (False, True):
            shared = [gram in other for gram in grams if (" " in gram) == long]
            steps = round(STEPS * sum(shared) / max(1, len(shared)))
            features |= {f"{side}{long} {step} {step < steps}" for step in range(STEPS)}
    return features


def trigrams(texts: Sequence[Input]) -> Bits:
    """Set a bit for each three letters in a row: [T, TRIGRAM_BITS / 64]."""
    bits = np.zeros((len(texts), TRIGRAM_BITS), bool)
    for row, text in zip(bits, texts, strict=True):
        words = " ".join(["", *re.findall(r"\w+", str(text)[:MOST_LETTERS].lower()), ""])
        numbers = hashed(words[start : start + 3] for start in range(len(words) - 2))
        row[np.array(numbers, int) % TRIGRAM_BITS] = True
    return np.packbits(bits, 1).view(np.uint64)


def overlap(first: Bits, second: Bits) -> Floats:
    """Give the cosine of each two rows of bits."""
    sizes = [np.bitwise_count(bits).sum(-1, np.float32) for bits in (first & second, first, second)]
    return sizes[0] / np.sqrt(sizes[1] * sizes[2]).clip(1)


def ngrams(inputs: Sequence[Input], items: Sequence[Item], by_word: bool) -> Sparse:
    """Hash each word's spelling, or each text's words and pairs of words."""
    parts, sizes = [np.zeros(0, np.uint32)], [0]
    for value, item in zip(inputs, items, strict=True):
        if by_word:
            rows = list(_of_words(str(value), item.spans))
        elif isinstance(value, str | tuple):
            rows = [sorted(hashed(_of_text(value) if isinstance(value, str) else _of_pair(*value)))]
        else:
            rows = [[]]
        parts.append(np.array(rows, np.uint32).ravel())
        sizes += map(len, rows)
    return Sparse(np.concatenate(parts), np.cumsum(sizes))
