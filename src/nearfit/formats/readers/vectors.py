"""Named vectors: word2vec and fastText text, word2vec binary, and .npy with a word list."""

import gzip
import io
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, filterfalse, islice
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearfit.core.errors import InputError
from nearfit.formats.readers.cells import FLOATS, as_float32
from nearfit.formats.readers.containers.textfile import decoded, reading
from nearfit.formats.readers.table import damaged, log

File: TypeAlias = str | os.PathLike[str]
# A file, names with their rows (either may be a file), or a vector for each name.
Vectors: TypeAlias = (
    File | tuple[File | Sequence[str], File | ArrayLike] | Mapping[str, ArrayLike] | NDArray[Any]
)
Block: TypeAlias = tuple[list[str], NDArray[np.float32]]

_BLOCK = 4096
_HEAD = 1 << 20
_HEADER = re.compile(r"[ \t]*([0-9]{1,18})[ \t]+([0-9]{1,9})[ \t\r]*\n?")
# Not str.split: a no-break space is a word in fastText's files.
_GAP = re.compile(r"[ \t]+")
_NUMBER = re.compile(r"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.I | re.A)
_NOT_TEXT = re.compile(r"[\x00-\x08\udc80-\udcff]")
_FASTTEXT_MODEL = (793712314).to_bytes(4, "little")
WORD_LISTS = (".words.txt", ".words", ".vocab", ".txt")


class NamedRows(NamedTuple):
    origin: str  # For messages.
    names: list[str]
    rows: NDArray[Any]  # Finite numbers. The caller's own array, if one was given.


def read_vectors(
    given: Vectors, role: str, limit: int | None = None, *, numbered: bool = False
) -> NamedRows:
    """Read the first `limit` vectors. With `numbered`, rows without names get 1, 2, and so on."""
    if isinstance(given, Mapping):
        given = (list(given), list(given.values()))  # type: ignore[assignment]
    if isinstance(given, str | os.PathLike):
        path = Path(given)
        if path.suffix.lower() != ".npy":
            return _read_file(path, limit)
        lists = [path.with_suffix(suffix) for suffix in WORD_LISTS]
        words = next(filter(Path.is_file, lists), None if numbered else lists[0])
        return _join(words, path, role, limit)
    names = given[0] if isinstance(given, tuple) and len(given) == 2 else None
    listed = isinstance(names, Iterable) and all(isinstance(name, str) for name in names)
    if listed or isinstance(names, os.PathLike):
        return _join(names, given[1], role, limit)  # type: ignore[index]
    if numbered:
        return _join(None, given, role, limit)
    raise InputError(f"Give {role} as a file, as (names, rows), or as a dict of vectors by name.")


def _join(words: Any, array: Any, role: str, limit: int | None) -> NamedRows:
    origin = str(array) if (is_file := isinstance(array, str | os.PathLike)) else role
    with damaged(origin, "saved as a .npy file of numbers" if is_file else "rows of equal width"):
        rows = np.lib.format.open_memmap(array, mode="r") if is_file else np.asarray(array)
    if rows.ndim != 2 or not rows.size or rows.dtype.kind not in "fiub":
        cause = f"an array of shape {rows.shape} and type {rows.dtype} in {origin}"
        raise InputError(f"Found {cause}. Give numbers, with one vector in each row.")
    if isinstance(words, str | os.PathLike):
        names, list_name = _word_list(Path(words), origin), str(words)
    else:
        names = list(map(str, range(1, len(rows) + 1) if words is None else words))
        list_name = "the list of names"
    if len(names) != len(rows):
        cause = f"{len(rows):,} rows in {origin}, but {len(names):,} names in {list_name}"
        raise InputError(f"There are {cause}. Give one name for each row, in the same order.")
    names, rows = names[:limit], rows[:limit]
    _check_finite(rows, lambda row: f"{origin}, row {row + 1} ({names[row]!r})")
    return NamedRows(origin, names, rows)


def _word_list(path: Path, origin: str) -> list[str]:
    if not path.exists():
        raise InputError(f"{origin} needs a list of its words, one a line. Save that as {path}.")
    with _opened(path) as stream:
        lines = list(_lines(stream, path))
    for row, (number, _) in enumerate(lines, 1):
        if row != number:
            raise InputError(f"{path}, line {row} is blank. Give every row of {origin} a name.")
    return [word for _, word in lines]


def _check_finite(rows: NDArray[Any], place: Callable[[int], str]) -> None:
    for start in range(0, len(rows), _BLOCK):
        finite = np.isfinite(rows[start : start + _BLOCK]).all(axis=1)
        if not finite.all():
            where = place(start + int(finite.argmin()))
            raise InputError(f"{where} holds NaN or an infinite or tiny value. Give {FLOATS}.")


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with reading(path), io.BufferedReader(io.FileIO(path), _HEAD) as stream:
        packed = stream.peek(2).startswith(b"\x1f\x8b")
        yield io.BufferedReader(gzip.GzipFile(fileobj=stream), _HEAD) if packed else stream


def _lines(stream: io.BufferedReader, path: Path) -> Iterator[tuple[int, str]]:
    """The numbers and trimmed text of the lines that are not blank."""
    lines = decoded(stream, path, None, "give word2vec's binary format or a .npy file")
    return ((n, text) for n, line in enumerate(lines, 1) if (text := line.strip(" \t\r\n")))


def _read_file(path: Path, limit: int | None) -> NamedRows:
    with _opened(path) as stream:
        if (head := stream.peek(_HEAD)).startswith(_FASTTEXT_MODEL):
            raise InputError(f"{path} is a whole fastText model. Give its .vec file instead.")
        blocks = [_binary(stream, path, limit)] if _is_binary(head) else _text(stream, path, limit)
    if not (names := [name for block, _ in blocks for name in block]):
        raise InputError(f"{path} holds no vectors. Write a word and its numbers on each line.")
    return NamedRows(str(path), names, np.concatenate([rows for _, rows in blocks]))


def _is_binary(head: bytes) -> bool:
    first, _, rest = head.decode(errors="surrogateescape").partition("\n")
    header, fields = _HEADER.fullmatch(first), rest.partition("\n")[0].split()
    if not header or (len(fields) > 2 and all(map(_NUMBER.fullmatch, fields[-2:]))):
        return False
    return bool(_NOT_TEXT.search(rest[: 4 * int(header[2]) + 100]))


def _binary(stream: io.BufferedReader, path: Path, limit: int | None) -> Block:
    count, width = map(int, stream.readline().split())
    names, data, promised = [], bytearray(), f"the {count:,} vectors of width {width} in its header"
    for number in range(1, min(count, limit or count) + 1):
        word = bytes(islice((b[0] for b in iter(lambda: stream.read(1) or b" ", b" ")), _HEAD))
        # word2vec cuts long words at a byte, even inside a character.
        names.append(word.lstrip(b"\n").decode(errors="replace"))
        data += stream.read(4 * width)
        if len(data) < 4 * width * number or not width:
            raise InputError(f"{path} ends in vector {number:,} of {promised}. Copy it again.")
    if len(names) == count and stream.read(_HEAD).strip():
        raise InputError(f"{path} goes on after {promised}. Mend that, or save 32-bit floats.")
    rows = np.frombuffer(data, "<f4").reshape(len(names), width)
    _check_finite(rows, lambda row: f"{path}, vector {row + 1} ({names[row]!r})")
    return names, rows


def _text(stream: io.BufferedReader, path: Path, limit: int | None) -> list[Block]:
    if (first := next(lines := _lines(stream, path), None)) is None:
        return []
    header = _HEADER.fullmatch(first[1])
    if not (width := int(header[2]) if header else len(split_line(first[1])[1])):
        raise InputError(
            f"{path}, line {first[0]} is neither a header (count and width) nor a word followed "
            f"by numbers with spaces between them: {first[1][:60]!r}."
        )
    lines = islice(lines if header else chain([first], lines), limit)
    parts = iter(lambda: list(islice(lines, _BLOCK)), [])
    blocks = [_parse(part, width, path, first[0]) for part in parts]
    if header and (count := sum(len(rows) for _, rows in blocks)) not in (0, int(header[1]), limit):
        log.warning(f"{path} holds {count:,} vectors, but its header says {int(header[1]):,}.")
    return blocks


def _parse(block: list[tuple[int, str]], width: int, path: Path, width_line: int) -> Block:
    parsed = False
    with suppress(ValueError):  # One-word names and single spaces are parsed all at once.
        names, numbers = map(list, zip(*(line.split(" ", 1) for _, line in block), strict=True))
        rows = as_float32(np.loadtxt(numbers, comments=None, delimiter=" ", ndmin=2))
        parsed = rows.shape == (len(block), width) and not any("\t" in line for _, line in block)
    if not parsed:
        names, values = map(list, zip(*(split_line(line) for _, line in block), strict=True))
        for (number, line), fields in zip(block, values, strict=True):
            if (odd := next(filterfalse(_NUMBER.fullmatch, fields), None)) is not None:
                raise InputError(
                    f"{path}, line {number} has {odd[:30]!r} where a number belongs. Write plain "
                    "numbers such as -0.25 after the name, with no quotes and no column titles."
                )
            if len(fields) != width:
                raise InputError(
                    f"{path}, line {number} ({line[:30]!r}) ends in {len(fields)} numbers, but "
                    f"line {width_line} sets the width at {width}. Mend or remove the line; "
                    "after a name that ends in a number, put a tab."
                )
        rows = as_float32(values)
    _check_finite(rows, lambda row: f"{path}, line {block[row][0]} ({names[row]!r})")
    return names, rows


def split_line(line: str) -> tuple[str, list[str]]:
    """A name and the values after it. The name ends at a tab, or else where the numbers begin."""
    name, tab, rest = line.partition("\t")
    if tab:
        return name.rstrip(" "), _GAP.split(rest.strip(" \t"))
    fields = _GAP.split(line)
    start = len(fields)
    while start > 1 and _NUMBER.fullmatch(fields[start - 1]):
        start -= 1
    return " ".join(fields[:start]), fields[start:]
