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
    """All users' items, each user's in two parts: a bitset of the head, and a list of the tail."""

    head_bits: Array
    """uint64, (users, ``STRIPE_WORDS`` × stripes). Bit p of a row says that its user has ``head_items[p]``."""
    head_items: Array
    """The item numbers of the head, the most popular first."""
    tail_offsets: Array
    """(users + 1,). User u's other items are ``tail_items[tail_offsets[u]:tail_offsets[u + 1]]``."""
    tail_items: Array
    most_users: Array
    """(stripes + 1,). The largest count of users that an item has in each stripe, and lastly in the tail."""
    tail_visits: Array
    """For each item, the total length of its users' tails."""


@kernel
def pack(offsets: Array, items: Array, head_place: Array, words: int, tail_visits: Array) -> tuple[Array, Array, Array]:
    """Pack some users' items. Returns their head bits, where each one's tail ends, and the tails' items.

    ``head_place`` has each item's bit, or ``64 * words`` for an item of the tail. ``tail_visits`` is added to.
    """
    users = len(offsets) - 1
    bits = np.zeros((users, words), np.uint64)
    ends = np.empty(users, np.int64)
    tail = np.empty(len(items) + 1, np.uint32)
    row = np.zeros(words + 1, np.uint64)
    size = np.uint64(0)
    for user in range(users):
        start = size
        entries = range(np.uint64(offsets[user]), np.uint64(offsets[user + 1]))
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
    """An item and its count as one number, which is larger for a larger count, and then for a smaller item."""
    return (np.int64(count) << 32) | (_LOW - np.int64(item))


@inlined
def _add_four(
    planes: Array, flat: Array, users: Array, at: np.uint64, words: np.uint64, base: np.uint64, out: int
) -> None:
    """Add one stripe of four users' bits to the first two planes. The carry goes to the line at ``out``."""
    for pair in range(2):
        one = users[at + np.uint64(2 * pair)]
        other = users[at + np.uint64(2 * pair + 1)]
        add_lines(planes, 0, flat, one * words + base, other * words + base, _TWOS + pair * STRIPE_WORDS)
    add_lines(planes, STRIPE_WORDS, planes, _TWOS, _TWOS + STRIPE_WORDS, out)


@kernel
def _count_stripe(bits: Array, users: Array, stripe: int, planes: Array, counts: Array) -> None:
    """Fill ``counts``, (``STRIPE_WORDS``, 64), with how many of the users have each item of a stripe.

    ``planes`` is scratch: its line p holds bit p of all those counts.
    """
    depth = 3
    while len(users) >> depth:
        depth += 1
    planes[:] = 0
    flat = bits.reshape(-1)
    words = np.uint64(bits.shape[1])
    base = np.uint64(stripe * STRIPE_WORDS)
    last = np.uint64(len(users) - 1)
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
    """The positions in ``items`` of the tail of ``users[at]``. It prefetches the tails of the users who follow."""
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
    """Count the tail items of ``users[start:stop]`` into ``counts``, which is cleared first.

    The items that reach ``least`` are put in ``met``, and their number is returned.
    """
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
    """As ``_count_all``, but with no pass over all items: counts start from ``zero``, which no earlier one exceeds."""
    size = np.uint64(0)
    base = np.uint32(zero)
    listed = np.uint32(zero + least)
    for at in range(start, stop):
        for entry in _tail_of(offsets, items, users, at):
            item = items[entry]
            count = np.uint32(max(counts[item], base) + np.uint32(1))
            counts[item], met[size] = count, item
            size += np.uint64(count == listed)
    return np.int64(size)


@kernel
def _gather(
    others: Array, counts: Array, zero: int, own: int, keys: Array, size: np.int64, floor: np.int64, keep: int
) -> tuple[np.int64, np.int64]:
    """Append the keys of ``others`` that exceed ``floor`` to the first ``size`` of ``keys``, leaving out ``own``.

    When ``keys`` fills, and at the end, only the best ``keep`` stay and the floor rises. Returns the new size and
    floor.
    """
    filled = np.uint64(size)
    limit = np.uint64(len(keys))
    least = np.int64(floor)
    for item in others:
        key = _key(counts[item] - zero, item)
        keys[filled] = key
        filled += np.uint64((key > least) & (item != own))
        if filled == limit:
            least = np.int64(move_largest_to_front(keys, len(keys), keep))
            filled = np.uint64(keep)
    if filled > keep:
        return np.int64(keep), np.int64(move_largest_to_front(keys, int(filled), keep))
    return np.int64(filled), least


@kernel
def largest_counts(
    packed: PackedUsers, first_item: int, offsets: Array, users: Array, keep: int, capacity: int
) -> tuple[Array, Array]:
    """For each item from ``first_item`` on, the ``keep`` other items with which it shares the most users.

    ``offsets`` cuts ``users`` into those of each item. Returns offsets and keys, at most ``capacity`` in all, which
    ``decode`` reads. A row's keys are in descending order if it has at most ``RANK_SORT_LIMIT``.
    """
    bits, head_items, tail_offsets, tails, most_users, tail_visits = packed
    item_count = len(tail_visits)
    stripes = len(most_users) - 1
    counts = np.zeros(-(-item_count // _BATCH) * _BATCH, np.uint32)
    met = np.empty(item_count + _BATCH, np.uint32)
    head_items = head_items.copy()
    head_counts = np.empty(item_count, np.uint32)
    planes = np.empty(_NOTHING + STRIPE_WORDS, np.uint64)
    stripe_counts = np.empty((STRIPE_WORDS, 64), np.uint64)
    keys = np.empty(3 * keep + 64, np.int64)
    scratch = np.empty((2, RANK_SORT_LIMIT), np.int64)
    kept_offsets = np.zeros(len(offsets), np.int64)
    kept = np.empty(capacity, np.int64)
    # No count exceeds this, so the next row can start from it instead of clearing them.
    ceiling = 0
    for row in range(len(offsets) - 1):
        item = first_item + row
        start = offsets[row]
        stop = offsets[row + 1]
        size = np.int64(0)
        floor = _LOW
        for stripe in range(stripes):
            if _key(most_users[stripe], 0) <= floor:
                break
            _count_stripe(bits, users[start:stop], stripe, planes, stripe_counts)
            others = head_items[stripe * STRIPE : (stripe + 1) * STRIPE]
            for place in range(len(others)):
                head_counts[others[place]] = stripe_counts[place >> 6, place & 63]
            size, floor = _gather(others, head_counts, 0, item, keys, size, floor, keep)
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
    """The item and the count of shared users that each key of ``largest_counts`` stands for."""
    items = np.empty(len(keys), np.uint32)
    counts = np.empty(len(keys), np.float64)
    for entry in range(len(keys)):
        items[entry] = _LOW - (keys[entry] & _LOW)
        counts[entry] = keys[entry] >> 32
    return items, counts
