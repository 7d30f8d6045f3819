"""Keeps this process's writes to one object a second apart, which is Google's limit."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

PACED_SCHEMES = ("gs",)
SECONDS_APART = 1.0

_free_at: dict[str, float] = {}
"""By URL: when the object may next be written."""
_lock = Lock()


def note_write(url: str, modified: float) -> None:
    """Takes account of another process's write, by the store's clock, which gives whole seconds."""
    wait = min(SECONDS_APART, modified + 1 + SECONDS_APART - time.time())
    if wait > 0:
        with _lock:
            _free_at.setdefault(url, time.monotonic() + wait)


@contextmanager
def paced(url: str) -> Iterator[None]:
    """Waits for the object's turn. The next turn counts from the end of the block, which holds one write."""
    with _lock:
        now = time.monotonic()
        for past in [other for other, moment in _free_at.items() if moment < now]:
            del _free_at[past]
        turn = _free_at.get(url, now)
        _free_at[url] = turn + SECONDS_APART
    time.sleep(turn - now)
    try:
        yield
    finally:
        with _lock:
            _free_at[url] = max(_free_at.get(url, 0), time.monotonic() + SECONDS_APART)
