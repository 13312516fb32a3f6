"""The encoder for texts and pairs: windows of tokens, a backbone, and pooling."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from nearfit.core import devices, threads
from nearfit.core.arrays import Floats, Values, Weights, library, like, normalize, to_numpy
from nearfit.encoders.backbone import Backbone, Runner
from nearfit.encoders.encoder import (
    DEPTH,
    HEAD,
    INNER,
    INNER_DEPTHS,
    LAST,
    WORDS,
    Blocks,
    Encoder,
    Item,
)
from nearfit.encoders.layers import Layer, read_layers, through, write_layers
from nearfit.encoders.pooling import Pool
from nearfit.encoders.tokens import SHARED, Tokens, by_length, place
from nearfit.encoders.unknown import spell
from nearfit.encoders.windows import Windower

DEFAULT = "sentence-transformers/all-MiniLM-L6-v2"
OVERLAP = 1.5  # the weight, in a pair's vector, of the share of tokens that are found in both
LENGTH = 0.05  # the weight, in a scored text's vector, of the square root of its tokens
LOOKUPS_AT_ONCE = 512


@dataclass(frozen=True, eq=False)
class TextEncoder(Encoder):
    backbone: Backbone
    length: int  # of a window, in tokens
    prompt: str = ""
    pool_prompt: bool = True
    pooling: Sequence[str] = ("mean",)  # several are joined
    layers: Sequence[Layer] = ()  # after pooling
    unit: str = "text"  # text, pair or word
    apart: bool = False  # A pair's texts get windows of their own.
    with_length: bool = False  # A mean hides how long a text is, and a grade often follows that.
    head_pooling: str | None = None  # for the block HEAD
    sentences: bool = False  # A document's words are read sentence by sentence.
    unknown: int | None = None  # the token whose characters are looked at instead
    symbols: bool = False  # Even a few such characters count, as an emoji does.
    dropped: int = 0  # coordinates that make way for the overlap or the length, in format 1

    @classmethod
    def read(cls, folder: Path, settings: dict[str, Any], weights: Weights) -> "TextEncoder":
        backbone = settings["backbone"]
        if not isinstance(backbone, Backbone):  # That of format 1 has been read already.
            backbone = Backbone.read(folder, backbone)
        layers = read_layers(settings["layers"], weights)
        return cls(**dict[str, Any](settings, backbone=backbone, layers=layers))

    def write(self, folder: Path) -> tuple[dict[str, Any], Weights]:
        layers, weights = write_layers(self.layers)
        settings = {field.name: getattr(self, field.name) for field in fields(self)}
        return settings | {"backbone": self.backbone.write(folder), "layers": layers}, weights

    def size(self) -> tuple[Hashable, int]:
        # A runtime holds the weights once more, in its own layout; all but the table.
        table, weights = self.backbone.table, self.backbone.weights.items()
        return self.backbone.digest, sum(array.nbytes * (1 + (n != table)) for n, array in weights)

    @property
    def runtime(self) -> str:  # type: ignore[override]
        return self.backbone.runtime

    @property
    def trainable(self) -> bool:  # type: ignore[override]
        return self.backbone.config is not None

    def with_weights(self, changed: Weights) -> "TextEncoder":
        return replace(self, backbone=self.backbone.with_weights(changed))

    @cached_property
    def windower(self) -> Windower:
        return Windower(
            self.backbone.tokenizer, self.length, self.prompt, self.pool_prompt, self.unknown
        )

    def items(self, inputs: Sequence[Any]) -> list[Item]:
        if self.unit == "word":
            return self.windower.by_word(inputs, self.sentences)
        return self.windower.whole(inputs, self.apart)

    @devices.or_on_cpu
    def encode(
        self, items: Sequence[Item], every: bool = True, runner: Runner | None = None
    ) -> Blocks:
        """`runner` stands in for the backbone's own while its weights are being trained."""
        runner = runner or self.backbone.runner()
        groups = map(Tokens, by_length(place(items), runner.tokens_at_once))
        words, inner = every or self.unit != "word", every and self.trainable
        with threads.one_blas_thread:
            blocks = self.pooled(sum(map(len, items)), groups, runner.states, words, inner)
        return self._spelt({name: to_numpy(block) for name, block in blocks.items()}, items)

    def words(self, items: Sequence[Item]) -> Blocks:
        groups = map(Tokens, by_length(place(items), LOOKUPS_AT_ONCE))
        return self._spelt(self.pooled(sum(map(len, items)), groups, None, words=True), items)

    def _spelt(self, blocks: Blocks, items: Sequence[Item]) -> Blocks:
        # An unknown word still has its context, which a tagger needs.
        names = (WORDS,) if self.unit == "word" else (LAST, INNER, WORDS)
        spell(blocks, names, items, self.backbone.digest, self.symbols)
        return blocks

    def pooled(
        self,
        units: int,
        groups: Iterable[Tokens],
        run: Callable[[Tokens, Sequence[int]], Values] | None,
        words: bool = False,
        inner: bool = False,
    ) -> dict[str, Values]:
        """Give the blocks that come of running the backbone with `run`, and perhaps the words."""
        width, sides, whole = self.backbone.width, self._sides, self.unit != "word"
        table, depths = self.backbone.words if words else None, INNER_DEPTHS * inner
        pools = [Pool(mode, units, width, sides) for mode in self._modes] if run else []
        head_pool = Pool(self.head_pooling, units, width) if run and self.head_pooling else None
        inner_pool = Pool("mean", units, len(depths) * width, sides) if depths else None
        word_pool = Pool("mean", units, table.shape[1], sides) if table is not None else None
        extra = Pool("mean", units, 1, sides) if sides == 2 or self.with_length else None
        for tokens in groups:
            states: Values = run and run(tokens, (DEPTH, *depths))
            for pool in filter(None, [*pools, head_pool]):
                pool.add(states[:, :width], tokens)
            if inner_pool:
                inner_pool.add(states[:, width:], tokens)
            if word_pool and table is not None:
                word_pool.add(table[tokens.ids], tokens)
            if extra:
                extra.add(self._length_or_overlap(tokens), tokens)
        blocks = {}
        if means := [pool.result() for pool in pools]:
            rows = library(means[0]).concatenate(means, 1) if means[1:] else means[0]
            blocks[LAST] = self._joined(
                rows := through(self.layers, rows) if whole else rows, extra
            )
        if inner_pool:
            blocks[INNER] = (
                inner_pool.result() if sides == 1 else _compared(rows, inner_pool.result())
            )
        if word_pool:
            blocks[WORDS] = self._joined(word_pool.result(), extra)
        return blocks | ({HEAD: head_pool.result()} if head_pool else {})

    @property
    def _modes(self) -> Sequence[str]:
        if self.unit == "pair" and not self.apart:  # One window has one first and last token.
            return ["mean" if mode in ("cls", "lasttoken") else mode for mode in self.pooling]
        return ["mean"] if self.unit == "word" else self.pooling

    @property
    def _sides(self) -> int:
        return 2 if self.unit == "pair" else 1

    def _length_or_overlap(self, tokens: Tokens) -> Floats:
        """Give numbers whose mean is a text's length, or its overlap with the other of its pair."""
        # Windows are even and marked with their number, so any one of them tells the length.
        lengths = (2 * tokens.positions + 1) * (tokens.marks + 1)
        return (lengths if self.with_length else tokens.marks & SHARED > 0).astype("f4")[:, None]

    def _joined(self, rows: Values, extra: Pool | None) -> Values:
        if not extra:
            return rows
        if self.with_length:
            first, rows = LENGTH * extra.result() ** 0.5, normalize(rows[:, self.dropped :])
        else:  # The larger of two is their mean plus half their distance.
            first, rows = OVERLAP * extra.result().reshape(-1, 2), normalize(rows)
            rows = library(rows).maximum(rows[0::2], rows[1::2])[:, self.dropped :]
        return library(rows).concatenate([like(first, rows), rows], 1)


def _compared(last: Values, inner: Values) -> Values:
    """Tell how the texts of each pair differ, in which direction, and what they share."""
    # [2 * U, D], [2 * U, 2 * D] -> [U, 4 * D]
    last, inner = normalize(last), normalize(inner[:, inner.shape[1] // 2 :])
    (a, b), change = (last[0::2], last[1::2]), inner[0::2] - inner[1::2]
    return library(last).concatenate([abs(a - b), 10 * a * b, abs(change), change], 1)
