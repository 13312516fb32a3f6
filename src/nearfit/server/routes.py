"""The routes that the server promises. Their docstrings are their text in the OpenAPI document."""

import hashlib
import hmac
from dataclasses import replace
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Header, Path, Query, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.responses import PlainTextResponse

from nearfit.api.listing import DEFAULT_LIMIT
from nearfit.core.records import Schema
from nearfit.server import access, bodies, identity, shapes
from nearfit.server.limits import MAX_ITEMS
from nearfit.server.model_service import ModelService
from nearfit.server.replies import reply
from nearfit.store.history import Author, Terms

LARGEST_ID = 2**53
Id = Annotated[int, Path(ge=0, le=LARGEST_ID)]
Number = Annotated[int | None, Query(ge=1, le=LARGEST_ID)]
Limit = Annotated[int, Query(ge=1, le=MAX_ITEMS)]
Offset = Annotated[int, Query(ge=0, le=LARGEST_ID)]
Version = Annotated[int | None, Query(ge=0, le=LARGEST_ID, description="An old one gets 409.")]
Copies = Annotated[bool, Query(description="Erase every example with the same input.")]
Brief = Annotated[bool, Query(description="Of a taxonomy, list only the labels that are in use.")]
ONCE = "A request that is sent again with the same key, within a week, is applied once."
MEANT_FOR = "The `identity` from /info. If the server has another model, the reply is 412."
WHOSE = "In a model with customers: keep to this one's examples. It is percent-encoded."


async def _model(
    request: Request,
    _: Annotated[str | None, Header(alias=access.TENANT_HEADER, description=WHOSE)] = None,
) -> ModelService:
    return request.scope["service"]


async def _terms(
    request: Request,
    key: Annotated[str, Header(alias="Idempotency-Key", max_length=255, description=ONCE)] = "",
    model: Annotated[str | None, Header(alias=identity.HEADER, description=MEANT_FOR)] = None,
) -> Terms:
    """The key is kept only as a digest, so that the request's digest gives no text away."""
    if not key:
        return Terms(model=model)
    whole = f"{request.method} {request.scope['inner_path']}\n".encode() + await request.body()
    digests = hashlib.sha256(key.encode()).digest(), hmac.digest(key.encode(), whole, "sha256")
    return Terms(digests, model)


Model = Annotated[ModelService, Depends(_model)]
Once = Annotated[Terms, Depends(_terms)]


def add_predict_route(app: FastAPI, question: Any, answers: Any) -> None:
    @app.post("/predict", response_model=answers)
    async def predict(body: question, request: Request) -> Response:
        """Answer for each input, in order, with the stored examples behind the answer."""
        return reply(await request.scope["service"].predict(body, request.scope["caller"]))


def add_common_routes(app: FastAPI) -> None:
    @app.get("/info", response_model=shapes.Info)
    async def info(request: Request, brief: Brief = False) -> Response:
        """Describe what is served, as `nearfit info` does."""
        name = {"name": request.scope["model"]} if "model" in request.scope else {}
        service, caller = request.scope["service"], request.scope["caller"]
        is_model = isinstance(service, ModelService)
        return reply(
            await (service.info(caller, brief) if is_model else service.info(caller)) | name
        )

    @app.get("/health", response_model=shapes.Health, openapi_extra={"security": []})
    async def health(request: Request) -> Response:
        """Say that the server is ready. This needs no token, and never waits in the queue."""
        if not await request.scope["service"].is_healthy():  # The cause would name a path.
            return reply({"detail": "The folder cannot be served. /predict says why."}, 503)
        return reply({"status": "ok"})

    @app.get("/metrics", response_class=PlainTextResponse)
    async def metrics(request: Request) -> Response:
        """Give counts and timings, for Prometheus."""
        service = request.scope["service"]
        service.monitor.examples.set(await service.count())
        return Response(
            service.monitor.text(await service.figures()), media_type=CONTENT_TYPE_LATEST
        )


