"""Who may ask for what: tokens, origins and host names."""

import hashlib
import hmac
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path

from starlette.exceptions import HTTPException

from nearfit.core.errors import InputError
from nearfit.core.records import tenant_name
from nearfit.formats.readers import ReadOptions
from nearfit.formats.readers.formats import file_table
from nearfit.formats.readers.names import fold
from nearfit.formats.readers.table import Request

FULL_TOKEN, READ_TOKEN = "NEARFIT_TOKEN", "NEARFIT_READ_TOKEN"
# These hold nothing from the model. Any route that is in neither set needs the full token.
OPEN = {"/", "/docs", "/openapi.json", "/health"}
FOR_READERS = {
    "/predict", "/info", "/metrics", "/models", "/openapi.json", "/page/predict", "/page/pictures",
    "/page/labels",
}  # fmt: skip
# These concern every customer.
NOT_FOR_TENANTS = {"/refit", "/labels", "/page/withdrawals", "/metrics", "/models"}
TENANT_HEADER = "Nearfit-Tenant"
_TOKEN = re.compile(r"[!-~]{16,}")
_HOST = re.compile(r"(?:\[([^\]]*)\]|([^:]*))(?::\d*)?")
_MAKE_ONE = "python -c 'import secrets; print(secrets.token_urlsafe())' makes one."
_WANTED = f"must have 16 or more ASCII characters, and no spaces. {_MAKE_ONE}"


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def is_open(path: str, of_many: bool = False) -> bool:
    if of_many and path == "/openapi.json":  # It would load a model, and tell that there is one.
        return False
    return path in OPEN or path.startswith("/static/")


def _digest(token: bytes) -> bytes:
    """A customer's token is looked up by this, so that the time which that takes tells nothing."""
    return hashlib.sha256(token).digest()


def read_tenant_tokens(path: Path) -> dict[bytes, str]:
    """Give the customers by their tokens' digests. No message quotes the file."""
    table = file_table(path, Request(ReadOptions(header=True), labelled=False))
    columns = sorted(table.columns, key=lambda column: fold(column) != "token")
    if [fold(column) == "token" for column in columns] != [True, False] or not table.peek(1):
        raise InputError(f"{path} needs two columns under a header, such as: customer,token")
    tenants: dict[bytes, str] = {}
    for place, cells, _ in table.rows:
        token, tenant = str(cells.get(columns[0])).strip(), tenant_name(cells.get(columns[1]))
        if tenant is None:
            raise InputError(f"{place}: there is no customer beside the token. Fill it in.")
        if not _TOKEN.fullmatch(token):
            raise InputError(f"{place}: the token {_WANTED}")
        if tenants.setdefault(_digest(token.encode()), tenant) != tenant:
            raise InputError(f"{place}: another customer has the same token. {_MAKE_ONE}")
    return tenants


@dataclass(frozen=True)
class Tokens:
    full: str | None = field(default=None, repr=False)
    read: str | None = field(default=None, repr=False)
    tenants: Mapping[bytes, str] = field(default_factory=dict, repr=False)  # by `_digest`

    def __post_init__(self) -> None:
        for name, token in ((FULL_TOKEN, self.full), (READ_TOKEN, self.read)):
            if token is not None and not _TOKEN.fullmatch(token):
                raise InputError(f"{name} {_WANTED}")
            if token and _digest(token.encode()) in self.tenants:
                raise InputError(f"A customer has the token in {name}. {_MAKE_ONE}")
        if self.read and self.full in (None, self.read):
            raise InputError(
                f"{READ_TOKEN} limits nobody unless {FULL_TOKEN} is set to another token. "
                + _MAKE_ONE
            )

    @classmethod
    def for_host(
        cls, host: str, environment: Mapping[str, str], file: Path | None = None
    ) -> "Tokens":
        tenants = read_tenant_tokens(file) if file else {}
        tokens = cls(environment.get(FULL_TOKEN), environment.get(READ_TOKEN), tenants)
        if not (tokens.full or tenants) and not is_loopback(host):
            raise InputError(
                f"Other machines can reach the host {host!r}, so it needs a token. "
                f"Set {FULL_TOKEN} to a secret; {_MAKE_ONE}"
            )
        return tokens

    @property
    def required(self) -> bool:
        return bool(self.full or self.tenants)

    def rights(self, path: str, headers: Mapping[str, str]) -> tuple[bool, str | None]:
        """Say whether a request has only the read-only token, and which customer's it has, if any.

        Refuse it if it needs more.
        """
        if not self.required:
            _check_host(headers.get("host", "localhost"))
            return False, None
        scheme, _, given = headers.get("authorization", "").partition(" ")
        offered = given.strip().encode() if scheme.lower() == "bearer" else b""
        if self.full and hmac.compare_digest(offered, self.full.encode()):
            return False, None
        if tenant := self.tenants.get(_digest(offered)):
            if path in NOT_FOR_TENANTS:
                raise HTTPException(403, "This concerns every customer, and needs the full token.")
            return False, tenant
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
        return True, None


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
