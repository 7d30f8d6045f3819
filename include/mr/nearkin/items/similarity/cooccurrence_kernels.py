"""Counts the users that items share, and keeps each item's largest counts.

An item's counts are the sum of its users' rows. Each row is packed in two parts. The *head*, the most popular
items, is a bitset, and adding bitsets counts 64 items an instruction. The *tail* is a list. The head is in order
of popularity, and no item shares more users than it has, so counting stops at the first part that can't make the cut.
"""

from typing import NamedTuple

import numpy as np

from nearkin.arrays import Array
from nearkin.kernels.compile import inlined, kernel
from nearkin.kernels.intrinsics import add_lines, prefetch
from nearkin.kernels.selection import RANK_SORT_LIMIT, move_largest_to_front, rank_sort

STRIPE_WORDS = 8
STRIPE = 64 * STRIPE_WORDS
"""The head grows by stripes of this many items: one cache line a user."""

_LOW = np.int64(2**32 - 1)
# After the planes of a count come lines for carries, and one of zeros.
_TWOS, _FOURS, _CARRY, _NOTHING = (line * STRIPE_WORDS for line in (33, 35, 37, 38))
_AHEAD = 8
_BATCH = 64
# A row is long if it visits this many entries for each one kept.
_LONG_ROW = 12


class PackedUsers(NamedTuple):
    head_bits: Array
    """A row of words a user."""
    head_items: Array
    tail_offsets: Array
    tail_items: Array
    most_users: Array
    """The largest count of users in each stripe, and lastly in the tail."""
    tail_visits: Array
    """For each item, the total length of its users' tails."""


@kernel
def pack(offsets: Array, items: Array, head_place: Array, words: int, tail_visits: Array) -> tuple[Array, Array, Array]:
    """Head bits, tail ends and tail items of some users. ``head_place`` is ``64 * words`` for items of the tail."""
    users = len(offsets) - 1
    bits = np.zeros((users, words), np.uint64)
    ends, tail = np.empty(users, np.int64), np.empty(len(items) + 1, np.uint32)
    row = np.zeros(words + 1, np.uint64)
    size = np.uint64(0)
    for user in range(users):
        start, entries = size, range(np.uint64(offsets[user]), np.uint64(offsets[user + 1]))
        for entry in entries:
            place = head_place[items[entry]]
            row[place >> 6] |= np.uint64(1) << np.uint64(place & 63)
            tail[size] = items[entry]
            size += np.uint64(place == 64 * words)
        for word in range(words):
            bits[user, word] = row[word]
            row[word] = 0
        for entry in entries:
            tail_visits[items[entry]] += np.int64(size - start)
        ends[user] = size
    return bits, ends, tail[:size]


@inlined
def _key(count: int, item: int) -> np.int64:
    """Larger for a larger count, then for a smaller item."""
    return (np.int64(count) << 32) | (_LOW - np.int64(item))


@inlined
def _add_four(
    planes: Array, flat: Array, users: Array, at: np.uint64, words: np.uint64, base: np.uint64, out: int
) -> None:
    """Into the first two planes. What they carry goes to the line that starts at ``out``."""
    for pair in range(2):
        one, other = users[at + np.uint64(2 * pair)], users[at + np.uint64(2 * pair + 1)]
        add_lines(planes, 0, flat, one * words + base, other * words + base, _TWOS + pair * STRIPE_WORDS)
    add_lines(planes, STRIPE_WORDS, planes, _TWOS, _TWOS + STRIPE_WORDS, out)


@kernel
def _count_stripe(bits: Array, users: Array, stripe: int, planes: Array, counts: Array) -> None:
    """How many of the users have each item of a stripe. Line p of ``planes`` holds bit p of all those counts."""
    depth = 3
    while len(users) >> depth:
        depth += 1
    planes[:] = 0
    flat, words = bits.reshape(-1), np.uint64(bits.shape[1])
    base, last = np.uint64(stripe * STRIPE_WORDS), np.uint64(len(users) - 1)
    whole = len(users) // 8 * 8
    for at in range(0, whole, 8):
        for ahead in range(8):
            prefetch(flat, users[min(np.uint64(at + 32 + ahead), last)] * words + base)
        _add_four(planes, flat, users, np.uint64(at), words, base, _FOURS)
        _add_four(planes, flat, users, np.uint64(at + 4), words, base, _FOURS + STRIPE_WORDS)
        add_lines(planes, 2 * STRIPE_WORDS, planes, _FOURS, _FOURS + STRIPE_WORDS, _CARRY)
        for plane in range(3, depth):
            add_lines(planes, plane * STRIPE_WORDS, planes, _CARRY, _NOTHING, _CARRY)
    for at in range(whole, len(users)):
        for lane in range(STRIPE_WORDS):
            planes[_CARRY + lane] = flat[users[at] * words + base + np.uint64(lane)]
        for plane in range(depth):
            add_lines(planes, plane * STRIPE_WORDS, planes, _CARRY, _NOTHING, _CARRY)
    counts[:] = 0
    for plane in range(depth):
        for lane in range(STRIPE_WORDS):
            word = planes[plane * STRIPE_WORDS + lane]
            for bit in range(64):
                counts[lane, bit] |= ((word >> np.uint64(bit)) & np.uint64(1)) << np.uint64(plane)


@inlined
def _tail_of(offsets: Array, items: Array, users: Array, at: int) -> range:
    """The entries of a user's tail. Those of later users are fetched meanwhile, even if they are the next item's."""
    prefetch(offsets, users[min(at + 2 * _AHEAD, len(users) - 1)])
    coming = offsets[users[min(at + _AHEAD, len(users) - 1)]]
    prefetch(items, coming)
    prefetch(items, coming + 16)
    prefetch(items, coming + 32)
    return range(np.uint64(offsets[users[at]]), np.uint64(offsets[users[at] + np.uint32(1)]))


