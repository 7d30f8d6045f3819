"""Turns pairs' sums into a measure's values."""

import numpy as np

from nearkin.arrays import Array, read_only
from nearkin.items.model.measures import Measure
from nearkin.kernels.compile import kernel
from nearkin.kernels.sparse import Rows, uniform

_MEMORY_BITS = 14
_MIXERS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xC2B2AE3D27D4EB4F), np.uint64(0x165667B19E3779F9)


def pair_values(measure: Measure, sums: Rows, own: Array, about: Array, items: Array, user_count: int) -> Rows:
    """The similarity of each pair in ``sums``, in rows of the same shape whose columns are item numbers.

    ``own`` has the measure's number about each row's item. ``about`` and ``items`` have an entry for each column of
    ``sums``: that number, and the item.
    """
    sums = uniform(sums)
    others, ours, theirs = _look_up(sums.offsets, sums.columns, own, about, read_only(items))
    if measure.estimate != "entropy":
        return Rows(sums.offsets, others, measure.value(sums.values, ours, theirs, user_count))
    # Logarithms are slow, and most pairs have the same three counts as another.
    firsts, which = _mostly_distinct(*(numbers.view(np.uint64) for numbers in (sums.values, ours, theirs)))
    values = measure.value(sums.values.take(firsts), ours.take(firsts), theirs.take(firsts), user_count)
    return Rows(sums.offsets, others, values.take(which))


@kernel
def _look_up(offsets: Array, columns: Array, own: Array, about: Array, items: Array) -> tuple[Array, Array, Array]:
    """For each entry: its other item, the number about its row's item, and that about the other."""
    others = np.empty(len(columns), np.uint32)
    ours = np.empty(len(columns))
    theirs = np.empty(len(columns))
    for entry in range(len(columns)):
        others[entry], theirs[entry] = items[columns[entry]], about[columns[entry]]
    for row in range(len(own)):
        ours[offsets[row] : offsets[row + 1]] = own[row]
    return others, ours, theirs


@kernel
def _mostly_distinct(first: Array, second: Array, third: Array) -> tuple[Array, Array]:
    """Find repeats among triples, with a small cache that may miss some.

    Returns the positions of the triples that were new, and for every triple the index of an equal one among those.
    """
    firsts = np.zeros(len(first) + 1, np.int64)
    which = np.empty(len(first), np.int64)
    memory = np.zeros(1 << _MEMORY_BITS, np.uint32)
    size = np.uint32(min(len(first), 1))
    for entry in range(len(first)):
        a, b, c = first[entry], second[entry], third[entry]
        half = np.uint64(32)
        slot = (a >> half) * _MIXERS[0] + (b >> half) * _MIXERS[1] + (c >> half) * _MIXERS[2] >> np.uint64(
            64 - _MEMORY_BITS
        )
        seen = np.uint64(firsts[memory[slot]])
        if (first[seen] != a) | (second[seen] != b) | (third[seen] != c):
            firsts[size], memory[slot] = entry, size
            size += np.uint32(1)
        which[entry] = memory[slot]
    return firsts[:size], which
