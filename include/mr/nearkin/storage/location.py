"""What Nearkin needs of a file system."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import BinaryIO, Self, TypeVar
from uuid import uuid4

Item = TypeVar("Item")
Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Entry:
    name: str
    is_folder: bool
    size: int
    modified: float
    """Seconds since the epoch."""
    version: str
    """Differs whenever the file's content may differ."""

    @property
    def is_hidden(self) -> bool:
        return self.name.startswith(("_", "."))


@dataclass(frozen=True)
class Access:
    mode: int
    group: int | str

    @property
    def mode_without_group(self) -> int:
        """The group's rights cut down to everybody's."""
        return self.mode & (~0o070 | self.mode << 3)


class Location(ABC):
    """A file or folder that may not exist yet. Locations are values: they compare, hash and pickle.

    Only absence reads as "not there". A path that is denied or unreachable raises an ``OSError`` that says so.
    """

    @abstractmethod
    def __str__(self) -> str:
        """The absolute path or URL."""

    @abstractmethod
    def __truediv__(self, relative: str) -> Self: ...

    @property
    @abstractmethod
    def parent(self) -> Self: ...

    @abstractmethod
    def resolved(self) -> Self:
        """The same place with no ``..`` or link in its path."""

    @abstractmethod
    def stat(self) -> Entry | None:
        """None if nothing is there."""

    @abstractmethod
    def entries(self) -> list[Entry]:
        """A folder's children by name; none if the folder is absent."""

    @abstractmethod
    def open(self) -> BinaryIO:
        """A buffered, seekable reader."""

    def open_at(self, start: int, expected: int) -> BinaryIO:
        """The same at ``start``, for reading about so many bytes. A store may then fetch them in one request."""
        stream = self.open()
        stream.seek(start)
        return stream

    @abstractmethod
    def view(self, start: int = 0, stop: int | None = None) -> memoryview:
        """A range of a file's bytes, aligned as in the file, without a copy where the file system can map it."""

    @abstractmethod
    def create(self) -> AbstractContextManager[BinaryIO]:
        """A writer of a new file, with its parent folders. Prefer ``writing``."""

    @abstractmethod
    def replace(self, target: Self) -> None:
        """Atomically move this file to ``target``, over any file there."""

    @abstractmethod
    def rename(self, target: Self) -> None:
        """Atomically move this folder to ``target``, making its parents. ``FileExistsError`` if that holds anything.

        Nothing can be moved in a bucket.
        """

    @abstractmethod
    def remove(self) -> None:
        """Delete a file or a whole folder, if it is there."""

    @abstractmethod
    def touch(self) -> None:
        """Set an existing file's modification time to now."""

    @abstractmethod
    def access(self) -> Access | None:
        """Who may read and write it; None if nothing is there."""

    @abstractmethod
    def set_access(self, access: Access) -> None:
        """A group that the writer isn't in can't be given, and its rights then go to no other."""

    @abstractmethod
    def sync(self) -> None:
        """Return once this file's bytes, or this folder's names, would survive a power cut."""

    @abstractmethod
    def lease(self) -> AbstractContextManager[None]:
        """Wait for and hold the exclusive lease of this name. It lapses if its holder dies. Not re-entrant."""

    @abstractmethod
    def free_bytes(self) -> int:
        """How much more can be written here."""

    def start_sync(self) -> None:  # noqa: B027
        """Let this file start on its way to the disk, so that a later ``sync`` has less to wait for."""

    def store_options(self) -> dict[str, str]:
        """How a library that is built on Rust's ``object_store`` logs in here. They are secret."""
        return {}

    @property
    def name(self) -> str:
        return str(self).rpartition("/")[2]

    def exists(self) -> bool:
        return self.stat() is not None

    def is_folder(self) -> bool:
        return bool((entry := self.stat()) and entry.is_folder)

    def holds(self, other: "Location") -> bool:
        """Whether ``other`` is this place or lies below it."""
        return f"{other.resolved()}/".startswith(f"{str(self.resolved()).rstrip('/')}/")

    def read_bytes(self) -> bytes:
        with self.open() as file:
            return file.read()

    @contextmanager
    def writing(self, *, durable: bool = False) -> Iterator[BinaryIO]:
        """A writer whose file appears whole or not at all, and is open to no more people than the one it replaces."""
        temporary = self.parent / f".{self.name}.{uuid4().hex}.tmp"
        try:
            access = self.access()
            with temporary.create() as file:
                if access:
                    temporary.set_access(access)
                yield file
            if durable:
                temporary.sync()
            temporary.replace(self)
        except BaseException:
            temporary.remove()
            raise

    @contextmanager
    def writing_checked(self, check: Callable[[], None]) -> Iterator[BinaryIO]:
        """A writer that stores nothing unless ``check`` passes. Deleting the folder after that deletes this file too.

        The file may be empty until the end.
        """
        with self.writing() as file:
            check()
            yield file

    def write_bytes(self, data: bytes, *, durable: bool = False) -> None:
        with self.writing(durable=durable) as file:
            file.write(data)

    def remove_files(self, paths: Iterable[str]) -> None:
        """Of this folder, by their paths from it."""
        for path in paths:
            (self / path).remove()

    def update(self, change: Callable[[], bytes]) -> None:
        """Replace this file, durably, by what ``change`` makes of it. The caller holds a lease that covers it."""
        self.write_bytes(change(), durable=True)

    def each(self, ask: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]:
        """Many small looks at this file system: side by side where each mostly waits."""
        return [ask(item) for item in items]
