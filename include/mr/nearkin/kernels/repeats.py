"""Settles repeated ratings."""

import numpy as np

from nearkin.arrays import Array
from nearkin.kernels.compile import kernel

NO_MARKS = np.empty(0, np.uint16)


@kernel
def merge_repeats(
    offsets: Array, items: Array, ratings: Array, times: Array, marks: Array, item_count: int, add: bool
) -> int:
    """Leave each user one entry an item, in place, and return how many entries remain.

    A user's entries come in input order. ``add`` sums their ratings in that order. Otherwise the strongest wins, and
    of equally strong ones the last with the greatest time. A mark is twice an entry's strength, plus a bit that the
    remaining entry keeps if any had it. ``times`` and ``marks`` may be empty. Entries of unknown items, from
    ``item_count`` on, are dropped.
    """
    timed, marked = len(times) > 0, len(marks) > 0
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
                if marked:
                    marks[kept] = marks[entry]
                kept += np.uint64(1)
                seen_until[item] = kept
            else:
                at, lead = np.int64(seen_until[item]) - 1, np.int64(0)
                if marked:
                    lead = np.int64(marks[entry] >> 1) - np.int64(marks[at] >> 1)
                    marks[at] = max(marks[at], marks[entry]) | (marks[at] | marks[entry]) & 1
                if add:
                    ratings[at] += ratings[entry]
                    if timed:
                        times[at] = max(times[at], times[entry])
                elif lead > 0 or (lead == 0 and (not timed or times[entry] >= times[at])):
                    ratings[at] = ratings[entry]
                    if timed:
                        times[at] = times[entry]
            entry += np.uint64(1)
        offsets[user + 1] = kept
    return int(kept)
