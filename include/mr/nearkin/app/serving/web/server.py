"""Listens on a socket, with uvicorn."""

import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from ipaddress import ip_address

import uvicorn

from nearkin.app.serving.following import Follower
from nearkin.app.serving.recommender import Recommender
from nearkin.app.serving.web.connections import IDLE_SECONDS, BoundedConnection
from nearkin.app.serving.web.routes import make_app
from nearkin.errors import InputError
from nearkin.storage import Location

_LEAST_TOKEN = 16


def serve(
    folder: Location,
    host: str,
    port: int,
    token: str | None,
    tell: Callable[[str], None],
    *,
    signals: Sequence[str] = (),
) -> None:
    """Answers from the folder's newest result until it is interrupted."""
    if token is not None and not (len(token) >= _LEAST_TOKEN and token.isascii() and token.isprintable()):
        raise InputError(f"A token needs at least {_LEAST_TOKEN} ASCII characters. Make one with openssl rand -hex 24.")
    with (
        _bound(host, port, has_token=token is not None) as listener,
        Follower(Recommender(folder, None, signals), tell) as follower,
    ):
        config = uvicorn.Config(
            make_app(follower, token),
            http=BoundedConnection,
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
        listener.listen(config.backlog)
        address, port = listener.getsockname()[:2]
        tell(f"Serving {folder} at http://{f'[{address}]' if ':' in address else address}:{port}")
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _bound(host: str, port: int, *, has_token: bool) -> socket.socket:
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
