"""Several processes on one socket. The first loads each result and catalogue once, and the others map its copy."""

import multiprocessing
import os
import shutil
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.util import get_temp_dir
from tempfile import mkdtemp
from threading import Lock, Thread
from traceback import print_exc
from typing import Any, Self
from weakref import WeakKeyDictionary

from nearkin.app.serving.following import Follower, release_memory
from nearkin.app.serving.recommender import Answerer
from nearkin.app.serving.source import Served
from nearkin.app.serving.web.listening import answer_on
from nearkin.app.serving.web.routes import COUNTS_FOLDER
from nearkin.app.serving.web.sharing import Shared, receive
from nearkin.errors import NearkinError

_STOPPING_SECONDS = 10


class _Mirror:
    """A worker's side: it answers from whatever the first process last sent."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._parts: dict[str, Any] = {}
        self.problem: str | None = None
        self.recommender = Answerer(self._next(None))

    def _next(self, before: Served | None) -> Served:
        names, erasures, is_outdated, self.problem = self._connection.recv()
        self._parts.update({name: receive(self._connection) for name in names})
        answers = published = self._parts["published"]
        if before and not names:
            answers = before.answers
        elif "catalogue" in self._parts:
            answers = published.with_catalogue(self._parts["catalogue"], is_outdated=is_outdated)
        return Served(answers, erasures, published, self._parts.get("catalogue"), is_outdated)

    def follow(self) -> None:
        """A worker that can't follow ends, since it might go on serving an erased user. Another takes its place."""
        try:
            while True:
                release_memory()
                self.recommender.served = self._next(self.recommender.served)
        except EOFError:
            pass
        except Exception:
            print_exc()
        os.kill(os.getpid(), signal.SIGTERM)


def _work(listener: socket.socket, token: str | None, connection: Connection, tune: Callable[[], None]) -> None:
    tune()
    with suppress(KeyboardInterrupt, EOFError):
        mirror = _Mirror(connection)
        Thread(target=mirror.follow, name="nearkin-follower", daemon=True).start()
        connection.send("ready")
        answer_on(listener, mirror, token)


class _Worker:
    """The first process's side of one worker."""

    def __init__(self, listener: socket.socket, token: str | None, tune: Callable[[], None]) -> None:
        # Forked from a process that has only imported the code, and has no threads. So they share that too.
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload([__name__, "nearkin.items.ranker.fitted", "nearkin.kernels.machine_code"])
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=_work, args=(listener, token, theirs, tune))
        self.process.start()
        theirs.close()
        self._sent: dict[str, Any] = {}

    def update(self, parts: dict[str, Shared], state: tuple[Any, ...]) -> None:
        names = [name for name, part in parts.items() if part is not self._sent.get(name)]
        if names or state != self._sent.get("state"):
            # If it has died, the next look replaces it.
            with suppress(ConnectionError):
                self.connection.send((names, *state))
                for name in names:
                    parts[name].send(self.connection, self.process.pid or 0)
            self._sent = {**parts, "state": state}


class Workers:
    """``tune`` prepares each new process."""

    def __init__(
        self, listener: socket.socket, token: str | None, tune: Callable[[], None], tell: Callable[[str], None]
    ) -> None:
        self._new, self._tell = partial(_Worker, listener, token, tune), tell
        self._shared: WeakKeyDictionary[Any, Shared] = WeakKeyDictionary()
        self._workers: list[_Worker] = []
        self._changing = Lock()

    def __enter__(self) -> Self:
        os.environ[COUNTS_FOLDER] = mkdtemp(dir=get_temp_dir())
        return self

    def __exit__(self, *_: object) -> None:
        with self._changing:
            workers, self._workers = self._workers, []
        for worker in workers:
            worker.process.terminate()
        for worker in workers:
            worker.process.join(_STOPPING_SECONDS)
            worker.process.kill()
        shutil.rmtree(get_temp_dir(), ignore_errors=True)

    def keep(self, loaded: Any) -> Any:
        """For ``Source``: the same, mapped from a file that workers can be sent."""
        shared = Shared(loaded)
        self._shared[copy := shared.open()] = shared
        return copy

    def start(self, count: int, follower: Follower) -> None:
        """Returns when all can answer."""
        self._workers += (self._new() for _ in range(count))
        self.update(follower)
        try:
            for worker in self._workers:
                worker.connection.recv()
        except (EOFError, ConnectionError):
            raise NearkinError("A worker ended as it started. Is there memory for so many --workers?") from None

    def update(self, follower: Follower) -> None:
        """Sends each worker what has changed, and replaces any that has ended."""
        served = follower.recommender.served
        held = {"published": served.published, "catalogue": served.catalogue}
        parts = {name: self._shared[one] for name, one in held.items() if one is not None}
        with self._changing:
            for place, worker in enumerate(self._workers):
                if not worker.process.is_alive():
                    self._tell(f"A worker ended with the status {worker.process.exitcode}. Starting another.")
                    with suppress(OSError, EOFError):
                        self._workers[place] = worker = self._new()
                worker.update(parts, (replace(served.erasures, file=None), served.is_outdated, follower.problem))
