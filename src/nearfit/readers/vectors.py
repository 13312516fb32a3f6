"""Named vectors: word2vec and fastText text, word2vec binary, and .npy with a word list."""

import gzip
import io
import logging
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, filterfalse, islice
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearfit.errors import InputError
from nearfit.store.files import replacing

log = logging.getLogger("nearfit")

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
_NOT_TEXT = re.compile(r"[\x00-\x08\udc80-\udcff]")
_FASTTEXT_MODEL = (793712314).to_bytes(4, "little")
_WORD_LISTS = (".words.txt", ".words", ".vocab", ".txt")


@dataclass(frozen=True)
class NamedRows:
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
        lists = [path.with_suffix(suffix) for suffix in _WORD_LISTS]
        words = next(filter(Path.is_file, lists), None if numbered else lists[0])
        return _join(words, path, role, limit)
    if isinstance(given, tuple) and len(given) == 2 and _are_names(given[0]):
        return _join(given[0], given[1], role, limit)
    if numbered:
        return _join(None, given, role, limit)
    raise InputError(f"Give {role} as a file, as (names, rows), or as a dict of vectors by name.")


def _are_names(value: Any) -> bool:
    if isinstance(value, str | os.PathLike):
        return True
    return isinstance(value, Iterable) and all(isinstance(name, str) for name in value)


def _join(words: Any, array: Any, role: str, limit: int | None) -> NamedRows:
    origin = str(array) if isinstance(array, str | os.PathLike) else role
    rows = _matrix(array, origin)
    if isinstance(words, str | os.PathLike):
        names, list_name = _word_list(Path(words), origin), str(words)
    else:
        names = list(map(str, range(1, len(rows) + 1) if words is None else words))
        list_name = "the list of names"
    if len(names) != len(rows):
        raise InputError(
            f"There are {len(rows):,} rows in {origin}, but {len(names):,} names in {list_name}. "
            "Give one name for each row, in the same order."
        )
    names, rows = names[:limit], rows[:limit]
    _check_finite(rows, lambda row: f"{origin}, row {row + 1} ({names[row]!r})")
    return NamedRows(origin, names, rows)


def _matrix(array: Any, origin: str) -> NDArray[Any]:
    is_file = isinstance(array, str | os.PathLike)
    try:
        rows = np.lib.format.open_memmap(array, mode="r") if is_file else np.asarray(array)
    except (ValueError, OSError) as error:
        wanted = "a .npy file of numbers" if is_file else "rows of equal width"
        raise InputError(f"Cannot read {origin} as {wanted}: {error}") from None
    if rows.ndim != 2 or not rows.size or rows.dtype.kind not in "fiub":
        raise InputError(
            f"Found an array of shape {rows.shape} and type {rows.dtype} in {origin}. "
            "Give numbers, with one vector in each row."
        )
    return rows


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
            raise InputError(
                f"{place(start + int(finite.argmin()))} holds NaN or an infinite value. "
                "Mend or remove that vector."
            )


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with io.BufferedReader(io.FileIO(path), _HEAD) as stream:
            packed = stream.peek(2).startswith(b"\x1f\x8b")
            yield io.BufferedReader(gzip.GzipFile(fileobj=stream), _HEAD) if packed else stream
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', 0) or error}.") from None


def _lines(stream: io.BufferedReader, path: Path) -> Iterator[tuple[int, str]]:
    """The numbers and trimmed text of the lines that are not blank."""
    text = io.TextIOWrapper(stream, "utf-8-sig", errors="surrogateescape")
    with text:
        for number, line in enumerate(text, 1):
            if "\0" in line or (not line.isascii() and _NOT_TEXT.search(line)):
                raise InputError(
                    f"{path}, line {number} is not UTF-8 text. Save the file as UTF-8; vectors "
                    "may also be in word2vec's binary format or in a .npy file."
                )
            if line := line.strip(" \t\n"):
                yield number, line


def _read_file(path: Path, limit: int | None) -> NamedRows:
    with _opened(path) as stream:
        head = stream.peek(_HEAD)
        if head.startswith(_FASTTEXT_MODEL):
            raise InputError(f"{path} is a whole fastText model. Give its .vec file instead.")
        read = _binary if _is_binary(head) else _text
        blocks = list(read(stream, path, limit))
    if not blocks:
        raise InputError(f"{path} holds no vectors. Write a word and its numbers on each line.")
    names = [name for block_names, _ in blocks for name in block_names]
    return NamedRows(str(path), names, np.concatenate([rows for _, rows in blocks]))


def _is_binary(head: bytes) -> bool:
    first, _, rest = head.decode(errors="surrogateescape").partition("\n")
    header, fields = _HEADER.fullmatch(first), rest.partition("\n")[0].split()
    if not header or (len(fields) > 2 and all(map(_is_number, fields[-2:]))):
        return False
    return bool(_NOT_TEXT.search(rest[: 4 * int(header[2]) + 100]))


