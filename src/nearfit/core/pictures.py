"""Decode a picture to pixels, and encode pixels as a picture."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from nearfit.core.errors import InputError, require
from nearfit.core.limits import MAX_PIXELS
from nearfit.core.records import Picture

if TYPE_CHECKING:
    from PIL.Image import Image

# Pillow knows more formats, but hands some of them to other programs.
_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "AVIF")


def open_picture(picture: Picture) -> "Image":
    """Decode a picture as RGB, upright, with white behind whatever is transparent."""
    pillow = _pillow()
    with _opened(picture.name, picture.data) as opened:
        image = require("PIL.ImageOps", "images", "Reading images").exif_transpose(opened)
        image = _in_8_bits(image, opened)
        if image.has_transparency_data:
            white = pillow.new("RGBA", image.size, "white")
            image = pillow.alpha_composite(white, image.convert("RGBA"))
        return image.convert("RGB")


def check_picture(picture: Picture) -> None:
    """Refuse a picture that does not decode."""
    with _opened(picture.name, picture.data) as image:
        image.draft(None, (64, 64))  # A JPEG is still read to its end, but much faster.
        image.load()


def encode_picture(value: object) -> Picture:
    """Give a Pillow image, or an array of bytes, as a PNG file."""
    with _opened(name := str(getattr(value, "filename", "") or "image"), value) as image:
        exif, buffer = image.getexif(), io.BytesIO()
        if image.mode not in ("1", "L", "LA", "P", "I;16", "RGB", "RGBA"):
            image = _in_8_bits(image, image).convert("RGB")
        image.save(buffer, "PNG", exif=exif)
    return Picture(name, buffer.getvalue())


def _in_8_bits(image: "Image", opened: "Image") -> "Image":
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
        raise InputError(
            f"{name} passes the limit of {MAX_PIXELS:,} pixels. Scale it down."
        ) from None
    except Exception as error:  # Pillow's decoders raise errors of many types.
        formats = f"in one of the formats {', '.join(_FORMATS)}"
        raise InputError(f"{name} is damaged, or is not {formats}. Save it again.") from error


def _pillow() -> Any:
    return require("PIL.Image", "images", "Reading images")
