"""Replies as JSON. Every refusal is `{"detail": MESSAGE}`."""

import json
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi.exceptions import RequestValidationError
from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from nearfit.core.errors import InputError, NearfitError
from nearfit.formats.readers.table import brief
from nearfit.store.history import Conflict, OtherModel, Unknown

EXPLAINED = (HTTPException, RequestValidationError, NearfitError, OSError)
_STATUSES: dict[type, int] = {Unknown: 404, Conflict: 409, OtherModel: 412}
_SEE = "/docs describes each request."
_PLAINER = {
    400: "The body is not UTF-8, or is nested too deeply. Send plain JSON.",
    404: f"There is no such route here. {_SEE}",
    405: f"This route does not take that method. {_SEE}",
}


def reply(content: Any, status: int = 200) -> Response:
    return Response(to_json(content, inf_nan_mode="null"), status, media_type="application/json")


def _refusal(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    # A message may quote half of a character, which only an escape can carry.
    return Response(json.dumps({"detail": message}), status, headers, "application/json")


def _first_mistake(error: RequestValidationError) -> str:
    mistake = error.errors()[0]
    part, *steps = mistake["loc"]
    if mistake["type"] == "json_invalid":
        return f"The body is not JSON: {mistake['ctx']['error']}, at character {steps[0]}."
    place = "".join(f"[{s}]" if isinstance(s, int) else f".{s[:60]}" for s in steps).lstrip(".")
    if mistake["type"] == "missing":
        return f"{place or f'The {part}'} is missing. {_SEE}"
    if mistake["type"] == "extra_forbidden":
        return f"{place} is no field of this request. {_SEE}"
    return f"{place or f'The {part}'} is {brief(mistake['input'])}. {mistake['msg']}. {_SEE}"


async def explain(request: Request | None, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        generic = error.status_code == 400 or error.detail == HTTPStatus(error.status_code).phrase
        message = _PLAINER.get(error.status_code, error.detail) if generic else error.detail
        return _refusal(error.status_code, message, error.headers)
    if isinstance(error, RequestValidationError):
        return _refusal(422, _first_mistake(error))
    if isinstance(error, InputError):
        return _refusal(_STATUSES.get(type(error), 422), str(error))
    return _refusal(503, str(error))
