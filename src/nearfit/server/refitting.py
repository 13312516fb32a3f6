"""Train a new base in the background, while the old one answers."""

import logging
import threading
from typing import Any

from starlette.exceptions import HTTPException

from nearfit.api import bases, renewing
from nearfit.api.handle import ModelHandle
from nearfit.core.errors import NearfitError
from nearfit.core.progress import watcher
from nearfit.store.history import Author

log = logging.getLogger("nearfit")


class Refitter:
    def __init__(self, handle: ModelHandle) -> None:
        self._handle = handle
        self._thread: threading.Thread | None = None
        self.status: dict[str, Any] = {"state": "idle"}
        self.progress: dict[str, Any] = {}

    def start(self, backup: bool, by: Author) -> dict[str, Any]:
        if self.status["state"] == "running":
            raise HTTPException(409, "A refit is running. Wait until /info says that it is done.")
        self.status = begun = {"state": "running"}
        self._thread = threading.Thread(target=self._refit, args=(backup, by), name="nearfit-refit")
        self._thread.start()
        return begun

    def _refit(self, backup: bool, by: Author) -> None:
        self.progress = {}
        watcher.set(
            lambda doing, share: setattr(self, "progress", {"doing": doing, "share": share})
        )
        try:
            bases.refit(self._handle, bases.Training(by=by), backup)
            renewing.keep_up(self._handle)
        except Exception as error:
            foreseen = isinstance(error, NearfitError | OSError)
            log.error("The refit failed: %s", error, exc_info=not foreseen)
            self.status = {"state": "failed", "error": str(error)}
        else:
            log.info("The new base model is in use.")
            self.status = {"state": "done"}

    def close(self) -> None:
        if self._thread and self._thread.is_alive():
            log.info("Waiting for the refit. Interrupt again to drop it and keep the old base.")
            self._thread.join()
