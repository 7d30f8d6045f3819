"""Keeps the bytecode of dataclasses' methods, which Python compiles anew in every process: a seventh of a small run."""

import dataclasses
import marshal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import CodeType
from typing import Any

from nearkin.kernels.cache import FOLDER, sealed, undamaged

_FILE = FOLDER / f"dataclasses-{sys.implementation.cache_tag}"


@contextmanager
def cached_dataclasses() -> Iterator[None]:
    """For a process of Nearkin's own. Code is found by its whole source, so none can be stale."""
    known: dict[str, CodeType] = {}
    with suppress(OSError):
        if saved := undamaged(_FILE.read_bytes(), sys.version):
            known = marshal.loads(saved)
    count = len(known)

    def run(source: str, *scopes: Any) -> None:
        if source not in known:
            known[source] = compile(source, "<string>", "exec")
        exec(known[source], *scopes)

    vars(dataclasses)["exec"] = run
    try:
        yield
    finally:
        del vars(dataclasses)["exec"]
    if len(known) > count:
        with suppress(OSError):
            FOLDER.mkdir(parents=True, exist_ok=True)
            _FILE.write_bytes(sealed(marshal.dumps(known), sys.version))
