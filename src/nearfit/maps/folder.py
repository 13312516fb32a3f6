"""The map folder: a manifest that gives the format, and one file with all the rest.

Since one file holds the whole map, replacing that file is the whole of a save.
"""

import json
import zlib
from dataclasses import asdict
from pathlib import Path

import numpy as np
from filelock import FileLock
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from nearfit.core.arrays import Weights
from nearfit.core.errors import StoreError
from nearfit.core.files import replacing
from nearfit.maps.fitted import FittedMap
from nearfit.maps.ranker import Ranker
from nearfit.maps.settings import Settings
from nearfit.maps.space import Space

FORMAT = 1
_MANIFEST, _DATA, _LOCK = "map.json", "map.safetensors", ".lock"
_NOTES = "notes"  # JSON in a tensor of bytes: millions of names would outgrow the file's header.


def _checksum(arrays: Weights) -> dict[str, str]:
    total = 0
    for name, array in sorted(arrays.items()):
        total = zlib.crc32(f"{name} {array.dtype.name} {array.shape}".encode(), total)
        total = zlib.crc32(array.data, total)
    return {"checksum": str(total)}


def _to_arrays(fitted: FittedMap) -> Weights:
    """These names and their meanings are the saved format."""
    ranker = fitted.ranker
    notes = {
        "settings": asdict(fitted.settings),
        "sources": list(ranker.source.names),
        "labels": list(ranker.labels.names),
    }
    arrays = {
        "sources": ranker.source.rows,
        "labels": ranker.labels.rows,
        "pairs": ranker.pairs.astype(np.int64),
        "matrix": ranker.matrix,
        "centre": fitted.centre,
        _NOTES: np.frombuffer(json.dumps(notes).encode(), np.uint8),
    }
    return {name: np.ascontiguousarray(array) for name, array in arrays.items()}


def _from_arrays(arrays: Weights) -> FittedMap:
    notes = json.loads(arrays[_NOTES].tobytes())
    source, labels = (Space(notes[side], arrays[side]) for side in ("sources", "labels"))
    pairs, matrix, centre = arrays["pairs"].astype(np.intp), arrays["matrix"], arrays["centre"]
    sizes, (width, shared) = (len(source.names), len(labels.names)), matrix.shape
    shapes = source.rows.shape, labels.rows.shape, centre.shape, pairs.shape[1:]
    if shapes != ((sizes[0], width), (sizes[1], shared), (width,), (2,)):
        raise ValueError("its arrays differ in size")
    if pairs.min() < 0 or (pairs >= sizes).any():
        raise ValueError("a pair names a row that it lacks")
    return FittedMap(Ranker(source, labels, pairs, matrix), Settings(**notes["settings"]), centre)


def is_map(folder: Path) -> bool:
    return (folder / _MANIFEST).exists()


def check_destination(folder: Path) -> None:
    """Refuse a place that holds anything but a map that this version could open."""
    if is_map(folder):
        _check_manifest(folder)
    elif folder.exists() and (
        not folder.is_dir() or any(not path.name.startswith(".") for path in folder.iterdir())
    ):
        raise StoreError(f"{folder} exists and is not a map. Name a new or empty folder.")


def write(folder: Path, fitted: FittedMap) -> None:
    check_destination(folder)
    arrays = _to_arrays(fitted)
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


def read(folder: Path) -> FittedMap:
    stamp(folder)
    try:
        with safe_open(folder / _DATA, "numpy") as file:
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if (stored := file.metadata()) and stored != _checksum(arrays):  # Older maps have none.
                raise ValueError("it fails its checksum")
        return _from_arrays(arrays)
    except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
        raise _damaged(folder, f"{_DATA}: {error}") from error


def stamp(folder: Path) -> tuple[int, ...]:
    """Give what changes whenever the map in a folder does."""
    _check_manifest(folder)
    if not (folder / _DATA).exists():
        raise _damaged(folder, f"{_DATA} is missing, as after a save or a copy that was cut off")
    status = (folder / _DATA).stat()
    return status.st_ino, status.st_mtime_ns, status.st_size


def _damaged(folder: Path, cause: str) -> StoreError:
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
