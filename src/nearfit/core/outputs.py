"""Figures of several outputs lie under "targets". An only output has no name, and all of them."""

from collections.abc import Mapping
from typing import Any


def by_output(figures: Mapping[str, Any]) -> Mapping[str, Any]:
    return figures.get("targets", {"": figures})


def joined(parts: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
    """Undo `by_output`."""
    return parts.get("", {"targets": parts})
