"""Finds the few entries of a long row whose columns are wanted, by a hash table that stays in the cache.

These are steps of other kernels. ``wanted`` holds the columns of several rows, and a sieve those of one at a time.
"""

from typing import NamedTuple

import numpy as np

from nearkin.arrays import Array
from nearkin.kernels.compile import inlined

SIFTED_AT_ONCE = 1024
_LEAST_SLOTS = 1 << 13
_ONE = np.uint64(1)


class Sieve(NamedTuple):
    """Positions in ``wanted`` count from 1 here, and 0 is none."""

    slots: Array
    """By a column's low bits: the last position that has them."""
    earlier: Array
    """For each position: the one before it with the same low bits."""
    passed: Array
    """What ``sift`` found."""


@inlined
def sieve_for(offsets: Array) -> Sieve:
    """An empty one, with room for any of the rows that these offsets cut ``wanted`` into."""
    size = _LEAST_SLOTS
    for row in range(len(offsets) - 1):
        while size < offsets[row + 1] - offsets[row]:
            size *= 2
    return Sieve(
        np.zeros(size, np.uint32), np.empty(offsets[-1] + 1, np.uint32), np.empty(SIFTED_AT_ONCE + 1, np.uint64)
    )


@inlined
def _slot(sieve: Sieve, column: int) -> np.uint64:
    return np.uint64(column) & np.uint64(len(sieve.slots) - 1)


@inlined
def fill(sieve: Sieve, wanted: Array, start: int, stop: int) -> None:
    for entry in range(np.uint64(start), np.uint64(stop)):
        slot = _slot(sieve, wanted[entry])
        sieve.earlier[entry + _ONE], sieve.slots[slot] = sieve.slots[slot], entry + _ONE


@inlined
def empty(sieve: Sieve, wanted: Array, start: int, stop: int) -> None:
    for entry in range(np.uint64(start), np.uint64(stop)):
        sieve.slots[_slot(sieve, wanted[entry])] = 0


@inlined
def sift(sieve: Sieve, columns: Array, start: int, stop: int) -> np.uint64:
    """Of ``SIFTED_AT_ONCE`` entries at most: list in ``passed`` those that may be wanted, and return their count."""
    size = np.uint64(0)
    for entry in range(np.uint64(start), np.uint64(min(stop, start + SIFTED_AT_ONCE))):
        sieve.passed[size] = entry
        size += np.uint64(sieve.slots[_slot(sieve, columns[entry])] != 0)
    return size


@inlined
def position(sieve: Sieve, wanted: Array, column: int) -> np.int64:
    """The column's last entry in ``wanted``, or -1."""
    at = np.uint64(sieve.slots[_slot(sieve, column)])
    while at and wanted[at - _ONE] != column:
        at = np.uint64(sieve.earlier[at])
    return np.int64(at) - 1
