"""Bounds the time, memory and file descriptors that clients' connections can take, which uvicorn doesn't."""

import asyncio
import resource
from collections import OrderedDict
from typing import Any, ClassVar

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from nearkin.app.serving.web.gate import refusal

IDLE_SECONDS = 620
"""Between requests. A balancer must be the one to close, or it may send a request as the connection goes."""
STALLED_SECONDS = 10.0
"""To send a request, or to take an answer."""
_MOST_CONNECTIONS = 2048
_MOST_REQUEST_BYTES = 64 << 10
_PARSED_AT_ONCE = 2 << 10


def _most_connections() -> int:
    """Leaves half the descriptors for reading the next result, and for connections that are being accepted."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return _MOST_CONNECTIONS if limit == resource.RLIM_INFINITY else min(_MOST_CONNECTIONS, limit // 2)


class BoundedConnection(HttpToolsProtocol):
    _open: ClassVar[OrderedDict["BoundedConnection", asyncio.TimerHandle]] = OrderedDict()
    """Each with the timer that ends it. The one that has waited longest comes first."""
    _unparsed = b""
    _request_bytes = 0
    _is_mid_request = False
    _is_idle = False

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        # Refusing the newcomer instead would let silent clients keep everyone out.
        if len(self._open) >= _most_connections():
            next(iter(self._open))._drop()
        self._allow(STALLED_SECONDS)

    def connection_lost(self, exc: Exception | None) -> None:
        self._forget()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._is_idle:
            self._is_idle = False
            self._allow(STALLED_SECONDS)
        self._unparsed += data
        self._parse()

    def on_message_begin(self) -> None:
        self._is_mid_request = True
        super().on_message_begin()

    def on_body(self, body: bytes) -> None:
        # A body has a limit of its own, which the route keeps.
        self._request_bytes -= len(body)
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._is_mid_request, self._request_bytes = False, 0
        super().on_message_complete()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        if not self.transport.is_closing():
            self._parse()
            self._is_idle = self.cycle.response_complete and not self._is_mid_request
            self._allow(IDLE_SECONDS if self._is_idle else STALLED_SECONDS)

    def send_400_response(self, msg: str) -> None:
        """For what is refused before it is a request. Like every other refusal, it is JSON."""
        response = refusal(400, msg, {"Connection": "close"})
        headers = b"".join(b"%s: %s\r\n" % header for header in response.raw_headers)
        self.transport.write(b"HTTP/1.1 400 Bad Request\r\n%s\r\n%s" % (headers, response.body))
        self.transport.close()

    def _parse(self) -> None:
        """Parses pipelined requests only as fast as they are answered. The others wait in the socket."""
        while self._unparsed and not self.pipeline and not self.transport.is_closing():
            piece, self._unparsed = self._unparsed[:_PARSED_AT_ONCE], self._unparsed[_PARSED_AT_ONCE:]
            self._request_bytes += len(piece)
            super().data_received(piece)
            if self._request_bytes > _MOST_REQUEST_BYTES and not self.transport.is_closing():
                self.send_400_response(f"A request's line and headers may have {_MOST_REQUEST_BYTES:,} bytes.")
        if self.pipeline:
            self.flow.pause_reading()

    def _allow(self, seconds: float) -> None:
        self._forget()
        self._open[self] = self.loop.call_later(seconds, self._drop)

    def _drop(self) -> None:
        self._forget()
        # Closing would wait until the client has taken what is buffered.
        self.transport.abort()

    def _forget(self) -> None:
        if timer := self._open.pop(self, None):
            timer.cancel()
