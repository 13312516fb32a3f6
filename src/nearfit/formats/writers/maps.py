"""A map's vectors and its dictionary, in the forms that the readers take back."""

import gzip
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearfit.core.errors import InputError
from nearfit.core.files import replacing
from nearfit.formats.readers.vectors import WORD_LISTS, split_line


def write_vectors(path: Path, names: Sequence[str], rows: NDArray[np.floating]) -> None:
    """Write word2vec text, or by the file's ending word2vec binary or .npy with a word list."""
    packed = path.suffix.lower() == ".gz"
    suffix = Path(path.stem if packed else path.name).suffix.lower()
    if packed and suffix == ".npy":
        raise InputError(f"A .npy file cannot be gzipped, so name it {path.stem}.")
    _check_writable(names, path, " " if suffix == ".bin" else "")
    if suffix == ".npy":
        with replacing(path) as draft, replacing(path.with_suffix(WORD_LISTS[0])) as words:
            with draft.open("wb") as file:
                np.save(file, rows)
            words.write_bytes(_encoded("".join(f"{name}\n" for name in names)))
        return
    numbers = " ".join(["%.9g"] * rows.shape[1])  # Nine digits give a float32 back exactly.
    opener: Any = gzip.open if packed else open
    with replacing(path) as draft, opener(draft, "wb") as file:
        file.write(f"{len(names)} {rows.shape[1]}\n".encode())
        for name, row in zip(names, rows, strict=True):
            if suffix == ".bin":
                file.write(f"{name} ".encode() + row.astype("<f4").tobytes() + b"\n")
            else:
                gap = " " if split_line(name) == (name, []) else "\t"
                file.write(f"{name}{gap}{numbers % tuple(row.tolist())}\n".encode())


def write_pairs(path: Path, scored: Sequence[tuple[str, str, float]]) -> None:
    """Write each source, target and score, with tabs between them."""
    _check_writable((name for source, target, _ in scored for name in (source, target)), path)
    if path.suffix.lower() in (".csv", ".gz"):
        raise InputError(f"A dictionary is plain text with tabs, so name it {path.stem}.tsv.")
    lines = (f"{source}\t{target}\t{score:.4f}\n" for source, target, score in scored)
    with replacing(path) as draft:
        draft.write_bytes(_encoded("".join(lines)))


def _encoded(text: str) -> bytes:
    """A first name that begins with U+FEFF needs a byte-order mark, or it would pass for one."""
    return text.encode("utf-8-sig" if text.startswith("\ufeff") else "utf-8")


def _check_writable(names: Iterable[str], path: Path, also_barred: str = "") -> None:
    """Refuse a name that would not read back as it is."""
    if not path.parent.is_dir() or path.is_dir():
        raise InputError(f"Cannot write {path}. Name a file in a folder that exists.")
    barred = re.compile(f"[\t\r\n{also_barred}]|^ | $|^$")
    if (name := next(filter(barred.search, names), None)) is not None:
        cause = "where its white space would be read as a separator"
        raise InputError(f"The name {name!r} cannot be written to {path}, {cause}. Rename it.")
