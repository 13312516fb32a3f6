"""What the review page needs of a model beyond the promised routes."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from nearfit.encoders.matching import matched_words
from nearfit.encoders.text import TextEncoder
from nearfit.errors import InputError
from nearfit.readers import ReadOptions, read_inputs
from nearfit.readers.formats import format_of
from nearfit.readers.names import TARGET_FIELDS
from nearfit.records import Partial, Picture, input_json
from nearfit.report.pictures import thumbnail
from nearfit.server.limits import MAX_FILE_INPUTS
from nearfit.server.model_service import ModelService

MATCHED_CHARACTERS = 3000  # at the start of each text
# None of these can name another file, as a table of images or an archive can.
FILE_FORMATS = ("txt", "csv", "tsv", "jsonl", "json", "xlsx", "parquet", "conll", "npy")


def matches(service: ModelService, pairs: Sequence[Sequence[str]]) -> list[list[dict[str, Any]]]:
    """For each pair of texts, give the words that are each other's best match."""
    encoder = service.live.state().base.encoder
    if not isinstance(encoder, TextEncoder):
        raise InputError("Words are matched in texts, and this model reads no words.")
    cut = ([text[:MATCHED_CHARACTERS] for text in pair] for pair in pairs)
    return [list(map(vars, matched_words(encoder, *pair))) for pair in cut]


def picture(service: ModelService, number: int) -> str:
    value = service.live.folder.store().by_id(number).input
    if not isinstance(value, Picture):
        raise InputError(f"Example {number} is not an image.")
    return thumbnail(value)


def retarget(service: ModelService, number: int, target: Any) -> int:
    """Give a stored example another target, and return the id that it then has."""
    old = service.live.folder.store().by_id(number)
    fields = {"image": old.input} if isinstance(old.input, Picture) else input_json(old.input)
    fields |= {"partial": True} if isinstance(old.target, Partial) else {}
    (checked,) = service.examples_from([fields | {TARGET_FIELDS[service.schema.task]: target}])
    (new,) = service.live.add([replace(old, target=checked.target)])
    if new != number:  # An example with a key was updated in place.
        service.live.remove([number], replaced=True)
    return new


def file_inputs(service: ModelService, name: str, data: bytes, columns: list[str]) -> list[Any]:
    """Read an uploaded file as `nearfit predict` would, and give what `/predict` takes."""
    kind, suffix = service.schema.kind, format_of(Path(name)) or "txt"
    if kind == "image":
        raise InputError("This model takes images. Choose the image files themselves.")
    if suffix not in FILE_FORMATS or name.lower().endswith(".gz"):
        raise InputError(f"{name} cannot be loaded here. Choose a .{', .'.join(FILE_FORMATS)}.")
    options = ReadOptions(vector=columns) if kind == "vector" else ReadOptions(text=columns)
    with tempfile.TemporaryDirectory(prefix="nearfit-") as folder:
        path = Path(folder, f"inputs.{suffix}")
        path.write_bytes(data)
        try:
            rows = list(islice(read_inputs(path, service.schema, options), MAX_FILE_INPUTS + 1))
        except InputError as error:
            raise InputError(str(error).replace(str(path), name)) from None
    if len(rows) > MAX_FILE_INPUTS:
        raise InputError(f"{name} has more than the limit of {MAX_FILE_INPUTS:,} inputs. Split it.")
    return [input_json(row.input)["vector"] if kind == "vector" else row.input for row in rows]
