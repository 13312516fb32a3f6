"""Cut texts of any length into windows, and into words for tagging."""

import math
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise, zip_longest
from typing import NamedTuple

import numpy as np
from tokenizers import Encoding, Tokenizer

from nearfit.core.arrays import Ints
from nearfit.core.errors import InputError
from nearfit.encoders.encoder import NO_UNIT, Item, Window
from nearfit.encoders.sentences import sentence_starts
from nearfit.encoders.tokens import MARKS, SECOND, SHARED

ID, SEGMENT, MARK, UNIT, LEAD = range(5)  # the columns of a window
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
    units: list[int] = []
    spans: list[list[int]] = []
    for start, end in offsets:
        piece = text[start:end]
        start, end = end - len(piece.lstrip()), start + len(piece.rstrip())
        if start >= end:
            units.append(NO_UNIT)
            continue
        # An uncased tokenizer drops combining accents, which still belong to the word.
        while end < len(text) and unicodedata.combining(text[end]):
            end += 1
        last = spans[-1][1] if spans else -1
        if start < last or (start == last and _joins(text[start - 1]) and _joins(text[start])):
            spans[-1][1] = max(last, end)
        else:
            spans.append([start, end])
        units.append(len(spans) - 1)
    return units, spans


class Tokenized(NamedTuple):
    prompt: list[int]  # It opens each of the text's windows.
    ids: list[int]
    unknown: str = ""  # the characters that became unknown tokens


