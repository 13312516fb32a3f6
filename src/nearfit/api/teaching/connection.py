"""Reach an OpenAI-compatible server: its address, the key, proxies, and what its errors mean.

No message of the client's or the server's is passed on, since one may quote the key.
"""

import ipaddress
import os
import ssl
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit
from urllib.request import proxy_bypass

from nearfit.api.teaching.failures import Failure, Outage
from nearfit.core.errors import InputError, require

KEY = "OPENAI_API_KEY"
BUSY = 429, 503, 529
FILTERED = "a content filter stopped it"
_BAD_KEY, _NO_QUOTA = f"check {KEY}", "the account has no quota or credit left"
_TOO_LONG = "the input does not fit its context"
# Providers give one cause different statuses, so the words in an error come first.
_BY_WORDS: list[tuple[tuple[str, ...], type[Failure], str]] = [
    (("insufficient_quota", "credit balance"), Outage, _NO_QUOTA),
    (
        ("api_key_invalid", "api key not valid", "valid api key", "incorrect api key"),
        Outage,
        _BAD_KEY,
    ),
    (("content_filter", "content_policy"), Failure, FILTERED),
    (
        ("context_length", "context length", "context size", "prompt is too long"),
        Failure,
        _TOO_LONG,
    ),
]
_BY_STATUS: dict[int, tuple[type[Failure], str]] = {
    400: (Failure, "it refused the request; see its own log"),
    401: (Outage, _BAD_KEY),
    402: (Outage, _NO_QUOTA),
    403: (Outage, _BAD_KEY),
    404: (Outage, "check the model's name, and that the URL ends as its manual says, often in /v1"),
    413: (Failure, _TOO_LONG),
    422: (Failure, "it refused the request; see its own log"),
    429: (Outage, "too many requests"),
}


class Passing(Outage):
    """It may be over at the next try."""


def client_for(url: str, timeout: float) -> Any:
    host = _host(url)
    key = os.environ.get(KEY, "").strip() or "none"  # A local server asks for none.
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{KEY} holds a character that no key has. Copy it again.")
    return _client(url, key, timeout, _is_loopback(host) or bool(proxy_bypass(host)))


@lru_cache(4)
def _client(url: str, key: str, timeout: float, direct: bool) -> Any:
    openai = require("openai", "teacher", "A teacher at a URL")
    # Without the environment, the client would not read SSL_CERT_FILE, as Python's default does.
    no_proxy = {"trust_env": False, "verify": ssl.create_default_context()} if direct else {}
    try:
        http = openai.DefaultHttpxClient(**no_proxy)
    except ImportError:
        raise InputError(
            "ALL_PROXY or HTTPS_PROXY names a SOCKS proxy. Run `pip install socksio` to use it, "
            "or put the teacher's host in NO_PROXY."
        ) from None
    except Exception:  # The client's own kinds, whose messages quote the proxy's password.
        raise InputError(
            "The proxy or certificate settings cannot be used. Check ALL_PROXY, HTTP_PROXY, "
            "HTTPS_PROXY and SSL_CERT_FILE. A proxy starts with http://, https:// or socks5://."
        ) from None
    return openai.OpenAI(
        base_url=url, api_key=key, timeout=timeout, max_retries=0, http_client=http
    )


def _host(url: str) -> str:
    """The URL is not quoted, since it may hold a secret."""
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    usable = usable and url.isprintable() and "@" not in parts.netloc
    if usable and "api-version=" in parts.query:
        raise InputError(
            f"Azure needs no api-version at {parts.scheme}://{parts.netloc}/openai/v1. Give that "
            "as the teacher, and the deployment's name as --teacher-model."
        )
    if not usable or parts.query:
        raise InputError(
            "The teacher is a function, or a URL such as http://localhost:8080/v1, with no query "
            f"or password. A key belongs in the environment, as {KEY}."
        )
    return str(parts.hostname)


def _is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified


def refusal(status: int, body: str) -> Failure:
    """Name the cause of an HTTP error, from its body in lower case."""
    for words, kind, cause in _BY_WORDS:
        if any(word in body for word in words):
            return kind(f"it replied {status} ({cause})")
    kind, cause = _BY_STATUS.get(status, (Outage, "see its own log"))
    passing = status in (408, 409, 429) or status >= 500
    return (Passing if passing else kind)(f"it replied {status} ({cause})")


def unreachable(error: BaseException) -> Failure:
    """Name the cause of an error that came with no reply."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return Outage("its certificate is not trusted (SSL_CERT_FILE names others to trust)")
        if type(cause) is ssl.SSLError:
            return Outage("the TLS handshake failed (the URL may need http://, not https://)")
        if type(cause).__name__ == "APITimeoutError":
            return Passing("it did not reply in time (--teacher-timeout gives it longer)")
        cause = cause.__cause__ or cause.__context__
    return Passing("it could not be reached (check the URL, and any proxy)")
