"""Lets a short step finish before the process is stopped."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# Airflow enforces a task's execution_timeout with an alarm.
_STOP_REQUESTS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGALRM)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Holds back Ctrl-C, SIGTERM, SIGHUP and alarms until the block ends, and then hands them to their handlers.

    In any other thread than the main one it does nothing, since Python interrupts only that.
    """
    in_main = threading.current_thread() is threading.main_thread()
    handlers = {number: signal.getsignal(number) for number in _STOP_REQUESTS if in_main}
    # A handler that wasn't installed from Python couldn't be put back.
    handlers = {number: handler for number, handler in handlers.items() if handler is not None}
    arrived: set[int] = set()
    try:
        for number in handlers:
            signal.signal(number, lambda came, _: arrived.add(came))
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for came in arrived:
            signal.raise_signal(came)
