"""A model's folder as bytes, and back. They are a ZIP archive of its files."""

import io
import zipfile

from nearfit.core.errors import StoreError
from nearfit.store.bases import stays_inside
from nearfit.store.folder import LOCK, Folder
from nearfit.store.scratch import Scratch


def pack(folder: Folder) -> bytes:
    """Give the model of one moment."""
    content = io.BytesIO()
    with Scratch() as path, zipfile.ZipFile(content, "w", strict_timestamps=False) as archive:
        folder.copy_to(path, overwrite=False)
        for file in sorted(path.rglob("*")):
            if file.is_file() and file.name != LOCK:
                archive.write(file, file.relative_to(path))
    return content.getvalue()


def unpack(content: bytes) -> Folder:
    """Give a temporary model, which goes when it is no longer used."""
    folder = Folder(Scratch(), durable=False)
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for member in archive.infolist():
                # Nothing that `pack` writes can unpack to more than its own size.
                if not stays_inside(member.filename) or member.compress_type != zipfile.ZIP_STORED:
                    raise ValueError(f"{member.filename!r} is no file of a model")
            archive.extractall(folder.path)
    except (zipfile.BadZipFile, EOFError, ValueError, RuntimeError) as error:
        raise StoreError(f"The model's bytes are damaged ({error}). Save it again.") from error
    folder.store()
    return folder
