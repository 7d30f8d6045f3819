"""Copies, on this machine, of the work that this process has uploaded, so that its later stages needn't download it."""

import mmap
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from tempfile import TemporaryFile, gettempdir
from threading import Lock
from typing import NamedTuple
from weakref import finalize

_MOST_BYTES = 1 << 30
"""Of one spool."""
_SHARE_OF_FREE_DISK = 1 / 8


class _Spool:
    """A temporary file that holds many copies. It has no name, so it goes with the process however that ends."""

    def __init__(self) -> None:
        self.limit = min(_MOST_BYTES, int(shutil.disk_usage(gettempdir()).free * _SHARE_OF_FREE_DISK))
        self.used = 0
        self.file = TemporaryFile(buffering=0)  # noqa: SIM115
        finalize(self, self.file.close)


class _Copy(NamedTuple):
    spool: _Spool
    start: int
    size: int
    version: str


class Copies:
    """Only for objects whose names are never used again. When a spool is full, the one before it is dropped."""

    def __init__(self) -> None:
        self._by_key: dict[str, _Copy] = {}
        self._spool: _Spool | None = None
        self._lock = Lock()

    def keep(self, key: str, content: bytes | memoryview, version: str) -> None:
        """Keeps a copy of that version of an object, if there is room."""
        size = len(content)
        with suppress(OSError):
            with self._lock:
                spool = self._spool = self._spool or _Spool()
                if not 0 < size <= spool.limit:
                    return
                if spool.used + size > spool.limit:
                    self._by_key = {name: copy for name, copy in self._by_key.items() if copy.spool is spool}
                    spool = self._spool = _Spool()
                start = spool.used
                spool.used += size + -size % mmap.ALLOCATIONGRANULARITY
            if os.pwrite(spool.file.fileno(), content, start) == size:
                with self._lock:
                    self._by_key[key] = _Copy(spool, start, size, version)

    def view(self, key: str) -> memoryview | None:
        """The whole object, mapped into memory, or None if there is no copy."""
        if (copy := self._by_key.get(key)) is None:
            return None
        return memoryview(mmap.mmap(copy.spool.file.fileno(), copy.size, access=mmap.ACCESS_READ, offset=copy.start))

    def drop(self, keys: Iterable[str]) -> None:
        with self._lock:
            for key in keys:
                self._by_key.pop(key, None)

    def drop_changed(self, versions: dict[str, str]) -> None:
        """Given the versions that a listing shows. So a check of changed work reads the store, and never a copy."""
        self.drop(key for key, seen in versions.items() if (copy := self._by_key.get(key)) and copy.version != seen)
