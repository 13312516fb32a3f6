"""Fill a template. Every value is escaped, so that users' texts stay text."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from nearfit.core.installed import version
from nearfit.core.records import Picture, Span
from nearfit.report.pictures import thumbnail

LONGEST_TEXT, CONTEXT = 1500, 150  # characters shown, and shown before a far mention


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"


def number(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:,.0f}" if value == round(value) or abs(value) >= 1000 else f"{value:.4g}"


def duration(seconds: float) -> str:
    return f"{number(float(f'{1000 * seconds:.2g}'))} ms" if math.isfinite(seconds) else "none"


def pieces(text: str, spans: Sequence[Span], focus: int = 0) -> Iterator[tuple[str, str | None]]:
    """Cut a text, or the part of it at `focus`, into stretches, each with its label or None."""
    done = focus - CONTEXT if focus > LONGEST_TEXT - CONTEXT else 0
    end = done + LONGEST_TEXT
    yield "…" * (done > 0), None
    for span in spans:
        if done <= span.start < end:
            yield text[done : span.start], None
            yield text[span.start : span.end], span.label
            done = span.end
    yield text[done:end] + "…" * (len(text) > max(done, end)), None


def render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("nearfit.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        percent=percent, number=number, duration=duration, pieces=pieces, thumbnail=thumbnail
    )
    environment.tests["picture"] = lambda value: isinstance(value, Picture)
    environment.globals["names"] = values.pop("names", {})  # of a taxonomy's labels
    return environment.get_template(template).render(version=version(), **values)
