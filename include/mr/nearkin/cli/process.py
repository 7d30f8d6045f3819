"""Tuning that suits a process of Nearkin's own, and that a library must not impose on its host."""

import ctypes
import gc
import io
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn, cast

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def tune_process() -> None:
    # A supervisor's SIGTERM then stops jobs and removes drafts, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Imports make hundreds of thousands of lasting objects, which the default threshold would walk again and again.
    gc.set_threshold(500_000)
    # A task that comes back from a kernel waits this long for the GIL while another thread imports.
    sys.setswitchinterval(0.0005)
    reuse_freed_memory()
    # pydantic would look for them in every installed package.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    # LightGBM would import it where it is installed, which takes a second, for wrappers that aren't used.
    sys.modules["sklearn"] = None  # type: ignore[assignment]
    # Ids are printed as they are stored, whatever the locale of a cron job.
    cast(io.TextIOWrapper, sys.stdout).reconfigure(encoding="utf-8")


def own_process(command: Callable[[], int]) -> NoReturn:
    tune_process()
    status = command()
    with suppress(BrokenPipeError):
        sys.stdout.flush()
        sys.stderr.flush()
    # Every file is closed by now. Taking the libraries' objects apart one by one would add a tenth to a small run.
    os._exit(status)


def reuse_freed_memory() -> None:
    """glibc hands each block's arrays back to the system, and the next block then faults them in page by page."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 64 << 20)
        # Or each thread would keep what it has freed to itself, and together they would hold the budget twice.
        mallopt(_M_ARENA_MAX, 1)
