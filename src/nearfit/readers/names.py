"""The names that people give their columns."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from nearfit.readers.options import as_columns
from nearfit.readers.table import Request, is_blank
from nearfit.records import Kind, Task

INPUT_FIELDS: dict[Kind, tuple[str, ...]] = {
    "text": ("text",),
    "pair": ("text", "text_pair"),
    "image": ("image",),
    "vector": ("vector",),
}
TARGET_FIELDS: dict[Task, str] = {
    "class": "label",
    "multilabel": "labels",
    "score": "value",
    "entities": "entities",
}
ANSWER_FIELDS = ("confidence", "evidence_ids", "no_answer")
PARTIAL = "partial"  # This column says which rows have only some of their entities marked.
IMAGE_DATA = "image_data"  # An export's `image` is only a name; this column holds the bytes.

# The names below are in the form that `fold` gives.
PAIRS = (
    ("text", "textpair"),
    ("text1", "text2"),
    ("texta", "textb"),
    ("sentence1", "sentence2"),
    ("sentencea", "sentenceb"),
    ("question1", "question2"),
    ("question", "sentence"),
    ("premise", "hypothesis"),
)
# A name in an earlier group wins over any in a later one.
INPUTS: tuple[dict[str, Kind], ...] = (
    {"text": "text", "image": "image", "vector": "vector"},
    {"tokens": "text", "words": "text"},
    {
        **dict.fromkeys(("sentence", "utterance", "message", "body", "content"), "text"),
        **dict.fromkeys(("review", "essay", "tweet", "comment", "query", "question"), "text"),
        **dict.fromkeys(("description", "document", "texts"), "text"),
        **dict.fromkeys(("img", "imagepath", "photo", "picture"), "image"),
        **dict.fromkeys(("embedding", "embeddings", "features"), "vector"),
    },
)
LABELS = (
    ("label", "labels", "entities", "spans", "nertags"),
    ("category", "class", "intent", "target", "sentiment", "topic", "tag", "tags", "value"),
    ("categories", "score", "rating", "grade", "ner"),
)
SPANS = ("entities", "spans", "nertags", "ner", "tags")  # These never hold a bare name's type.
IDS = ("id", "idx", "index", "key", "meta", "unnamed0", "indexlevel0")

_KNOWN = {name for group in (*PAIRS, *INPUTS, *LABELS, IDS) for name in group}


def fold(name: Any) -> str:
    """Drop what people vary in a name: case, spaces, and the number that `distinct` adds."""
    return re.sub(r" \(column \d+\)$|[\s_:\ufeff\u200b-]+", "", str(name)[:500]).casefold()


def distinct(header: Iterable[Any]) -> tuple[str, ...]:
    """Name columns by their header; a blank one by its number, and a repeated one by both."""
    names: dict[str, None] = {}
    for number, cell in enumerate(header, 1):
        name = str(number) if is_blank(cell) else str(cell).strip()
        names[f"{name} (column {number})" if name in names else name] = None
    return tuple(names)


def numbered(width: int) -> tuple[str, ...]:
    return tuple(str(number) for number in range(1, width + 1))


def asked_names(request: Request) -> set[str]:
    """Give the column names that the user gave, now or when the model was fitted."""
    options, schema = request.options, request.schema
    names: Sequence[Any] = [*options.inputs, options.label, options.id, *as_columns(options.meta)]
    if schema:
        names = [*names, *schema.input_columns, schema.label_column, schema.key_column]
    return {fold(name) for name in names if isinstance(name, str) and not name.isdecimal()}


def known_names(request: Request) -> set[str]:
    return _KNOWN | asked_names(request) | ({"name", "type"} if request.of_entities else set())
