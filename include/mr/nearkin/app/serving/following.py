"""Keeps a recommender on the newest result and catalogue, in a thread of its own."""

import ctypes
from collections.abc import Callable
from threading import Event, Thread
from typing import Protocol, Self

import pyarrow as pa

from nearkin.app.serving.feed import FeedError
from nearkin.app.serving.recommender import Answerer, Recommender

_SECONDS = 1.0
# Reading a damaged result again and again would take the requests' time.
_SECONDS_WHILE_FAILING = 5.0


def release_memory() -> None:
    """Hands back what loading has freed, which the allocators would keep for a next time that is a day away."""
    pa.default_memory_pool().release_unused()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


class Following(Protocol):
    @property
    def recommender(self) -> Answerer: ...

    @property
    def problem(self) -> str | None:
        """Why what it answers from is not the newest."""


class Follower:
    """``looked`` is called after each look."""

    def __init__(
        self, recommender: Recommender, tell: Callable[[str], None], looked: Callable[[], None] = lambda: None
    ) -> None:
        self.recommender, self._tell, self._looked = recommender, tell, looked
        self.problem: str | None = str(error) if (error := recommender.source.feed_error) else None
        self._failures, self._stopped = 0, Event()

    def __enter__(self) -> Self:
        release_memory()
        Thread(target=self._follow, name="nearkin-follower", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()

    def look(self) -> None:
        before, problem, failures = self.recommender.served, None, 0
        try:
            self.recommender.refresh()
        except FeedError as error:
            problem = message = str(error)
        except Exception as error:
            # Whatever it is, the thread must live to see the next result.
            problem, failures = str(error) or repr(error), self._failures + 1
            message = f"Still serving the last result: {problem}"
        if problem and problem != self.problem:
            self._tell(message)
        self.problem, self._failures, now = problem, failures, self.recommender.served
        if now.answers is not before.answers:
            release_memory()
        if now.published is not before.published:
            self._tell(f"Now serving the result published at {now.published.manifest.published}.")
        elif now.catalogue and now.catalogue is not before.catalogue:
            self._tell(f"Took the catalogue, with {len(now.catalogue.ids()):,} items.")

    def _follow(self) -> None:
        while not self._stopped.wait(_SECONDS if self._failures < 3 else _SECONDS_WHILE_FAILING):
            self.look()
            self._looked()
