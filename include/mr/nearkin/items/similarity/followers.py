"""Counts what users had after an item."""

import numpy as np

from nearkin.arrays import Array, read_only
from nearkin.kernels.compile import kernel
from nearkin.kernels.intrinsics import prefetch
from nearkin.kernels.sparse import Rows, visits

_AHEAD = 8


def followers(own: Array, raters: Rows, steps: Rows, most_steps: int, width: int) -> Rows:
    """For each item of ``own``, a row of the items that its users had later, each with its sum of 1 / steps.

    ``raters`` has a row of users for each of those items. ``steps`` has a row for each user: how many steps back each
    of the user's items is. ``width`` is the number of items.
    """
    capacity = int(np.minimum(visits(raters, steps), width).sum())
    offsets = read_only(raters.offsets)
    users = read_only(raters.columns)
    return Rows(
        *_followers(own.astype(np.uint32), offsets, users, *Rows(*map(read_only, steps)), most_steps, capacity, width)
    )


@kernel
def _followers(
    own_items: Array,
    rater_offsets: Array,
    raters: Array,
    offsets: Array,
    items: Array,
    steps: Array,
    most_steps: int,
    capacity: int,
    width: int,
) -> tuple[Array, Array, Array]:
    """The kernel of ``followers``. Returns its rows as offsets, items and sums."""
    ends = np.zeros(len(rater_offsets), np.int64)
    sums = np.zeros(width)
    columns = np.empty(capacity + 1, np.uint32)
    values = np.empty(capacity)
    followed = np.empty(width + 1, np.uint64)
    size = np.uint64(0)
    for row in range(len(ends) - 1):
        for rater in range(rater_offsets[row], rater_offsets[row + 1]):
            prefetch(offsets, raters[min(rater + 2 * _AHEAD, len(raters) - 1)])
            user, coming = raters[rater], offsets[raters[min(rater + _AHEAD, len(raters) - 1)]]
            for line in (0, 16):
                prefetch(items, coming + line)
                prefetch(steps, coming + line)
            start, stop = np.uint64(offsets[user]), np.uint64(offsets[np.int64(user) + 1])
            own, count = start, np.uint64(0)
            while items[own] != own_items[row]:
                own += np.uint64(1)
            for entry in range(start, stop):
                later = steps[own] - steps[entry]
                followed[count] = entry
                count += np.uint64((later > 0) & (later <= most_steps))
            for at in range(count):
                item = items[followed[at]]
                columns[size] = item
                size += np.uint64(sums[item] == 0)
                sums[item] += 1.0 / np.float64(steps[own] - steps[followed[at]])
        for at in range(np.uint64(ends[row]), size):
            values[at], sums[columns[at]] = sums[columns[at]], 0.0
        ends[row + 1] = size
    return ends, columns[:size], values[:size]
