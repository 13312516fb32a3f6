"""The HTML that a notebook shows. Whatever a user wrote is escaped."""

import zlib
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

MOST_CHARACTERS = 2000  # of one text


class Markup(str):
    """Text that is HTML already."""


def _cell(value: object) -> str:
    if isinstance(value, Markup):
        return value
    text = "" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)
    return escape(text[:MOST_CHARACTERS]) + "..." * (len(text) > MOST_CHARACTERS)


def table(header: Sequence[object], rows: Iterable[Sequence[object]], caption: str = "") -> Markup:
    def line(tag: str, cells: Sequence[object]) -> str:
        elements = (f'<{tag} style="text-align:left">{_cell(cell)}</{tag}>' for cell in cells)
        return f"<tr>{''.join(elements)}</tr>"

    # Jupyter and MathJax would read the text between two dollar signs as a formula.
    return Markup(
        f'<table class="tex2jax_ignore mathjax_ignore"><caption>{escape(caption)}</caption>'
        f"<thead>{line('th', header)}</thead>"
        f"<tbody>{''.join(line('td', row) for row in rows)}</tbody></table>"
    )


def highlighted(text: str, entities: Iterable[Any]) -> Markup:
    """Mark each entity in the colour of its label."""
    parts, end = [], 0
    for entity in entities:
        if entity.end > MOST_CHARACTERS:
            break
        hue = zlib.crc32(entity.label.encode()) % 360
        parts += [
            escape(text[end : entity.start]),
            f'<mark style="background:hsl({hue} 80% 85%);color:black;padding:.1em .3em;'
            f'border-radius:.3em">{escape(text[entity.start : entity.end])} '
            f"<small><b>{escape(entity.label)}</b></small></mark>",
        ]
        end = entity.end
    parts.append(escape(text[end:MOST_CHARACTERS]) + "..." * (len(text) > MOST_CHARACTERS))
    return Markup("".join(parts))
