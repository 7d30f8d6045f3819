"""Stands on loopback between a client and the sandbox's S3 server, to count its requests or to spoil them."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ssl import SSLContext
from threading import Lock, Thread

Answer = tuple[int, dict[str, str], bytes]
Meddler = Callable[[BaseHTTPRequestHandler, Callable[[], Answer]], Answer | None]
"""Given a request and a way to pass it on. None drops the connection."""


@dataclass
class Relay:
    endpoint: str = ""
    meddle: Meddler = lambda _, pass_on: pass_on()
    requests: Counter[str] = field(default_factory=Counter)
    sent_bytes: int = 0
    received_bytes: int = 0


@contextmanager
def relaying(endpoint: str, tls: SSLContext | None = None) -> Iterator[Relay]:
    relay, counting = Relay(), Lock()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def relay(self) -> None:
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            answer = relay.meddle(self, lambda: self.pass_on(body))
            if answer is None:
                self.close_connection = True
                return
            status, headers, content = answer
            with counting:
                relay.requests["LIST" if "list-type=" in self.path else self.command] += 1
                relay.sent_bytes += len(body)
                relay.received_bytes += len(content)
            self.send_response_only(status)
            for name, value in ({"Content-Length": str(len(content))} | headers).items():
                if name != "Transfer-Encoding":
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content if self.command != "HEAD" else b"")

        def pass_on(self, body: bytes) -> Answer:
            with closing(HTTPConnection(endpoint.removeprefix("http://"))) as connection:
                connection.request(self.command, self.path, body or None, dict(self.headers))
                answer = connection.getresponse()
                return answer.status, dict(answer.headers), answer.read()

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    class Server(ThreadingHTTPServer):
        request_queue_size = 256

    with Server(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        relay.endpoint = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield relay
        finally:
            server.shutdown()
