"""Hold a request to the model that it names."""

from contextlib import suppress

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import Message, Scope, Send

from nearfit.core.errors import NearfitError
from nearfit.server.service import Service

HEADER = "Nearfit-Model"


async def checked(service: Service, scope: Scope, send: Send) -> Send:
    """Refuse a request for another model. Give a `send` that adds the revision to the reply.

    A change is checked once more in its transaction, since it may wait for its turn.
    """
    named = Headers(scope=scope).get(HEADER)
    if named is None or "caller" not in scope:  # What needs no token tells nothing of the model.
        return send
    await service.revision(named)

    async def with_revision(message: Message) -> None:
        if message["type"] == "http.response.start":
            with suppress(NearfitError, OSError):  # The next request is told.
                MutableHeaders(scope=message)[HEADER] = await service.revision(named)
        await send(message)

    return with_revision
