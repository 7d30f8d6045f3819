import socket
import sys
from contextlib import ExitStack, contextmanager, suppress

import psutil
import pytest

from tests.results.make_released import FOLDER
from tests.serving import served

PING = b"GET /ping HTTP/1.1\r\n\r\n"
PROGRAM = """
import resource, sys
from nearkin.app.serving.web import connections
from nearkin.cli import main
resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
connections.STALLED_SECONDS = float(sys.argv.pop(1))
main()
"""


@contextmanager
def server(stalled_seconds):
    with (
        served(sys.executable, "-c", PROGRAM, stalled_seconds, "serve", FOLDER / "friends") as client,
        ExitStack() as ends,
    ):
        client.get("/ping")

        def connect(sent):
            made = ends.enter_context(socket.create_connection((client.base_url.host, client.base_url.port), 30))
            made.sendall(sent)
            return made

        yield client, connect


def until_closed(connection):
    received = b""
    with suppress(ConnectionResetError):
        while more := connection.recv(1 << 16):
            received += more
    return received


def test_a_stalled_connection_is_closed_and_an_idle_one_is_kept():
    with server(1) as (_, connect):
        idle = connect(PING)
        stalled = [connect(sent) for sent in (b"", PING[:9], PING + PING[:9])]
        assert [until_closed(one).count(b"200 OK") for one in stalled] == [0, 0, 1]
        idle.sendall(PING + b"GET /pi")
        assert until_closed(idle).count(b"200 OK") == 2


def test_clients_can_take_neither_all_descriptors_nor_much_memory():
    with server(600) as (client, connect):
        process = next(one for one in psutil.Process().children() if PROGRAM in one.cmdline())
        silent = []
        for _ in range(10):
            silent += [connect(b"") for _ in range(20)]
            assert connect(PING).recv(12) == b"HTTP/1.1 200"
        assert until_closed(silent[0]) == b""
        assert process.num_fds() < 100
        assert client.get("/health").json()["status"] == "ok"

        last = b"GET /ping HTTP/1.1\r\nConnection: close\r\n\r\n"
        assert until_closed(connect(PING * 500 + last)).count(b"200 OK") == 501
        before, deaf = process.memory_info().rss, connect(b"")
        deaf.settimeout(1)
        with pytest.raises(TimeoutError):
            deaf.sendall(b"GET /openapi.json HTTP/1.1\r\n\r\n" * 1_000_000)
        assert process.memory_info().rss - before < 10 << 20
        deaf.close()
