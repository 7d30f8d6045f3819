"""Counts what users had after an item."""

import numpy as np

from nearkin.arrays import Array, read_only
from nearkin.kernels.compile import kernel
from nearkin.kernels.sparse import Rows, visits


def followers(own: Array, raters: Rows, steps: Rows, most_steps: int, width: int) -> Rows:
    """For the items ``own``: each later item's sum of 1 / steps, over their users in order.

    ``steps`` has a row a user, of how many steps back each of its items is.
    """
    capacity = int(np.minimum(visits(raters, steps), width).sum())
    offsets, users = read_only(raters.offsets), read_only(raters.columns)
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
    ends, sums = np.zeros(len(rater_offsets), np.int64), np.zeros(width)
    columns, values, size = np.empty(capacity, np.uint32), np.empty(capacity), 0
    for row in range(len(ends) - 1):
        for user in raters[rater_offsets[row] : rater_offsets[row + 1]]:
            start, stop = np.uint64(offsets[user]), np.uint64(offsets[np.int64(user) + 1])
            own = start
            while items[own] != own_items[row]:
                own += np.uint64(1)
            for entry in range(start, stop):
                later = steps[own] - steps[entry]
                if (later > 0) & (later <= most_steps):
                    if sums[items[entry]] == 0:
                        columns[size] = items[entry]
                        size += 1
                    sums[items[entry]] += 1.0 / np.float64(later)
        for at in range(ends[row], size):
            values[at], sums[columns[at]] = sums[columns[at]], 0.0
        ends[row + 1] = size
    return ends, columns[:size], values[:size]
