"""Access control for the HTTP server."""

import hmac
import ipaddress
from http import HTTPStatus
from urllib.parse import urlsplit

from fastapi import HTTPException, Request


def is_loopback(host: str) -> bool:
    """Return whether `host` is a loopback IP address or "localhost". It does not resolve host names."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def authorize_request(request: Request, api_key: str | None) -> None:
    """Require the bearer token `api_key` or, if there is none, a same-origin request to a loopback host.

    Without a key, any web page in a local browser can reach the port. The `Host` and `Origin` checks prevent DNS
    rebinding and cross-site requests.

    Raises:
        HTTPException: With status 401 for an invalid key, or 403 for a disallowed `Host` or `Origin`.
    """
    if api_key:
        if not _has_bearer_token(request, api_key):
            raise HTTPException(
                HTTPStatus.UNAUTHORIZED, "the API key is missing or invalid", {"WWW-Authenticate": "Bearer"}
            )
    elif not _is_same_origin_loopback(request):
        raise HTTPException(
            HTTPStatus.FORBIDDEN,
            "without an API key, the Host header must be a loopback host, and the Origin header must match it",
        )


def _has_bearer_token(request: Request, api_key: str) -> bool:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    # Starlette decodes headers as Latin-1, so this encoding recovers the bytes that the client sent.
    return scheme.lower() == "bearer" and hmac.compare_digest(token.encode("latin-1"), api_key.encode())


def _is_same_origin_loopback(request: Request) -> bool:
    host = request.headers.get("host", "")
    origin = request.headers.get("origin")
    try:
        return is_loopback(urlsplit(f"//{host}").hostname or "") and (origin is None or urlsplit(origin).netloc == host)
    except ValueError:
        return False
