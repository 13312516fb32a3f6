"""The keywords that say how a file is read, as every function that reads one takes them."""

import difflib
import inspect
from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import wraps
from typing import Any, TypedDict, TypeVar, cast

from nearfit.core.errors import InputError
from nearfit.core.records import Task
from nearfit.formats.readers.options import Column, Parts, ReadOptions

F = TypeVar("F", bound=Callable[..., Any])


class Reading(TypedDict, total=False):
    """The fields of `ReadOptions`, for editors and type checkers."""

    task: Task | None
    text: Column | Sequence[Column]
    label: Column | Sequence[Column] | None
    id: Column | None
    meta: Column | Sequence[Column]
    image: Column | None
    vector: Column | Sequence[Column]
    format: str | None
    header: bool | None
    encoding: str | None
    delimiter: str | None
    quoting: str | None
    label_separator: str | None
    sheet: str | int | None
    partial: bool
    time: Column | None
    tenant: Column | None
    fields: Parts
    targets: Parts


class UnknownKeyword(InputError, TypeError):
    """It is a TypeError too, as Python's own would be."""


def with_keywords(function: F) -> F:
    """Spell out `**reading` in the signature, for notebooks and `help`, and refuse any other."""
    signature = inspect.signature(function)
    *parameters, _ = signature.parameters.values()
    parameters += [
        inspect.Parameter(f.name, parameters[0].KEYWORD_ONLY, default=f.default, annotation=f.type)
        for f in fields(ReadOptions)
    ]
    known = {parameter.name for parameter in parameters} - {"self"}

    @wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        for name in keywords.keys() - known:
            near = difflib.get_close_matches(name.lower(), known, 1, 0.5)
            advice = f"Did you mean `{near[0]}`?" if near else f"It has {', '.join(sorted(known))}."
            raise UnknownKeyword(f"`{function.__name__}` has no keyword `{name}`. {advice}")
        return function(*arguments, **keywords)

    checked.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return cast(F, checked)
