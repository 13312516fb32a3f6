"""A model's folder. docs/storage.md describes the format."""

import json
import logging
import os
import secrets
import shutil
import weakref
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock

from nearfit.core.errors import StoreError
from nearfit.core.files import flush, flush_tree
from nearfit.core.records import Input, Schema
from nearfit.store.bases import BaseRecord, Renewal, read_bases
from nearfit.store.cache import Cache
from nearfit.store.database import Database
from nearfit.store.deleting import delete_tree
from nearfit.store.examples import Store
from nearfit.store.history import Author
from nearfit.store.manifest import (
    DATA,
    DRAFT_MANIFEST,
    MANIFEST,
    RESCUE,
    publish,
    raise_format,
    read_manifest,
)
from nearfit.store.scratch import Scratch
from nearfit.store.splitting import split_by_tenant
from nearfit.store.undo import record_swap
from nearfit.store.unsaved import warn_of_changes

log = logging.getLogger("nearfit")

Fit = TypeVar("Fit", BaseRecord, Renewal)

EXAMPLES, LOCK = "examples.sqlite", ".lock"
CHECKED_UP_TO = 2_000_000  # bytes of examples that are read whole whenever they are opened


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


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Be the folder's only writer."""
    try:
        with FileLock(path / LOCK).acquire(poll_interval=0.002):
            yield
    except OSError as error:
        raise StoreError(
            f"Cannot write to {path}: {error.strerror or error}. "
            "Check that the folder is writable, and that the disk has room."
        ) from error


def _sweep(path: Path, data: str | None) -> None:
    """Delete the models that were replaced, and what killed saves left. Call it under the lock."""
    if data and not (path / data).is_dir():
        return  # A damaged name must not cost the folder that it stood for.
    for entry in sorted(path.iterdir(), reverse=True):  # The draft manifests go last.
        if entry.name != data and DATA.fullmatch(entry.name.removeprefix(".")):
            delete_tree(entry)
        elif DRAFT_MANIFEST.fullmatch(entry.name):
            entry.unlink()


def _sweep_bases(store: Store) -> None:
    used = {fit.name for base in store.bases() for fit in base.folders}
    data = store.db.path.parent
    if not all((data / name).is_dir() for name in used):
        return
    for folder in [*data.glob("base-*"), *data.glob("renewal-*"), *data.glob("cache/base-*")]:
        if folder.name not in used:
            delete_tree(folder)


def _copy_files(source: Path, target: Path, names: Iterable[str]) -> None:
    """Copy contents only, so that the copy of a read-only model can be changed."""
    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source / name, target / name)


def holds_model(path: Path) -> bool:
    """Say whether writing a model here would replace one. Any other content is refused."""
    if path.exists() and not path.is_dir():
        raise StoreError(f"{path} is a file. A model needs a folder; choose another name.")
    names = [entry.name for entry in path.glob("*")]
    if (path / MANIFEST).exists():
        return True
    unfinished = any(map(DRAFT_MANIFEST.fullmatch, names))
    if not all(name.startswith(".") or (unfinished and DATA.fullmatch(name)) for name in names):
        raise StoreError(f"{path} holds other files and no model. Choose a new or empty folder.")
    return False


def _refuse_if_changed(path: Path) -> None:
    if Folder(path).store().clock != read_manifest(path).get("clock"):
        raise StoreError(
            f"The model in {path} has been changed since it was saved, and those "
            "changes would be lost. Save elsewhere, or pass overwrite=True."
        )


def _examples_file(path: Path) -> Path:
    data = path / read_manifest(path)["data"]
    if not (data / EXAMPLES).is_file():
        raise StoreError(
            f"{data / EXAMPLES} is missing, though {MANIFEST} names it. Restore the model from "
            "a backup."
        )
    return data / EXAMPLES


def _likeliest_examples_file(path: Path) -> Path:
    try:
        return _examples_file(path)
    except StoreError:
        files = sorted(path.glob(f"data-*/{EXAMPLES}"), key=lambda file: file.stat().st_mtime)
        with suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
            named = json.loads((path / MANIFEST).read_bytes())["data"]
            files = [file for file in files if file.parent.name == named] or files
        if not files:
            raise
    if len(files) > 1:
        log.warning("%s holds several models. The last one written is %s.", path, files[-1].parent)
    return files[-1]


