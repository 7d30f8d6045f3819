"""The checksums by which damaged work is noticed. XXH3 is about as fast as memory, so taking one costs little."""

import io
from typing import Any, BinaryIO

from xxhash import xxh3_64

from nearkin.storage import Location


def checksum(data: bytes | memoryview) -> str:
    return xxh3_64(data).hexdigest()


def file_checksum(file: Location) -> str:
    digest = xxh3_64()
    with file.open() as source:
        while chunk := source.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


class ChecksumWriter(io.RawIOBase):
    """Passes bytes on to a file, and sums them on the way. It can't seek."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._digest = xxh3_64()

    @property
    def checksum(self) -> str:
        return self._digest.hexdigest()

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._file.tell()

    def write(self, data: Any) -> int:
        self._digest.update(data)
        return self._file.write(data)
