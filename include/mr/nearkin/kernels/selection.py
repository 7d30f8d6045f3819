"""Keeping the best few of many."""

import numpy as np

from nearkin.arrays import Array
from nearkin.kernels.compile import inlined, kernel
from nearkin.kernels.intrinsics import LANES, compare, lowest_bit

RANK_SORT_LIMIT = 256
LANES_PER_KEPT = 8
"""How much scratch space ``floor_of`` does best with."""
_FEW = np.uint64(6)
_ONE = np.uint64(1)
_LEAST_KEY = np.int64(-(2**63))


@inlined
def list_reaching(
    values: Array, start: np.uint64, stop: np.uint64, floor: float | np.uint64, places: Array
) -> np.uint64:
    """Write the places of the values that reach the floor, and return their count. It tests 64 of them at a time."""
    size, whole = np.uint64(0), stop - (stop - start & np.uint64(63))
    for first in range(start, whole, np.uint64(64)):
        bits = np.uint64(0)
        for lane in range(0, 64, LANES):
            bits |= compare(values, first + np.uint64(lane), floor)[1] << np.uint64(lane)
        while bits:
            places[size] = first + lowest_bit(bits)
            size, bits = size + _ONE, bits & bits - _ONE
    for place in range(whole, stop):
        places[size] = place
        size += np.uint64(values[place] >= floor)
    return size


@kernel
def floor_of(values: Array, keep: int, lanes: Array) -> float:
    """A value that at least ``keep`` of the values reach, and few more. There must be more than ``keep``.

    It is found among the maxima of disjoint lanes, by counting those that reach one of them: all of that vectorises.
    """
    lanes = lanes[: len(values)]
    lanes[:] = -np.inf
    for first in range(0, len(values), len(lanes)):
        some = values[first : first + len(lanes)]
        for lane in range(np.uint64(len(some))):
            # With no sum this becomes a masked store, which is several times slower.
            lanes[lane] = some[lane] if some[lane] > lanes[lane] else lanes[lane] + 0.0
    low, high = -np.inf, np.inf
    # Long steps come first, so that a sorted row doesn't take a count for each of its entries.
    for step in (64, 8, 1):
        for at in range(np.uint64(0), np.uint64(len(lanes)), np.uint64(step)):
            trial = lanes[at]
            reaching = 0
            if (low < trial) & (trial < high):
                for lane in range(np.uint64(len(lanes))):
                    reaching += lanes[lane] >= trial
                if keep <= reaching <= keep + keep // 16:
                    return float(trial)
                low, high = (trial, high) if reaching >= keep else (low, trial)
    return low


@inlined
def offer(scores: Array, numbers: Array, size: int, score: float, number: int) -> int:
    """Add a candidate to a list of ``size`` entries, and return its new size.

    The list stays sorted by score, descending, then by number, and drops its last entry when the arrays are full.
    """
    place = size
    if size == len(scores):
        place -= 1
        if score < scores[place] or (score == scores[place] and number > numbers[place]):
            return size
    while place and (score > scores[place - 1] or (score == scores[place - 1] and number < numbers[place - 1])):
        scores[place] = scores[place - 1]
        numbers[place] = numbers[place - 1]
        place -= 1
    scores[place] = score
    numbers[place] = number
    return min(size + 1, len(scores))


@kernel
def move_largest_to_front(keys: Array, size: int, count: int) -> int:
    """Reorder ``size`` distinct keys so that the ``count`` largest come first, and return the least of those.

    This is quickselect with a partition that has no branch, because its outcome can't be predicted.
    """
    low, high, wanted, one = np.uint64(0), np.uint64(size), np.uint64(count - 1), np.uint64(1)
    while high - low > one:
        last = high - one
        middle = (low + high) >> one
        a, b, c = keys[low], keys[middle], keys[last]
        pivot = max(min(a, b), min(max(a, b), c))
        keys[low if a == pivot else middle if b == pivot else last] = c
        split = low
        for position in range(low, last):
            key = keys[position]
            keys[position] = keys[split]
            keys[split] = key
            split += np.uint64(key > pivot)
        keys[last] = keys[split]
        keys[split] = pivot
        if split == wanted:
            break
        low, high = (split + one, high) if split < wanted else (low, split)
    return int(keys[wanted])


