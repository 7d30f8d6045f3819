"""A list of ids that holds none of them, so that people who were erased can be kept out for good.

The file is text. Its first line is ``nearkin-id-digests 1 SALT``, and each further line stands for one id's key: eight
hexadecimal digits of FNV-1a, then the SHA-256, both of the salt followed by the key in UTF-8. The short hash is
quick, and leaves few ids for the long one to judge.
"""

import hashlib
import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, to_arrow, to_numpy
from nearkin.errors import InputError
from nearkin.formats.matching import keys_of
from nearkin.storage import Location

_MARK = b"nearkin-id-digests "
_WHOLE = re.compile(_MARK + rb"1 ([0-9a-f]{32})\n((?:[0-9a-f]{72}\n)*+)")
_FNV_BASIS, _FNV_PRIME = 0x811C9DC5, 0x01000193


@dataclass(frozen=True)
class Digests:
    salt: str = field(default_factory=lambda: secrets.token_hex(16))
    lines: frozenset[str] = frozenset()

    @classmethod
    def read(cls, file: Location) -> Self | None:
        """None if the file is of another kind."""
        with file.open() as stream:
            if stream.read(len(_MARK)) != _MARK:
                return None
            whole = _WHOLE.fullmatch(_MARK + stream.read())
        if whole is None:
            raise InputError(f"{file}, the list of erased users, is damaged. Restore it, or remove it and erase again.")
        return cls(whole[1].decode(), frozenset(whole[2].decode().split()))

    def to_bytes(self) -> bytes:
        return _MARK + "".join(f"{line}\n" for line in [f"1 {self.salt}", *sorted(self.lines)]).encode()

    def with_ids(self, ids: pa.Array) -> Self:
        keys = keys_of(ids).unique()
        return type(self)(self.salt, self.lines | set(self._lines(keys, self._short_hashes(keys))))

    def holds(self, ids: pa.Array) -> Array:
        keys = keys_of(ids)
        short = self._short_hashes(keys)
        held = np.zeros(len(ids), np.bool_)
        suspects = np.flatnonzero(self._sieve[short % len(self._sieve)])
        encoded = keys.take(to_arrow(suspects)).dictionary_encode()
        lines = self._lines(encoded.dictionary, self._short_hashes(encoded.dictionary))
        held[suspects] = np.array([line in self.lines for line in lines], np.bool_)[to_numpy(encoded.indices)]
        return held

    @cached_property
    def _sieve(self) -> Array:
        sieve = np.zeros(min(1 << 24, 1024 * len(self.lines)) + 1, np.bool_)
        sieve[np.array([int(line[:8], 16) for line in self.lines], np.int64) % len(sieve)] = True
        return sieve

    def _lines(self, keys: pa.Array, short_hashes: Array) -> Iterable[str]:
        for key, short in zip(keys.to_pylist(), short_hashes.tolist(), strict=True):
            yield f"{short:08x}{hashlib.sha256((self.salt + key).encode()).hexdigest()}"

    def _short_hashes(self, keys: pa.Array) -> Array:
        """A byte of all the keys at a time."""
        start = _FNV_BASIS
        for byte in self.salt.encode():
            start = (start ^ byte) * _FNV_PRIME % 2**32
        hashes = np.full(len(keys), start, np.uint32)
        if not len(keys):
            return hashes
        _, offsets, data = keys.buffers()
        bounds = np.frombuffer(offsets, np.int32, len(keys) + 1, 4 * keys.offset)
        characters, lengths = np.frombuffer(data or b"", np.uint8), np.diff(bounds)
        for length in np.flatnonzero(np.bincount(lengths)):
            rows = np.flatnonzero(lengths == length)
            starts, mixed = bounds[rows].astype(np.int64), hashes[rows]
            for place in range(length):
                mixed = (mixed ^ characters[place:].take(starts)) * np.uint32(_FNV_PRIME)
            hashes[rows] = mixed
        return hashes


def add_digests(file: Location, ids: pa.Array) -> None:
    """Write the file, or extend it, whole or not at all."""
    file.update(lambda: _with_ids(file, ids).to_bytes())


def _with_ids(file: Location, ids: pa.Array) -> Digests:
    before = Digests.read(file) if file.exists() else Digests()
    if before is None:
        raise InputError(f"{file} is not a list of erased users. Restore it, or remove it and erase again.")
    return before.with_ids(ids)