@kernel
def _count_all(
    offsets: Array, items: Array, users: Array, start: int, stop: int, least: int, counts: Array, met: Array
) -> np.int64:
    """Count some users' tails from 0. Put the items that reach ``least`` in ``met``, and return how many they are."""
    counts[:] = 0
    for at in range(start, stop):
        for entry in _tail_of(offsets, items, users, at):
            counts[items[entry]] += 1
    size = np.uint64(0)
    for first in range(0, len(counts), _BATCH):
        most = np.uint32(0)
        for item in range(np.uint64(first), np.uint64(first + _BATCH)):
            most = max(most, counts[item])
        if most >= least:
            for item in range(np.uint64(first), np.uint64(first + _BATCH)):
                met[size] = item
                size += np.uint64(counts[item] >= least)
    return np.int64(size)


@kernel
def _count_few(
    offsets: Array, items: Array, users: Array, start: int, stop: int, least: int, counts: Array, met: Array, zero: int
) -> np.int64:
    """The same without a pass over all items. Counts start from ``zero``, which no earlier one exceeds."""
    size, base, listed = np.uint64(0), np.uint32(zero), np.uint32(zero + least)
    for at in range(start, stop):
        for entry in _tail_of(offsets, items, users, at):
            item = items[entry]
            count = np.uint32(max(counts[item], base) + np.uint32(1))
            counts[item], met[size] = count, item
            size += np.uint64(count == listed)
    return np.int64(size)


@kernel
def _gather(
    candidates: Array, counts: Array, zero: int, own: int, keys: Array, size: np.int64, floor: np.int64, keep: int
) -> tuple[np.int64, np.int64]:
    """Append other items' keys above the floor. When ``keys`` fills and at the end, the best stay and raise it."""
    filled, limit, least = np.uint64(size), np.uint64(len(keys)), np.int64(floor)
    for item in candidates:
        key = _key(counts[item] - zero, item)
        keys[filled] = key
        filled += np.uint64((key > least) & (item != own))
        if filled == limit:
            least, filled = np.int64(move_largest_to_front(keys, len(keys), keep)), np.uint64(keep)
    if filled > keep:
        return np.int64(keep), np.int64(move_largest_to_front(keys, int(filled), keep))
    return np.int64(filled), least


@kernel
def largest_counts(
    packed: PackedUsers, first_item: int, offsets: Array, users: Array, keep: int, capacity: int
) -> tuple[Array, Array]:
    """For consecutive items, given their users: offsets, and the keys of up to ``keep`` other items each.

    A row's keys are in descending order if it has at most ``RANK_SORT_LIMIT``; ``decode`` reads them.
    """
    bits, head_items, tail_offsets, tails, most_users, tail_visits = packed
    item_count, stripes = len(tail_visits), len(most_users) - 1
    counts, met = np.zeros(-(-item_count // _BATCH) * _BATCH, np.uint32), np.empty(item_count + _BATCH, np.uint32)
    head_items, head_counts = head_items.copy(), np.empty(item_count, np.uint32)
    planes, stripe_counts = np.empty(_NOTHING + STRIPE_WORDS, np.uint64), np.empty((STRIPE_WORDS, 64), np.uint64)
    keys, scratch = np.empty(3 * keep + 64, np.int64), np.empty((2, RANK_SORT_LIMIT), np.int64)
    kept_offsets, kept = np.zeros(len(offsets), np.int64), np.empty(capacity, np.int64)
    # No count exceeds this, so the next row can start from it instead of clearing them.
    ceiling = 0
    for row in range(len(offsets) - 1):
        item, start, stop = first_item + row, offsets[row], offsets[row + 1]
        size, floor = np.int64(0), _LOW
        for stripe in range(stripes):
            if _key(most_users[stripe], 0) <= floor:
                break
            _count_stripe(bits, users[start:stop], stripe, planes, stripe_counts)
            candidates = head_items[stripe * STRIPE : (stripe + 1) * STRIPE]
            for place in range(len(candidates)):
                head_counts[candidates[place]] = stripe_counts[place >> 6, place & 63]
            size, floor = _gather(candidates, head_counts, 0, item, keys, size, floor, keep)
        if _key(most_users[stripes], 0) > floor:
            # Most items that a long row meets, it meets once. They are listed only if the others prove too few.
            needed = max(int(floor >> 32), 1)
            for least in (max(needed, 1 + int(tail_visits[item] > _LONG_ROW * keep)), needed):
                if tail_visits[item] < item_count and ceiling + stop - start < _LOW:
                    zero = ceiling
                    found = _count_few(tail_offsets, tails, users, start, stop, least, counts, met, zero)
                else:
                    zero = 0
                    found = _count_all(tail_offsets, tails, users, start, stop, least, counts, met)
                ceiling = zero + stop - start
                if least == needed or found > keep:
                    break
            size, floor = _gather(met[:found], counts, zero, item, keys, size, floor, keep)
        target = kept[kept_offsets[row] :]
        if size <= RANK_SORT_LIMIT:
            rank_sort(keys, np.uint64(size), target, scratch)
        else:
            for place in range(size):
                target[place] = keys[place]
        kept_offsets[row + 1] = kept_offsets[row] + size
    return kept_offsets, kept[: kept_offsets[-1]]


@kernel
def decode(keys: Array) -> tuple[Array, Array]:
    """The items and the counts."""
    items, counts = np.empty(len(keys), np.uint32), np.empty(len(keys), np.float64)
    for entry in range(len(keys)):
        items[entry] = _LOW - (keys[entry] & _LOW)
        counts[entry] = keys[entry] >> 32
    return items, counts
