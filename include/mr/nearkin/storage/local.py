"""POSIX files."""

import errno
import fcntl
import mmap
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Thread
from typing import BinaryIO, Self

from nearkin.storage.location import Access, Entry, Location


@dataclass(frozen=True)
class LocalLocation(Location):
    path: Path

    @classmethod
    def of(cls, path: str | Path) -> Self:
        return cls(Path(path).expanduser().absolute())

    def __str__(self) -> str:
        return str(self.path)

    def __truediv__(self, relative: str) -> Self:
        return type(self)(self.path / relative)

    @property
    def parent(self) -> Self:
        return type(self)(self.path.parent)

    def resolved(self) -> Self:
        return type(self)(self.path.resolve())

    def stat(self) -> Entry | None:
        try:
            status = self.path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        # The change time catches a copy that keeps the old size and modification time.
        version = f"{status.st_mtime_ns}-{status.st_ctime_ns}"
        return Entry(self.path.name, stat.S_ISDIR(status.st_mode), status.st_size, status.st_mtime, version)

    def entries(self) -> list[Entry]:
        try:
            children = sorted(self.path.iterdir())
        except FileNotFoundError:
            return []
        found = []
        for child in children:
            if entry := type(self)(child).stat():
                found.append(entry)
            elif child.is_symlink() and not child.name.startswith(("_", ".")):
                raise FileNotFoundError(errno.ENOENT, "This link leads nowhere", str(child))
        return found

    def open(self) -> BinaryIO:
        return self.path.open("rb")

    def view(self, start: int = 0, stop: int | None = None) -> memoryview:
        with self.open() as file:
            if os.fstat(file.fileno()).st_size == 0:
                return memoryview(b"")
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))[start:stop]

    def create(self) -> BinaryIO:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        return self.path.open("wb")

    def replace(self, target: Self) -> None:
        self.path.replace(target.path)

    def rename(self, target: Self) -> None:
        target.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            self.path.rename(target.path)
        except OSError as error:
            if error.errno == errno.ENOTEMPTY:
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(target)) from error
            raise

    def remove(self) -> None:
        with suppress(FileNotFoundError, NotADirectoryError):
            if self.path.is_dir() and not self.path.is_symlink():
                shutil.rmtree(self.path)
            else:
                self.path.unlink()

    def touch(self) -> None:
        os.utime(self.path)

    def access(self) -> Access | None:
        try:
            status = self.path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        return Access(stat.S_IMODE(status.st_mode), status.st_gid)

    def set_access(self, access: Access) -> None:
        mode, now = access.mode, self.path.stat()
        if now.st_gid != access.group:
            try:
                os.chown(self.path, -1, int(access.group))
            except PermissionError:
                mode = access.mode_without_group
        # Some mounts refuse any chmod, and show one mode for all files.
        if stat.S_IMODE(now.st_mode) != mode:
            self.path.chmod(mode)

    def sync(self) -> None:
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

    def start_sync(self) -> None:
        # Linux answers this advice by writing dirty pages out, without waiting.
        if hasattr(os, "posix_fadvise"):
            with self.open() as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        Thread(target=self.parent._flush_disk, name="nearkin-flush", daemon=True).start()

    def _flush_disk(self) -> None:
        """A disk has a cache too, which syncing a folder empties.

        Syncing the file itself would use up the report of a failed write, which Linux gives only once.
        """
        with suppress(OSError):
            self.sync()

    @contextmanager
    def lease(self) -> Iterator[None]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def free_bytes(self) -> int:
        return shutil.disk_usage(next(path for path in (self.path, *self.path.parents) if path.exists())).free
