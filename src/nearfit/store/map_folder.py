"""The map folder: a manifest that gives the format, and one file with all the rest.

Since one file holds the whole map, replacing that file is the whole of a save.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from nearfit.errors import StoreError
from nearfit.store.files import replacing

FORMAT = 1
_MANIFEST, _DATA, _LOCK = "map.json", "map.safetensors", ".lock"
_NOTES = "notes"  # JSON in a tensor of bytes: millions of names would outgrow the file's header.


@dataclass(frozen=True)
class Contents:
    notes: dict[str, Any]
    arrays: dict[str, NDArray[Any]]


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
            for pattern in (".draft-*", ".tmp??????"):  # Ours and safetensors', from a killed save.
                for stale in folder.glob(pattern):
                    stale.unlink()
            with replacing(folder / _MANIFEST) as draft:
                draft.write_text(json.dumps({"kind": "map", "format": FORMAT}) + "\n")
            with replacing(folder / _DATA) as draft:
                save_file(arrays, draft)
                draft.chmod((folder / _MANIFEST).stat().st_mode)  # safetensors ignores the umask.
    except (OSError, SafetensorError) as error:
        raise StoreError(f"Cannot write the map to {folder}: {error}") from error


def read(folder: Path) -> Contents:
    _check_manifest(folder)
    if not (folder / _DATA).exists():
        raise damaged(folder, f"{_DATA} is missing, as after a save or a copy that was cut off")
    try:
        with safe_open(folder / _DATA, "numpy") as file:
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        return Contents(json.loads(arrays.pop(_NOTES).tobytes()), arrays)
    except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
        raise damaged(folder, f"{_DATA}: {error}") from error


def damaged(folder: Path, cause: str) -> StoreError:
    return StoreError(f"The map in {folder} is damaged ({cause}). Copy it again, or fit it again.")


def _check_manifest(folder: Path) -> None:
    if not (folder / _MANIFEST).is_file():
        fault = f"it has no {_MANIFEST}" if folder.exists() else "there is no such folder"
        raise StoreError(f"{folder} is not a map: {fault}. Make one with `nearfit map fit`.")
    try:
        version = json.loads((folder / _MANIFEST).read_bytes())["format"]
    except (OSError, ValueError, KeyError, TypeError):
        raise StoreError(
            f"{folder / _MANIFEST} is not a map's manifest. Copy the map again, or fit it into a "
            "new folder."
        ) from None
    if version != FORMAT:
        raise StoreError(
            f"The map in {folder} has format {version!r}, and this nearfit reads format {FORMAT}. "
            "Upgrade nearfit."
        )
