"""Put the routes, the pages and the guard together."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from fastapi import FastAPI
from starlette.responses import FileResponse
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from nearfit.core.installed import version
from nearfit.core.records import Schema
from nearfit.server import access, bodies, identity, routes, shapes
from nearfit.server.access import Tokens
from nearfit.server.folder_service import FolderService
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


def create_app(service: Service, tokens: Tokens, limits: Limits) -> ASGIApp:
    def routes_of(own: Service) -> FastAPI:
        if not isinstance(own, ModelService):
            return _routes(type(own), bool(tokens.full))
        schema = own.schema
        shape = Schema(schema.kind, schema.task, width=schema.width, time_column=schema.time_column)
        return _routes(shape, bool(tokens.full))

    async def answer(served: Service, scope: Scope, receive: Receive, send: Send) -> None:
        scope["service"] = served
        await routes_of(served)(scope, receive, await identity.checked(served, scope, send))

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        name, route = scope.get("model"), scope.get("inner_path", "")
        if name is None or access.is_open(route, of_many=True):
            return await answer(service, scope, receive, send)
        assert isinstance(service, FolderService)
        async with service.using(name) as own:
            return await answer(own, scope, receive, send)

    routes_of(service)
    return Guard(app, tokens, limits, service.monitor, isinstance(service, FolderService))