def _binary(stream: io.BufferedReader, path: Path, limit: int | None) -> Iterator[Block]:
    count, width = map(int, stream.readline().split())
    wanted = min(count, limit or count)
    for start in range(0, wanted, _BLOCK):
        names, data = [], []
        for number in range(start + 1, min(start + _BLOCK, wanted) + 1):
            word = bytes(islice((b[0] for b in iter(lambda: stream.read(1) or b" ", b" ")), _HEAD))
            # word2vec cuts long words at a byte, even inside a character.
            names.append(word.lstrip(b"\n").decode(errors="replace"))
            data.append(stream.read(4 * width))
            if len(data[-1]) < 4 * width or not width:
                raise InputError(
                    f"{path} ends in vector {number:,}, but its header promises {count:,} of "
                    f"width {width}. Copy or download the file again."
                )
        rows = np.frombuffer(b"".join(data), "<f4").reshape(len(names), width)
        _check_finite(rows, lambda row: f"{path}, vector {start + row + 1} ({names[row]!r})")  # noqa: B023
        yield names, rows
    if wanted == count and stream.read(_HEAD).strip():
        raise InputError(
            f"{path} goes on after the {count:,} vectors of width {width} that its header "
            "promises. Mend the header, and check that the values are 32-bit floats."
        )


def _text(stream: io.BufferedReader, path: Path, limit: int | None) -> Iterator[Block]:
    lines = _lines(stream, path)
    first = next(lines, None)
    if first is None:
        return
    if header := _HEADER.fullmatch(first[1]):
        width = int(header[2])
    else:
        width, lines = len(_split(first[1])[1]), chain([first], lines)
    if not width:
        raise InputError(
            f"{path}, line {first[0]} is neither a header (count and width) nor a word followed "
            f"by numbers with spaces between them: {first[1][:60]!r}."
        )
    lines, count = islice(lines, limit), 0
    while block := list(islice(lines, _BLOCK)):
        count += len(block)
        yield _parse(block, width, path, first[0])
    if header and count and count not in (int(header[1]), limit):
        log.warning(f"{path} holds {count:,} vectors, but its header says {int(header[1]):,}.")


def _parse(block: list[tuple[int, str]], width: int, path: Path, width_line: int) -> Block:
    try:  # The usual block, of one-word names and single spaces, is parsed at once.
        names, numbers = map(list, zip(*(line.split(" ", 1) for _, line in block), strict=True))
        rows = np.loadtxt(numbers, np.float32, comments=None, delimiter=" ", ndmin=2)
        usual = rows.shape == (len(block), width) and not any("\t" in line for _, line in block)
    except ValueError:
        usual = False
    if not usual:
        names, values = map(list, zip(*(_split(line) for _, line in block), strict=True))
        for (number, line), found in zip(block, values, strict=True):
            if (odd := next(filterfalse(_is_number, found), None)) is not None:
                raise InputError(
                    f"{path}, line {number} has {odd[:30]!r} where a number belongs. Write plain "
                    "numbers such as -0.25 after the name, with no quotes and no column titles."
                )
            if len(found) != width:
                raise InputError(
                    f"{path}, line {number} ({line[:30]!r}) ends in {len(found)} numbers, but "
                    f"line {width_line} sets the width at {width}. Mend or remove the line; "
                    "after a name that ends in a number, put a tab."
                )
        with np.errstate(over="ignore"):
            rows = np.array(values, np.float32)
    _check_finite(rows, lambda row: f"{path}, line {block[row][0]} ({names[row]!r})")
    return names, rows


def _split(line: str) -> tuple[str, list[str]]:
    """A name and the values after it. The name ends at a tab, or else where the numbers begin."""
    name, tab, rest = line.partition("\t")
    if tab:
        return name.rstrip(" "), _GAP.split(rest.strip(" \t"))
    fields = _GAP.split(line)
    start = len(fields)
    while start > 1 and _is_number(fields[start - 1]):
        start -= 1
    return " ".join(fields[:start]), fields[start:]


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return text.isascii() and "_" not in text


def write_vectors(path: Path, names: Sequence[str], rows: NDArray[np.floating]) -> None:
    """Write word2vec text, or by the file's ending word2vec binary or .npy with a word list."""
    suffix = path.suffix.lower()
    check_writable(names, path, " " if suffix == ".bin" else "")
    if suffix == ".npy":
        with replacing(path) as draft, replacing(path.with_suffix(_WORD_LISTS[0])) as words:
            with draft.open("wb") as file:
                np.save(file, rows)
            words.write_bytes("".join(f"{name}\n" for name in names).encode())
        return
    numbers = " ".join(["%.9g"] * rows.shape[1])  # Nine digits give a float32 back exactly.
    opener: Any = gzip.open if suffix == ".gz" else open
    with replacing(path) as draft, opener(draft, "wb") as file:
        file.write(f"{len(names)} {rows.shape[1]}\n".encode())
        for name, row in zip(names, rows, strict=True):
            if suffix == ".bin":
                file.write(f"{name} ".encode() + row.astype("<f4").tobytes() + b"\n")
            else:
                gap = " " if _split(name) == (name, []) else "\t"
                file.write(f"{name}{gap}{numbers % tuple(row.tolist())}\n".encode())


def check_writable(names: Iterable[str], path: Path, also_barred: str = "") -> None:
    """Refuse a name that would not read back as it is."""
    if not path.parent.is_dir() or path.is_dir():
        raise InputError(f"Cannot write {path}. Name a file in a folder that exists.")
    barred = re.compile(f"[\t\r\n{also_barred}]|^ | $|^$")
    if (name := next(filter(barred.search, names), None)) is not None:
        raise InputError(
            f"The name {name!r} cannot be written to {path}, where its white space would be read "
            "as a separator. Rename it; a text file can hold spaces within a name."
        )
