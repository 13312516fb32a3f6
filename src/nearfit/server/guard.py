"""What every request passes before a route sees it: access, then the limits."""

import asyncio
import re
import time
from dataclasses import dataclass
from urllib.parse import quote

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nearfit.core.limits import MAX_IMAGE_BYTES, MAX_LINE_CHARACTERS
from nearfit.server import access
from nearfit.server.limits import Limits
from nearfit.server.monitoring import Monitor
from nearfit.server.replies import EXPLAINED, explain

# No form can send these, and no script of another origin without asking first.
BODY_TYPES = ("application/json", "application/octet-stream")
HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        b"img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]
# The review page sends a picture as it is, so that a stored one is recognised.
PICTURE_BODIES = {"/page/pictures": MAX_IMAGE_BYTES} | dict.fromkeys(
    ("/page/predict", "/page/corrections", "/page/ranking", "/page/stored"), MAX_LINE_CHARACTERS
)
_NAMED = re.compile(r"(/models/([^/]+))(.*)", re.DOTALL)


def _check_size(size: int, most: int) -> None:
    if size > most:
        advice = "Scale it down." if most == MAX_IMAGE_BYTES else "Send it in parts."
        raise HTTPException(413, f"The body is larger than the limit of {most:,} bytes. {advice}")


def _check_headers(headers: dict[str, str], most: int) -> None:
    _check_size(size := int(headers.get("content-length", 0)), most)
    kind = headers.get("content-type", "").split(";")[0].strip().lower()
    if (size or "transfer-encoding" in headers) and kind not in BODY_TYPES:
        raise HTTPException(
            415, "The body must be JSON. Send the header `Content-Type: application/json`."
        )


@dataclass(frozen=True)
class Caller:
    arrived: float  # by time.monotonic
    read_only: bool
    tenant: str | None = None  # the customer whose token it has

    @property
    def is_owner(self) -> bool:
        return not self.read_only and self.tenant is None


@dataclass(eq=False)
class _Upload:
    body: bytearray
    timeout: asyncio.Timeout
    crowded_out: bool = False


class Guard:
    def __init__(
        self, app: ASGIApp, tokens: access.Tokens, limits: Limits, monitor: Monitor, many: bool
    ) -> None:
        """With `many`, a path under /models/NAME is guarded as its rest would be."""
        self._many = many
        self._app, self._tokens, self._limits, self._monitor = app, tokens, limits, monitor
        self._requests = 0  # that have arrived whole
        self._bytes = 0  # that have arrived, of those and of the uploads
        self._uploads: dict[_Upload, None] = {}  # the one that has been silent longest first
        monitor.accepted.set_function(lambda: self._requests + len(self._uploads))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        arrived, status = time.monotonic(), 500

        async def respond(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], *HEADERS]
            await send(message)

        scope["inner_path"] = scope["path"]
        if named := self._many and _NAMED.fullmatch(scope["path"]):
            scope["root_path"], scope["model"], scope["inner_path"] = named.groups()
        try:
            if named and not scope["inner_path"]:
                await RedirectResponse(f"./{quote(named[2], '')}/")(scope, receive, respond)
            elif access.is_open(scope["inner_path"], bool(named)):
                await self._app(scope, receive, respond)
            else:
                await self._admit(scope, receive, respond, arrived)
        except EXPLAINED as refusal:
            await (await explain(None, refusal))(scope, receive, respond)
        finally:
            route = getattr(scope.get("route"), "path", "other")
            self._monitor.answered(route, status, time.monotonic() - arrived)

    async def _admit(self, scope: Scope, receive: Receive, send: Send, arrived: float) -> None:
        headers = dict(Headers(scope=scope).items())
        access.check_origin(headers)
        scope["caller"] = Caller(arrived, *self._tokens.rights(scope["inner_path"], headers))
        if scope["path"] == "/metrics":  # They matter most when the queue is full.
            return await self._app(scope, receive, send)
        most = PICTURE_BODIES.get(scope["inner_path"], self._limits.body_bytes)
        _check_headers(headers, most)
        if self._requests >= self._limits.requests:
            raise self._full()
        whole = [await self._body(receive, most)]
        size = len(whole[0]["body"])
        if self._requests >= self._limits.requests:
            raise self._full()
        self._requests, self._bytes = self._requests + 1, self._bytes + size
        try:

            async def replay() -> Message:
                return whole.pop() if whole else await receive()

            await self._app(scope, replay, send)
        finally:
            self._requests, self._bytes = self._requests - 1, self._bytes - size

    def _full(self) -> HTTPException:
        return HTTPException(
            429,
            f"The queue is full: it holds up to {self._limits.requests:,} requests and "
            f"{self._limits.held_bytes:,} bytes. Try again in a moment.",
            {"Retry-After": "1"},
        )

    async def _body(self, receive: Receive, most: int) -> Message:
        """An upload takes only the room of what has come, and keeps it only while none is short."""
        upload = _Upload(bytearray(), asyncio.timeout(self._limits.body_seconds))
        try:
            async with upload.timeout:
                self._uploads[upload] = None
                while True:
                    message = await receive()
                    self._take(upload, message.get("body", b""), most)
                    if not message.get("more_body"):
                        return {**message, "body": bytes(upload.body)}
        except TimeoutError:
            if upload.crowded_out:
                raise self._full() from None
            raise HTTPException(
                408,
                f"The body did not arrive within {self._limits.body_seconds:g} seconds. "
                "Send it in smaller parts.",
                {"Connection": "close"},
            ) from None
        finally:
            self._forget(upload)

    def _take(self, upload: _Upload, part: bytes, most: int) -> None:
        if upload.crowded_out:
            raise self._full()
        _check_size(len(upload.body) + len(part), most)
        while self._bytes + len(part) > self._limits.held_bytes:
            other = next((u for u in self._uploads if u.body and u is not upload), None)
            if not other:
                raise self._full()
            self._forget(other)
            other.crowded_out = True
            if not other.timeout.expired():
                other.timeout.reschedule(0)
        upload.body += part
        self._bytes += len(part)
        self._uploads[upload] = self._uploads.pop(upload)

    def _forget(self, upload: _Upload) -> None:
        self._uploads.pop(upload, None)
        self._bytes -= len(upload.body)
        upload.body.clear()
