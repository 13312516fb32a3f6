"""Which distribution is installed, and the command that adds to it. Neither is on an index."""

import json
import shlex
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

FULL, LIGHT = "nearfit", "nearfit-light"


def _distribution() -> metadata.Distribution | None:
    return next((d for name in (FULL, LIGHT) for d in metadata.distributions(name=name)), None)


def version() -> str:
    found = _distribution()
    return found.version if found else "unknown"


def advice(extra: str | None = None) -> str:
    """Say how to install an extra, or with none, the full nearfit."""
    found = _distribution()
    light = found is not None and found.name == LIGHT
    offered = (found.metadata.get_all("Provides-Extra") or ()) if found else ()
    replacing = light and extra not in offered
    name, extras = LIGHT if light and not replacing else FULL, f"[{extra}]" if extra else ""
    words = _source(found, name, extras, replacing) if found else None
    in_clone = [("./light" if name == LIGHT else ".") + extras]
    command = f"pip uninstall -y {LIGHT} && " * replacing + "pip install "
    return (
        ("Run: " if words else "In a clone of nearfit, run: ")
        + command
        + shlex.join(words or in_clone)
    )


def _source(found: metadata.Distribution, name: str, extras: str, above: bool) -> list[str] | None:
    """Give pip's arguments for where `found` came from; with `above`, for the folder above it."""
    origin = json.loads(found.read_text("direct_url.json") or "{}")
    if "url" not in origin:
        return None
    url, inside = urlsplit(origin["url"]), origin.get("subdirectory", "")
    if url.scheme == "file" and "vcs_info" not in origin and (not inside or "dir_info" in origin):
        path = Path(url2pathname(url.path), inside)
        if not path.exists() or (above and not (path.parent / "src" / FULL).is_dir()):
            return None
        editable = ["-e"] if origin.get("dir_info", {}).get("editable") else []
        return [*editable, f"{path.parent if above else path}{extras}"]
    if above and not inside:
        return None
    # A user, a password or a query may be a secret. The user `git` is none, and SSH needs it.
    user, _, host = url.netloc.rpartition("@")
    address = f"{url.scheme}://{'git@' * (user == 'git')}{host}{url.path}"
    if vcs := origin.get("vcs_info"):
        address = f"{vcs['vcs']}+{address}@{vcs['commit_id']}"
    if inside and not above:
        address += f"#subdirectory={inside}"
    return [f"{name}{extras} @ {address}"]