@inlined
def rank_sort(keys: Array, size: np.uint64, target: Array, scratch: Array) -> None:
    """Write up to ``RANK_SORT_LIMIT`` distinct keys in descending order. ``scratch`` has two rows of that length.

    Counting the larger keys vectorises, and never mispredicts.
    """
    padded, four = (size + np.uint64(LANES - 1)) & ~np.uint64(LANES - 1), np.uint64(4)
    for place in range(padded):
        scratch[0, place], scratch[1, place] = _LEAST_KEY, 0
    for place in range(size):
        scratch[0, place] = keys[place]
    for first in range(np.uint64(0), size, four):
        a, b = scratch[0, first], scratch[0, first + _ONE]
        c, d = scratch[0, first + _ONE + _ONE], scratch[0, first + four - _ONE]
        for place in range(padded):
            key = scratch[0, place]
            scratch[1, place] += np.int64(a > key) + np.int64(b > key) + np.int64(c > key) + np.int64(d > key)
    for place in range(size):
        target[np.uint64(scratch[1, place])] = scratch[0, place]


@inlined
def outranks(value: float, column: int, other_value: float, other_column: int) -> bool:
    return (value > other_value) | ((value == other_value) & (column < other_column))


@inlined
def _partition(values: Array, columns: Array, low: np.uint64, high: np.uint64) -> np.uint64:
    """Put the median of three entries in its place, with no branch on the others, and return that place."""
    middle, last = (low + high) >> _ONE, high - _ONE
    first_leads = outranks(values[low], columns[low], values[middle], columns[middle])
    last_trails = outranks(values[middle], columns[middle], values[last], columns[last])
    ends_in_order = outranks(values[low], columns[low], values[last], columns[last])
    chosen = middle if first_leads == last_trails else last if first_leads == ends_in_order else low
    pivot, pivot_column, split = values[chosen], columns[chosen], low
    values[chosen], columns[chosen] = values[last], columns[last]
    for place in range(low, last):
        value, column = values[place], columns[place]
        values[place], columns[place] = values[split], columns[split]
        values[split], columns[split] = value, column
        split += np.uint64(outranks(value, column, pivot, pivot_column))
    values[last], columns[last] = values[split], columns[split]
    values[split], columns[split] = pivot, pivot_column
    return split


@kernel
def settle_ranks(
    values: Array, columns: Array, size: np.uint64, first: np.uint64, stop: np.uint64, ends: Array
) -> None:
    """Reorder ``size`` entries so that the places from ``first`` up to ``stop`` hold the entries of those ranks.

    Better ones come before them, and worse ones after. It is a quicksort of only what is asked for, and ``ends``
    is its stack.
    """
    low, high, depth = np.uint64(0), size, 0
    while low < stop:
        if high > first and high - low > _FEW:
            ends[depth], high = high, _partition(values, columns, low, high)
            depth += 1
            continue
        _insert(values, columns, low, high if high > first else low)
        if not depth:
            break
        depth -= 1
        low, high = high + _ONE, ends[depth]


@inlined
def _insert(values: Array, columns: Array, low: np.uint64, high: np.uint64) -> None:
    """An insertion sort."""
    for entry in range(low + _ONE, high):
        value, column, place = values[entry], columns[entry], np.uint64(entry)
        while place > low and outranks(value, column, values[place - _ONE], columns[place - _ONE]):
            values[place], columns[place] = values[place - _ONE], columns[place - _ONE]
            place -= _ONE
        values[place], columns[place] = value, column


@kernel
def rank_few(values: Array, columns: Array, size: np.uint64, column_bits: int, keys: Array, scratch: Array) -> None:
    """Sort up to ``RANK_SORT_LIMIT`` entries by rank. ``keys`` has that length, and ``scratch`` is ``rank_sort``'s.

    A key is a value's leading bits, its column and its place, so only values that nearly tie are left to be swapped.
    """
    bits, low = values.view(np.int64), (RANK_SORT_LIMIT << column_bits) - 1
    for place in range(size):
        ordered = bits[place] ^ (bits[place] >> 63 & ~_LEAST_KEY)
        keys[place] = (ordered | low) - (np.int64(columns[place]) * RANK_SORT_LIMIT + np.int64(place))
    rank_sort(keys, size, keys, scratch)
    for place in range(size):
        scratch[0, place], scratch[1, place] = bits[place], columns[place]
    for place in range(size):
        source = np.uint64(~keys[place] & RANK_SORT_LIMIT - 1)
        bits[place], columns[place] = scratch[0, source], scratch[1, source]
    _insert(values, columns, np.uint64(0), size)