def add_folder_routes(app: FastAPI) -> None:
    @app.get("/models", response_model=shapes.Models)
    async def list_models(request: Request) -> Response:
        """List the models. Each has its own routes and pages, under /models/NAME/."""
        return reply(await request.scope["service"].models())


def add_model_routes(app: FastAPI, schema: Schema) -> None:
    replies = shapes.for_model(schema)
    new: Any = bodies.add_request(schema)
    edited: Any = bodies.edit_request(schema)
    add_predict_route(app, bodies.predict_request(schema), replies["predictions"])

    @app.post("/examples", response_model=shapes.Added | shapes.Preview)
    async def add_examples(body: new, model: Model, once: Once) -> Response:
        """Store examples, all or none. At the reply they are on disk, and count in answers."""
        return reply(await model.add(body, Author(body.by, once)))

    @app.get("/examples", response_model=replies["examples"])
    async def list_examples(
        model: Model,
        search: Annotated[str | None, Query(description="Part of a text, a key, or #ID.")] = None,
        label: str | None = None,
        offset: Offset = 0,
        limit: Limit = 50,
    ) -> Response:
        """List the stored examples, the newest first."""
        return reply(await model.search(search, label, offset, limit))

    @app.get("/examples/{id}", response_model=replies["example"])
    async def get_example(id: Id, model: Model) -> Response:
        """Give one example, with its version."""
        return reply(await model.example(id))

    @app.patch("/examples/{id}", response_model=shapes.Edited)
    async def edit_example(id: Id, body: edited, model: Model, once: Once) -> Response:
        """Change the fields that are given. The id stays. An out-of-date version gets 409."""
        fields = {name: getattr(body, name) for name in body.model_fields_set - {"by", "version"}}
        return reply(await model.edit(id, body.version, fields, Author(body.by, once)))

    @app.delete("/examples/{id}", response_model=shapes.Removed)
    async def remove_example(
        id: Id,
        model: Model,
        once: Once,
        by: str | None = None,
        version: Version = None,
        copies: Copies = False,
    ) -> Response:
        """Erase an example, from the log too. This cannot be undone."""
        terms = once if version is None else replace(once, example=(id, version))
        return reply(await model.remove(id, copies, Author(by, terms)))

    by_name = schema.task != "score"

    @app.post("/labels", response_model=shapes.Labels, include_in_schema=by_name)
    async def add_label(body: bodies.LabelRequest, model: Model, once: Once) -> Response:
        """Add a label that has no example yet, or change a label's description."""
        return reply(await model.add_label(body.name, body.description, Author(body.by, once)))

    @app.get("/suspects", response_model=replies["suspects"])
    async def list_suspects(model: Model, offset: Offset = 0, limit: Limit = 50) -> Response:
        """List the stored examples whose labels are probably wrong, as `nearfit check` does."""
        return reply(await model.suspects(offset, limit))

    @app.post("/refit", status_code=202, response_model=shapes.Refit)
    async def refit(model: Model, once: Once, body: bodies.RefitRequest | None = None) -> Response:
        """Train a new base in the background, then swap it in. `/info` tells when it is done."""
        body = body or bodies.RefitRequest()
        return reply(await model.refit(body.backup, Author(body.by, once)), 202)


def add_history_routes(app: FastAPI) -> None:
    @app.get("/changes", response_model=shapes.Changes)
    async def list_changes(
        model: Model,
        id: Number = None,
        key: str | None = None,
        change: Number = None,
        before: Number = None,
        limit: Limit = DEFAULT_LIMIT,
    ) -> Response:
        """List the changes, newest first, as `nearfit log` does; or those of one example."""
        return reply(await model.log(id, key=key, change=change, before=before, limit=limit))

    @app.post("/changes/{change}/undo", response_model=shapes.Undone)
    async def undo(
        change: Id, model: Model, once: Once, body: bodies.Signed | None = None
    ) -> Response:
        """Take back a change. The examples that were changed since stay as they are."""
        return reply(await model.undo(change, Author(body.by if body else None, once)))
