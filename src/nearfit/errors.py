"""The errors that a user can put right. The command prints them and exits with 2."""

import importlib
from types import ModuleType


class NearfitError(Exception):
    """Something that the user can put right; the message says how."""


class InputError(NearfitError, ValueError):
    """A file, value or option that cannot be used as given."""


class StoreError(NearfitError):
    """A model or map folder that cannot be opened or written."""


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise NearfitError(
            f"{purpose} needs the package {module.split('.')[0]}. "
            f"Install it with: pip install 'nearfit[{extra}]'"
        ) from error
