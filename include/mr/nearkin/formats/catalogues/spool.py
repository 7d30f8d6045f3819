"""Keeps the batches of a table's columns in a nameless temporary file, to be read again one at a time."""

import io
import weakref
from collections.abc import Iterator
from tempfile import SpooledTemporaryFile

import pyarrow as pa

from nearkin.contract.block import Block
from nearkin.formats.values import to_text

_HELD_BYTES = 8 << 20


class Spool:
    """Columns of text, by name. A batch that lacks a column has empty text there."""

    def __init__(self) -> None:
        self.lengths: list[int] = []
        """Of each batch, in rows."""
        self._places: dict[tuple[int, str], tuple[int, int]] = {}
        self._file = SpooledTemporaryFile(_HELD_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    @property
    def nbytes(self) -> int:
        return sum(size for _, size in self._places.values())

    def append(self, columns: dict[str, pa.Array]) -> None:
        for name, column in columns.items():
            self.put(len(self.lengths), name, column)
        self.lengths.append(len(next(iter(columns.values()))))

    def put(self, batch: int, name: str, column: pa.Array) -> None:
        start = self._file.seek(0, io.SEEK_END)
        self._places[batch, name] = start, self._file.write(Block(values=column).to_bytes())

    def get(self, batch: int, name: str) -> pa.Array:
        if (place := self._places.get((batch, name))) is None:
            return to_text(pa.nulls(self.lengths[batch]))
        self._file.seek(place[0])
        return Block.from_bytes(self._file.read(place[1])).arrow("values")

    def batches(self, name: str) -> Iterator[pa.Array]:
        return (self.get(batch, name) for batch in range(len(self.lengths)))
