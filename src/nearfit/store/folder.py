"""A model's folder. docs/reference.md describes the format.

The manifest names one data folder, so that a whole model is replaced by replacing one file.
"""

import json
import os
import re
import secrets
import shutil
import tempfile
import weakref
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from nearfit.errors import StoreError
from nearfit.records import Schema
from nearfit.store.bases import BaseRecord, read_bases, write_bases
from nearfit.store.cache import Cache
from nearfit.store.database import Database
from nearfit.store.examples import Store
from nearfit.store.files import flush_tree, replacing

FORMAT = 1
MANIFEST, EXAMPLES, LOCK = "nearfit.json", "examples.sqlite", ".lock"
_DATA = re.compile(r"data-[0-9a-f]{8}")
_RESCUE = "`nearfit export` can still write out its examples."


def _read_manifest(path: Path) -> dict[str, Any]:
    file = path / MANIFEST
    if not file.is_file():
        cause = f"it has no {MANIFEST}" if path.is_dir() else "there is no such folder"
        raise StoreError(f"{path} is not a nearfit model: {cause}. `nearfit fit` makes one.")
    try:
        manifest = json.loads(file.read_bytes())
        if manifest["format"] > FORMAT:
            raise StoreError(
                f"{file} has format {manifest['format']}, and this nearfit reads up to {FORMAT}. "
                f"Upgrade nearfit. {_RESCUE}"
            )
        if not _DATA.fullmatch(manifest["data"]):
            raise ValueError
    except (ValueError, KeyError, TypeError, RecursionError):
        raise StoreError(f"{file} is damaged. Restore it from a backup. {_RESCUE}") from None
    return manifest


def _write_manifest(path: Path, data: Path, clock: int) -> None:
    with replacing(path / MANIFEST) as draft:
        manifest = {"format": FORMAT, "data": data.name, "clock": clock}
        draft.write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")


def _fresh(parent: Path, prefix: str) -> Path:
    path = parent / f"{prefix}-{secrets.token_hex(4)}"
    path.mkdir()
    return path


def _checksum(file: Path) -> int:
    total = 0
    with file.open("rb") as stream:
        while block := stream.read(1 << 20):
            total = zlib.crc32(block, total)
    return total


def _locked(path: Path) -> Any:
    return FileLock(path / LOCK).acquire(poll_interval=0.002)


def holds_model(path: Path) -> bool:
    """Say whether writing a model here would replace one. Any other content is refused."""
    if (path / MANIFEST).exists():
        return True
    if path.exists() and not path.is_dir():
        raise StoreError(f"{path} is a file. A model needs a folder; choose another name.")
    if path.exists() and any(not entry.name.startswith(".") for entry in path.iterdir()):
        raise StoreError(f"{path} holds other files and no model. Choose a new or empty folder.")
    return False


def rescue(path: Path) -> Store:
    """Open the examples, whatever state the rest of the folder is in."""
    try:
        return Folder(path).store()
    except StoreError:
        found = sorted(path.glob(f"data-*/{EXAMPLES}"), key=lambda file: file.stat().st_mtime)
        if not found:
            raise
        return Store(Database(found[-1]))


