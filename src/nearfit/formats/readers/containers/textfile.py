"""Lines of text from a file, a gzipped file or standard input; the names in an archive."""

import gzip
import io
import os
import stat
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any
from weakref import finalize

from nearfit.core.errors import InputError
from nearfit.core.limits import MAX_LINE_CHARACTERS, MAX_UNPACKED_BYTES
from nearfit.formats.readers.cells import SURROGATE
from nearfit.formats.readers.table import check_unpacked, damaged

_HEAD_CHARACTERS = 1_000_000
_NAME_IT = "name the encoding, such as --encoding cp1252 or --encoding utf-16"


class TextFile:
    """A file whose lines can be read from the start any number of times."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path, self.name, self.encoding = path, str(path), encoding
        self.packed = path.suffix.lower() == ".gz"
        if self.packed:  # Measured first, since rows read before a refusal would fill the memory.
            with damaged(self.name, "a gzip file"), gzip.open(path) as stream:
                check_unpacked(self.name, stream.seek(MAX_UNPACKED_BYTES + 1))

    def lines(self, *, last: bool = False) -> Iterator[str]:
        """Yield each line with its line ending. `last` promises that no other pass follows."""
        with gzip.open(self.path) if self.packed else self.path.open("rb") as stream:
            yield from decoded(stream, self.name, self.encoding)

    def placed(self) -> Iterator[tuple[str, str]]:
        """Make the last pass: give each line's place, and the line without its ending."""
        for number, line in enumerate(self.lines(last=True), 1):
            yield self.place(number), line.rstrip("\r\n")

    def head(self, count: int) -> list[str]:
        """Give the lines up to the `count`th that is not blank; fewer if they are very long."""
        lines, size = [], 0
        for line in self.lines():
            lines.append(line)
            size += len(line)
            count -= not line.isspace()
            if not count or size > _HEAD_CHARACTERS:
                break
        return lines

    def place(self, line: int) -> str:
        return f"{self.name}, line {line}"


class Pipe(TextFile):
    """A stream that cannot be rewound, so what is read ahead is kept in a temporary file."""

    def __init__(self, stream: IO[bytes], name: str, encoding: str | None) -> None:
        super().__init__(Path(), encoding)
        self.name = name
        self._unread = decoded(stream, name, encoding)
        self._read = SpooledTemporaryFile(1 << 20, "w+", encoding="utf-8", newline="")  # noqa: SIM115
        finalize(self, self._read.close)

    def lines(self, *, last: bool = False) -> Iterator[str]:
        self._read.seek(0)
        yield from iter(self._read.readline, "")
        for line in self._unread:
            if not last:
                self._read.write(line)
            yield line


def decoded(stream: Any, name: Any, encoding: str | None, remedy: str = _NAME_IT) -> Iterator[str]:
    # Bad bytes become surrogates, so that the message can name their line.
    text = io.TextIOWrapper(stream, encoding or "utf-8", errors="surrogateescape", newline="")
    number = 1
    try:
        while line := text.readline(MAX_LINE_CHARACTERS + 1):
            if len(line) > MAX_LINE_CHARACTERS:
                limit = f"is longer than the limit of {MAX_LINE_CHARACTERS:,} characters"
                raise InputError(f"{name}, line {number} {limit}. Put one example on each line.")
            if "\0" in line or (not line.isascii() and SURROGATE.search(line)):
                raise UnicodeError
            yield line.removeprefix("\ufeff") if number == 1 else line
            number += 1
    except UnicodeError:
        cause = f"is not {text.encoding.upper()} text, or holds a NUL"
        raise InputError(f"{name}, line {number} {cause}. Save it as UTF-8, or {remedy}.") from None
    finally:
        if not text.closed:
            text.detach()  # The stream is its opener's to close.


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}: {cause}. Check the path and the file.") from None


def members(path: Path, what: str) -> set[str]:
    """Name the files in a folder, or in an archive that is not too large to unpack."""
    if path.is_dir():  # Unlike rglob alone, this follows a label's folder that is a link.
        paths = (entry for top in path.iterdir() for entry in (top, *top.rglob("*")))
        return {entry.relative_to(path).as_posix() for entry in paths if entry.is_file()}
    with damaged(path, what), zipfile.ZipFile(path) as archive:
        # zipfile never unpacks more than the size that a member declares.
        check_unpacked(path, sum(member.file_size for member in archive.infolist()))
        return {member.filename for member in archive.infolist() if not member.is_dir()}


def is_pipe(name: str) -> bool:
    """Say whether reading may have to wait for a writer, as with a pipe or a terminal."""
    with suppress(OSError):
        mode = (os.fstat(sys.stdin.fileno()) if name == "-" else Path(name).stat()).st_mode
        return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))
    return False


def open_text(path: Path, encoding: str | None) -> TextFile:
    # Pipes are unbuffered: a thread that waits on a buffer holds its lock, which breaks the exit.
    if str(path) == "-":
        return Pipe(getattr(sys.stdin.buffer, "raw", sys.stdin.buffer), "standard input", encoding)
    if path.is_file():
        return TextFile(path, encoding)
    stream = path.open("rb", buffering=0)  # a named pipe, as from the shell's <(command)
    finalize(pipe := Pipe(stream, str(path), encoding), stream.close)
    return pipe
