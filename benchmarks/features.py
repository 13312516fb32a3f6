"""Keep what a frozen encoder gives for each text, so that a trial takes seconds."""

import hashlib
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np
from safetensors.numpy import load, save

from benchmarks import provenance
from nearfit.encoders.encoder import Blocks, Item
from nearfit.encoders.text import TextEncoder

# If the encoder now gives something else for these, what was kept is dropped.
PROBES = (
    "Where is my new card?",
    "Anna left Oslo \N{AIRPLANE}\N{PARTY POPPER}",
    "So it goes. " * 200,
)


def _kind(encoder: TextEncoder) -> str:
    return f"{encoder.backbone.digest} {encoder.unit} {encoder.with_length} {encoder.dropped}"


def _key(encoder: TextEncoder, item: Item) -> bytes:
    parts = _kind(encoder), item.unknown, len(item)
    tokens = b"".join(window.tokens.tobytes() for window in item.windows)
    return hashlib.blake2b(repr(parts).encode() + tokens, digest_size=16).digest()


def _table(db: sqlite3.Connection, encoder: TextEncoder, probed: Blocks) -> str:
    """Give the name of this encoder's table, which is emptied if its probes have changed."""
    table = f'"{_kind(encoder)}"'
    db.execute(f"CREATE TABLE IF NOT EXISTS {table} (key BLOB PRIMARY KEY, content BLOB)")
    row = db.execute(f"SELECT content FROM {table} WHERE key = 'probes'").fetchone()
    kept = load(row[0]) if row else {}
    if kept.keys() != probed.keys() or not all(
        kept[name].shape == block.shape and np.allclose(kept[name], block, atol=1e-3)
        for name, block in probed.items()
    ):
        db.execute(f"DELETE FROM {table}")
        db.execute(f"INSERT INTO {table} VALUES ('probes', ?)", (save(probed),))
    return table


@contextmanager
def cached() -> Iterator[None]:
    """Inside, texts are encoded once for good. It is not for timing, nor for fine-tuning."""
    encode, file = TextEncoder.encode, provenance.CACHES / "features.sqlite"
    file.parent.mkdir(parents=True, exist_ok=True)
    tables: dict[str, str] = {}

    def remembered(encoder: TextEncoder, items: Sequence[Item], *_: Any, **__: Any) -> Blocks:
        if not items:
            return encode(encoder, items)
        keys = [_key(encoder, item) for item in items]
        with closing(sqlite3.connect(file, timeout=600)) as db, db:
            if (kind := _kind(encoder)) not in tables:
                tables[kind] = _table(db, encoder, encode(encoder, encoder.items(PROBES)))
            query = f"SELECT content FROM {tables[kind]} WHERE key = ?"
            kept = {key: load(row[0]) for key in keys for row in db.execute(query, (key,))}
            missing = {key: item for key, item in zip(keys, items, strict=True) if key not in kept}
            blocks, first = encode(encoder, list(missing.values())) if missing else {}, 0
            for key, item in missing.items():
                units = slice(first, first := first + len(item))
                kept[key] = {name: block[units] for name, block in blocks.items()}
                db.execute(f"REPLACE INTO {tables[kind]} VALUES (?, ?)", (key, save(kept[key])))
        return {name: np.concatenate([kept[key][name] for key in keys]) for name in kept[keys[0]]}

    with patch.object(TextEncoder, "encode", remembered):
        yield
