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

CODE = provenance.digest(
    folder := provenance.HERE.parent / "src/nearfit/encoders",
    [folder / name for name in ("text.py", "pooling.py", "unknown.py")],
)


def _key(encoder: TextEncoder, item: Item) -> bytes:
    parts = encoder.backbone.digest, encoder.unit, item.unknown, len(item)
    tokens = b"".join(window.tokens.tobytes() for window in item.windows)
    return hashlib.blake2b(repr(parts).encode() + tokens, digest_size=16).digest()


@contextmanager
def cached() -> Iterator[None]:
    """Inside, texts are encoded once for good. It is not for timing, nor for fine-tuning."""
    encode, file = TextEncoder.encode, provenance.CACHES / f"features-{CODE}.sqlite"
    file.parent.mkdir(parents=True, exist_ok=True)

    def remembered(encoder: TextEncoder, items: Sequence[Item], *_: Any, **__: Any) -> Blocks:
        if not items:
            return encode(encoder, items)
        keys = [_key(encoder, item) for item in items]
        with closing(sqlite3.connect(file, timeout=600)) as db, db:
            db.execute("CREATE TABLE IF NOT EXISTS blocks (key BLOB PRIMARY KEY, content BLOB)")
            query = "SELECT content FROM blocks WHERE key = ?"
            found = {key: load(row[0]) for key in keys for row in db.execute(query, (key,))}
            if missing := {
                key: item for key, item in zip(keys, items, strict=True) if key not in found
            }:
                blocks, first = encode(encoder, list(missing.values())), 0
                for key, item in missing.items():
                    units = slice(first, first := first + len(item))
                    found[key] = {name: block[units] for name, block in blocks.items()}
                    db.execute("REPLACE INTO blocks VALUES (?, ?)", (key, save(found[key])))
        return {name: np.concatenate([found[key][name] for key in keys]) for name in found[keys[0]]}

    with patch.object(TextEncoder, "encode", remembered):
        yield
