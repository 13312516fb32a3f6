"""Put the routes, the pages and the guard together."""

from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from fastapi import FastAPI
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import FileResponse
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from nearfit.core.installed import version
from nearfit.core.records import Schema, tenant_name
from nearfit.server import access, bodies, identity, routes, shapes
from nearfit.server.access import Tokens
from nearfit.server.folder_service import NO_SUCH_MODEL, FolderService
from nearfit.server.guard import Guard
from nearfit.server.limits import Limits
from nearfit.server.model_service import ModelService
from nearfit.server.page_routes import page
from nearfit.server.replies import EXPLAINED, explain
from nearfit.server.service import Service

STATIC = Path(__file__).parent / "static"
REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": shapes.Refusal, "description": "The request was refused."},
    503: {"model": shapes.Refusal, "description": "The model's folder cannot be used."},
}


def _add_pages(app: FastAPI) -> None:
    @app.get("/", include_in_schema=False)
    async def review() -> FileResponse:
        return FileResponse(STATIC / "review.html")

    @app.get("/docs", include_in_schema=False)
    async def docs() -> FileResponse:
        return FileResponse(STATIC / "docs.html")

    app.mount("/static", StaticFiles(directory=STATIC))


@lru_cache(32)
def _routes(served: Schema | type, with_token: bool) -> FastAPI:
    """Models that take and give the same share these. A request's scope has its `service`."""
    app = FastAPI(
        title="nearfit",
        version=version(),
        docs_url=None,  # FastAPI's own pages load their scripts from another host.
        redoc_url=None,
        redirect_slashes=False,
        root_path_in_servers=False,
        responses=REFUSALS,
        exception_handlers=dict.fromkeys(EXPLAINED, explain),
        generate_unique_id_function=lambda route: route.name,
    )
    if isinstance(served, Schema):
        routes.add_model_routes(app, served)
        routes.add_history_routes(app)
        app.include_router(page)
    elif served is FolderService:
        routes.add_folder_routes(app)
    else:
        routes.add_predict_route(app, bodies.MapRequest, shapes.MapAnswers)
    routes.add_common_routes(app)
    _add_pages(app)
    document = app.openapi()
    if with_token:
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"token": []}]
    return app


def _part_for_caller(service: Service, scope: Scope) -> Service:
    """A customer's token reaches their part of a model, or in a folder the model of their name."""
    if not (caller := scope.get("caller")):
        return service
    named = tenant_name(unquote(Headers(scope=scope).get(access.TENANT_HEADER, "")))
    if caller.tenant and "model" not in scope:
        if not isinstance(service, ModelService) or named not in (None, caller.tenant):
            raise HTTPException(403, "This token reaches only its own customer's examples.")
        named = caller.tenant
    if not isinstance(service, ModelService) or scope["inner_path"] in access.NOT_FOR_TENANTS:
        return service
    return service.for_tenant(named)


def create_app(service: Service, tokens: Tokens, limits: Limits) -> ASGIApp:
    def routes_of(served: Service) -> FastAPI:
        if not isinstance(served, ModelService):
            return _routes(type(served), tokens.required)
        schema = served.schema
        shape = Schema(schema.kind, schema.task, width=schema.width, time_column=schema.time_column)
        return _routes(shape, tokens.required)

    async def answer(served: Service, scope: Scope, receive: Receive, send: Send) -> None:
        scope["service"] = served = _part_for_caller(served, scope)
        await routes_of(served)(scope, receive, await identity.checked(served, scope, send))

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        name, route = scope.get("model"), scope.get("inner_path", "")
        if name is None or access.is_open(route, of_many=True):
            return await answer(service, scope, receive, send)
        assert isinstance(service, FolderService)
        if scope["caller"].tenant not in (None, name):
            raise HTTPException(404, NO_SUCH_MODEL)
        async with service.using(name) as model:
            return await answer(model, scope, receive, send)

    routes_of(service)
    return Guard(app, tokens, limits, service.monitor, isinstance(service, FolderService))
