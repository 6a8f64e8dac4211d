"""Who may read the pages, and what a browser may do with them."""

import base64
import hashlib
import hmac
import ipaddress
import re
import socket
from collections.abc import Iterable
from contextlib import suppress

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HOST = re.compile(r"(?:\[([\da-f:.]+)\]|([\w.-]+))(?::\d{1,5})?", re.ASCII)
_RESPONSE_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-store",
}


class Guard:
    """A name in the Host header must be known, or any site could point its own at this server and read the pages."""

    def __init__(self, app: ASGIApp, token: str | None, hosts: Iterable[str]) -> None:
        self._app = app
        self._digest = _digest(token.encode()) if token else None
        self._hosts = {"localhost", *map(str.lower, [*hosts, socket.gethostname()] if token else hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_RESPONSE_HEADERS)
            await send(message)

        await (self._refusal(Headers(scope=scope)) or self._app)(scope, receive, send_guarded)

    def _refusal(self, headers: Headers) -> Response | None:
        if not self._knows(headers.get("host", "")):
            return PlainTextResponse("Unknown host name. If it is yours, start the browser with --allow-host.\n", 400)
        if self._digest and not hmac.compare_digest(self._digest, _digest(_offered(headers.get("authorization", "")))):
            challenge = {"www-authenticate": 'Basic realm="stream-ingest", charset="UTF-8"'}
            return PlainTextResponse("Sign in with any user name, and the token as the password.\n", 401, challenge)
        return None

    def _knows(self, host: str) -> bool:
        if not (match := _HOST.fullmatch(host.lower())):
            return False
        name = match[1] or match[2]
        with suppress(ValueError):
            if ipaddress.ip_address(name).is_loopback or self._digest:
                return True
        return name in self._hosts


def _digest(token: bytes) -> bytes:
    """Digests are compared, so that the time taken does not tell the token's length either."""
    return hashlib.sha256(token).digest()


def _offered(authorization: str) -> bytes:
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(credentials).partition(b":")[2]
    return credentials.encode("latin-1") if scheme.lower() == "bearer" else b""
