"""Label text, images and vectors with a model that tunes itself on the nearest examples."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nearfit.core.errors import InputError, NearfitError, StoreError

if TYPE_CHECKING:
    from nearfit.api.map import Map
    from nearfit.api.model import Model, fit, load
    from nearfit.core.predictions import Prediction

__all__ = ["InputError", "Map", "Model", "NearfitError", "Prediction", "StoreError", "fit", "load"]

# Imported on first use, so that `--help` does not wait for them.
_HOMES = {
    "Map": "nearfit.api.map",
    "Model": "nearfit.api.model",
    "Prediction": "nearfit.core.predictions",
    "fit": "nearfit.api.model",
    "load": "nearfit.api.model",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nearfit' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
