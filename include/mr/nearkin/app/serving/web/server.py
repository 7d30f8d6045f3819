"""``nearkin serve``: loads a result, follows it, and answers in one process or in several."""

import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from threading import Event
from typing import Any

from nearkin.app.serving.following import Follower
from nearkin.app.serving.recommender import Recommender
from nearkin.app.serving.source import Source
from nearkin.app.serving.web.listening import BACKLOG, answer_on, bound
from nearkin.app.serving.web.workers import Workers
from nearkin.errors import InputError
from nearkin.storage import Location, locate

_LEAST_TOKEN = 16


@dataclass(frozen=True)
class Server:
    folder: Location
    token: str | None
    signals: Sequence[str]
    catalogue: str | None
    tell: Callable[[str], None]

    def run(self, host: str, port: int, workers: int, tune_worker: Callable[[], None]) -> None:
        """Answers from the folder's newest result until it is interrupted."""
        token = self.token
        if token is not None and not (len(token) >= _LEAST_TOKEN and token.isascii() and token.isprintable()):
            raise InputError(
                f"A token needs at least {_LEAST_TOKEN} ASCII characters. Make one with openssl rand -hex 24."
            )
        if self.catalogue is not None and not locate(self.catalogue).exists():
            raise InputError(f"The catalogue {self.catalogue} doesn't exist. Name a file, or a folder of days.")
        with bound(host, port, has_token=token is not None) as listener:
            if workers == 1:
                with Follower(self._recommender(), self.tell) as follower, suppress(KeyboardInterrupt):
                    self._open(listener, follower)
                    answer_on(listener, follower, token)
                return
            with Workers(listener, token, tune_worker, self.tell) as others:
                follower = Follower(self._recommender(keep=others.keep), self.tell, lambda: others.update(follower))
                others.start(workers, follower)
                with follower, suppress(KeyboardInterrupt):
                    self._open(listener, follower)
                    Event().wait()

    def _recommender(self, **keeping: Any) -> Recommender:
        return Recommender(Source(self.folder, None, self.signals, self.catalogue, **keeping))

    def _open(self, listener: socket.socket, follower: Follower) -> None:
        listener.listen(BACKLOG)
        address, port = listener.getsockname()[:2]
        self.tell(f"Serving {self.folder} at http://{f'[{address}]' if ':' in address else address}:{port}")
        for notice in filter(None, (follower.problem, follower.recommender.served.answers.refusal)):
            self.tell(notice)
