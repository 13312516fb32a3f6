"""Pictures: from paths, bytes, data URLs and Pillow images."""

import base64
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from nearfit.core.errors import InputError
from nearfit.core.limits import MAX_IMAGE_BYTES
from nearfit.core.pictures import check_picture, encode_picture
from nearfit.core.records import Picture
from nearfit.formats.readers.cells import as_string
from nearfit.formats.readers.table import Fault, brief

SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".gif", ".bmp", ".tif", ".tiff", ".webp", ".avif")


def is_image(value: object) -> bool:
    """Say whether a value can only be meant as an image."""
    if isinstance(value, Mapping):
        return "bytes" in value
    return isinstance(value, Picture | bytes | bytearray | os.PathLike) or hasattr(value, "getexif")


def names_image(value: object) -> bool:
    name = value.strip().lower() if isinstance(value, str) else ""
    return name.startswith("data:image/") or name.endswith(SUFFIXES)


def read_picture(value: object, folder: Path | None) -> Picture:
    """Give a picture that is known to decode. With no folder, no path is opened."""
    try:
        picture = _picture(value, folder)
        check_size(picture.name, len(picture.data))
        check_picture(picture)
    except InputError as error:
        raise Fault(*error.args) from error
    return picture


def check_size(name: str, size: int) -> None:
    if size > MAX_IMAGE_BYTES:
        raise Fault(f"{name} passes the limit of {MAX_IMAGE_BYTES:,} bytes. Make it smaller.")


def data_url(picture: Picture) -> str:
    return "data:application/octet-stream;base64," + base64.b64encode(picture.data).decode()


def _picture(value: object, folder: Path | None) -> Picture:
    if isinstance(value, Picture):
        return value
    if isinstance(value, Mapping) and "bytes" in value:  # as in Hugging Face data sets
        picture = _picture(value["bytes"] or value.get("path"), folder)
        return Picture(as_string(value.get("path"), "the name") or picture.name, picture.data)
    if isinstance(value, bytes | bytearray):
        return Picture("image", bytes(value))
    if isinstance(value, str) and value.startswith("data:"):
        try:
            return Picture("image", base64.b64decode(value.split(";base64,", 1)[1], validate=True))
        except (IndexError, ValueError):
            raise Fault("the image's data URL is not valid base64. Encode it again.") from None
    if hasattr(value, "getexif") or (isinstance(value, np.ndarray) and value.dtype == np.uint8):
        return encode_picture(value)
    if folder is None:
        raise Fault(f"{brief(value)} is not an image. Send it as data:image/png;base64,DATA.")
    if not isinstance(value, str | os.PathLike) or not str(value).strip():
        raise Fault(f"{brief(value)} is not an image. Give a path, bytes or a Pillow image.")
    return _load(as_string(os.fspath(value), "the path").strip(), folder)


def _load(name: str, folder: Path) -> Picture:
    try:
        for path in (folder / name, Path(name), folder / name.replace("\\", "/")):
            if path.is_file():
                check_size(name, path.stat().st_size)
                return Picture(name, path.read_bytes())
    except OSError as error:
        raise Fault(f"the image {brief(name)} cannot be read: {error.strerror}.") from None
    advice = f"Give a path that is absolute or starts from {folder.resolve()}"
    raise Fault(f"there is no image file {brief(name)}. {advice}; URLs are not fetched.")
