"""Pictures: from paths, bytes, data URLs and Pillow images, and back to pixels."""

import base64
import io
import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nearfit.errors import require
from nearfit.limits import MAX_IMAGE_BYTES, MAX_PIXELS
from nearfit.readers.cells import as_string
from nearfit.readers.table import Fault, at, brief
from nearfit.records import Picture

if TYPE_CHECKING:
    from PIL.Image import Image

SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".gif", ".bmp", ".tif", ".tiff", ".webp", ".avif")
# Pillow knows more formats, but hands some of them to other programs.
_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "AVIF")
_TOO_MANY_PIXELS = f"has more than the limit of {MAX_PIXELS:,} pixels. Scale it down."


def open_picture(picture: Picture) -> "Image":
    """Decode a picture as RGB, upright, with white behind whatever is transparent."""
    pillow = _pillow()
    with at("image"), _opened(picture) as opened:
        image = require("PIL.ImageOps", "images", "Reading images").exif_transpose(opened)
        if image.mode.startswith("I;16"):  # Pillow would clip 16 bits to 8, not scale them.
            image = pillow.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        if image.has_transparency_data:
            white = pillow.new("RGBA", image.size, "white")
            image = pillow.alpha_composite(white, image.convert("RGBA"))
        return image.convert("RGB")


def is_image(value: Any) -> bool:
    """Say whether a value can only be meant as an image."""
    if isinstance(value, Mapping):
        return "bytes" in value
    return isinstance(value, Picture | bytes | bytearray | os.PathLike) or hasattr(value, "getexif")


def names_image(value: Any) -> bool:
    return isinstance(value, str) and (
        value.startswith("data:image/") or value.strip().lower().endswith(SUFFIXES)
    )


def read_picture(value: Any, folder: Path | None) -> Picture:
    """Give a picture that is known to decode. With no folder, no path is opened."""
    picture = _picture(value, folder)
    check_size(picture.name, len(picture.data))
    with _opened(picture) as image:
        image.draft(None, (64, 64))  # A JPEG is still read to its end, but much faster.
        image.load()
    return picture


def check_size(name: str, size: int) -> None:
    if size > MAX_IMAGE_BYTES:
        raise Fault(f"{name} is larger than the limit of {MAX_IMAGE_BYTES:,} bytes. Scale it down.")


def data_url(picture: Picture) -> str:
    return "data:application/octet-stream;base64," + base64.b64encode(picture.data).decode()


def _picture(value: Any, folder: Path | None) -> Picture:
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
        return _encode(value)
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
    raise Fault(
        f"there is no image file {brief(name)}. Give a path that is absolute or starts from "
        f"{folder.resolve()}; URLs are not fetched."
    )


def _encode(value: Any) -> Picture:
    name = str(getattr(value, "filename", "") or "image")
    with _decoding(name):
        image = _pillow().fromarray(value) if isinstance(value, np.ndarray) else value
        _check_pixels(name, image)
        exif, buffer = image.getexif(), io.BytesIO()
        if image.mode not in ("1", "L", "LA", "P", "I;16", "RGB", "RGBA"):
            image = image.convert("RGB")
        image.save(buffer, "PNG", exif=exif)
    return Picture(name, buffer.getvalue())


@contextmanager
def _opened(picture: Picture) -> Iterator["Image"]:
    pillow = _pillow()
    pillow.init()
    formats = [name for name in _FORMATS if name in pillow.OPEN]
    with _decoding(picture.name):
        with warnings.catch_warnings(action="ignore"):  # Pillow warns of sizes that we refuse.
            image = pillow.open(io.BytesIO(picture.data), formats=formats)
        _check_pixels(picture.name, image)
        yield image


@contextmanager
def _decoding(name: str) -> Iterator[None]:
    pillow = _pillow()
    try:
        yield
    except Fault:
        raise
    except pillow.DecompressionBombError:
        raise Fault(f"{name} {_TOO_MANY_PIXELS}") from None
    except Exception as error:  # Pillow's decoders raise errors of many types.
        raise Fault(
            f"{name} is damaged, or is not an image in one of the formats "
            f"{', '.join(_FORMATS)}. Save it again, or leave it out."
        ) from error


def _check_pixels(name: str, image: "Image") -> None:
    if image.width * image.height > MAX_PIXELS:
        raise Fault(f"{name} {_TOO_MANY_PIXELS}")


def _pillow() -> Any:
    return require("PIL.Image", "images", "Reading images")
