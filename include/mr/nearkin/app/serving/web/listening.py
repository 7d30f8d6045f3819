"""Binds a socket, and answers on it with uvicorn."""

import socket
from ipaddress import ip_address

import uvicorn

from nearkin.app.serving.following import Following
from nearkin.app.serving.web.connections import IDLE_SECONDS, BoundedConnection
from nearkin.app.serving.web.routes import make_app
from nearkin.errors import InputError

BACKLOG = 2048


def answer_on(listener: socket.socket, following: Following, token: str | None) -> None:
    """Until a signal stops it."""
    config = uvicorn.Config(
        make_app(following, token),
        http=BoundedConnection,
        backlog=BACKLOG,
        timeout_keep_alive=IDLE_SECONDS,
        ws="none",
        lifespan="off",
        log_level="warning",
        # Its lines would hold users' ids, where no erasure reaches.
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=5,
    )
    uvicorn.Server(config).run([listener])


def bound(host: str, port: int, *, has_token: bool) -> socket.socket:
    """Not yet listening: while the result loads, a balancer is refused instead of kept waiting."""
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not (has_token or ip_address(address[0]).is_loopback):
            raise InputError(
                f"Anyone who reaches {host} could read every user's list. Set NEARKIN_TOKEN, or give --token-file."
            )
        listener = socket.socket(family, kind, protocol)
        try:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(address)
        except OSError:
            listener.close()
            raise
    except (OSError, UnicodeError) as error:
        raise InputError(f"Can't listen on {host}, port {port}: {error}. See --host and --port.") from None
    return listener
