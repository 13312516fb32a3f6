"""The names that people give their columns."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

from nearfit.core.errors import InputError
from nearfit.core.records import Kind
from nearfit.formats.readers.cells import as_items
from nearfit.formats.readers.options import Column, as_columns
from nearfit.formats.readers.table import Cells, Fault, Request, Table, grouped, is_blank, listing

RECORD, OUTPUTS = "fields", "targets"  # Each holds an object, or begins the names of columns.
INPUT_FIELDS: dict[Kind, tuple[str, ...]] = {
    "text": ("text",),
    "pair": ("text", "text_pair"),
    "image": ("image",),
    "vector": ("vector",),
    "record": (RECORD,),
}
ANSWER_FIELDS = ("confidence", "evidence_ids", "no_answer")
PARTIAL = "partial"  # This column says which rows have only some of their entities marked.
IMAGE_DATA = "image_data"  # An export's `image` is only a name; this column holds the bytes.
# An export has these fields where it needs them.
BATCH, TENANT_KEY, NAMED_LABELS, TAXONOMY = "batch", "tenant_key", "named_labels", "taxonomy"
KINDS = {RECORD: "field_kinds", OUTPUTS: "target_tasks"}

# The names below are in the form that `fold` gives.
PAIRS = (
    ("text", "textpair"),
    *((f"{name}1", f"{name}2") for name in ("text", "sentence", "question")),
    *((f"{name}a", f"{name}b") for name in ("text", "sentence")),
    ("question", "sentence"),
    ("premise", "hypothesis"),
)
# A name in an earlier group wins over any in a later one.
INPUTS: tuple[dict[str, Kind], ...] = (
    {"text": "text", "image": "image", "vector": "vector"},
    {"tokens": "text", "words": "text", "tokenizedtext": "text"},
    {
        **dict.fromkeys(("sentence", "utterance", "message", "body", "content"), "text"),
        **dict.fromkeys(("review", "essay", "tweet", "comment", "query", "question"), "text"),
        **dict.fromkeys(("description", "document", "texts"), "text"),
        **dict.fromkeys(("img", "imagepath", "photo", "picture"), "image"),
        **dict.fromkeys(("embedding", "embeddings", "features"), "vector"),
    },
)
LABELS = (
    ("label", "labels", "entities", "spans", "nertags", "ents"),
    ("category", "class", "intent", "target", "sentiment", "topic", "tag", "tags", "value"),
    ("categories", "score", "rating", "grade", "ner"),
)
SPANS = ("entities", "spans", "nertags", "ents", "ner", "tags")  # never a bare name's type
IDS = ("id", "idx", "index", "key", "meta", "unnamed0", "indexlevel0")

TOKEN_NAMES = {"text", "token", "tokens", "word", "words"}
INPUT_NAMES, LABEL_NAMES = set(chain(*INPUTS)), set(chain(*LABELS))
# An object with one of these is a single record.
WHOLE_FIELDS = {"nlu", "rasa_nlu_data", "tokenized_text", "projectFileVersion"}
_KNOWN = {*chain(*PAIRS), *INPUT_NAMES, *LABEL_NAMES, *IDS}


def fold(name: object) -> str:
    """Drop what people vary in a name: case, spaces, and the number that `distinct` adds."""
    return re.sub(r" \(column \d+\)$|[\s_:\ufeff\u200b-]+", "", str(name)[:500]).casefold()


@lru_cache(maxsize=4)
def by_fold(columns: tuple[str, ...]) -> dict[str, list[str]]:
    return grouped(columns, fold)


def find_columns(table: Table, wanted: Column) -> list[str]:
    """Give the column with this name or number; or all of them, if the name is repeated."""
    columns = table.columns
    matches = by_fold(columns).get(fold(wanted), []) if isinstance(wanted, str) else []
    if wanted in matches and not any(m.startswith(f"{wanted} (column") for m in matches):
        return [str(wanted)]
    if matches or (str(wanted).isdecimal() and 1 <= int(wanted) <= len(columns)):
        return matches or [columns[int(wanted) - 1]]
    choices = f"Its columns are {listing(columns, 40)}; give a name, or a number from 1."
    raise InputError(f"{table.name} has no column {wanted!r}. {choices}")


def members(columns: Iterable[str], group: str) -> dict[str, str]:
    """Give the columns such as `fields.plan`, by their own names."""
    return {c[len(group) + 1 :]: c for c in columns if c.startswith(f"{group}.")}


def group_of(column: str) -> str:
    group, dot, _ = column.partition(".")
    return group if dot and group in KINDS else column


def only_column(table: Table, candidates: Sequence[str], flag: str) -> str:
    if len(candidates) > 1:
        cause = f"more than one column fits: {listing(candidates)}"
        raise InputError(f"{table.name}: {cause}. Choose with {flag}.")
    return candidates[0]


def cell(cells: Cells, column: str | None, *, needed: bool = True) -> Any:
    """Give a row's value. Objects of one file may spell a name in different ways."""
    if column is not None and column in cells:
        return cells[column]
    for name in cells if column else ():
        if fold(name) == fold(column):
            return cells[name]
    if needed:
        raise Fault(f"there is no value for {column!r}. Fill it in, or remove the row.")
    return None


def distinct(header: Iterable[object]) -> tuple[str, ...]:
    """Name columns by their header; a blank one by its number, and a repeated one by both."""
    names: dict[str, None] = {}
    for number, cell in enumerate(header, 1):
        name = str(number) if is_blank(cell) else str(cell).strip()
        names[f"{name} (column {number})" if name in names else name] = None
    return tuple(names)


def numbered(width: int) -> tuple[str, ...]:
    return tuple(str(number) for number in range(1, width + 1))


def asked_labels(request: Request) -> Sequence[Column]:
    """Give the label columns that the user named, now or when the model was fitted."""
    remembered = request.schema.label_column if request.schema else None
    return as_columns(request.options.label) or as_items(remembered)


def asked_names(request: Request) -> set[str]:
    """Give the names of all columns that the user named, now or when the model was fitted."""
    options, schema = request.options, request.schema
    names = [*options.inputs, *asked_labels(request), options.id, options.time, options.tenant]
    names += [*as_columns(options.meta), *as_columns(options.targets)]
    if schema:
        names += [*schema.input_columns, schema.label_column, schema.key_column, schema.time_column]
        names += [schema.tenant_column, *(column.name for column in schema.targets)]
    return {fold(name) for name in names if isinstance(name, str) and not name.isdecimal()}


def known_names(request: Request) -> set[str]:
    more = ("name", "type", *TOKEN_NAMES) if request.task == "entities" else ()
    return _KNOWN.union(asked_names(request), more)
