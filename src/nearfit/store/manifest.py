"""A model's manifest. It names one data folder, so that replacing it replaces the whole model."""

import json
import re
import zlib
from pathlib import Path
from typing import Any

from nearfit.core.errors import StoreError
from nearfit.core.files import flush, patiently, replacing

FORMAT = 4
CHECKSUMS_FROM = 3  # the first format that has them
MANIFEST = "nearfit.json"
DRAFT_MANIFEST = re.compile(rf"\.draft-.*-{re.escape(MANIFEST)}")
DATA = re.compile(r"data-[0-9a-f]{8}")
RESCUE = "`nearfit export` can still write out its examples."


def _checksum(manifest: dict[str, Any]) -> int:
    return zlib.crc32("{format} {data} {clock}".format_map(manifest).encode())


def read_manifest(path: Path) -> dict[str, Any]:
    file = path / MANIFEST
    if not file.is_file():
        if (path / "map.json").is_file():
            raise StoreError(f"{path} is a map, not a model. Use `nearfit map` with it.")
        cause = f"it has no {MANIFEST}" if path.is_dir() else "there is no such folder"
        raise StoreError(f"{path} is not a nearfit model: {cause}. `nearfit fit` makes one.")
    try:
        manifest = json.loads(file.read_bytes())
        if manifest["format"] > FORMAT:
            raise StoreError(
                f"{file} has format {manifest['format']}, and this nearfit reads up to {FORMAT}. "
                f"Upgrade nearfit. {RESCUE}"
            )
        if manifest["format"] not in range(1, FORMAT + 1) or not DATA.fullmatch(manifest["data"]):
            raise ValueError
        older = manifest["format"] < CHECKSUMS_FROM and "checksum" not in manifest
        if not older and manifest["checksum"] != _checksum(manifest):
            raise ValueError
    except (ValueError, KeyError, TypeError, RecursionError):
        raise StoreError(f"{file} is damaged. Restore it from a backup. {RESCUE}") from None
    return manifest


def _write(file: Path, data: str, clock: int | None) -> None:
    manifest = {"data": data, "clock": clock, "format": FORMAT}
    manifest["checksum"] = _checksum(manifest)
    file.write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")


def publish(draft: Path, clock: int | None) -> None:
    """Make a draft data folder the model. The manifest's draft marks it as unfinished till then."""
    data = draft.with_name(draft.name.removeprefix("."))
    with replacing(draft.with_name(MANIFEST)) as file:
        _write(file, data.name, clock)
        patiently(lambda: draft.rename(data))
        flush(data.parent)


def raise_format(path: Path) -> None:
    if (manifest := read_manifest(path))["format"] < FORMAT:
        with replacing(path / MANIFEST) as file:
            _write(file, manifest["data"], manifest.get("clock"))
