"""Input from a pipe. Readers seek, and several tasks read at once, so it is first copied to a temporary file."""

import shutil
import stat
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Self

from nearkin.errors import InputError
from nearkin.storage import Location
from nearkin.storage.local import LocalLocation

_OPEN_FILES = Path("/proc/self/fd")


@dataclass(frozen=True)
class _Copy(LocalLocation):
    """A temporary file that stands in for a pipe. It has no name, so it is gone however this process ends."""

    pipe: str = ""
    file: IO[bytes] | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        return self.pipe

    def resolved(self) -> Self:
        return self

    def __del__(self) -> None:
        if self.file:
            self.file.close()


def is_pipe(location: Location) -> bool:
    return isinstance(location, LocalLocation) and stat.S_ISFIFO(location.path.stat().st_mode)


def as_file(location: Location, *, in_process: bool) -> Location:
    """The same location, or for a pipe a copy of all that comes through it."""
    if not is_pipe(location):
        if str(location) == "/dev/stdin" and Path("/dev/stdin").is_char_device():
            raise InputError("/dev/stdin is no pipe and no file. Pipe the rows into the command, or name a file.")
        return location
    if not (in_process and _OPEN_FILES.is_dir()):
        raise InputError(f"{location} is a pipe, which only the local engine reads, on Linux. Save it as a file.")
    file = tempfile.TemporaryFile()  # noqa: SIM115
    copy = _Copy(_OPEN_FILES / str(file.fileno()), str(location), file)
    with location.open() as pipe:
        shutil.copyfileobj(pipe, file)
    file.flush()
    return copy