class Windower:
    """Makes items from texts, with the prompt and the special tokens that the encoder expects."""

    def __init__(
        self,
        tokenizer: Tokenizer,
        length: int,
        prompt: str = "",
        pool_prompt: bool = True,
        unknown: int | None = None,
    ) -> None:
        self._unknown_token = unknown
        self._tokenizer, self._length, self._prompt = tokenizer, length, prompt
        # For one text and for two: the special tokens in order, with a place for each text.
        self._frames = {1: self._frame("a"), 2: self._frame("a", "a")}
        self.special = [token for text, token, _ in self._frames[2] if text is None]
        self._opening = [text for text, _, _ in self._frames[1]].index(0)
        size = len(tokenizer.encode(prompt, add_special_tokens=False)) if prompt else 0
        if 2 * size >= self._room(2):
            raise InputError(
                f"The encoder reads {length} tokens at once, and the prompt has {size}. "
                "That leaves too few for the text. Give a shorter --prompt."
            )
        self._unpooled = self._opening + size if prompt and not pool_prompt else 0

    def _frame(self, text: str, pair: str | None = None) -> list[tuple[int | None, int, int]]:
        sample = self._tokenizer.encode(text, pair)
        frame: list[tuple[int | None, int, int]] = []
        for entry in zip(sample.sequence_ids, sample.ids, sample.type_ids, strict=True):
            if entry[0] is None or not frame or frame[-1][0] != entry[0]:
                frame.append(entry)
        return frame

    def _room(self, texts: int) -> int:
        return self._length - len(self._frames[texts]) + texts

    def _encodings(self, texts: Sequence[str]) -> list[Encoding]:
        # A prompt is tokenized with its text, since a token can span the two.
        texts = [self._prompt + text for text in texts]
        if len(texts) == 1:  # The batch call would wake a pool of threads.
            return [self._tokenizer.encode(texts[0], add_special_tokens=False)]
        return self._tokenizer.encode_batch(texts, add_special_tokens=False)

    def _tokenized(self, text: str, encoding: Encoding) -> Tokenized:
        size = self._prompt and sum(end <= len(self._prompt) for _, end in encoding.offsets)
        ids, unknown = encoding.ids, ""
        if self._unknown_token in ids:
            whole, tokens = self._prompt + text, zip(ids, encoding.offsets, strict=True)
            unknown = " ".join(
                whole[a:b] for token, (a, b) in tokens if token == self._unknown_token
            )
        return Tokenized(ids[: size or 0], ids[size or 0 :], unknown)

    def _framed(self, parts: Sequence[Sequence[int]]) -> Ints:
        """Give a window's tokens, all in one unit, with a mark on a pair's second text."""
        ids: list[int] = []
        changes, side = [], 0
        for text, token, segment in self._frames[len(parts)]:
            side = side if text is None else text
            if segment or side:
                changes.append((len(ids), segment, SECOND * side))
            ids += [token] if text is None else parts[text]
        tokens = np.zeros((len(ids), 5), dtype=np.int64)
        tokens[:, ID] = ids
        for start, segment, mark in changes:
            tokens[start:, SEGMENT : MARK + 1] = segment, mark
        if self._unpooled:
            tokens[: self._unpooled, UNIT] = NO_UNIT
        tokens[self._unpooled : self._unpooled + 1, LEAD] = 1
        return tokens

    def _cut(self, *given: Tokenized) -> list[Ints]:
        """Cut into even parts. The shorter of two long texts is repeated beside the longer."""
        prompt, texts = given[0].prompt, [text.ids for text in given]
        room = self._room(len(texts)) - len(prompt)
        if sum(map(len, texts)) <= room:
            return [self._framed([prompt + texts[0], *texts[1:]])]
        shortest = min(texts, key=len)
        share = min(len(shortest), room // 2) if len(texts) == 2 else room
        shares = [max(1, share if ids is shortest else room - share) for ids in texts]
        counts = [max(1, math.ceil(len(t) / s)) for t, s in zip(texts, shares, strict=True)]
        windows = []
        for number in range(max(counts)):
            first, *second = (
                ids[len(ids) * (number % n) // n : len(ids) * (number % n + 1) // n]
                for ids, n in zip(texts, counts, strict=True)
            )
            windows.append(self._framed([prompt + first, *second]))
        return windows

    def _single(self, text: Tokenized) -> list[Ints]:
        parts = self._cut(text)
        for tokens in parts if len(parts) > 1 else ():  # No window could tell the text's length.
            tokens[:, MARK] = min(len(parts), MARKS) - 1
        return parts

    def _pair(self, first: Tokenized, second: Tokenized, apart: bool) -> list[Ints]:
        if apart:
            seconds = self._cut(second)
            for tokens in seconds:
                tokens[:, MARK] = SECOND
            # In turns, since gradient steps read only an example's first windows.
            turns = zip_longest(self._cut(first), seconds)
            parts = [tokens for turn in turns for tokens in turn if tokens is not None]
        else:
            parts = self._cut(first, second)
        shared = set(first.ids) & set(second.ids)
        for tokens in parts:
            tokens[[token in shared for token in tokens[:, ID].tolist()], MARK] += SHARED
        return parts

    def whole(self, inputs: Sequence[str | tuple[str, str]], apart: bool = False) -> list[Item]:
        """One unit for each text or pair. With `apart`, a pair's texts get their own windows."""
        parts = [value if isinstance(value, tuple) else (value,) for value in inputs]
        flat = [text for part in parts for text in part]
        texts, items = map(self._tokenized, flat, self._encodings(flat)), []
        for part in parts:
            sides = [next(texts) for _ in part]
            cut = self._pair(sides[0], sides[1], apart) if sides[1:] else self._single(sides[0])
            unknown = " ".join(text.unknown for text in sides if text.unknown)
            share = unknown and len(unknown) / sum(len(text.strip()) for text in part)
            windows = [Window(tokens) for tokens in cut if len(tokens)]
            items.append(Item(windows, unknown=[(0, share, unknown)] if share else ()))
        return items

    def by_word(self, texts: Sequence[str], sentences: bool = False) -> list[Item]:
        """With `sentences`, each sentence of a document gets its own windows."""
        return [
            self._tagged(text, encoding, sentence_starts(text) if sentences else [])
            for text, encoding in zip(texts, self._encodings(texts), strict=True)
        ]

    def _tagged(self, text: str, encoding: Encoding, starts: list[int]) -> Item:
        """One unit for each word."""
        (prompt, ids, unknown), shift = self._tokenized(text, encoding), len(self._prompt)
        offsets = [(max(0, a - shift), b - shift) for a, b in encoding.offsets[len(prompt) :]]
        numbers, spans = words_of(text, offsets)
        units = np.array(numbers, dtype=np.int64)
        leads = units > np.maximum.accumulate(np.concatenate([[NO_UNIT], units]))[:-1]
        cases = [_case(text[a:b], a > 0 and not text[a - 1].isspace()) for a, b in spans]
        marks = np.array([*cases, 0])[units]
        opening, windows = self._opening + len(prompt), []
        cuts = np.searchsorted([end for _, end in offsets], starts, "right") if starts else ()
        for low, start, end, high in _overlapping(
            [0, *cuts, len(ids)], self._room(1) - len(prompt)
        ):
            tokens = self._framed([prompt + ids[low:high]])
            tokens[opening : opening + high - low, MARK] = marks[low:high]
            tokens[:, UNIT:] = NO_UNIT, 0
            answered = tokens[opening + start - low : opening + end - low]
            answered[:, UNIT], answered[:, LEAD] = units[start:end], leads[start:end]
            windows.append(Window(tokens))
        unknown_words = (
            {*units[np.array(ids) == self._unknown_token].tolist()} - {NO_UNIT} if unknown else ()
        )
        spelt = [(unit, 1.0, text[slice(*spans[unit])]) for unit in unknown_words]
        return Item(windows, np.array(spans, dtype=np.int64).reshape(-1, 2), text, unknown=spelt)


def _overlapping(cuts: Sequence[int], room: int) -> Iterator[tuple[int, int, int, int]]:
    """Give the tokens that each window reads and, between those, the ones that it answers for."""
    for first, last in pairwise(cuts):
        context = 0 if last - first <= room else min(CONTEXT, room // 4)
        for start in range(first, last, room - 2 * context):
            end = min(last, start + room - 2 * context)
            yield max(first, start - context), start, end, min(last, end + context)
