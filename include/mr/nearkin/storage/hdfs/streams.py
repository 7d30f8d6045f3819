"""hdfs-native's readers and writers, as Python's raw streams."""

import errno
import io
from collections.abc import Callable
from functools import partial
from operator import methodcaller
from typing import Any

from hdfs_native import FileReader, FileWriter, WriteOptions

from nearkin.storage.hdfs.client import Hdfs

Call = Callable[[Callable[[], Any]], Any]
"""Runs one request under its deadline."""

BUFFER_BYTES = 1 << 20
_REQUEST_BYTES = 16 << 20
_MOST_REPLICAS = (None, None, *[2] * 6, *[1] * 16)
"""For each further try at a file. Where every DataNode takes a replica, only fewer can leave a dead one out."""


class RangeReader(io.RawIOBase):
    """Keeps its own position, because hdfs-native panics when asked for anything past a file's end."""

    def __init__(self, file: FileReader, call: Call) -> None:
        self._file = file
        self._call = call
        self._position = 0
        self.size = len(file)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self.size}[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        target = memoryview(buffer).cast("B")
        wanted = max(0, min(len(target), self.size - self._position))
        for start in range(0, wanted, _REQUEST_BYTES):
            size = min(_REQUEST_BYTES, wanted - start)
            target[start : start + size] = self._call(partial(self._file.read_range, self._position + start, size))
        self._position += wanted
        return wanted

    def readall(self) -> bytes:
        rest = bytearray(max(0, self.size - self._position))
        self.readinto(rest)
        return bytes(rest)


class RestartingWriter(io.RawIOBase):
    """Starts its file again if the first bytes meet a failure.

    For ten minutes after a DataNode dies the NameNode still offers it, and hdfs-native can't ask for another.
    """

    def __init__(self, hdfs: Hdfs, url: str, path: str, mode: int) -> None:
        self._hdfs = hdfs
        self._url = url
        self._path = path
        self._written = 0
        self._pieces: list[bytes] | None = []
        """All that was written, while that is little."""
        self._restarts = list(_MOST_REPLICAS)
        self._replicas_due: int | None = None
        try:
            self._file = self._create(mode, None)
        except BaseException:
            super().close()  # or Python would call our own close when it collects this object
            raise

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._written

    def write(self, data: Any) -> int:
        piece = bytes(memoryview(data).cast("B")[:_REQUEST_BYTES])
        self._do(methodcaller("write", piece))
        self._written += len(piece)
        if self._pieces is not None:
            self._pieces.append(piece)
            if self._written > _REQUEST_BYTES:
                self._pieces = None
        return len(piece)

    def close(self) -> None:
        if self.closed:
            return
        super().close()
        self._do(FileWriter.close)
        self._pieces = None
        if self._replicas_due:
            self._hdfs.ask(self._url, methodcaller("set_replication", self._path, self._replicas_due))

    def _do(self, step: Callable[[FileWriter], object]) -> None:
        steps = [step]
        while True:
            try:
                for one in steps:
                    self._hdfs.call(self._url, partial(one, self._file))
                return
            except OSError as error:
                pieces, self._pieces = self._pieces, None
                if pieces is None or error.errno not in (errno.EHOSTUNREACH, errno.EIO) or not self._restarts:
                    raise
                self._restart(self._restarts.pop(0))
                self._pieces = pieces
                steps = [*(methodcaller("write", piece) for piece in pieces), step]

    def _restart(self, most_replicas: int | None) -> None:
        """The new file is open to the same people as the old."""
        status = partial(self._hdfs.ask, self._url, methodcaller("get_file_info", self._path))
        old = status()
        self._replicas_due = self._replicas_due or old.replication
        self._file = self._create(old.permission & 0o777, most_replicas and min(most_replicas, old.replication))
        if status().group != old.group:
            self._hdfs.ask(self._url, methodcaller("set_owner", self._path, group=old.group))

    def _create(self, mode: int, replicas: int | None) -> FileWriter:
        options = WriteOptions(permission=mode, replication=replicas, overwrite=True)
        return self._hdfs.ask(self._url, lambda client: client.create(self._path, options))
