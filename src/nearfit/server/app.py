"""Put the routes, the pages and the guard together."""

from pathlib import Path
from typing import Any

from fastapi import FastAPI
from starlette.responses import FileResponse
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from nearfit.installed import version
from nearfit.server import bodies, routes, shapes
from nearfit.server.access import Tokens
from nearfit.server.guard import Guard
from nearfit.server.limits import Limits
from nearfit.server.map_service import MapService
from nearfit.server.model_service import ModelService
from nearfit.server.page_routes import page_routes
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


def create_app(service: Service, tokens: Tokens, limits: Limits) -> ASGIApp:
    app = FastAPI(
        title="nearfit",
        version=version(),
        docs_url=None,  # FastAPI's own pages load their scripts from another host.
        redoc_url=None,
        redirect_slashes=False,
        responses=REFUSALS,
        exception_handlers=dict.fromkeys(EXPLAINED, explain),
        generate_unique_id_function=lambda route: route.name,
    )
    if isinstance(service, MapService):
        routes.add_common_routes(app, service, bodies.MapRequest, shapes.MapAnswers)
    else:
        assert isinstance(service, ModelService)
        routes.add_model_routes(app, service)
        app.include_router(page_routes(service))
    _add_pages(app)
    document = app.openapi()
    if tokens.full:
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"token": []}]
    return Guard(app, tokens, limits, service.monitor)
