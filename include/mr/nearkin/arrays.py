"""Zero-copy views between numpy and Arrow.

``pyarrow.array`` and ``Array.to_numpy`` import pandas wherever it is installed, which costs more than reading
a million rows. These go through the buffers instead.
"""

from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Array = NDArray[Any]

_NUMPY_TYPES = {pa.from_numpy_dtype(np.dtype(code)): np.dtype(code) for code in "bBhHiIqQfd"}


def to_arrow(values: Array, is_valid: Array | None = None) -> pa.Array:
    """A flat numeric array as an Arrow array, null where it isn't valid. Booleans are copied, into bits."""
    data = np.packbits(values, bitorder="little") if values.dtype == np.bool_ else np.ascontiguousarray(values)
    validity = None if is_valid is None else pa.py_buffer(np.packbits(is_valid, bitorder="little"))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), values.size, [validity, pa.py_buffer(data)])


def to_numpy(values: pa.Array) -> Array:
    """A numeric or boolean Arrow array without nulls, read-only: kernels then compile for one kind of array."""
    if values.null_count:
        raise ValueError("numpy has no place for nulls")
    if pa.types.is_boolean(values.type):
        return to_numpy(values.cast(pa.uint8())).view(np.bool_)
    dtype = _NUMPY_TYPES[values.type]
    view = np.frombuffer(values.buffers()[1] or b"", dtype, len(values), values.offset * dtype.itemsize)
    return read_only(view)


def read_only(values: Array) -> Array:
    view = values.view()
    view.flags.writeable = False
    return view


def narrow_floats(values: Array) -> Array:
    """The same numbers as float32 if that changes none of them, which halves what is stored and shuffled."""
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32, copy=False)
    return narrow if np.array_equal(narrow, values) else values


def offsets_of(lengths: Array) -> Array:
    """Where each of consecutive runs with these lengths starts, and where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def run_starts(values: Array) -> Array:
    """Marks each value that differs from the one before it, and the first."""
    starts = np.empty(len(values), np.bool_)
    starts[:1] = True
    np.not_equal(values[1:], values[:-1], out=starts[1:])
    return starts


def chunk_ranges(sizes: Array) -> list[tuple[int, int]]:
    """Ranges of consecutive rows whose sizes add up to about 1. Each has at least one row."""
    chunk = (np.cumsum(sizes) - sizes).astype(np.int64)
    return list(pairwise([*np.flatnonzero(np.diff(chunk, prepend=-1)).tolist(), len(sizes)]))


def even_cuts(costs: Array, count: int) -> list[int]:
    """Where each of ``count`` ranges of about equal cost starts, and where the last ends. Some may be empty."""
    totals = np.cumsum(costs, dtype=np.float64)
    return [0, *np.searchsorted(totals, np.arange(1, count) * (totals[-1] / count)).tolist(), len(costs)]


def sorted_distinct(values: Array) -> Array:
    """What ``np.unique`` gives. From numpy 2.3 that hashes integers, which is many times slower if most differ."""
    ordered = np.sort(values)
    distinct: Array = ordered[run_starts(ordered)]
    return distinct
