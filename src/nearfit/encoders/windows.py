"""Cut texts of any length into windows, and into words for tagging."""

import math
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Encoding, Tokenizer

from nearfit.encoders.batches import NO_ROW, Item, Window
from nearfit.encoders.pooling import SECOND, SHARED
from nearfit.encoders.transformer import CASES

CONTEXT = 32  # tokens that a tagged window reads on each side of those it answers for
UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")


@lru_cache(maxsize=4096)
def _joins(character: str) -> bool:
    """Say whether a character forms one word with its like."""
    letter = unicodedata.category(character)[0] in "LMN"
    return letter and not any(name in unicodedata.name(character, "") for name in UNSPACED)


def _case(word: str, attached: bool) -> int:
    spelling = 0 if word == word.lower() else 1 if word.istitle() else 2 if word.isupper() else 3
    return spelling + 4 * attached


def words_of(text: str, offsets: Sequence[tuple[int, int]]) -> tuple[list[int], list[list[int]]]:
    """Group tokens into words. Gives each token's word and each word's span.

    Where a script has no spaces, every token is a word.
    """
    rows: list[int] = []
    spans: list[list[int]] = []
    for start, end in offsets:
        piece = text[start:end]
        start, end = end - len(piece.lstrip()), start + len(piece.rstrip())
        if start >= end:
            rows.append(NO_ROW)
            continue
        # An uncased tokenizer drops combining accents, which still belong to the word.
        while end < len(text) and unicodedata.combining(text[end]):
            end += 1
        last = spans[-1][1] if spans else -1
        if start < last or (start == last and _joins(text[start - 1]) and _joins(text[start])):
            spans[-1][1] = max(last, end)
        else:
            spans.append([start, end])
        rows.append(len(spans) - 1)
    return rows, spans


class Cutter:
    """Makes items from texts, with the special tokens that the encoder expects."""

    def __init__(self, tokenizer: Tokenizer, positions: int, apart: bool = False) -> None:
        self.apart = apart  # A pair's texts get windows of their own.
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = True  # A "[SEP]" in a user's text is text.
        self.tokenizer, self.positions = tokenizer, positions
        # For one text and for two: the special tokens in order, with a place for each text.
        self._frames = {1: self._frame("a"), 2: self._frame("a", "a")}
        self.special = [token for text, token, _ in self._frames[2] if text is None]

    def _frame(self, text: str, pair: str | None = None) -> list[tuple[int | None, int, int]]:
        sample = self.tokenizer.encode(text, pair)
        frame: list[tuple[int | None, int, int]] = []
        for entry in zip(sample.sequence_ids, sample.ids, sample.type_ids, strict=True):
            if entry[0] is None or not frame or frame[-1][0] != entry[0]:
                frame.append(entry)
        return frame

    def _room(self, texts: int) -> int:
        return self.positions - len(self._frames[texts]) + texts

    def _framed(self, parts: Sequence[Sequence[int]]) -> NDArray[np.int64]:
        """Give each token's id, its segment, and a mark that is set in a pair's second text."""
        words: list[int] = []
        segments: list[int] = []
        marks: list[int] = []
        side = 0
        for text, token, segment in self._frames[len(parts)]:
            piece, side = ([token], side) if text is None else (parts[text], text)
            words += piece
            segments += [segment] * len(piece)
            marks += [SECOND * side] * len(piece)
        return np.array([words, segments, marks], dtype=np.int64).T

    def _cut(self, texts: list[list[int]]) -> list[NDArray[np.int64]]:
        """Cut into even parts. The shorter of two long texts is repeated beside the longer."""
        room = self._room(len(texts))
        shortest = min(texts, key=len)
        share = min(len(shortest), room // 2) if len(texts) == 2 else room
        shares = [max(1, share if ids is shortest else room - share) for ids in texts]
        counts = [max(1, math.ceil(len(t) / s)) for t, s in zip(texts, shares, strict=True)]
        return [
            self._framed(
                [
                    ids[len(ids) * (number % n) // n : len(ids) * (number % n + 1) // n]
                    for ids, n in zip(texts, counts, strict=True)
                ]
            )
            for number in range(max(counts))
        ]

    def _single(self, text: list[int]) -> list[NDArray[np.int64]]:
        parts = self._cut([text])
        for tokens in parts:  # No window could tell how long the text is.
            tokens[:, 2] = min(len(parts), CASES) - 1
        return parts

    def _pair(self, texts: list[list[int]]) -> list[NDArray[np.int64]]:
        if self.apart:
            first, second = (self._cut([text]) for text in texts)
            for tokens in second:
                tokens[:, 2] = SECOND
            # In turns, since the gradient rungs read only an example's first windows.
            parts = [p for turn in zip_longest(first, second) for p in turn if p is not None]
        else:
            parts = self._cut(texts)
        shared = set(texts[0]) & set(texts[1])
        for tokens in parts:
            tokens[:, 2] += [SHARED * (token in shared) for token in tokens[:, 0].tolist()]
        return parts

    def _whole(self, texts: list[list[int]]) -> Item:
        """One row for the input."""
        windows = []
        for tokens in self._pair(texts) if len(texts) == 2 else self._single(texts[0]):
            leads = np.full(len(tokens), NO_ROW)
            leads[0] = 0
            windows.append(Window(tokens, np.zeros(len(tokens), dtype=np.int64), leads))
        return Item(windows, np.zeros((1, 2), dtype=np.int64))

    def _tagged(self, text: str, encoding: Encoding) -> Item:
        """One row for each word. Windows overlap, and one of them answers for each token."""
        ids = encoding.ids
        numbers, spans = words_of(text, encoding.offsets)
        rows = np.array(numbers, dtype=np.int64)
        before = np.maximum.accumulate(np.concatenate([[NO_ROW], rows]))[:-1]
        leads = np.where(rows > before, rows, NO_ROW)
        cases = [_case(text[a:b], a > 0 and not text[a - 1].isspace()) for a, b in spans]
        marks = np.array([*cases, 0])[rows]
        room = self._room(1)
        context = 0 if len(ids) <= room else min(CONTEXT, room // 4)
        opening = [text for text, _, _ in self._frames[1]].index(0)
        windows = []
        for start in range(0, len(ids), room - 2 * context):
            end = min(len(ids), start + room - 2 * context)
            low, high = max(0, start - context), min(len(ids), end + context)
            tokens = self._framed([ids[low:high]])
            tokens[opening : opening + high - low, 2] = marks[low:high]
            own = np.full((2, len(tokens)), NO_ROW)
            own[:, opening + start - low : opening + end - low] = rows[start:end], leads[start:end]
            windows.append(Window(tokens, own[0], own[1]))
        return Item(windows, np.array(spans, dtype=np.int64).reshape(-1, 2), text)

    def items(self, inputs: Sequence[Any], by_word: bool) -> list[Item]:
        parts = [value if isinstance(value, tuple) else (value,) for value in inputs]
        texts = [text for part in parts for text in part]
        if len(texts) == 1:  # The batch call would wake a pool of threads.
            encodings = iter([self.tokenizer.encode(texts[0], add_special_tokens=False)])
        else:
            encodings = iter(self.tokenizer.encode_batch(texts, add_special_tokens=False))
        if by_word:
            return [self._tagged(text, next(encodings)) for text in texts]
        return [self._whole([next(encodings).ids for _ in part]) for part in parts]
