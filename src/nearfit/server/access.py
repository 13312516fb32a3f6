"""Who may ask for what: tokens, origins and host names."""

import hmac
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import ip_address

from starlette.exceptions import HTTPException

from nearfit.core.errors import InputError

FULL_TOKEN, READ_TOKEN = "NEARFIT_TOKEN", "NEARFIT_READ_TOKEN"
# These hold nothing from the model. Any route that is in neither set needs the full token.
OPEN = {"/", "/docs", "/openapi.json", "/health"}
FOR_READERS = {
    "/predict", "/info", "/metrics", "/models", "/openapi.json", "/page/predict", "/page/pictures",
}  # fmt: skip
_TOKEN = re.compile(r"[!-~]{16,}")
_HOST = re.compile(r"(?:\[([^\]]*)\]|([^:]*))(?::\d*)?")
_MAKE_ONE = "python -c 'import secrets; print(secrets.token_urlsafe())' makes one."


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def is_open(path: str, of_many: bool = False) -> bool:
    if of_many and path == "/openapi.json":  # It would load a model, and tell that there is one.
        return False
    return path in OPEN or path.startswith("/static/")


@dataclass(frozen=True)
class Tokens:
    full: str | None = field(default=None, repr=False)
    read: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        for name, token in ((FULL_TOKEN, self.full), (READ_TOKEN, self.read)):
            if token is not None and not _TOKEN.fullmatch(token):
                raise InputError(
                    f"{name} must have 16 or more ASCII characters, and no spaces. {_MAKE_ONE}"
                )
        if self.read and self.full in (None, self.read):
            raise InputError(
                f"{READ_TOKEN} limits nobody unless {FULL_TOKEN} is set to another token. "
                + _MAKE_ONE
            )

    @classmethod
    def for_host(cls, host: str, environment: Mapping[str, str]) -> "Tokens":
        tokens = cls(environment.get(FULL_TOKEN), environment.get(READ_TOKEN))
        if not tokens.full and not is_loopback(host):
            raise InputError(
                f"Other machines can reach the host {host!r}, so it needs a token. "
                f"Set {FULL_TOKEN} to a secret; {_MAKE_ONE}"
            )
        return tokens

    def is_reader(self, path: str, headers: Mapping[str, str]) -> bool:
        """Say whether a request has only the read-only token. Refuse it if it needs more."""
        if not self.full:
            _check_host(headers.get("host", "localhost"))
            return False
        scheme, _, given = headers.get("authorization", "").partition(" ")
        offered = given.strip().encode() if scheme.lower() == "bearer" else b""
        if hmac.compare_digest(offered, self.full.encode()):
            return False
        if not (self.read and hmac.compare_digest(offered, self.read.encode())):
            raise HTTPException(
                401,
                "The token is missing or wrong. Send the header `Authorization: Bearer TOKEN`.",
                {"WWW-Authenticate": "Bearer"},
            )
        if path not in FOR_READERS:
            raise HTTPException(
                403, "The read-only token can neither see nor change the memory. Use the full one."
            )
        return True


def _check_host(header: str) -> None:
    """Any site can point a name of its own at this machine, and so share our origin."""
    match = _HOST.fullmatch(header)
    if not (match and is_loopback(match[1] or match[2] or "")):
        raise HTTPException(
            403,
            "With no token, the server answers only as localhost or 127.0.0.1. "
            f"To reach it by another name, set {FULL_TOKEN}.",
        )


def check_origin(headers: Mapping[str, str]) -> None:
    """Refuse what a browser sends on behalf of a page that is not ours."""
    # A proxy may rewrite Host, so the browser's own verdict comes first where it gives one.
    if site := headers.get("sec-fetch-site"):
        ours = site in ("same-origin", "none")
    else:
        origin = headers.get("origin")
        ours = origin is None or origin.partition("://")[2] == headers.get("host")
    if not ours:
        raise HTTPException(
            403, "A page from another origin may not use this server. Call it from your back end."
        )
