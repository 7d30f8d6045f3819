"""Objects as files. A folder is a prefix: it exists while something lies below it, and it can't be moved."""

import errno
import io
import mmap
import posixpath
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from tempfile import SpooledTemporaryFile, TemporaryFile
from typing import IO, TYPE_CHECKING, BinaryIO, Self, cast

from nearkin.errors import InputError
from nearkin.extras import needing
from nearkin.storage.buckets.lease import holding
from nearkin.storage.buckets.login import LogIn
from nearkin.storage.buckets.reader import ObjectReader
from nearkin.storage.location import Access, Answer, Entry, Item, Location

if TYPE_CHECKING:
    from nearkin.storage.buckets.client import Bucket, Version

_BUCKET_NAME = re.compile(r"[A-Za-z0-9][\w.-]*", re.ASCII)
# A longer file passes through the temporary folder.
_IN_MEMORY_BYTES = 16 << 20
# Only an upload in one request can have a condition, and a request must end within its time limit.
_LARGEST_CONDITIONAL_BYTES = 256 << 20
_REQUESTS_AT_ONCE = 16


@dataclass(frozen=True)
class BucketLocation(Location):
    bucket: "Bucket" = field(compare=False, repr=False)
    root: str
    key: str

    @classmethod
    def of(cls, url: str, log_in: LogIn) -> Self:
        """As in the clouds' own commands, the path is literal: ``%20`` and ``?`` mean themselves."""
        scheme, _, rest = url.partition("://")
        name, _, path = rest.partition("/")
        if not _BUCKET_NAME.fullmatch(name):
            raise InputError(f"Write the URL like {scheme}://BUCKET/PATH, with no key, host or port in it.")
        with needing(f"The path {scheme}://{name}", "cloud"):
            from nearkin.storage.buckets.client import Bucket

        return cls(Bucket(scheme, name, log_in), f"{scheme}://{name}", "") / path

    def __str__(self) -> str:
        return f"{self.root}/{self.key}"

    def __truediv__(self, relative: str) -> Self:
        return replace(self, key=posixpath.normpath(posixpath.join("/", self.key, relative)).lstrip("/"))

    @property
    def parent(self) -> Self:
        return self / ".."

    def resolved(self) -> Self:
        return self

    def stat(self) -> Entry | None:
        # The answer to a HEAD has no body. That of a listing says why it is denied, or that the bucket is missing.
        try:
            entry = self.bucket.head(self.key) if self.key else None
        except OSError as error:
            # An expired session token is a bad request.
            if error.errno not in (errno.EACCES, errno.EBADMSG) or not self.is_folder():
                raise
            entry = None
        return entry or (Entry(self.name, True, 0, 0, "") if self.is_folder() else None)

    def is_folder(self) -> bool:
        return any(self.bucket.below(self.key)) or not self.key

    def entries(self) -> list[Entry]:
        return sorted(self.bucket.children(self.key), key=lambda entry: entry.name)

    def files(self) -> dict[str, Entry]:
        """Every file at any depth, by its path from here."""
        return {key[len(self.key) :].lstrip("/"): entry for key, entry in self.bucket.below(self.key)}

    def open(self) -> BinaryIO:
        return io.BufferedReader(ObjectReader(self.bucket, self.key))

    def open_at(self, start: int, expected: int) -> BinaryIO:
        return io.BufferedReader(ObjectReader(self.bucket, self.key, start, expected))

    def read_bytes(self) -> bytes:
        return bytes(copy) if (copy := self.bucket.copies.view(self.key)) else self.read_version()[0]

    def read_version(self) -> tuple[bytes, "Version"]:
        data, _, version = self.bucket.get(self.key)
        return bytes(data), version

    def view(self, start: int = 0, stop: int | None = None) -> memoryview:
        if stop is not None and stop <= start:
            return memoryview(b"")
        if copy := self.bucket.copies.view(self.key):
            return copy[start:stop]
        first = _IN_MEMORY_BYTES + start if stop is None else min(stop, _IN_MEMORY_BYTES + start)
        data, size, version = self.bucket.get(self.key, (start, first))
        stop = size if stop is None else min(stop, size)
        if start >= stop:
            return memoryview(b"")
        lead = start % mmap.PAGESIZE
        if first >= stop:
            memory = mmap.mmap(-1, lead + len(data), mmap.MAP_PRIVATE)
            memory[lead:] = data
            return memoryview(memory)[lead:].toreadonly()
        with TemporaryFile() as file:
            file.seek(lead)
            file.write(data)
            for at in range(first, stop, _IN_MEMORY_BYTES):
                file.write(self.bucket.get(self.key, (at, min(stop, at + _IN_MEMORY_BYTES)), version)[0])
            file.flush()
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))[lead:]

    @contextmanager
    def create(self) -> Iterator[BinaryIO]:
        """Nothing is sent before the end, so the object appears whole or not at all."""
        with SpooledTemporaryFile(_IN_MEMORY_BYTES) as file:
            yield cast(BinaryIO, file)
            self.bucket.put(self.key, file, file.tell())

    def writing(self, *, durable: bool = False) -> AbstractContextManager[BinaryIO]:  # type: ignore[override]
        return self.create()

    @contextmanager
    def writing_checked(self, check: Callable[[], None]) -> Iterator[BinaryIO]:
        """This writes work, whose names are never used again. So a copy is kept, for this process's later reads."""
        with SpooledTemporaryFile(_IN_MEMORY_BYTES) as file:
            yield cast(BinaryIO, file)
            size = file.tell()
            version = self._upload_checked(file, size, check)
            self.bucket.copies.keep(self.key, _content(file, size), version.get("e_tag", "").strip('"'))

    def _upload_checked(self, file: IO[bytes], size: int, check: Callable[[], None]) -> "Version":
        """No listing shows an upload under way. So it replaces an empty object, and fails if that has been deleted.

        Where that second write would have to wait, the object is deleted again unless ``check`` still passes after it.
        """
        if self.bucket.is_paced:
            check()
            version = self.bucket.put(self.key, file, size)
            try:
                check()
            except BaseException:
                self.bucket.delete([self.key])
                raise
            return version
        empty = self.bucket.put(self.key, io.BytesIO(), 0)
        check()
        if size > _LARGEST_CONDITIONAL_BYTES:
            return self.bucket.put(self.key, file, size)
        if written := self.write_if(_content(file, size), empty) if size else empty:
            return written
        check()
        raise FileNotFoundError(errno.ENOENT, "It was deleted while it was being written", str(self))

    def write_if(self, data: bytes | memoryview, expected: "Version | None") -> "Version | None":
        """Only over that version, or only if there is none. It gives the new version, or None if it didn't write."""
        return self.bucket.put_if(self.key, data, expected)

    def update(self, change: Callable[[], bytes]) -> None:
        """On a condition too, since a lease can lapse under a holder that is only slow."""
        while True:
            try:
                _, version = self.read_version()
            except FileNotFoundError:
                version = None
            if self.write_if(change(), version):
                return

    def copy(self, target: Self, size: int) -> None:
        if not self.bucket.copy(self.key, target.key, size):
            with self.open() as source, target.create() as sink:
                shutil.copyfileobj(source, sink, _IN_MEMORY_BYTES)

    def replace(self, target: Self) -> None:
        raise OSError(errno.ENOTSUP, "Nothing can be moved within a bucket", str(self))

    rename = replace

    def remove(self) -> None:
        self.remove_files(self.files() or [""])

    def remove_files(self, paths: Iterable[str]) -> None:
        """A thousand to a request."""
        self.bucket.delete([(self / path).key for path in paths])

    def touch(self) -> None:
        # On a condition, or it could bring back what another has just deleted.
        self.write_if(*self.read_version())

    def access(self) -> Access | None:
        """The bucket's policy decides."""

    def set_access(self, access: Access) -> None:
        """An object has no mode."""

    def sync(self) -> None:
        """A store answers a write once it is safe."""

    def lease(self) -> AbstractContextManager[None]:
        return holding(self)

    def store_options(self) -> dict[str, str]:
        return self.bucket.options()

    def free_bytes(self) -> int:
        return sys.maxsize

    def each(self, ask: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]:
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE, "nearkin-request") as pool:
            return list(pool.map(ask, items))


def _content(file: IO[bytes], size: int) -> bytes | memoryview:
    file.seek(0)
    if size <= _IN_MEMORY_BYTES:
        return file.read()
    return memoryview(mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ))
