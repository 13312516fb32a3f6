"""Images or texts in a folder or a zip file, with a folder for each label or brat's spans."""

import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path, PurePosixPath
from typing import Any

from nearfit.core.errors import InputError
from nearfit.core.limits import MAX_IMAGE_BYTES
from nearfit.core.records import Picture
from nearfit.formats.readers.containers import brat
from nearfit.formats.readers.containers.textfile import decoded, members
from nearfit.formats.readers.images import SUFFIXES, check_size
from nearfit.formats.readers.table import Request, Row, Table, damaged, listing, log

_HIDDEN = re.compile(r"(^|/)(\.[^/]|__MACOSX)")
_TEXT = re.compile(r"(.*/)?(?!readme|licen[cs]e)([^/]*\.(txt|text|md|\d+)|[^/.]+)", re.IGNORECASE)
_SPLIT = re.compile(
    r"(?:.*[\W_])?(train|test|val|dev|eval|holdout)(?:ing|id|idation|idate|uation|elopment)?"
    r"[\W_]?(?:set|split|data|dataset|images|imgs|\d+)?"
)


def read_folder(source: Path, request: Request) -> Table:
    names = sorted(name for name in members(source, "a zip file") if not _HIDDEN.search(name))
    annotated = [name.removesuffix(".ann") for name in names if name.endswith(".ann")]
    if annotated and request.labelled and request.task in (None, "entities"):
        return _read_brat(source, names, annotated, request)
    images = [name for name in names if name.lower().endswith(SUFFIXES)]
    texts = [n for n in names if _TEXT.fullmatch(n) and ("/" in n or not request.labelled)]
    # Images often have a caption each, or a few notes beside them.
    of_texts = request.schema.kind == "text" if request.schema else len(texts) > 2 * len(images)
    kind, chosen = ("text", texts) if of_texts else ("image", images)
    if not chosen:
        wanted = "texts" if of_texts else "images" if request.schema else "images or texts"
        raise InputError(
            f"{source} holds no {wanted} to read. Give a folder of them for each label."
        )
    labels = _labels(source, chosen, not of_texts) if request.labelled else dict.fromkeys(chosen)
    if others := [name for name in names if name not in labels]:
        log.warning(f"{source}: left out {len(others)} as no {kind} to read: {listing(others)}")

    def rows() -> Iterator[Row]:
        for name, (place, data) in zip(labels, _files(source, labels), strict=True):
            cells: dict[str, object] = {"image": Picture(name, data)}
            if of_texts:
                text = _text(place, data, request).replace("\r\n", "\n").strip()
                cells = {"file": name, "text": text}
            yield Row(place, cells | {"label": labels[name]} if labels[name] else cells)

    return Table(str(source), (kind, "label"), rows(), kind, "label")


def _read_brat(source: Path, names: list[str], stems: list[str], request: Request) -> Table:
    if len(folders := {folder for stem in stems for folder in stem.split("/")[:-1]}) > 1:
        _refuse_splits(source, folders)
    paired = dict.fromkeys(stem + suffix for stem in stems for suffix in (".txt", ".ann"))
    if missing := sorted(paired.keys() - set(names)):
        raise InputError(f"{source}: {missing[0]} is missing. Put it beside its .ann file.")
    if others := [name for name in names if name.endswith(".txt") and name not in paired]:
        log.warning(f"{source}: left out {len(others)} with no .ann file: {listing(others)}")
    # brat counts every character of the file, so line endings and outer spaces stay.
    files = [(place, _text(place, data, request)) for place, data in _files(source, paired)]
    rows = [
        Row(place, {"text": text, "entities": [*brat.entities(place, annotations, text)]})
        for (_, text), (place, annotations) in zip(files[::2], files[1::2], strict=True)
    ]
    return Table(str(source), ("text", "entities"), rows, "text", "entities", "entities")


def _files(source: Path, names: Iterable[str]) -> Iterator[tuple[str, bytes]]:
    """Yield each file's place and content."""
    with nullcontext() if source.is_dir() else zipfile.ZipFile(source) as zipped:
        opener: Any = zipped.open if zipped else lambda name: (source / name).open("rb")
        for name in names:
            with damaged(place := f"{source}/{name}", "readable"), opener(name) as stream:
                check_size("it", len(data := stream.read(MAX_IMAGE_BYTES + 1)))
            yield place, data


def _text(place: str, data: bytes, request: Request) -> str:
    return "".join(decoded(io.BytesIO(data), place, request.options.encoding))


def _labels(source: Path, names: list[str], strict: bool) -> dict[str, Any]:
    # One folder around all the others, as zipping a folder makes, is not a label.
    parts = {name: PurePosixPath(name).parts for name in names}
    wrapped = len({steps[0] for steps in parts.values()}) == 1
    depth = int(wrapped and 2 * sum(len(steps) > 2 for steps in parts.values()) > len(names))
    labels = {name: steps[depth] for name, steps in parts.items() if len(steps) > depth + 1}
    if strict and (loose := [name for name in names if name not in labels]):
        raise InputError(f"{source}: {loose[0]} has no label. Move it into its label's folder.")
    _refuse_splits(source, labels.values())
    return labels


def _refuse_splits(source: Path, folders: Iterable[str]) -> None:
    tops = sorted({folder.lower() for folder in folders})
    if len({split[1] for split in map(_SPLIT.fullmatch, tops) if split}) > 1 or tops == ["train"]:
        raise InputError(f"{source} holds the splits {listing(tops)}. Give one of them.")