class Folder:
    def __init__(self, path: Path, *, durable: bool = True) -> None:
        self.path, self.durable = path.absolute(), durable
        self._opened: tuple[Any, Store] | None = None

    @classmethod
    def scratch(cls, schema: Schema) -> "Folder":
        """Make an empty model in a temporary folder, which goes when it is no longer used."""
        folder = cls(Path(tempfile.mkdtemp(prefix="nearfit-")), durable=False)
        weakref.finalize(folder, shutil.rmtree, folder.path, ignore_errors=True)
        data = _fresh(folder.path, "data")
        Store(Database(data / EXAMPLES, create=True, durable=False), schema)
        _write_manifest(folder.path, data, 0)
        return folder

    def _stamp(self) -> tuple[int, bytes] | None:
        with suppress(OSError):  # A connection must not be used after a fork.
            return os.getpid(), (self.path / MANIFEST).read_bytes()
        return None

    def store(self) -> Store:
        """Give the examples of the model that is in the folder now."""
        while True:
            stamp, opened = self._stamp(), self._opened
            if opened and opened[0] == stamp:
                return opened[1]
            try:
                file = self.path / _read_manifest(self.path)["data"] / EXAMPLES
                self._opened = stamp, Store(Database(file, durable=self.durable))
            except StoreError:
                if self._stamp() == stamp:
                    raise

    @contextmanager
    def writing(self) -> Iterator[Store]:
        """Change the examples in one transaction, while no process can replace the model."""
        with _locked(self.path):
            store = self.store()
            with store.db.writing():
                yield store

    def cache(self, store: Store, base: BaseRecord) -> Cache:
        return Cache(store.db.path.parent / "cache" / base.name)

    def base_files(self, store: Store, base: BaseRecord) -> Path:
        """Give a base's folder, once its files are known to be as they were written."""
        folder = store.db.path.parent / base.name
        for name, checksum in base.checksums.items():
            file = folder / name
            if not file.is_file() or _checksum(file) != checksum:
                raise StoreError(f"{file} is damaged or missing. Restore it. {_RESCUE}")
        return folder

    def install(
        self,
        store: Store,
        base: BaseRecord,
        write: Callable[[Path], None],
        prepare: Callable[[BaseRecord], None],
        keep: bool,
    ) -> BaseRecord:
        """Write a new base and put it in use. With `keep`, the old one can be gone back to.

        `prepare` is called before any reader can see the base, so that it can fill its cache.
        """
        with _locked(self.path):
            if self.store() is not store:
                raise StoreError(f"The model in {self.path} was replaced meanwhile. Try again.")
            try:
                folder = _fresh(store.db.path.parent, "base")
                write(folder)
                files = [file for file in folder.rglob("*") if file.is_file()]
                sums = {file.relative_to(folder).as_posix(): _checksum(file) for file in files}
                base = replace(base, name=folder.name, checksums=sums)
                if self.durable:
                    flush_tree(folder)
                prepare(base)
                with store.db.writing():
                    write_bases(store.db, [base, *read_bases(store.db)[: int(keep)]])
                    store.labels.forget_unused()
            finally:
                used, data = {b.name for b in read_bases(store.db)}, store.db.path.parent
                for folder in [*data.glob("base-*"), *data.glob("cache/base-*")]:
                    if folder.name not in used:
                        shutil.rmtree(folder, ignore_errors=True)
        return base

    def copy_to(self, path: Path, overwrite: bool) -> None:
        """Write the model as it is now to another folder, wholly or not at all."""
        if path.exists() and path.samefile(self.path):
            return
        if not holds_model(path) and not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = _fresh(path.parent, f".draft-{path.name}")
            try:
                self._copy_into(draft)
                draft.rename(path)
                flush_tree(path)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
            return
        with _locked(path):
            guarded = holds_model(path) and not overwrite
            if guarded and Folder(path).store().clock != _read_manifest(path).get("clock"):
                raise StoreError(
                    f"The model in {path} has been changed since it was saved, and those "
                    "changes would be lost. Save elsewhere, or pass overwrite=True."
                )
            data = self._copy_into(path)
            for old in path.iterdir():
                if old != data and _DATA.fullmatch(old.name.removeprefix(".")):
                    shutil.rmtree(old, ignore_errors=True)

    def _copy_into(self, path: Path) -> Path:
        store, draft = self.store(), _fresh(path, ".data")
        try:
            store.db.copy_to(draft / EXAMPLES)
            copy = Database(draft / EXAMPLES)
            bases, clock = read_bases(copy), copy.get("clock")
            del copy
            for base in bases:
                shutil.copytree(self.base_files(store, base), draft / base.name)
            with suppress(OSError):  # A cache that was copied in mid-write is noticed and rebuilt.
                cache = Path("cache", bases[0].name)
                shutil.copytree(store.db.path.parent / cache, draft / cache)
            Cache(draft / cache).drop_above(clock)
            flush_tree(draft)
            data = draft.rename(path / draft.name.removeprefix("."))
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        _write_manifest(path, data, clock)
        return data
