"""The routes under /page, which only the review page uses. They may change with it."""

from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from nearfit.api import reverting
from nearfit.server import bodies, reviewing, uploads
from nearfit.server.replies import reply
from nearfit.server.routes import Id, Model, Once
from nearfit.store.history import Author

page = APIRouter(prefix="/page", include_in_schema=False)
Name = Annotated[str, Query(max_length=300)]


class Pairs(bodies.Body):
    pairs: bodies.listed(bodies.listed(str, 2, min_length=2), 20)  # type: ignore[valid-type]


class Question(bodies.Body):
    input: Any


class Inputs(bodies.Body):
    inputs: bodies.listed(Any)  # type: ignore[valid-type]


class Seen(bodies.Signed):
    """`id` and `version` are those of the example that the person was looking at."""

    id: bodies.Whole | None = None
    version: bodies.Whole = 0
    output: str = ""  # of several, the one that they were looking at


class Correction(Seen):
    fields: dict[str, Any]
    confirms: bool = False
    random: bool = False  # The queue drew the input at random.
    new_labels: bodies.listed(str) = []  # type: ignore[valid-type]  # noqa: RUF012  It is copied.


class Lot(Inputs):
    """Some of a queue's inputs, from the row `first` on."""

    queue: Annotated[str, Field(max_length=100)]
    first: bodies.Whole
    total: bodies.Whole


class Withdrawal(bodies.Signed):
    teacher: str


@page.post("/predict")
async def predict(body: Question, request: Request, model: Model) -> Response:
    return reply(await reviewing.answer(model, body.input, request.scope["caller"]))


@page.post("/stored")
async def stored(body: Inputs, model: Model) -> Response:
    return reply({"stored": await model.slow(reviewing.are_stored, model, body.inputs)})


@page.get("/likely/{id}")
async def likely(id: Id, model: Model, output: str = "") -> Response:
    return reply({"scores": await model.slow(reviewing.scores_without, model, id, output)})


@page.post("/ranking")
async def rank(body: Lot, model: Model) -> Response:
    def work() -> dict[str, Any]:
        inputs = model.inputs_from(body.inputs)
        return model.pools.add(model.handle.snapshots(), body.queue, inputs, body.first, body.total)

    return reply(await model.slow(work))


@page.get("/labels")
async def labels(model: Model) -> Response:
    return reply(await model.slow(reviewing.labels, model))


@page.get("/traffic")
async def traffic(model: Model) -> Response:
    return reply((await model.figures())[""])


@page.post("/withdrawals")
async def withdraw(body: Withdrawal, model: Model, once: Once) -> Response:
    by = Author(body.by, once)
    return reply(await model.change(by, reverting.withdraw, model.handle, body.teacher))


@page.get("/status")
async def status(model: Model) -> Response:
    clock = await model.reader(lambda: model.handle.store().clock)
    return reply({"clock": clock, "refit": model.refitter.status | model.refitter.progress})


@page.post("/corrections")
async def correct(body: Correction, model: Model, once: Once) -> Response:
    by = Author(body.by, replace(once, confirms=body.confirms and (body.output or True)))
    return reply(await model.change(by, reviewing.correct, model, body))


@page.post("/confirmations")
async def confirm(body: Seen, model: Model, once: Once) -> Response:
    by = Author(body.by, replace(once, confirms=body.output or True))
    seen = body.id or 0, body.version, body.output
    return reply(await model.change(by, reviewing.confirm, model, *seen))


@page.get("/effects/{change}")
async def effect(change: Id, model: Model) -> Response:
    return reply(await model.slow(lambda: model.effects.get(change, {})))


@page.post("/matches")
async def matches(body: Pairs, model: Model) -> Response:
    return reply({"matches": await model.slow(reviewing.matches, model, body.pairs)})


@page.get("/pictures/{id}")
async def picture(id: Id, model: Model) -> Response:
    return reply({"url": await model.reader(reviewing.picture, model, id)})


@page.post("/pictures")
async def upload(request: Request, name: Name, model: Model) -> Response:
    return reply(await model.slow(uploads.picture, name, await request.body()))


@page.post("/inputs")
async def inputs(
    request: Request,
    name: Name,
    model: Model,
    column: Annotated[list[int] | None, Query()] = None,
    header: bool | None = None,
    encoding: Annotated[str | None, Query(max_length=30)] = None,
) -> Response:
    file = name, await request.body(), column or [], header, encoding
    return reply(await model.slow(uploads.inputs, model.schema, *file))
