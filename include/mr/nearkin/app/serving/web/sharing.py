"""Hands an object to other processes so that they all map its arrays from one file.

The file has no name, so it is private, and it goes with the last process that maps it. The pickles never leave the
server's own processes.
"""

import io
import mmap
import pickle
import weakref
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle, send_handle
from os import close
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import pyarrow as pa

_ALIGNMENT = 64

_Spans = list[tuple[int, int]]


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        return (memoryview, (np.asarray(value),)) if isinstance(value, memoryview) else NotImplemented


class Shared:
    def __init__(self, value: object) -> None:
        buffers: list[pickle.PickleBuffer] = []
        _Pickler(pickled := io.BytesIO(), 5, buffer_callback=buffers.append).dump(value)
        self._file = TemporaryFile(prefix="nearkin-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._message = pickled.getvalue(), self._write([pa.py_buffer(buffer.raw()) for buffer in buffers])

    def _write(self, buffers: list[pa.Buffer]) -> _Spans:
        """Where each lies in the file. One that is a part of another is not written again."""
        spans, file = [(0, 0)] * len(buffers), self._file
        file.write(bytes(_ALIGNMENT))
        written_until = shift = 0
        for place, buffer in sorted(enumerate(buffers), key=lambda one: (one[1].address, -one[1].size)):
            if buffer.address + buffer.size > written_until:
                file.write(bytes((buffer.address - file.tell()) % _ALIGNMENT))
                shift, written_until = file.tell() - buffer.address, buffer.address + buffer.size
                file.write(buffer)
            spans[place] = buffer.address + shift, buffer.address + shift + buffer.size
        file.flush()
        return spans

    def open(self) -> Any:
        return _mapped(self._file.fileno(), *self._message)

    def send(self, connection: Connection, process: int) -> None:
        connection.send(self._message)
        send_handle(connection, self._file.fileno(), process)


def receive(connection: Connection) -> Any:
    message, file = connection.recv(), recv_handle(connection)
    try:
        return _mapped(file, *message)
    finally:
        close(file)


def _mapped(file: int, pickled: bytes, spans: _Spans) -> Any:
    data = memoryview(mmap.mmap(file, 0, access=mmap.ACCESS_READ))
    return pickle.loads(pickled, buffers=[data[start:stop] for start, stop in spans])