def rescue(path: Path) -> Store:
    """Give a snapshot of the examples, whatever state they and the rest of the folder are in."""
    try:
        moment = Folder(path).store().db.snapshot()
    except StoreError:
        moment = Database(_likeliest_examples_file(path)).snapshot()
    store = Store(moment)
    try:
        moment.check()
    except StoreError as error:
        log.warning("%s What can be read is written out, but may be wrong or incomplete.", error)
    return store


class Folder:
    def __init__(self, place: Path | Scratch, *, durable: bool = True) -> None:
        self._place = place  # A temporary folder lasts as long as something refers to it.
        self.path = (place.path if isinstance(place, Scratch) else place).absolute()
        self.durable = durable
        self._manifest = self.path / MANIFEST
        self._opened: tuple[Any, Store] | None = None
        self._farewell: weakref.finalize | None = None

    @classmethod
    def scratch(cls, schema: Schema) -> "Folder":
        """Make an empty model in a temporary folder, which goes when it is no longer used."""
        folder = cls(Scratch(), durable=False)
        draft = _fresh(folder.path, ".data")
        Store.create(Database(draft / EXAMPLES, create=True, durable=False), schema)
        publish(draft, 0)
        return folder

    def _stamp(self) -> tuple[int, bytes] | None:
        # Every request comes here. A connection must not be used after a fork.
        with suppress(OSError), self._manifest.open("rb", buffering=0) as stream:
            return os.getpid(), stream.read()
        return None

    def store(self) -> Store:
        """Give the examples of the model that is in the folder now."""
        while True:
            stamp, opened = self._stamp(), self._opened
            if opened and opened[0] == stamp and opened[1].db.in_place():
                return opened[1]
            try:
                file = _examples_file(self.path)
                # A manifest whose format was raised still names the examples that are open.
                same = opened and stamp and opened[0][0] == stamp[0] and opened[1].db.path == file
                store = opened[1] if opened and same and opened[1].db.in_place() else None
                store = store or self._open(file)
            except (StoreError, OSError):
                if self._stamp() == stamp:
                    raise
                continue
            if self._opened is opened:  # Threads that race here must end up with one store.
                self._opened = stamp, store

    def _open(self, file: Path) -> Store:
        db = Database(file, durable=self.durable)
        db.check(CHECKED_UP_TO)
        db.follow()
        return Store(db)

    @contextmanager
    def held(self) -> Iterator[Store]:
        """Be the only writer. Whatever no record names is deleted first."""
        self.store()  # The lock would make a folder that is gone again.
        with _locked(self.path):
            store = self.store()
            _sweep(self.path, store.db.path.parent.name)
            _sweep_bases(store)
            yield store

    @contextmanager
    def _transaction(self, store: Store) -> Iterator[None]:
        with store.db.with_history():
            yield
            # Before the commit: an older release would keep neither the log nor the checksum.
            raise_format(self.path)

    @contextmanager
    def writing(self) -> Iterator[Store]:
        """Change the examples in one transaction, while no process can replace the model."""
        with self.held() as store:
            with self._transaction(store):
                yield store
            if store.db.erased:
                _sweep_bases(store)
                store.db.compact()

    @property
    def format(self) -> int:
        return read_manifest(self.path)["format"]

    def cache(self, store: Store, base: BaseRecord, elsewhere: Path | None = None) -> Cache:
        return Cache((elsewhere or store.db.path.parent / "cache") / base.name, store.db)

    def base_files(self, store: Store, base: BaseRecord | Renewal) -> Path:
        """Give a base's or a renewal's folder, once its files are known to be unchanged."""
        folder = store.db.path.parent / base.name
        for name, checksum in base.checksums.items():
            file = folder / name
            if not file.is_file() or _checksum(file) != checksum:
                raise StoreError(f"{file} is damaged or missing. Restore it. {RESCUE}")
        return folder

    @contextmanager
    def new_fit(self, store: Store, kind: str) -> Iterator[Path]:
        """Give a folder for a "base" or a "renewal", inside `held`. It stays if put in use."""
        try:
            yield _fresh(store.db.path.parent, kind)
        finally:
            _sweep_bases(store)

    def sealed(self, fit: Fit, files: Path) -> Fit:
        """Flush a fit's files, and give its record their folder's name and their checksums."""
        if self.durable:
            flush_tree(files)
        written = [file for file in files.rglob("*") if file.is_file()]
        sums = {file.relative_to(files).as_posix(): _checksum(file) for file in written}
        return replace(fit, name=files.name, checksums=sums)

    def put_in_use(
        self,
        store: Store,
        bases: list[BaseRecord],
        kind: str,
        by: Author | None,
        pool: Mapping[int, Input] | None = None,
    ) -> None:
        """Record the bases, inside `new_fit`. With an author, it is logged as this `kind`."""
        with self._transaction(store):
            old = store.bases()
            store.set_bases(bases)
            if pool is not None:
                store.pool.replace(pool)
            if by:
                record_swap(entry := store.history.begin(kind), old[0], bases[0])
                entry.close(by)
            if kind == "refit":
                store.labels.forget_unused()
        if kind == "refit" and not bases[1:] and store.visibility(0):
            store.db.compact()

    def split_by_tenant(self, key: str) -> None:
        """Give the model customers. It is replaced, so that whoever has it open takes that in."""
        with self.held():
            try:
                draft, _ = self._draft_in(self.path)
                copy = Store(Database(draft / EXAMPLES, durable=self.durable))
                with copy.db.with_history():
                    split_by_tenant(copy, key)
                del copy
                publish(draft, None)
            finally:
                _sweep(self.path, read_manifest(self.path)["data"])

    def save(self, path: Path, overwrite: bool) -> None:
        """Copy the model. When a temporary one goes, it names the changes that came after."""
        store = self.store()
        saved = store.history.last
        self.copy_to(path, overwrite)
        if isinstance(self._place, Scratch):
            if self._farewell:
                self._farewell.detach()
            self._farewell = weakref.finalize(
                self, warn_of_changes, self._place, store.db.path, path, saved, os.getpid()
            )

    def copy_to(self, path: Path, overwrite: bool) -> None:
        """Write the model as it is now to another folder, wholly or not at all."""
        if path.exists() and path.samefile(self.path):
            return
        holds_model(path)  # Refuse a folder of other files before a lock is put in it.
        new = not path.exists()
        with _locked(path):
            if holds_model(path) and not overwrite:
                _refuse_if_changed(path)
            try:
                publish(*self._draft_in(path))
                flush(path.parent)
            finally:
                if (path / MANIFEST).exists():
                    with suppress(StoreError):  # The copy failed, over a damaged manifest.
                        _sweep(path, read_manifest(path)["data"])
                elif new:
                    delete_tree(path)
                else:
                    _sweep(path, None)

    def _draft_in(self, path: Path) -> tuple[Path, int]:
        """Copy the data folder, again if its bases change meanwhile. Gives it and its clock."""
        while True:
            store = self.store()
            bases, draft = store.bases(), _fresh(path, ".data")
            try:
                return draft, self._copy_data(store, bases[0], draft)
            except (StoreError, OSError):
                delete_tree(draft)
                if self.store() is store and store.bases() == bases:
                    raise

    def _copy_data(self, store: Store, current: BaseRecord, draft: Path) -> int:
        # The cache goes first: copied later, it could lack an example that was just removed.
        cache = Path("cache", current.name)
        with suppress(OSError):  # A cache that was copied in mid-write is noticed and rebuilt.
            source = store.db.path.parent / cache
            _copy_files(source, draft / cache, [file.name for file in source.glob("[!.]*")])
        store.db.copy_to(draft / EXAMPLES)
        copy = Database(draft / EXAMPLES)
        copy.path = store.db.path  # Any damage in it is the original's.
        copy.check()
        bases, clock = read_bases(copy), copy.get("clock")
        del copy
        for fit in (fit for base in bases for fit in base.folders):
            _copy_files(self.base_files(store, fit), draft / fit.name, fit.checksums)
        flush_tree(draft)
        return clock
