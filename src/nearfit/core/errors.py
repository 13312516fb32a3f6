"""The errors that a user can put right. The command prints them and exits with 2."""

import importlib.util
import logging
import math
import re
from collections.abc import Collection
from numbers import Integral
from types import ModuleType

# Control codes but for tab and newline, marks that reorder a line, and halves of characters.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def escaped(text: str) -> str:
    """Spell out what a terminal would act on, in the way of JSON, which so keeps its meaning."""
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def _escape_message(record: logging.LogRecord) -> bool:
    record.msg, record.args = escaped(record.getMessage()), ()
    return True


logging.getLogger("nearfit").addFilter(_escape_message)


class NearfitError(Exception):
    """Something that the user can put right; the message says how."""

    def __str__(self) -> str:
        return escaped(super().__str__())


class InputError(NearfitError, ValueError):
    """A file, value or option that cannot be used as given."""


class StoreError(NearfitError):
    """A model or map folder that cannot be opened or written."""


def check_count(name: str, value: object, least: int = 1, most: float = math.inf) -> None:
    if isinstance(value, bool) or not (isinstance(value, Integral) and least <= int(value) <= most):
        end = f"to {most}" if math.isfinite(most) else "up"
        raise InputError(f"{name} is {value!r}. Give a whole number from {least} {end}.")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not (isinstance(value, str) and value in choices):
        raise InputError(f"The {name} {value!r} is unknown. Choose from {', '.join(choices)}.")


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        from nearfit.core.installed import advice  # Slow to import.

        package = module.split(".")[0]
        raise NearfitError(f"{purpose} needs the package {package}. {advice(extra)}") from error


def has_torch() -> bool:
    """Say whether torch and transformers are installed. Neither is imported."""
    return all(map(importlib.util.find_spec, ("torch", "transformers")))


def require_torch(purpose: str) -> None:
    if not has_torch():
        from nearfit.core.installed import advice

        raise NearfitError(
            f"{purpose} needs torch and transformers, which come with the full nearfit. {advice()}"
        )
