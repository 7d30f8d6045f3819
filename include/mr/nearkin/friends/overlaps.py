"""What a user's sparse vectors share with the matrix's rows of some other people. It visits nobody else's row."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Array, read_only
from nearkin.friends.matrix import KINDS, Matrix
from nearkin.friends.times import Clock
from nearkin.kernels.compile import inlined, kernel
from nearkin.kernels.intrinsics import prefetch
from nearkin.kernels.sparse import Rows

_AHEAD = 8
_BISECTED_FROM = 16
_NO_CLOCK = Clock(0.0, 1.0)


class Factor(IntEnum):
    """What an entry of the person's row counts for."""

    ONE = 0
    VALUE = 1
    FRESHNESS = 2


class Probe(NamedTuple):
    """What to multiply people's rows by."""

    vectors: Rows
    """A sparse vector for each user, over the matrix's columns. A column that repeats is summed."""
    factor: Factor = Factor.ONE


class Overlaps:
    """Multiplies users' vectors by other people's rows. It has scratch space, so each task needs its own."""

    def __init__(self, matrix: Matrix) -> None:
        self._matrix = matrix
        self._slots = np.zeros(matrix.rows.height, np.uint32)

    def sums(self, kind: int, people: Rows, probes: Sequence[Probe], clock: Clock | None = None) -> Array:
        """(probes, people): the dot product of the user's vector with the person's row of that kind.

        ``people`` has a row for each user. ``Factor.FRESHNESS`` needs the ``clock``.
        """
        rows = self._matrix.rows
        times = self._matrix.times
        arrays = (
            *rows,
            rows.values if times is None else times,
            people.offsets,
            KINDS * people.columns.astype(np.int64) + kind,
            *Rows.stack([probe.vectors for probe in probes]),
            np.array([probe.factor for probe in probes], np.int64),
        )
        return _sums(tuple(map(read_only, arrays)), *(clock or _NO_CLOCK), self._slots).T


@inlined
def _place(columns: Array, start: int, stop: int, column: int) -> int:
    """The position of the last of the ascending ``columns[start:stop]`` up to ``column``, or else ``start``."""
    while stop - start > 1:
        middle = (start + stop) // 2
        start, stop = (middle, stop) if columns[middle] <= column else (start, middle)
    return start


@kernel
def _sums(arrays: tuple[Array, ...], now: float, span: float, slots: Array) -> Array:
    """The kernel of ``Overlaps.sums``. It returns (people, probes).

    ``slots`` is all 0 before and after. A row far longer than the probes, such as a hub's, is bisected.
    """
    offsets, columns, values, times, ends, rows, probe_offsets, probe_columns, probe_values, factors = arrays
    count = len(factors)
    height = len(ends) - 1
    last = len(rows) - 1
    room = min(len(probe_columns), len(slots)) + 1
    sums = np.zeros((len(rows), count))
    table = np.empty((room, count))
    held = np.empty(room, np.uint32)
    needs_values = (factors == 1).any()
    needs_times = (factors == 2).any()
    for user in range(height):
        size = 0
        for probe in range(count if ends[user] < ends[user + 1] else 0):
            for entry in range(probe_offsets[probe * height + user], probe_offsets[probe * height + user + 1]):
                column = probe_columns[entry]
                if not slots[column]:
                    size += 1
                    slots[column], held[size] = size, column
                    for each in range(count):
                        table[size, each] = 0.0
                table[slots[column], probe] += probe_values[entry]
        for person in range(ends[user], ends[user + 1]):
            prefetch(offsets, rows[min(person + 2 * _AHEAD, last)])
            coming = offsets[rows[min(person + _AHEAD, last)]]
            prefetch(columns, coming)
            if needs_values:
                prefetch(values, coming)
            start, stop = offsets[rows[person]], offsets[rows[person] + 1]
            bisecting = stop - start > _BISECTED_FROM * size
            for step in range(size if bisecting else stop - start):
                entry = _place(columns, start, stop, held[step + 1]) if bisecting else start + step
                slot = slots[columns[entry]]
                if slot and not (bisecting and slot != step + 1):
                    value = values[entry] if needs_values else 1.0
                    freshness = span / (span + now - times[entry]) if needs_times else 1.0
                    for probe in range(count):
                        factor = 1.0 if factors[probe] == 0 else value if factors[probe] == 1 else freshness
                        sums[person, probe] += table[slot, probe] * factor
        for slot_used in range(1, size + 1):
            slots[held[slot_used]] = 0
    return sums
