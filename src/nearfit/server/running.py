"""Open a folder, listen, and stop cleanly."""

import ctypes
import gc
import logging
import os
import platform
import signal
import socket
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from nearfit.api.handle import ModelHandle
from nearfit.core.errors import InputError
from nearfit.core.limits import DEFAULT_MEGABYTES
from nearfit.maps.folder import is_map
from nearfit.server.access import Tokens, is_loopback
from nearfit.server.app import create_app
from nearfit.server.connection import Connection
from nearfit.server.folder_service import FolderService, can_be_served, names_in, open_one
from nearfit.server.limits import Limits
from nearfit.server.monitoring import Monitor
from nearfit.server.service import Service
from nearfit.server.taught_service import TaughtService
from nearfit.store.connection import stop_signs
from nearfit.store.folder import Folder

log = logging.getLogger("nearfit")

SIGNALS = (signal.SIGINT, signal.SIGTERM)
M_ARENA_MAX = -8  # as in malloc.h


def open_service(
    path: Path, megabytes: float = DEFAULT_MEGABYTES, teacher: Mapping[str, Any] | None = None
) -> Service:
    """`teacher` has the keywords that `Model.predict` takes for one."""
    if not megabytes > 0:
        raise InputError(f"--max-memory is {megabytes:g}. Give a number of megabytes above 0.")
    many = not can_be_served(path) and names_in(path)
    if teacher and any(value is not None for value in teacher.values()):
        if many or is_map(path):
            raise InputError("A teacher teaches one model, not a map or a folder of models.")
        return TaughtService(ModelHandle(Folder(path)), Monitor(), **teacher)
    if many:
        return FolderService(path.absolute(), 1e6 * megabytes, Monitor())
    return open_one(path, Monitor())


def bind(host: str, port: int) -> socket.socket:
    """Claim an address. Connections are refused until the socket listens."""
    if not 0 <= port <= 65535:
        raise InputError(f"The port is {port}. Give a number up to 65535, or 0 for any free one.")
    listener = None
    try:
        addresses = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, kind, protocol, _, address = min(
            addresses, key=lambda entry: entry[0]
        )  # IPv4 first
        listener = socket.socket(family, kind, protocol)
        if os.name == "posix":
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        if listener:
            listener.close()
        raise InputError(
            f"Cannot listen on {host}, port {port}: {getattr(error, 'strerror', None) or error}. "
            "Choose another --host or --port."
        ) from None
    return listener


def http_server(app: ASGIApp) -> uvicorn.Server:
    return uvicorn.Server(
        uvicorn.Config(
            app,
            http=Connection,
            lifespan="off",
            ws="none",
            log_level="warning",
            access_log=False,  # A search's words are in its address.
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,  # longer than proxies keep theirs, so that they close first
        )
    )


def _share_one_heap() -> None:
    """glibc gives each thread a heap of its own, and each keeps what it once needed."""
    if platform.libc_ver()[0] == "glibc" and "MALLOC_ARENA_MAX" not in os.environ:
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)


def serve(
    path: Path,
    host: str,
    port: int,
    megabytes: float,
    teacher: Mapping[str, Any],
    tokens_file: Path | None,
) -> None:
    tokens = Tokens.for_host(host, os.environ, tokens_file)
    if (
        tokens.tenants
        and can_be_served(path)
        and (is_map(path) or not Folder(path).store().schema.tenant_column)
    ):
        raise InputError(
            "--tokens is for a model that was fitted with --tenant, or for a folder of "
            "models. `nearfit refit --tenant` gives a model customers."
        )
    _share_one_heap()
    with bind(host, port) as listener:
        service = open_service(path, megabytes, teacher)
        server = http_server(create_app(service, tokens, Limits()))
        # A full collection over the libraries' objects would hold up a request for 100 ms.
        gc.collect()
        gc.freeze()
        for number in SIGNALS:  # After a clean stop, uvicorn passes its signal on to this handler.
            signal.signal(number, lambda *_: setattr(server, "should_exit", True))
        stop_signs.append(lambda: server.should_exit)
        listener.listen(server.config.backlog)
        name = f"[{host}]" if ":" in host else host
        log.info("Serving %s at http://%s:%d", path, name, listener.getsockname()[1])
        if not is_loopback(host):
            log.warning("Tokens and texts travel unencrypted. Put a proxy with TLS in front.")
        try:
            server.run([listener])
        finally:
            for number in SIGNALS:
                signal.signal(number, signal.SIG_DFL)
            service.close()
