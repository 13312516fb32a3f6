"""The map folder: a manifest that gives the format, and one file with all the rest.

Since one file holds the whole map, replacing that file is the whole of a save.
"""

import json
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from nearfit.core.errors import StoreError
from nearfit.core.files import replacing

FORMAT = 1
_MANIFEST, _DATA, _LOCK = "map.json", "map.safetensors", ".lock"
_NOTES = "notes"  # JSON in a tensor of bytes: millions of names would outgrow the file's header.


@dataclass(frozen=True)
class Contents:
    notes: dict[str, Any]
    arrays: dict[str, NDArray[Any]]


def _checksum(arrays: dict[str, NDArray[Any]]) -> dict[str, str]:
    total = 0
    for name, array in sorted(arrays.items()):
        total = zlib.crc32(f"{name} {array.dtype.name} {array.shape}".encode(), total)
        total = zlib.crc32(array.data, total)
    return {"checksum": str(total)}


def check_destination(folder: Path) -> None:
    """Refuse a place that holds anything but a map that this version could open."""
    if (folder / _MANIFEST).exists():
        _check_manifest(folder)
    elif folder.exists() and (
        not folder.is_dir() or any(not path.name.startswith(".") for path in folder.iterdir())
    ):
        raise StoreError(f"{folder} exists and is not a map. Name a new or empty folder.")


def write(folder: Path, contents: Contents) -> None:
    check_destination(folder)
    arrays = {name: np.ascontiguousarray(array) for name, array in contents.arrays.items()}
    arrays[_NOTES] = np.frombuffer(json.dumps(contents.notes).encode(), np.uint8)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / _LOCK):
            for stale in folder.glob(".tmp??????"):  # safetensors' own, from a killed save
                stale.unlink()
            with replacing(folder / _MANIFEST) as draft:
                draft.write_text(json.dumps({"kind": "map", "format": FORMAT}) + "\n")
            with replacing(folder / _DATA) as draft:
                save_file(arrays, draft, _checksum(arrays))
                draft.chmod((folder / _MANIFEST).stat().st_mode)  # safetensors ignores the umask.
    except (OSError, SafetensorError) as error:
        raise StoreError(f"Cannot write the map to {folder}: {error}") from error


def read(folder: Path) -> Contents:
    stamp(folder)
    try:
        with safe_open(folder / _DATA, "numpy") as file:
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if (stored := file.metadata()) and stored != _checksum(arrays):  # Older maps have none.
                raise ValueError("it fails its checksum")
        return Contents(json.loads(arrays.pop(_NOTES).tobytes()), arrays)
    except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
        raise damaged(folder, f"{_DATA}: {error}") from error


def stamp(folder: Path) -> tuple[int, ...]:
    """Give what changes whenever the map in a folder does."""
    _check_manifest(folder)
    if not (folder / _DATA).exists():
        raise damaged(folder, f"{_DATA} is missing, as after a save or a copy that was cut off")
    found = (folder / _DATA).stat()
    return found.st_ino, found.st_mtime_ns, found.st_size


def damaged(folder: Path, cause: str) -> StoreError:
    return StoreError(f"The map in {folder} is damaged ({cause}). Copy it again, or fit it again.")


def _check_manifest(folder: Path) -> None:
    if not (folder / _MANIFEST).is_file():
        fault = f"it has no {_MANIFEST}" if folder.exists() else "there is no such folder"
        raise StoreError(f"{folder} is not a map: {fault}. Make one with `nearfit map fit`.")
    try:
        manifest = json.loads((folder / _MANIFEST).read_bytes())
        if (version := manifest["format"]) == FORMAT and manifest["kind"] != "map":
            raise ValueError
    except (OSError, ValueError, KeyError, TypeError):
        raise StoreError(
            f"{folder / _MANIFEST} is not a map's manifest. Copy the map again, or fit it into a "
            "new folder."
        ) from None
    if version != FORMAT:
        raise StoreError(
            f"{folder / _MANIFEST} has format {version!r}, and this nearfit reads format {FORMAT}. "
            "Upgrade nearfit."
        )
