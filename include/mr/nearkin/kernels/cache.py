"""The user's cache of compiled code. Its files are unpickled and run, so none that another user could write is read."""

import fcntl
import os
import pickle
import stat
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, TypeVar, cast

from xxhash import xxh3_128_hexdigest

Made = TypeVar("Made")

# Outside the install, which may be read-only.
_USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "nearkin"  # noqa: PTH111
FOLDER = Path(os.environ.get("NUMBA_CACHE_DIR") or _USER_CACHE) / "kernels"


def kept(name: str) -> Any:
    """What is kept whole under this name, or else None."""
    with suppress(OSError), _open(name, "rb") as file:
        if saved := _undamaged(file, name):
            return pickle.loads(saved)
    return None


def cached(name: str, make: Callable[[], Made]) -> Made:
    """What is kept under this name, or else what ``make`` returns. One process makes it while the others wait."""
    if (made := kept(name)) is not None:
        return cast(Made, made)
    # With no folder to write to, or a full disk, each process compiles for itself.
    with suppress(OSError), _open(name, "a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if saved := _undamaged(file, name):
            return cast(Made, pickle.loads(saved))
        saved = pickle.dumps(made := make())
        file.truncate(0)
        file.write(_sealed(saved, name))
    return make() if made is None else made


def _sealed(saved: bytes, name: str) -> bytes:
    return xxh3_128_hexdigest(name.encode() + saved).encode() + b" " + saved


def _undamaged(file: BinaryIO, name: str) -> bytes | None:
    file.seek(0)
    contents = file.read()
    saved = contents.partition(b" ")[2]
    return saved if contents == _sealed(saved, name) else None


def _open(name: str, mode: str) -> BinaryIO:
    """Opens a file through the folder's descriptor, so that the folder can't be exchanged after its check."""
    FOLDER.mkdir(0o700, parents=True, exist_ok=True)
    folder = os.open(FOLDER, os.O_RDONLY | os.O_DIRECTORY)

    def trusted(path: str, flags: int) -> int:
        descriptor = os.open(path, flags | os.O_NOFOLLOW, 0o644, dir_fd=folder)
        if not _is_trusted(descriptor):
            os.close(descriptor)
            os.unlink(path, dir_fd=folder)
            raise PermissionError(path)
        return descriptor

    try:
        if not _is_trusted(folder):
            _make_private(folder)
        return cast(BinaryIO, open(name, mode, opener=trusted))
    finally:
        os.close(folder)


def _is_trusted(descriptor: int) -> bool:
    """Whether only this user or root can write it. An image's kernels are often compiled by root."""
    status = os.fstat(descriptor)
    return status.st_uid in (os.geteuid(), 0) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _make_private(folder: int) -> None:
    """Closes the user's own folder and drops what others may have put there. Refuses anyone else's."""
    with suppress(OSError):
        # A link might lead to a folder that holds something else.
        if os.fstat(folder).st_uid == os.geteuid() and not FOLDER.is_symlink():
            os.fchmod(folder, 0o700)
    if not _is_trusted(folder):
        _warn_once()
        raise PermissionError(FOLDER)
    for name in os.listdir(folder):
        with suppress(OSError):
            os.unlink(name, dir_fd=folder)


@cache
def _warn_once() -> None:
    print(
        f"Another user can write to {FOLDER}, so it isn't used, and every run compiles its kernels. "
        "Set NUMBA_CACHE_DIR to a folder of your own.",
        file=sys.stderr,
    )


def is_writable() -> bool:
    """Whether compiled code can be kept."""
    try:
        _open(".probe", "ab").close()
    except OSError:
        return False
    (FOLDER / ".probe").unlink(missing_ok=True)
    return True
