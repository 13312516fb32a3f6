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

from nearfit.core.errors import require
from nearfit.core.limits import MAX_IMAGE_BYTES, MAX_PIXELS
from nearfit.core.records import Picture
from nearfit.formats.readers.cells import as_string
from nearfit.formats.readers.table import Fault, at, brief

if TYPE_CHECKING:
    from PIL.Image import Image

SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".gif", ".bmp", ".tif", ".tiff", ".webp", ".avif")
# Pillow knows more formats, but hands some of them to other programs.
_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "AVIF")


def open_picture(picture: Picture) -> "Image":
    """Decode a picture as RGB, upright, with white behind whatever is transparent."""
    pillow = _pillow()
    with at("image"), _opened(picture.name, picture.data) as opened:
        image = require("PIL.ImageOps", "images", "Reading images").exif_transpose(opened)
        image = _in_8_bits(image, opened)
        if image.has_transparency_data:
            white = pillow.new("RGBA", image.size, "white")
            image = pillow.alpha_composite(white, image.convert("RGBA"))
        return image.convert("RGB")


def _in_8_bits(image: "Image", opened: Any) -> "Image":
    """Scale deep greys, which Pillow would clip, by the depth that they seem to use."""
    if image.mode[0] not in "IF":
        return image
    values = np.asarray(image)
    if image.mode == "I" and getattr(opened, "tag_v2", {339: 0}).get(339, (1,)) == (1,):
        values = values.view(np.uint32)  # Pillow takes a TIFF's unsigned numbers for signed.
    values = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
    values -= min(values.min(), 0)
    peak = values.max() or 1
    top = next((2.0**n for n in (0, 8, 12, 16, 31, 32) if peak <= 2.0**n <= 16 * peak), peak)
    return _pillow().fromarray((values / top * 256).clip(0, 255).astype(np.uint8))


def is_image(value: Any) -> bool:
    """Say whether a value can only be meant as an image."""
    if isinstance(value, Mapping):
        return "bytes" in value
    return isinstance(value, Picture | bytes | bytearray | os.PathLike) or hasattr(value, "getexif")


def names_image(value: Any) -> bool:
    name = value.strip().lower() if isinstance(value, str) else ""
    return name.startswith("data:image/") or name.endswith(SUFFIXES)


def read_picture(value: Any, folder: Path | None) -> Picture:
    """Give a picture that is known to decode. With no folder, no path is opened."""
    picture = _picture(value, folder)
    check_size(picture.name, len(picture.data))
    with _opened(picture.name, picture.data) as image:
        image.draft(None, (64, 64))  # A JPEG is still read to its end, but much faster.
        image.load()
    return picture


def check_size(name: str, size: int) -> None:
    if size > MAX_IMAGE_BYTES:
        raise Fault(f"{name} passes the limit of {MAX_IMAGE_BYTES:,} bytes. Make it smaller.")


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
    advice = f"Give a path that is absolute or starts from {folder.resolve()}"
    raise Fault(f"there is no image file {brief(name)}. {advice}; URLs are not fetched.")


def _encode(value: Any) -> Picture:
    with _opened(name := str(getattr(value, "filename", "") or "image"), value) as image:
        exif, buffer = image.getexif(), io.BytesIO()
        if image.mode not in ("1", "L", "LA", "P", "I;16", "RGB", "RGBA"):
            image = _in_8_bits(image, image).convert("RGB")
        image.save(buffer, "PNG", exif=exif)
    return Picture(name, buffer.getvalue())


@contextmanager
def _opened(name: str, image: Any) -> Iterator["Image"]:
    """Open bytes, an array or a Pillow image, and report whatever fails in decoding it."""
    (pillow := _pillow()).init()
    try:
        if isinstance(image, bytes):
            with warnings.catch_warnings(action="ignore"):  # Pillow warns of sizes that we refuse.
                image = pillow.open(io.BytesIO(image), "r", [*filter(pillow.OPEN.get, _FORMATS)])
        image = pillow.fromarray(image) if isinstance(image, np.ndarray) else image
        if image.width * image.height > MAX_PIXELS:
            raise pillow.DecompressionBombError
        yield image
    except pillow.DecompressionBombError:
        raise Fault(f"{name} passes the limit of {MAX_PIXELS:,} pixels. Scale it down.") from None
    except Exception as error:  # Pillow's decoders raise errors of many types.
        formats = f"in one of the formats {', '.join(_FORMATS)}"
        raise Fault(f"{name} is damaged, or is not {formats}. Save it again.") from error


def _pillow() -> Any:
    return require("PIL.Image", "images", "Reading images")
