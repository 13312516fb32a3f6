"""The user's own function from texts to vectors, such as a call to an embedding service."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from nearfit.core.arrays import Floats, Weights, normalize, to_numpy
from nearfit.core.errors import InputError
from nearfit.encoders.encoder import Item
from nearfit.encoders.vectors import VectorEncoder

Embed: TypeAlias = Callable[[list[str]], Any]
TEXTS_AT_ONCE = 256


def embedded(function: Embed, texts: list[str], size: int | None = None) -> Floats:
    """Call the function, and check what it gives. Its own errors pass as they are."""
    given = function(texts)
    try:
        given = to_numpy(given) if hasattr(given, "detach") else given
        rows = np.array(given.toarray() if hasattr(given, "toarray") else list(given), np.float32)
        summary = f"an array of shape {rows.shape}"
    except (TypeError, ValueError):
        rows = np.zeros(0, np.float32)
        summary = f"a {type(given).__name__} that is no table of numbers"
    if rows.ndim != 2 or rows.shape != (len(texts), size or rows.shape[1] or 1):
        raise InputError(
            f"The encoder's function gave {summary} for {len(texts)} texts. It must give a row of "
            + (f"{size} numbers for each, as it did in `fit`." if size else "numbers for each.")
        )
    if (bad := ~np.isfinite(rows).all(1)).any():
        text = texts[bad.argmax()][:60]
        raise InputError(f"The encoder's function gave NaN or infinity for {text!r}. Mend it.")
    return rows


@dataclass(frozen=True, eq=False)
class FunctionEncoder(VectorEncoder):
    function: Embed
    prompt: str = ""
    runtime = "function"

    def write(self, folder: Path) -> tuple[dict[str, Any], Weights]:
        return {"prompt": self.prompt}, super().write(folder)[1]

    def items(self, inputs: Sequence[Any]) -> list[Item]:
        if not inputs:
            return []
        paired = isinstance(inputs[0], tuple)
        texts = [self.prompt + text for value in inputs for text in (value if paired else [value])]
        batches = (texts[at : at + TEXTS_AT_ONCE] for at in range(0, len(texts), TEXTS_AT_ONCE))
        rows = np.concatenate(
            [embedded(self.function, batch, len(self.centre)) for batch in batches]
        )
        if paired:
            rows = np.maximum(normalize(rows[0::2]), normalize(rows[1::2]))
        return [Item(vector=row) for row in rows]
