"""The routes under /page, which only the review page uses. They may change with it."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from nearfit.server import bodies, reviewing
from nearfit.server.model_service import ModelService
from nearfit.server.replies import reply
from nearfit.server.routes import Id


class Pairs(bodies.Body):
    pairs: bodies.listed(bodies.listed(str, 2, min_length=2), 20)  # type: ignore[valid-type]


class NewTarget(bodies.Body):
    target: Any


def page_routes(service: ModelService) -> APIRouter:
    page = APIRouter(prefix="/page", include_in_schema=False)

    @page.post("/matches")
    async def matches(body: Pairs) -> Response:
        return reply({"matches": await service.slow(reviewing.matches, service, body.pairs)})

    @page.get("/pictures/{id}")
    async def picture(id: Id) -> Response:
        return reply({"url": await service.reader(reviewing.picture, service, id)})

    @page.put("/targets/{id}")
    async def retarget(id: Id, body: NewTarget) -> Response:
        return reply({"id": await service.writer(reviewing.retarget, service, id, body.target)})

    @page.post("/inputs")
    async def inputs(
        request: Request,
        name: Annotated[str, Query(max_length=300)],
        column: Annotated[list[str] | None, Query()] = None,
    ) -> Response:
        file = name, await request.body(), column or []
        return reply({"inputs": await service.slow(reviewing.file_inputs, service, *file)})

    return page
