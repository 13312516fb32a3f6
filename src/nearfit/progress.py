"""Progress bars, shown on standard error once a job has proved slow."""

import logging
import sys
from typing import Any

from tqdm import tqdm


def progress(description: str, total: int, unit: str) -> Any:
    """Give a bar. It is drawn in a terminal, or anywhere if the logger "nearfit" shows INFO."""
    terminal = bool(sys.stderr) and sys.stderr.isatty()
    shown = terminal or logging.getLogger("nearfit").isEnabledFor(logging.INFO)
    return tqdm(
        desc=description,
        total=total,
        unit=f" {unit}",
        delay=2,
        mininterval=0.2 if terminal else 15,
        disable=not shown,
    )
