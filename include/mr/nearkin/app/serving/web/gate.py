"""What stands between the network and every route: who may ask, how much, and a count of what was answered."""

import re
import time
from hmac import compare_digest

from prometheus_client import CollectorRegistry, Histogram
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

OPEN_PATH = "/ping"
MOST_QUERY_BYTES, MOST_BODY_BYTES = 16 << 10, 2 << 20
_LOCAL_HOST = re.compile(rb"(localhost|127\.\d+\.\d+\.\d+|\[::1\])(:\d+)?", re.IGNORECASE)
_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1)


def refusal(status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"detail": message}, status, headers)


def too_large() -> Response:
    return refusal(413, f"A body may have {MOST_BODY_BYTES:,} bytes.", {"Connection": "close"})


class Gate:
    def __init__(self, app: ASGIApp, token: str | None, paths: set[str], registry: CollectorRegistry) -> None:
        self._app, self._token, self._paths = app, token and token.encode(), paths
        self._seconds = Histogram(
            "nearkin_request_seconds", "Time to answer.", ["path", "status"], buckets=_SECONDS, registry=registry
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, status = time.perf_counter(), 500

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await (self._refusal(scope) or self._app)(scope, receive, noting)
        finally:
            # Any other path would be a new series for whoever makes one up.
            path = scope["path"] if scope["path"] in self._paths else "other"
            self._seconds.labels(path, status).observe(time.perf_counter() - started)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = dict(scope["headers"])
        length = int(headers.get(b"content-length", 0))
        if scope["method"] in ("GET", "HEAD") and (length or b"transfer-encoding" in headers):
            return refusal(413, "Only a POST has a body here.", {"Connection": "close"})
        if length > MOST_BODY_BYTES:
            return too_large()
        if len(scope["query_string"]) > MOST_QUERY_BYTES:
            return refusal(414, f"A query may have {MOST_QUERY_BYTES:,} bytes.")
        if self._token:
            scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
            if not (scheme.lower() == b"bearer" and compare_digest(given, self._token)) and scope["path"] != OPEN_PATH:
                return refusal(401, "Send the header Authorization: Bearer TOKEN.", {"WWW-Authenticate": "Bearer"})
        # A web page could otherwise point its own name at loopback, and read the lists through a browser.
        elif not _LOCAL_HOST.fullmatch(headers.get(b"host", b"localhost")):
            return refusal(421, "With no token, this server answers only to the name localhost or a loopback address.")
        return None
