"""The routes that the server promises. Their docstrings are their text in the OpenAPI document."""

from typing import TYPE_CHECKING, Annotated, Any

from fastapi import FastAPI, Path, Query, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.responses import PlainTextResponse

from nearfit.server import bodies, shapes
from nearfit.server.limits import MAX_ITEMS
from nearfit.server.replies import reply
from nearfit.server.service import Service

if TYPE_CHECKING:
    from nearfit.server.model_service import ModelService

LARGEST_ID = 2**53
Id = Annotated[int, Path(ge=0, le=LARGEST_ID)]
Limit = Annotated[int, Query(ge=1, le=MAX_ITEMS)]


def add_common_routes(app: FastAPI, service: Service, question: Any, answers: Any) -> None:
    @app.post("/predict", response_model=answers)
    async def predict(body: question, request: Request) -> Response:
        """Answer for each input, in order, with the stored examples behind the answer."""
        return reply(await service.predict(body, request.scope["caller"]))

    @app.get("/info", response_model=shapes.Info)
    async def info(request: Request) -> Response:
        """Describe what is served, as `nearfit info` does."""
        return reply(await service.info(request.scope["caller"]))

    @app.get("/health", response_model=shapes.Health, openapi_extra={"security": []})
    async def health() -> Response:
        """Say that the server is ready. This needs no token, and never waits in the queue."""
        return reply({"status": "ok"})

    @app.get("/metrics", response_class=PlainTextResponse)
    async def metrics() -> Response:
        """Give counts and timings, for Prometheus."""
        return Response(await service.metrics(), media_type=CONTENT_TYPE_LATEST)


def add_model_routes(app: FastAPI, service: "ModelService") -> None:
    lists = shapes.for_model(service.schema)
    new: Any = bodies.add_request(service.schema)
    add_common_routes(app, service, bodies.predict_request(service.schema), lists["predictions"])

    @app.post("/examples", response_model=shapes.Added)
    async def add_examples(body: new) -> Response:
        """Store examples, all or none. At the reply they are on disk, and count in answers."""
        return reply(await service.add(body))

    @app.get("/examples", response_model=lists["examples"])
    async def list_examples(
        search: Annotated[str | None, Query(description="Part of a text, or a whole key.")] = None,
        label: str | None = None,
        offset: Annotated[int, Query(ge=0, le=LARGEST_ID)] = 0,
        limit: Limit = 50,
    ) -> Response:
        """List the stored examples, the newest first."""
        return reply(await service.search(search, label, offset, limit))

    @app.delete("/examples/{id}", response_model=shapes.Removed)
    async def remove_example(id: Id) -> Response:
        """Erase an example. No request that is sent after the reply will cite it."""
        return reply(await service.remove(id))

    @app.post("/labels", response_model=shapes.Labels)
    async def add_label(body: bodies.LabelRequest) -> Response:
        """Add a label that has no example yet, or change a label's description."""
        return reply(await service.add_label(body.name, body.description))

    @app.get("/suspects", response_model=lists["suspects"])
    async def list_suspects(limit: Limit = 50) -> Response:
        """List the stored examples whose labels are probably wrong, as `nearfit check` does."""
        return reply(await service.suspects(limit))

    @app.post("/refit", status_code=202, response_model=shapes.Refit)
    async def refit(body: bodies.RefitRequest | None = None) -> Response:
        """Train a new base in the background, then swap it in. `/info` tells when it is done."""
        return reply(service.refitter.start(not body or body.backup), 202)
