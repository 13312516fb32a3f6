"""Examples as the cells of a database row."""

import hashlib
import json
from typing import Any

import numpy as np

from nearfit.core.records import (
    Example,
    Input,
    Partial,
    Picture,
    Record,
    Schema,
    Span,
    Target,
    Targets,
    tenant_of,
    texts_in,
)

CELLS = ("key", "target", "meta", "text", "text_pair", "data")
COLUMNS = ", ".join(("id", *CELLS))
KEY_PREFIX = 32  # characters of a stored key that stand for its customer


def input_cells(value: Input) -> tuple[str | None, str | None, bytes | None]:
    if isinstance(value, str):
        return value, None, None
    if isinstance(value, tuple):
        return value[0], value[1], None
    if isinstance(value, Picture):
        return value.name, None, value.data
    if isinstance(value, Record):  # The text is for searching.
        fields = json.dumps(dict(value), ensure_ascii=False, sort_keys=True)
        return "\n".join(sorted(texts_in(value))), None, fields.encode()
    return None, None, value.astype("<f4").tobytes()


def digest(value: Input, tenant: str | None = None) -> bytes:
    """Name an input by its content, so that an identical one of the same customer can be found."""
    text, pair, data = input_cells(value)
    content = json.dumps([text, pair]).encode() if data is None else data
    salt = b"" if tenant is None else tenant_digest(tenant)
    return hashlib.blake2b(content, digest_size=16, salt=salt).digest()


def tenant_digest(tenant: str) -> bytes:
    return hashlib.blake2b(tenant.encode(), digest_size=16).digest()


def input_digest(schema: Schema, example: Example) -> bytes:
    return digest(example.input, tenant_of(schema, example))


def tenant_key(tenant: str | None, key: str) -> str:
    """Keys are each customer's own, so a stored one starts with the customer."""
    return tenant_digest(tenant or "").hex() + key


def key_cell(schema: Schema, example: Example) -> str | None:
    if example.key is None or not schema.tenant_column:
        return example.key
    return tenant_key(tenant_of(schema, example), example.key)


def target_cell(target: Target) -> str:
    value: Any = {"partial": target} if isinstance(target, Partial) else target
    if isinstance(target, Targets):
        value = {"targets": dict(sorted(target.items()))}
    return json.dumps(value, ensure_ascii=False, default=lambda s: [s.start, s.end, s.label])


def _target(value: Any) -> Target:
    if isinstance(value, dict) and "targets" in value:
        return Targets((name, _target(part)) for name, part in value["targets"].items())
    if isinstance(value, dict):
        return Partial(Span(*part) for part in value["partial"])
    if isinstance(value, list):
        value = tuple(Span(*part) if isinstance(part, list) else part for part in value)
    return value


def target_from(cell: str) -> Target:
    return _target(json.loads(cell))


def meta_cell(example: Example) -> str | None:
    return json.dumps(dict(example.meta), ensure_ascii=False) if example.meta else None


def cells(schema: Schema, example: Example) -> tuple[str | bytes | None, ...]:
    key = key_cell(schema, example)
    return key, target_cell(example.target), meta_cell(example), *input_cells(example.input)


def alike(first: Example, second: Example) -> bool:
    """Say whether two examples teach the same."""
    return input_cells(first.input) == input_cells(second.input) and first.target == second.target


def input_from(schema: Schema, text: Any, pair: Any, data: Any) -> Input:
    if schema.kind == "vector":
        return np.frombuffer(data, dtype="<f4").astype(np.float32)
    if schema.kind == "image":
        return Picture(text, data)
    if schema.kind == "record":
        fields = json.loads(data)
        return Record((f.name, fields[f.name]) for f in schema.fields if f.name in fields)
    return text if schema.kind == "text" else (text, pair)


def example_from(schema: Schema, row: Any) -> Example:
    number, key, target, meta, *cells = row
    value = input_from(schema, *cells)
    key = key[KEY_PREFIX:] if key and schema.tenant_column else key
    if isinstance(target := target_from(target), Targets) and schema.targets:
        target = Targets((name, target[name]) for name in schema.outputs if name in target)
    return Example(value, target, key, json.loads(meta) if meta else {}, number)
