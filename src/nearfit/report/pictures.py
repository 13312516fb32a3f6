"""Stored images, made small enough to sit inside a page."""

import base64
import io

from nearfit.core.pictures import open_picture
from nearfit.core.records import Picture


def thumbnail(picture: Picture, side: int = 160, quality: int = 80) -> str:
    """Give a data URL. The pixels are encoded anew, so none of the user's bytes reach a page."""
    image, buffer = open_picture(picture), io.BytesIO()
    image.thumbnail((side, side))
    image.save(buffer, "JPEG", quality=quality)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
