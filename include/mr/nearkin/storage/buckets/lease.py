"""A lease made of conditional writes to one JSON object, which can also hold a value that only the holder may change.

The holder rewrites the object now and then. Whoever sees it unchanged for ``LAPSE_SECONDS`` may take it over, so no two
clocks need agree. Every write names the version before it, so a holder that was taken for dead can commit nothing.
"""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, Lock, Thread, get_ident
from typing import TYPE_CHECKING, Any, Protocol
from uuid import uuid4

from nearkin.errors import InputError, NearkinError

if TYPE_CHECKING:
    from nearkin.storage.buckets.client import Version

Value = dict[str, Any]

LAPSE_SECONDS = 60.0
_RENEWALS_IN_THAT_TIME = 6
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0


class Versioned(Protocol):
    """An object in a bucket."""

    def read_version(self) -> tuple[bytes, "Version"]: ...

    def write_if(self, data: bytes, expected: "Version | None") -> "Version | None": ...

    def remove(self) -> None: ...


_held: dict[tuple[int, Versioned], "Lease"] = {}


@contextmanager
def holding(file: Versioned) -> Iterator[None]:
    lease, ended = Lease(file), Event()
    renewer = Thread(target=lease.renew_until, args=(ended,), name="nearkin-lease", daemon=True)
    try:
        lease.take()
        _held[get_ident(), file] = lease
        renewer.start()
        yield
    finally:
        ended.set()
        _held.pop((get_ident(), file), None)
        lease.release()


def held_lease(file: Versioned) -> "Lease":
    """The one that this thread holds."""
    return _held[get_ident(), file]


def read_value(file: Versioned) -> Value:
    lease = _held.get((get_ident(), file))
    return lease.value if lease else _read(file)[0]


def _read(file: Versioned) -> tuple[Value, str, "Version | None"]:
    """The value, the holder if there is one, and the version."""
    try:
        saved, version = file.read_version()
        value = json.loads(saved)
        return value, value.pop("lease").partition(" ")[0], version
    except FileNotFoundError:
        return {}, "", None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{file} is damaged. Restore it, or run into a new --output.") from None


class Lease:
    def __init__(self, file: Versioned) -> None:
        self._file = file
        self._holder = uuid4().hex
        self._version: Version | None = None
        self._lock = Lock()
        self.value: Value = {}

    def take(self) -> None:
        seen, since, pause = None, 0.0, _FIRST_PAUSE
        while True:
            asked = time.monotonic()
            value, holder, version = _read(self._file)
            if version != seen:
                seen, since = version, time.monotonic()
            may_take = holder in ("", self._holder) or asked - since > LAPSE_SECONDS
            if may_take and self._write(value, self._holder, version):
                break
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)
        if version is None:
            self._check_conditions_count()

    def commit(self, value: Value | None = None) -> None:
        """With no value it only renews. Once it returns, nobody else has held the lease since it was taken."""
        self._write_as_holder(value, self._holder)

    def renew_until(self, ended: Event) -> None:
        with suppress(NearkinError):
            while not ended.wait(LAPSE_SECONDS / _RENEWALS_IN_THAT_TIME):
                with suppress(OSError):
                    self.commit()

    def release(self) -> None:
        # If it fails, the lease lapses instead.
        with suppress(OSError, NearkinError):
            self._write_as_holder(None, "")

    def _write_as_holder(self, value: Value | None, next_holder: str) -> None:
        with self._lock:
            while self._version:
                if self._write(self.value if value is None else value, next_holder, self._version):
                    self._version = self._version if next_holder else None
                    return
                # An earlier write may have got through although its answer didn't.
                saved, holder, version = _read(self._file)
                self.value, self._version = (saved, version) if holder == self._holder else (self.value, None)
        raise NearkinError(f"This process was silent for so long that another took over {self._file}. Try again.")

    def _write(self, value: Value, holder: str, expected: "Version | None") -> bool:
        # An ETag follows from the content, so no two writes may have the same.
        saved = json.dumps({"lease": f"{holder} {uuid4().hex}", **value}).encode()
        if version := self._file.write_if(saved, expected):
            self.value, self._version = value, version
        return bool(version)

    def _check_conditions_count(self) -> None:
        """Some stores accept the conditions and ignore them."""
        outdated = self._version
        self.commit()
        if any(self._write(self.value, self._holder, expected) for expected in (None, outdated)):
            self._version = None
            self._file.remove()
            raise InputError(
                f"The store of {self._file} ignores conditional writes, so two runs could spoil each other's "
                "results. Upgrade it, or use it only for input and exports."
            )
