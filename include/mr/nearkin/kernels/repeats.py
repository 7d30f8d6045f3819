"""Settles repeated ratings."""

import numpy as np

from nearkin.arrays import Array
from nearkin.kernels.compile import kernel


@kernel
def merge_repeats(offsets: Array, items: Array, ratings: Array, times: Array, item_count: int, add: bool) -> int:
    """Leave each user one entry an item, in place, and return how many entries remain.

    A user's entries come in input order, so the last of those with the greatest time wins, unless ``add`` sums
    their ratings in that order. ``times`` may be empty. Entries of unknown items, from ``item_count`` on, are dropped.
    """
    timed = len(times) > 0
    # One past where each item was last kept: within the current user's entries only if that user has it.
    seen_until = np.zeros(item_count, np.uint32)
    kept = entry = np.uint64(0)
    for user in range(len(offsets) - 1):
        first = kept
        while entry < np.uint64(offsets[user + 1]):
            item = items[entry]
            if item >= item_count:
                pass
            elif seen_until[item] <= first:
                items[kept], ratings[kept] = item, ratings[entry]
                if timed:
                    times[kept] = times[entry]
                kept += np.uint64(1)
                seen_until[item] = kept
            elif add:
                ratings[seen_until[item] - 1] += ratings[entry]
                if timed:
                    times[seen_until[item] - 1] = max(times[seen_until[item] - 1], times[entry])
            elif not timed or times[entry] >= times[seen_until[item] - 1]:
                ratings[seen_until[item] - 1] = ratings[entry]
                if timed:
                    times[seen_until[item] - 1] = times[entry]
            entry += np.uint64(1)
        offsets[user + 1] = kept
    return int(kept)
