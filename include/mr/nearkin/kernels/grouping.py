"""Stable counting sorts, from which all sparse rows are built.

Rows are given by ``offsets``: row r is the entries from ``offsets[r]`` up to ``offsets[r + 1]``.
"""

import numpy as np

from nearkin.arrays import Array
from nearkin.kernels.compile import kernel, kernel_writing

_MOST_COUNTED = 200
"""In a row this short, counting the keys before each one is quicker than sorting, since it has no branch."""


@kernel
def add_counts(keys: Array, counts: Array) -> None:
    for key in keys:
        counts[key] += 1


@kernel
def taken(values: Array, numbers: Array) -> Array:
    """Arrow and numpy check the numbers first, which doubles the time."""
    found = np.empty(len(numbers), values.dtype)
    for row in range(len(numbers)):
        found[row] = values[np.uint64(numbers[row])]
    return found


@kernel
def _cursors(keys: Array, key_count: int) -> Array:
    """Element k + 1 is where key k's entries start. Advancing each past its entries leaves the offsets."""
    cursors = np.zeros(key_count + 2, np.int64)
    for key in keys:
        cursors[np.uint64(key) + np.uint64(2)] += 1
    for position in range(2, key_count + 2):
        cursors[position] += cursors[position - 1]
    return cursors[:-1]


@kernel
def group_by(keys: Array, key_count: int, first: Array, second: Array) -> tuple[Array, Array, Array]:
    """Offsets, and two columns sorted by key. Entries with one key keep their order. The second may be empty."""
    offsets = _cursors(keys, key_count)
    cursors = offsets[1:]
    sorted_first, sorted_second = np.empty(len(keys), first.dtype), np.empty(len(second), second.dtype)
    for entry in range(len(keys)):
        place = np.uint64(cursors[keys[entry]])
        cursors[keys[entry]] += 1
        sorted_first[place] = first[entry]
        if len(second):
            sorted_second[place] = second[entry]
    return offsets, sorted_first, sorted_second


@kernel
def transpose(
    offsets: Array, columns: Array, column_count: int, values: Array | None, moved_values: Array | None
) -> tuple[Array, Array]:
    """Each column's offsets and its rows, ascending. Any ``values`` follow their entries into ``moved_values``."""
    column_offsets = _cursors(columns, column_count)
    cursors = column_offsets[1:]
    rows = np.empty(len(columns), np.uint32)
    for row in range(len(offsets) - 1):
        for entry in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            place = np.uint64(cursors[columns[entry]])
            cursors[columns[entry]] += 1
            rows[place] = row
            if values is not None and moved_values is not None:
                moved_values[place] = values[entry]
    return column_offsets, rows


@kernel
def merge_runs(keys: Array, lengths: Array, key_count: int, values: Array) -> tuple[Array, Array]:
    """Offsets, and the values sorted by key, given as consecutive runs of one key each. Runs keep their order."""
    offsets = np.zeros(key_count + 2, np.int64)
    for run in range(len(keys)):
        offsets[np.uint64(keys[run]) + np.uint64(2)] += lengths[run]
    for position in range(2, key_count + 2):
        offsets[position] += offsets[position - 1]
    cursors = offsets[1:]
    merged = np.empty(len(values), values.dtype)
    source = np.uint64(0)
    for run in range(len(keys)):
        target, length = np.uint64(cursors[keys[run]]), np.uint64(lengths[run])
        for step in range(length):
            merged[target + step] = values[source + step]
        cursors[keys[run]] += lengths[run]
        source += length
    return offsets[:-1], merged


@kernel_writing()
def order_within(offsets: Array, keys: Array) -> Array:
    """The positions of the entries, each row's in the order of their keys. Those with one key keep their order."""
    order = np.empty(len(keys), np.int64)
    for row in range(len(offsets) - 1):
        start, stop = offsets[row], offsets[row + 1]
        if stop - start > _MOST_COUNTED:
            order[start:stop] = start + np.argsort(keys[start:stop], kind="mergesort")
            continue
        for entry in range(start, stop):
            place, key = start, keys[entry]
            for other in range(np.uint64(start), np.uint64(stop)):
                place += (keys[other] < key) | ((keys[other] == key) & (np.int64(other) < entry))
            order[place] = entry
    return order


@kernel
def interleaved(offsets: Array) -> tuple[Array, Array]:
    """Given several parts' offsets, a row each: those of rows that have all the parts' entries, a part's after
    another's, and each entry's position among the parts' laid end to end."""
    ends, order = np.zeros(offsets.shape[1], np.int64), np.empty(offsets[:, -1].sum(), np.int64)
    size = 0
    for row in range(len(ends) - 1):
        first = 0
        for part in range(len(offsets)):
            for entry in range(offsets[part, row], offsets[part, row + 1]):
                order[size] = first + entry
                size += 1
            first += offsets[part, -1]
        ends[row + 1] = size
    return ends, order


@kernel
def rows_and_ranks(offsets: Array) -> tuple[Array, Array]:
    """Each entry's row, and its position in that row from 1."""
    rows, ranks = np.empty(offsets[-1], np.uint32), np.empty(offsets[-1], np.int32)
    for row in range(len(offsets) - 1):
        start = np.uint64(offsets[row])
        for step in range(np.uint64(offsets[row + 1]) - start):
            rows[start + step] = row
            ranks[start + step] = step + np.uint64(1)
    return rows, ranks
