"""Lets a container into an encryption zone.

hdfs-native asks Hadoop's key server (KMS) for each file's key, but can log in only with a Kerberos ticket. So a
container's requests go through a relay in its own process, which adds the job's token.
"""

import secrets
import ssl
import urllib.request
from contextlib import suppress
from functools import cache
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.error import HTTPError

from nearkin.storage.hdfs.tokens import Token


@cache
def relay(provider: str, token: Token, timeout: float, process: int) -> str:
    """Takes and returns a key provider's URI, such as ``kms://https@host1;host2:9600/kms``."""
    scheme, _, rest = provider.removeprefix("kms://").partition("@")
    authority, _, path = rest.partition("/")
    hosts, colon, port = authority.partition(":")
    servers = [f"{scheme}://{host}{colon}{port}/{path}".rstrip("/") for host in hosts.split(";")]
    # Other users of the node can reach the port, but don't know this.
    secret = secrets.token_hex(16)

    class Relay(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            given, _, request = self.path.lstrip("/").partition("/")
            if not secrets.compare_digest(given.encode(), secret.encode()):
                self.send_error(HTTPStatus.FORBIDDEN)
                return
            body = self.rfile.read(int(self.headers["Content-Length"]))
            for server in servers:
                status, answer = _post(f"{server}/{request}", body, token, timeout / len(servers))
                if status < HTTPStatus.INTERNAL_SERVER_ERROR:
                    break
            # Told to log in, hdfs-native would look for a ticket, and that error would hide this one.
            self.send_response(HTTPStatus.FORBIDDEN if status == HTTPStatus.UNAUTHORIZED else status)
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            with suppress(ConnectionError):
                self.wfile.write(answer)

        def log_message(self, *_: object) -> None:
            """The line would hold the secret."""

    listener = ThreadingHTTPServer(("127.0.0.1", 0), Relay)
    Thread(target=listener.serve_forever, name="nearkin-key-relay", daemon=True).start()
    return f"kms://http@127.0.0.1:{listener.server_port}/{secret}"


@cache
def _opener() -> urllib.request.OpenerDirector:
    """One for all requests, since loading the trusted certificates is slow."""
    secure = urllib.request.HTTPSHandler(context=ssl.create_default_context())
    return urllib.request.build_opener(urllib.request.ProxyHandler({}), secure)


def _post(url: str, body: bytes, token: Token, timeout: float) -> tuple[int, bytes]:
    headers = {"Content-Type": "application/json", "X-Hadoop-Delegation-Token": token.encoded}
    try:
        with _opener().open(urllib.request.Request(url, body, headers), timeout=timeout) as answer:
            return answer.status, answer.read()
    except HTTPError as refusal:
        return refusal.code, refusal.read()
    except OSError as error:
        return HTTPStatus.BAD_GATEWAY, f"{url.partition('/v1/')[0]}: {error}".encode()
