"""What every request passes before a route sees it: access, then the limits."""

import asyncio
import time
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nearfit.server import access
from nearfit.server.limits import Limits
from nearfit.server.monitoring import Monitor
from nearfit.server.replies import explain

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


@dataclass(frozen=True)
class Caller:
    arrived: float  # by time.monotonic
    read_only: bool


class Guard:
    def __init__(
        self, app: ASGIApp, tokens: access.Tokens, limits: Limits, monitor: Monitor
    ) -> None:
        self._app, self._tokens, self._limits, self._monitor = app, tokens, limits, monitor
        self._requests = self._bytes = 0
        monitor.accepted.set_function(lambda: self._requests)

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

        try:
            if access.is_open(scope["path"]):
                await self._app(scope, receive, respond)
            else:
                await self._admit(scope, receive, respond, arrived)
        except HTTPException as refusal:
            await (await explain(None, refusal))(scope, receive, respond)
        finally:
            route = getattr(scope.get("route"), "path", "other")
            self._monitor.answered(route, status, time.monotonic() - arrived)

    async def _admit(self, scope: Scope, receive: Receive, send: Send, arrived: float) -> None:
        headers = dict(Headers(scope=scope).items())
        access.check_origin(headers)
        scope["caller"] = Caller(arrived, self._tokens.is_reader(scope["path"], headers))
        if scope["path"] == "/metrics":  # They matter most when the queue is full.
            return await self._app(scope, receive, send)
        size = self._body_size(headers)
        if self._requests >= self._limits.requests or self._bytes + size > self._limits.held_bytes:
            raise HTTPException(
                429,
                f"The queue is full: it holds up to {self._limits.requests:,} requests and "
                f"{self._limits.held_bytes:,} bytes. Try again in a moment.",
                {"Retry-After": "1"},
            )
        self._requests, self._bytes = self._requests + 1, self._bytes + size
        try:
            whole = [await self._body(receive)]

            async def replay() -> Message:
                return whole.pop() if whole else await receive()

            await self._app(scope, replay, send)
        finally:
            self._requests, self._bytes = self._requests - 1, self._bytes - size

    def _body_size(self, headers: dict[str, str]) -> int:
        """Give the size that a body is said to have, or the most that it can have."""
        unknown = "transfer-encoding" in headers
        size = self._limits.body_bytes if unknown else int(headers.get("content-length", 0))
        self._check_size(size)
        if size and headers.get("content-type", "").split(";")[0].strip().lower() not in BODY_TYPES:
            raise HTTPException(
                415, "The body must be JSON. Send the header `Content-Type: application/json`."
            )
        return size

    def _check_size(self, size: int) -> None:
        if size > self._limits.body_bytes:
            raise HTTPException(
                413,
                f"The body is larger than the limit of {self._limits.body_bytes:,} bytes. "
                "Send it in parts.",
            )

    async def _body(self, receive: Receive) -> Message:
        body = bytearray()
        try:
            async with asyncio.timeout(self._limits.body_seconds):
                while True:
                    message = await receive()
                    body += message.get("body", b"")
                    self._check_size(len(body))
                    if not message.get("more_body"):
                        return {**message, "body": bytes(body)}
        except TimeoutError:
            raise HTTPException(
                408,
                f"The body did not arrive within {self._limits.body_seconds:g} seconds. "
                "Send it in smaller parts.",
                {"Connection": "close"},
            ) from None
