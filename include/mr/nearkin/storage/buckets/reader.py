"""An object as a seekable stream."""

import io
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nearkin.storage.buckets.client import Bucket

_LEAST_BYTES, _MOST_BYTES = 256 << 10, 16 << 20


class ObjectReader(io.RawIOBase):
    """It fetches further ahead the longer it is read in order, and fails rather than mix two versions."""

    def __init__(self, bucket: "Bucket", key: str, start: int = 0, expected: int = 0) -> None:
        """Its first request is for the ``expected`` bytes from ``start``, and a little more."""
        self._bucket, self._key, self._position = bucket, key, start
        copy, span = bucket.copies.view(key), (start, start + min(expected + _LEAST_BYTES, _MOST_BYTES))
        self._window, self._size, self._version = (copy, len(copy), {}) if copy else bucket.get(key, span)
        self._window_start = 0 if len(self._window) == self._size else start

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        target = memoryview(buffer).cast("B")
        if self._position >= self._size:
            return 0
        if not 0 <= (skipped := self._position - self._window_start) < len(self._window):
            ahead = 2 * len(self._window) if skipped == len(self._window) else 0
            stop = min(self._size, self._position + min(_MOST_BYTES, max(_LEAST_BYTES, len(target), ahead)))
            self._window, *_ = self._bucket.get(self._key, (self._position, stop), self._version)
            self._window_start, skipped = self._position, 0
        piece = self._window[skipped : skipped + len(target)]
        target[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)
