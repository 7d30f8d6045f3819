"""A file or folder on HDFS."""

import errno
import io
import posixpath
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from pathlib import PurePosixPath
from typing import BinaryIO, Self, TypeVar

import numpy as np
from hdfs_native import Client, FileStatus, FileWriter, WriteOptions

from nearkin.errors import InputError
from nearkin.storage.hdfs import site
from nearkin.storage.hdfs.client import Hdfs
from nearkin.storage.hdfs.errors import UnansweredError
from nearkin.storage.hdfs.streams import BUFFER_BYTES, RangeReader, RestartingWriter
from nearkin.storage.location import Access, Entry, Location

Answer = TypeVar("Answer")

_ALIGNMENT = 64
_LEASE_POLL_SECONDS = 0.5
_SETTLING_SECONDS = (0.01, 0.05, 0.2, 1, 3, 0)


@dataclass(frozen=True)
class HdfsLocation(Location):
    hdfs: Hdfs = field(compare=False)
    path: PurePosixPath
    authority: str

    @classmethod
    def of(cls, url: str, properties: Mapping[str, str], timeout: float = Hdfs.timeout) -> Self:
        """As in Hadoop's own commands, the path is literal: ``%20`` and ``#`` mean themselves."""
        authority, _, path = url.partition("://")[2].partition("/")
        if ":" in path:
            raise InputError(f"HDFS allows no colon in a path, and {url} has one.")
        for_clients = site.client_properties(properties)
        hdfs = Hdfs(authority, for_clients, timeout, site.umask(for_clients))
        return cls(hdfs, PurePosixPath("/", path.lstrip("/")), authority).resolved()

    def __str__(self) -> str:
        return f"hdfs://{self.authority}{self.path}"

    def __truediv__(self, relative: str) -> Self:
        return replace(self, path=self.path / relative).resolved()

    @property
    def parent(self) -> Self:
        return replace(self, path=self.path.parent)

    def resolved(self) -> Self:
        return replace(self, path=PurePosixPath(posixpath.normpath(self.path)))

    def stat(self) -> Entry | None:
        try:
            return _entry(self._ask(Client.get_file_info))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def entries(self) -> list[Entry]:
        try:
            children = self._ask(lambda client, path: list(client.list_status(path)))
        except FileNotFoundError:
            return []
        if any(child.path == str(self.path) for child in children):
            raise NotADirectoryError(errno.ENOTDIR, "Not a directory", str(self))
        return sorted(map(_entry, children), key=lambda entry: entry.name)

    def open(self) -> BinaryIO:
        return io.BufferedReader(self._reader(), BUFFER_BYTES)

    def view(self, start: int = 0, stop: int | None = None) -> memoryview:
        reader = self._reader()
        start, stop, _ = slice(start, stop).indices(reader.size)
        size = max(0, stop - start)
        memory = np.empty(size + _ALIGNMENT, np.uint8)
        padding = (start - memory.ctypes.data) % _ALIGNMENT
        data = memory[padding : padding + size].data
        reader.seek(start)
        reader.readinto(data)
        return data.toreadonly()

    def create(self) -> BinaryIO:
        return io.BufferedWriter(RestartingWriter(self.hdfs, str(self), str(self.path), self._file_mode), BUFFER_BYTES)

    def replace(self, target: Self) -> None:
        tries = count()

        def move(client: Client, path: str) -> None:
            # A NameNode that failed before it answered may have done it.
            if next(tries) == 0 or _is_there(client, path) or not _is_there(client, str(target.path)):
                # This is the rename that never moves into a folder; it overwrites a file or an empty folder.
                client.rename(path, str(target.path), overwrite=True)

        self._ask(move)

    def rename(self, target: Self) -> None:
        target.parent.make_folder()
        self.replace(target)

    def make_folder(self) -> None:
        self._ask(lambda client, path: client.mkdirs(path, 0o777 & ~self.hdfs.umask, create_parent=True))

    def remove(self) -> None:
        with suppress(NotADirectoryError):
            self._ask(lambda client, path: client.delete(path, recursive=True))

    def touch(self) -> None:
        now = time.time_ns() // 1_000_000
        self._ask(lambda client, path: client.set_times(path, now, now))

    def access(self) -> Access | None:
        try:
            status = self._ask(Client.get_file_info)
        except (FileNotFoundError, NotADirectoryError):
            return None
        # Higher bits tell of ACLs and encryption.
        return Access(status.permission & 0o1777, status.group)

    def set_access(self, access: Access) -> None:
        mode, now = access.mode, self._ask(Client.get_file_info)
        if now.group != access.group:
            try:
                self._ask(lambda client, path: client.set_owner(path, group=str(access.group)))
            except PermissionError:
                mode = access.mode_without_group
        if now.permission != mode:
            self._ask(lambda client, path: client.set_permission(path, mode))

    def sync(self) -> None:
        """The NameNode journals a name before it answers, and a closed file is on every replica's DataNode."""

    @contextmanager
    def lease(self) -> Iterator[None]:
        """HDFS lets one client at a time hold a file open for writing, and evicts one that is silent for a minute."""
        file = self._hold()
        try:
            yield
        finally:
            # The holder may have deleted the file. A lease that can't be given back lapses.
            with suppress(FileNotFoundError, UnansweredError):
                self.hdfs.call(str(self), file.close)

    def free_bytes(self) -> int:
        """An upper bound, before replication. Only Hadoop's own command can ask, so without it there is none."""
        hadoop = shutil.which("hadoop")
        if hadoop is None:
            return sys.maxsize
        options = [f"-D{name}={value}" for name, value in self.hdfs.properties]
        command = [hadoop, "fs", *options, "-df", f"hdfs://{self.authority}/"]
        report = self.hdfs.call(str(self), partial(subprocess.run, command, capture_output=True, text=True))
        if report.returncode:
            raise OSError(errno.EIO, f"HDFS didn't tell its free space ({report.stderr.strip()})", str(self))
        *_, available, _used_percent = report.stdout.split()
        return int(available)

    def _ask(self, request: Callable[[Client, str], Answer]) -> Answer:
        return self.hdfs.ask(str(self), lambda client: request(client, str(self.path)))

    @property
    def _file_mode(self) -> int:
        return 0o666 & ~self.hdfs.umask

    def _reader(self) -> RangeReader:
        # hdfs-native silently leaves out a last block that no DataNode has reported yet.
        for pause in _SETTLING_SECONDS:
            status = self._ask(Client.get_file_info)
            if status.isdir:
                raise IsADirectoryError(errno.EISDIR, "Is a directory", str(self))
            file = self._ask(Client.read)
            if len(file) == status.length:
                return RangeReader(file, partial(self.hdfs.call, str(self)))
            time.sleep(pause)
        raise OSError(errno.EBUSY, "The file is still being written", str(self))

    def _hold(self) -> FileWriter:
        client, options = None, WriteOptions(permission=self._file_mode, overwrite=False)
        while True:
            client = client or self.hdfs.call(str(self), self.hdfs.connect)
            take = client.append if self.exists() else partial(client.create, write_options=options)
            try:
                return self.hdfs.call(str(self), partial(take, str(self.path)))
            except UnansweredError:
                if not self.hdfs.namenodes:
                    raise
                # This client may hold the lease without knowing, and would then wait for itself for ever.
                client = None
            except OSError as error:
                if error.errno not in (errno.EEXIST, errno.ENOENT, errno.EBUSY):
                    raise
            time.sleep(_LEASE_POLL_SECONDS)


def _is_there(client: Client, path: str) -> bool:
    try:
        client.get_file_info(path)
    except FileNotFoundError:
        return False
    return True


def hdfs_entry(name: str, is_folder: bool, size: int, modified_ms: int) -> Entry:
    return Entry(name, is_folder, size, modified_ms / 1000, str(modified_ms))


def _entry(status: FileStatus) -> Entry:
    return hdfs_entry(posixpath.basename(status.path), status.isdir, status.length, status.modification_time)
