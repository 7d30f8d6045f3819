"""The unit that mappers, reducers and work files exchange."""

from collections.abc import Iterable, Iterator
from typing import BinaryIO, Self

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, to_arrow, to_numpy
from nearkin.storage import Location


class Block:
    """A few MiB of named, flat, immutable arrays, of any lengths. Arrays given as None are left out.

    Its bytes are an Arrow IPC stream of one row, with a list for each array. So blocks of different shapes
    can follow each other in a file, and are read back with no copy.
    """

    __slots__ = ("_arrays",)

    def __init__(self, /, **arrays: Array | pa.Array | None) -> None:
        self._arrays = {
            name: to_arrow(values) if isinstance(values, np.ndarray) else values
            for name, values in arrays.items()
            if values is not None
        }

    def __contains__(self, name: str) -> bool:
        return name in self._arrays

    def __getitem__(self, name: str) -> Array:
        return to_numpy(self._arrays[name])

    def get(self, name: str) -> Array | None:
        return self[name] if name in self._arrays else None

    def arrow(self, name: str) -> pa.Array:
        """An array that may not be numeric, such as ids."""
        return self._arrays[name]

    @property
    def names(self) -> list[str]:
        return list(self._arrays)

    @property
    def nbytes(self) -> int:
        return sum(values.nbytes for values in self._arrays.values())

    def write(self, sink: BinaryIO | pa.NativeFile) -> None:
        lists = [
            pa.LargeListArray.from_arrays(to_arrow(np.array([0, len(values)], np.int64)), values)
            for values in self._arrays.values()
        ]
        row = pa.RecordBatch.from_arrays(lists, names=list(self._arrays))
        with pa.ipc.new_stream(sink, row.schema) as writer:
            writer.write_batch(row)

    def to_bytes(self) -> bytes:
        sink = pa.BufferOutputStream()
        self.write(sink)
        return bytes(sink.getvalue())

    @classmethod
    def read_all(cls, data: bytes | memoryview) -> Iterator[Self]:
        source = pa.BufferReader(pa.py_buffer(data))
        while source.tell() < len(data):
            (row,) = pa.ipc.open_stream(source)
            yield cls(**{name: row.column(name).values for name in row.schema.names})

    @classmethod
    def from_bytes(cls, data: bytes | memoryview) -> Self:
        (block,) = cls.read_all(data)
        return block

    @classmethod
    def read(cls, file: Location) -> Self:
        return cls.from_bytes(file.view())

    @staticmethod
    def concatenate(blocks: Iterable["Block"], *names: str) -> list[Array]:
        """Each of the named arrays, joined across the blocks."""
        held = list(blocks)
        return [np.concatenate([block[name] for block in held]) for name in names]
