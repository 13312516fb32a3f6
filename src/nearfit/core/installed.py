"""Which of the two distributions is installed, and the command that adds to it."""

import shlex
from importlib import metadata

FULL, LIGHT = "nearfit", "nearfit-light"


def _distribution() -> metadata.Distribution | None:
    return next((d for name in (FULL, LIGHT) for d in metadata.distributions(name=name)), None)


def version() -> str:
    installed = _distribution()
    return installed.version if installed else "unknown"


def advice(extra: str | None = None) -> str:
    """Say how to install an extra, or with none, the full nearfit."""
    # One line cannot serve both: they own the same files, so installing one over the other leaves
    # a broken pair. Neither is on an index, where the bare name could fetch a stranger's package.
    installed, uninstall, folder = _distribution(), "", "."
    if installed and installed.name == LIGHT:
        if extra in (installed.metadata.get_all("Provides-Extra") or ()):
            folder = "./light"
        else:
            uninstall = f"pip uninstall -y {LIGHT} && "
    target = shlex.quote(f"{folder}[{extra}]" if extra else folder)
    return f"In a clone of nearfit, run: {uninstall}pip install {target}"
